from itertools import accumulate

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axes_of, with_size
from xpir.dialects.core.types import Array, Ints
from xpir.interp.kernels.gradients.common import (
    formula,
    moved_back,
    numbered,
    run_forward,
    summed,
    unbroadcast,
)
from xpir.interp.kernels.padding import pad, pad3d
from xpir.interp.registry import kernel


@kernel(
    pd_op.ReshapeGradOp,
    pd_op.ReshapeDoubleGradOp,
    pd_op.FlattenGradOp,
    pd_op.SqueezeGradOp,
    pd_op.UnsqueezeGradOp,
    exact=True,
)
def reshape_grad(x: Array, g: Array, *_: Ints) -> Array:
    return g.reshape(x.shape)


@kernel(
    pd_op.SetValueGradOp,
    pd_op.FakeQuantizeDequantizeAbsMaxGradOp,
    pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxGradOp,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxGradOp,
    exact=True,
)
def straight_through(g: Array) -> Array:
    return g


@kernel(pd_op.TransposeGradOp, exact=True)
def transpose_grad(g: Array, *, perm: Ints) -> Array:
    return g.transpose([*map(axes_of(perm, g.ndim).index, range(g.ndim))])


@kernel(pd_op.ConcatGradOp, exact=True)
def concat_grad(x: list[Array], g: Array, axis: int) -> list[Array]:
    return np.split(g, list(accumulate(part.shape[axis] for part in x[:-1])), axis)


@kernel(pd_op.StackGradOp, exact=True)
def stack_grad(x: list[Array], g: Array, *, axis: int) -> list[Array]:
    return list(np.moveaxis(g, axis, 0))


@kernel(pd_op.SliceGradOp, pd_op.StridedSliceGradOp, exact=True, fresh=True)
def slice_grad(x: Array, g: Array, *bounds: Ints, op: pd_op.GradOp) -> Array:
    """The forward kernel gives a view, which is then filled."""
    result = np.zeros_like(x)
    run_forward(op, result, *bounds)[...] = g
    return result


@kernel(pd_op.CropGradOp, exact=True, fresh=True)
def crop_grad(x: Array, g: Array, offsets: Ints, *, op: pd_op.GradOp) -> Array:
    return slice_grad(x, g, g.shape, offsets, op=op)


def add_rows(count: int, index: Array, rows: Array) -> Array:
    """`count` rows, each the sum of the `rows` that name it. Sorting beats `np.add.at`."""
    result = np.zeros((count, *rows.shape[1:]), rows.dtype)
    if index.size:
        order = np.argsort(index, kind="stable")
        targets, starts = np.unique(index[order], return_index=True)
        result[targets] = np.add.reduceat(rows[order], starts)
    return result


@kernel(pd_op.EmbeddingGradOp, fresh=True)
def embedding_grad(x: Array, weight: Array, g: Array, *, padding_idx: int) -> Array:
    index, rows = x.ravel(), g.reshape(x.size, weight.shape[1])
    if padding_idx != -1:
        index, rows = index[index != padding_idx], rows[index != padding_idx]
    return add_rows(len(weight), index, rows)


@kernel(pd_op.GatherGradOp, fresh=True)
def gather_grad(x: Array, index: Array, g: Array, axis: int) -> Array:
    index, lines = index.ravel(), np.moveaxis(x, axis := int(axis) % x.ndim, 0)
    rows = np.moveaxis(g.reshape(with_size(x.shape, axis, index.size)), axis, 0)
    return np.moveaxis(add_rows(len(lines), index % max(len(lines), 1), rows), 0, axis)


formula(pd_op.IndexSelectGradOp, lambda x, index, g, *, axis: gather_grad(x, index, g, axis))


@kernel(
    pd_op.GatherNdGradOp,
    pd_op.IndexSampleGradOp,
    pd_op.TakeAlongAxisGradOp,
    pd_op.MaskedSelectGradOp,
    pd_op.DiagonalGradOp,
    pd_op.DiagGradOp,
    pd_op.RepeatInterleaveGradOp,
    pd_op.RepeatInterleaveWithTensorIndexGradOp,
    fresh=True,
)
def picked_grad(x: Array, *operands: Array, op: pd_op.GradOp) -> Array:
    *selection, g = operands
    return moved_back(run_forward(op, numbered(x.shape), *selection), g, x.shape)


@kernel(pd_op.MultiplexGradOp, exact=True, fresh=True)
def multiplex_grad(inputs: list[Array], index: Array, g: Array) -> list[Array]:
    results = [np.zeros_like(x) for x in inputs]
    for number, result in enumerate(results):
        rows = np.flatnonzero(index.ravel() == number)
        result[rows] = g[rows]
    return results


@kernel(pd_op.UnstackGradOp, exact=True, fresh=True)
def unstack_grad(g: list[Array], *, axis: int) -> Array:
    return np.stack(g, axis)


@kernel(pd_op.TrilGradOp, pd_op.TriuGradOp, exact=True)
def triangle_grad(g: Array, *, op: pd_op.GradOp) -> Array:
    return run_forward(op, g)


@kernel(pd_op.RollGradOp, exact=True)
def roll_grad(x: Array, g: Array, shifts: Ints, *, op: pd_op.GradOp) -> Array:
    return run_forward(op, g, tuple(-shift for shift in shifts))


@kernel(pd_op.PadGradOp, exact=True)
def pad_grad(x: Array, g: Array, pad_value: float, *, paddings: Ints) -> Array:
    return pad(g, 0, paddings=tuple(-width for width in paddings))


@kernel(pd_op.Pad3dGradOp, fresh=True)
def pad3d_grad(x: Array, g: Array, paddings: Ints, *, mode: str, data_format: str) -> Array:
    positions = pad3d(numbered(x.shape), paddings, mode=mode, pad_value=0, data_format=data_format)
    return moved_back(positions, g, x.shape)


formula(pd_op.PadDoubleGradOp, lambda gg, _, *, paddings: pad(gg, 0, paddings=paddings))


@kernel(pd_op.Pad3dDoubleGradOp, exact=True)
def pad3d_double_grad(gg: Array, paddings: Ints, *, mode: str, data_format: str) -> Array:
    return pad3d(gg, paddings, mode=mode, pad_value=0, data_format=data_format)


@kernel(pd_op.ExpandGradOp, pd_op.ExpandAsGradOp)
def expand_grad(x: Array, g: Array, *_: Ints) -> Array:
    return unbroadcast(g, x.shape)


@kernel(pd_op.BroadcastTensorsGradOp)
def broadcast_tensors_grad(inputs: list[Array], g: list[Array]) -> list[Array]:
    return list(map(expand_grad, inputs, g))


@kernel(pd_op.MeshgridGradOp, fresh=True)
def meshgrid_grad(inputs: list[Array], grids: list[Array]) -> list[Array]:
    return [
        summed(g, tuple(other for other in range(g.ndim) if other != axis)).reshape(x.shape)
        for axis, (x, g) in enumerate(zip(inputs, grids, strict=True))
    ]


@kernel(pd_op.TileGradOp, fresh=True)
def tile_grad(x: Array, g: Array, repeat_times: Ints) -> Array:
    sizes = (1,) * (g.ndim - x.ndim) + x.shape
    pairs = [
        n for size, whole in zip(sizes, g.shape, strict=True) for n in (whole // max(size, 1), size)
    ]
    return summed(g.reshape(pairs), tuple(range(0, len(pairs), 2))).reshape(x.shape)
