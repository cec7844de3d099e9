"""The derivatives of the ops that move, pick and repeat elements."""

from collections.abc import Sequence
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import END, Expr, Size
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Ints
from xpir.dialects.pd_op import GradOp
from xpir.passes.decompose.gradients.common import (
    added_at,
    derivative,
    forward,
    moved_back,
    numbered,
    numel,
    placed,
    reshaped_like,
    summed,
    unbroadcast,
    untiled,
)
from xpir.passes.decompose.registry import decomposition, static

Sizes = Sequence[Size]


@decomposition(
    *(pd_op.ReshapeGradOp, pd_op.ReshapeDoubleGradOp, pd_op.FlattenGradOp),
    *(pd_op.SqueezeGradOp, pd_op.UnsqueezeGradOp),
    exact=True,
)
def reshape_grad(x: Expr, g: Expr, *_: Sizes) -> Expr:
    return reshaped_like(g, x)


@decomposition(pd_op.TransposeGradOp, exact=True)
def transpose_grad(g: Expr, *, perm: Ints) -> Expr:
    return g.transpose(perm=[*map(axes_of(perm, g.rank).index, range(g.rank))])


@decomposition(pd_op.ConcatGradOp, exact=True)
def concat_grad(x: list[Expr], g: Expr, axis: Size) -> list[Expr]:
    return g.split([part.size(static(axis, "axis")) for part in x], axis)


@decomposition(pd_op.StackGradOp, exact=True)
def stack_grad(x: list[Expr], g: Expr, *, axis: int) -> list[Expr]:
    return g.unstack(axis=axis, num=len(x))


@decomposition(pd_op.UnstackGradOp, exact=True)
def unstack_grad(g: list[Expr], *, axis: int) -> Expr:
    return g[0].ops.stack(g, axis=axis)


@decomposition(pd_op.SliceGradOp, exact=True)
def slice_grad(
    x: Expr, g: Expr, starts: Sizes, ends: Sizes, *, axes: Ints, decrease_axis: Ints
) -> Expr:
    dropped = axes_of(decrease_axis, x.rank)
    ends = [
        _after(start) if axis in dropped else end
        for axis, start, end in zip(axes_of(axes, x.rank), starts, ends, strict=True)
    ]
    g = g.reshape([]) if len(dropped) == x.rank else g
    g = g.unsqueeze(sorted(dropped)) if dropped else g
    return strided_slice_grad(x, g, starts, ends, [1] * len(axes), axes=axes)


def _after(position: Size) -> Size:
    """The end of the slice that holds just this position."""
    if isinstance(position, Expr):
        return position.equal(-1).where(END, position + 1)
    return END if position == -1 else position + 1


@decomposition(pd_op.StridedSliceGradOp, exact=True)
def strided_slice_grad(x: Expr, g: Expr, *bounds: Sizes, axes: Ints) -> Expr:
    return x.full_like(0, dtype=g.dtype).set_value_with_tensor(g, *bounds, axes=axes)


derivative(pd_op.CropGradOp, lambda x, g, offsets: placed(g, x, offsets))


@decomposition(pd_op.GatherGradOp)
def gather_grad(x: Expr, index: Expr, g: Expr, axis: Size) -> Expr:
    axis, sizes = int(static(axis, "axis")) % x.rank, x.sizes()
    slices = g.reshape_to([*sizes[:axis], numel(index), *sizes[axis + 1 :]])
    return added_at(slices, index.ravel(), sizes, axis)


derivative(pd_op.IndexSelectGradOp, lambda x, index, g, *, axis: gather_grad(x, index, g, axis))


@decomposition(pd_op.EmbeddingGradOp)
def embedding_grad(x: Expr, weight: Expr, g: Expr, *, padding_idx: int) -> Expr:
    x = x.astype("int64")
    if padding_idx != -1:
        is_padding = x.equal(padding_idx)
        x, g = is_padding.where(0, x), is_padding[..., None].where(0, g)
    return gather_grad(weight, x, g, 0)


@decomposition(
    *(pd_op.GatherNdGradOp, pd_op.IndexSampleGradOp, pd_op.TakeAlongAxisGradOp),
    *(pd_op.MaskedSelectGradOp, pd_op.DiagonalGradOp, pd_op.DiagGradOp),
    *(pd_op.RepeatInterleaveGradOp, pd_op.RepeatInterleaveWithTensorIndexGradOp),
)
def picked_grad(x: Expr, *operands: Expr, op: GradOp) -> Expr:
    *selection, g = operands
    return moved_back(g, forward(op, numbered(x), *selection), x)


@decomposition(pd_op.MultiplexGradOp, exact=True)
def multiplex_grad(inputs: list[Expr], index: Expr, g: Expr) -> list[Expr]:
    index = index.reshape([-1] + [1] * (g.rank - 1))
    return [placed(index.equal(number).where(g, 0), x) for number, x in enumerate(inputs)]


@decomposition(pd_op.TrilGradOp, pd_op.TriuGradOp, exact=True)
def triangle_grad(g: Expr, *, op: GradOp) -> Expr:
    return forward(op, g)


@decomposition(pd_op.RollGradOp, exact=True)
def roll_grad(x: Expr, g: Expr, shifts: Sizes, *, axis: Ints) -> Expr:
    return g.roll([-shift for shift in shifts], axis=axis)


@decomposition(pd_op.PadGradOp, exact=True)
def pad_grad(x: Expr, g: Expr, _: Any, *, paddings: Ints) -> Expr:
    if min(paddings, default=0) < 0:
        return g.pad(0, paddings=[-width for width in paddings])
    starts = paddings[::2]
    return g[*(slice(at, at + size) for at, size in zip(starts, x.sizes(), strict=True))]


@decomposition(pd_op.Pad3dGradOp)
def pad3d_grad(x: Expr, g: Expr, paddings: Sizes, *, op: GradOp) -> Expr:
    return moved_back(g, forward(op, numbered(x), paddings, pad_value=0.0), x)


derivative(pd_op.PadDoubleGradOp, lambda gg, _, *, paddings: gg.pad(0, paddings=paddings))


@decomposition(pd_op.Pad3dDoubleGradOp, exact=True)
def pad3d_double_grad(gg: Expr, paddings: Sizes, *, op: GradOp) -> Expr:
    return forward(op.as_forward(), gg, paddings, pad_value=0.0)


@decomposition(pd_op.ExpandGradOp, pd_op.ExpandAsGradOp)
def expand_grad(x: Expr, g: Expr, *_: Sizes) -> Expr:
    return unbroadcast(g, x)


derivative(pd_op.BroadcastTensorsGradOp, lambda inputs, g: [*map(unbroadcast, g, inputs)])


@decomposition(pd_op.MeshgridGradOp)
def meshgrid_grad(inputs: list[Expr], grids: list[Expr]) -> list[Expr]:
    return [
        reshaped_like(summed(g, (other for other in range(g.rank) if other != axis)), x)
        for axis, (x, g) in enumerate(zip(inputs, grids, strict=True))
    ]


@decomposition(pd_op.TileGradOp)
def tile_grad(x: Expr, g: Expr, repeat_times: Sizes) -> Expr:
    repeats = enumerate(repeat_times, g.rank - len(repeat_times))
    return untiled(g, x, (axis for axis, times in repeats if times != 1))
