"""Ops that reshape, cut, join, repeat and pad."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import END, Expr, Operand, Size
from xpir.dialects.core.shapes import axes_of, axis_of, channels_last
from xpir.dialects.core.types import DYNAMIC, Ints, is_static, tensor_of, tensors_in, type_of
from xpir.dialects.onnx import NodeOp
from xpir.dialects.pd_op.indexing import slice_bounds
from xpir.lowering.onnx.graph import Graph, IntList, for_each_axis, items_of, known, rule

_LAST = 2**63 - 1
_LITERAL_ZEROS = 14
"""The opset from which Reshape can take a size of 0 at its word."""


@rule(pd_op.ReshapeOp)
def reshape(g: Graph, x: Expr, shape: IntList, *, op: pd_op.ReshapeOp) -> Expr:
    target = tensor_of(op.out).shape
    if is_static(*target):
        if 0 in target:
            return g.full(shape=target, value=0, dtype=x.dtype)
        return x if target == x.type.shape else g.Reshape(x, g.ints(target))
    if isinstance(shape, Expr) and g.opset >= _LITERAL_ZEROS and g.is_size(shape):
        return g.Reshape(x, shape, allowzero=1)
    return g.Reshape(x, g.ints(shape))


@rule(pd_op.FlattenOp)
def flatten(g: Graph, x: Expr, *, start_axis: int, stop_axis: int) -> Expr:
    if not x.rank:
        return x[None]
    start, stop = axes_of((start_axis, stop_axis), x.rank)
    if start == stop:
        return x
    if (start, stop) == (1, x.rank - 1):
        return g.Flatten(x, axis=1)
    merged = math.prod(x.type.shape[start : stop + 1])
    after = [x.size(axis) for axis in range(stop + 1, x.rank)]
    return g.Reshape(x, g.ints([*[0] * start, merged if is_static(merged) else -1, *after]))


@rule(pd_op.SqueezeOp)
def squeeze(g: Graph, x: Expr, axis: IntList) -> Expr:
    if not known(axis, "axis"):
        return g.Squeeze(x) if x.rank else x
    named = axes_of(known(axis, "axis"), x.rank) if x.rank else ()
    axes = sorted({each for each in named if x.type.shape[each] in (1, DYNAMIC)})
    return g.Squeeze(x, g.ints(axes)) if axes else x


@rule(pd_op.UnsqueezeOp)
def unsqueeze(g: Graph, x: Expr, axis: IntList) -> Expr:
    if isinstance(axis, Expr):
        *earlier, last = items_of(axis)
        x = x.unsqueeze(earlier) if earlier else x
        return g.Unsqueeze(x, g.ints([last]))
    is_new = [False] * x.rank
    for each in axis:
        is_new.insert(axis_of(each, len(is_new) + 1), True)
    if is_new == [True]:
        return g.one_element(x)
    return g.Unsqueeze(x, g.ints([at for at, new in enumerate(is_new) if new])) if axis else x


@rule(pd_op.TransposeOp)
def transpose(g: Graph, x: Expr, *, perm: Ints) -> Expr:
    order, node = axes_of(perm, x.rank), x.ir.owner
    if isinstance(node, NodeOp) and node.op_type == "Transpose":
        x, order = g.wrap(node.inputs[0]), tuple(node.settings["perm"][axis] for axis in order)
    return x if order == tuple(range(x.rank)) else g.Transpose(x, perm=order)


@rule(pd_op.ConcatOp)
def concat(g: Graph, x: list[Expr], axis: Size) -> Expr:
    if isinstance(axis, Expr):
        return for_each_axis(axis, x[0].rank, lambda each: [g.concat(x, each)])[0]
    axis = axis_of(axis, x[0].rank)
    parts = [part for part in x if part.shape[axis]] or x[:1]
    return g.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


@rule(pd_op.SplitOp)
def split(g: Graph, x: Expr, sections: IntList, axis: Size, *, op: pd_op.SplitOp) -> list[Expr]:
    if isinstance(axis, Expr):
        return for_each_axis(axis, x.rank, lambda each: x.split(sections, each))
    axis, types = axis_of(axis, x.rank), tensors_in(type_of(op.out))
    if is_static(*(sizes := tuple(type.shape[axis] for type in types))):
        sections = sizes
    if isinstance(sections, Expr) or -1 in sections:
        stated = g.ints(sections)
        sections = (stated < 0).where(x.size(axis) - stated.maximum(0).sum([0]), stated)
    return g.Split(x, g.ints(sections), axis=axis, results=types)


@rule(pd_op.SliceOp)
def take_slice(
    g: Graph, x: Expr, starts: IntList, ends: IntList, *, axes: Ints, decrease_axis: Ints
) -> Expr:
    if not axes:
        return x
    dropped = axes_of(decrease_axis, x.rank)
    if dropped == axes_of(axes, x.rank) and len(axes) == 1 and _is_position(starts, ends):
        return g.Gather(x, g.tensor(items_of(starts)[0]), axis=dropped[0])
    if dropped:
        bounds = zip(axes, items_of(starts), items_of(ends), strict=True)
        stops = [_stop(g, axis, start, end, decrease_axis) for axis, start, end in bounds]
        return x.slice(starts, stops, axes=axes).squeeze(dropped)
    return g.Slice(x, g.ints(starts), g.ints(ends), g.ints(axes))


def _is_position(starts: IntList, ends: IntList) -> bool:
    """Whether a range of one element starts at that element, and not before the axis."""
    if isinstance(starts, Expr) or isinstance(ends, Expr):
        return True
    return starts[0] >= -1 or ends[0] == starts[0] + 1


def _stop(g: Graph, axis: int, start: Size, end: Size, decrease_axis: Ints) -> Size:
    if isinstance(start, int) and isinstance(end, int):
        stop = slice_bounds(axis, start, end, decrease_axis).stop
        return END if stop is None else stop
    if axis not in decrease_axis:
        return end
    return g.tensor(end).equal(0).where(END, g.tensor(end))  # no range of one element ends at 0


@rule(pd_op.StridedSliceOp)
def strided_slice(
    g: Graph, x: Expr, starts: IntList, ends: IntList, strides: IntList, *, axes: Ints
) -> Expr:
    if not axes:
        return x
    first, last, steps = g.ints(starts), g.ints(ends), g.ints(strides)
    if isinstance(strides, Expr) or min(strides) < 0:
        # Backwards from before the start, Python takes nothing and ONNX the first element. And
        # ONNX Runtime reads the largest integers as "to the very beginning".
        sizes = g.ints([x.size(axis) for axis in axes])
        last = ((steps < 0) & (first < -sizes)).where(0, (last > sizes).where(sizes, last))
    return g.Slice(x, first, last, g.ints(axes), steps)


@rule(pd_op.FlipOp)
def flip(g: Graph, x: Expr, *, axis: Ints) -> Expr:
    if not (x.rank and axis):
        return x
    axes = sorted(set(axes_of(axis, x.rank)))
    backwards = g.ints([-1] * len(axes))
    return g.Slice(x, backwards, g.ints([-_LAST] * len(axes)), g.ints(axes), backwards)


@rule(pd_op.ExpandOp)
def expand(g: Graph, x: Expr, shape: IntList, *, op: pd_op.ExpandOp) -> Expr:
    """ONNX keeps a size where the shape says 1, as Paddle does where it says -1."""
    if is_static(*x.type.shape) and x.type == tensor_of(op.out):
        return x
    sizes = g.ints(shape)
    return g.Expand(x, sizes if g.is_size(sizes) else sizes.abs())


@rule(pd_op.TileOp)
def tile(g: Graph, x: Expr, repeat_times: IntList) -> Expr:
    repeats = g.ints(repeat_times)
    if (missing := len(items_of(repeat_times)) - x.rank) > 0:
        x = x.unsqueeze([0] * missing)
    elif missing:
        repeats = g.concat([g.ints([1] * -missing), repeats], 0)
    return g.Tile(x, repeats) if x.rank else x


def padded(g: Graph, x: Expr, widths: list[tuple[Size, Size]], value: Operand = 0) -> Expr:
    """`pad`, with widths that may be computed. A negative one cuts."""
    if all(pair == (0, 0) for pair in widths):
        return x
    shape = [
        DYNAMIC if isinstance(before, Expr) or isinstance(after, Expr) else size + before + after
        for size, (before, after) in zip(x.type.shape, widths, strict=True)
    ]
    pads = g.ints([before for before, _ in widths] + [after for _, after in widths])
    return g.Pad(x, pads, g.filled((), value, x.dtype), result=x.type.with_shape(shape))


@rule(pd_op.PadOp)
def pad(g: Graph, x: Expr, pad_value: Operand, *, paddings: Ints) -> Expr:
    return padded(g, x, list(zip(paddings[::2], paddings[1::2], strict=True)), pad_value)


@rule(pd_op.Pad3dOp)
def pad3d(
    g: Graph, x: Expr, paddings: IntList, *, mode: str, pad_value: float, data_format: str
) -> Expr | None:
    items = items_of(paddings)
    spatial = list(zip(items[::2], items[1::2], strict=True))[::-1]
    widths = [(0, 0), *spatial]
    widths.insert(4 if channels_last(data_format) else 1, (0, 0))
    if mode == "constant":
        return padded(g, x, widths, pad_value)
    if mode == "circular" or isinstance(paddings, Expr) or min(paddings) < 0:
        return None
    pads = g.ints([before for before, _ in widths] + [after for _, after in widths])
    return g.Pad(x, pads, mode="reflect" if mode == "reflect" else "edge")


@rule(pd_op.PixelShuffleOp)
def pixel_shuffle(g: Graph, x: Expr, *, upscale_factor: int, data_format: str) -> Expr | None:
    if channels_last(data_format):
        return None
    return g.DepthToSpace(x, blocksize=upscale_factor, mode="CRD")
