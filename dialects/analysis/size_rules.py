"""For each kind of op, the symbolic shapes of its results from those of its operands."""

from __future__ import annotations

from functools import singledispatch
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.polynomials import Size, exact_quotient, is_at_least
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.shapes import axes_of, axis_of, channels_last
from xpir.dialects.core.types import DYNAMIC, Ints, InvalidOp, is_static, tensor_of
from xpir.dialects.pd_op.indexing import slice_bounds
from xpir.dialects.pd_op.interpolate import scaled_size, scales_of
from xpir.dialects.pd_op.linalg import einsum_labels
from xpir.dialects.pd_op.manipulation import unsqueezed
from xpir.dialects.pd_op.padding import pairs
from xpir.dialects.pd_op.window import Window

if TYPE_CHECKING:
    from xpir.dialects.analysis.sizes import Sizes, SymbolicSizes

_TO_THE_END = 2**31 - 1
_ANY_RANK = pd_op.FetchOp | pd_op.ScaleOp | pd_op.CastOp | pd_op.AssignOp


class _Unknown(Exception):
    """A rule needs a number that is not known."""


def result_shapes(op: PdOp, sizes: SymbolicSizes) -> list[Sizes]:
    """A shape for each of the first tensors that the op returns; none if no rule knows them."""
    try:
        return _shapes(op, sizes)
    except (_Unknown, InvalidOp):  # an invalid op may lie in a branch that is never taken
        return []


@singledispatch
def _shapes(op: PdOp, sizes: SymbolicSizes) -> list[Sizes]:
    return []


def _elements(value: SSAValue, sizes: SymbolicSizes) -> Sizes:
    if (elements := sizes.elements(value)) is None:
        raise _Unknown
    return elements


def _numbers(value: SSAValue) -> Ints:
    numbers = constant_value(value)
    if numbers is None or not is_static(*numbers):
        raise _Unknown
    if any(isinstance(n, float) and not (n.is_integer() and abs(n) < 2**24) for n in numbers):
        raise _Unknown
    return tuple(map(int, numbers))


def _count(value: SSAValue, sizes: SymbolicSizes) -> Size:
    """A scalar operand, which Paddle may hold as a float."""
    return (sizes.elements(value) or _numbers(value))[0]


def _replaced(shape: Sizes, axis: int, *new: Size) -> Sizes:
    axis = axis_of(axis, len(shape))
    return (*shape[:axis], *new, *shape[axis + 1 :])


def _with_rank(shape: Sizes, rank: int) -> Sizes:
    return (1,) * (rank - len(shape)) + shape


# Ops that keep or broadcast their operands' shapes.


@_shapes.register(
    pd_op.UnaryOp | pd_op.CastOp | pd_op.AssignOp | pd_op.FetchOp | pd_op.PrintOp
    | pd_op.AlongAxisOp | pd_op.PreluOp | pd_op.DropoutOp | pd_op.ElementwiseDrawOp
    | pd_op.FullLikeOp | pd_op.FillOp | pd_op.EmptyLikeOp | pd_op.BatchNormOp | pd_op.LayerNormOp
    | pd_op.GroupNormOp | pd_op.LrnOp | pd_op.InstanceNormOp | pd_op.AffineChannelOp
    | pd_op.FakeQuantizeOp | pd_op.FlipOp | pd_op.LinearQuantizationOp | pd_op.SetValueOp
    | pd_op.SetValueWithTensorOp | pd_op.RollOp | pd_op.ScatterOp | pd_op.ScatterNdAddOp
    | pd_op.IndexPutOp | pd_op.TrilOp | pd_op.TriuOp | pd_op.RmsNormOp
    | pd_op.FusedRotaryPositionEmbeddingOp | pd_op.FusedSoftmaxMaskOp
    | pd_op.FusedSoftmaxMaskUpperTriangleOp
)  # fmt: skip
def _like_first_operand(op: PdOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [sizes.shape(op.operands[0])]


@_shapes.register(pd_op.CumsumOp)
def _scan(op: pd_op.CumsumOp, sizes: SymbolicSizes) -> list[Sizes]:
    x = sizes.shape(op.x)
    return [(sizes.product(*x),) if op.flatten else x]


@_shapes.register(pd_op.BinaryOp | pd_op.WhereOp | pd_op.MaskedFillOp | pd_op.LerpOp)
def _broadcasting(op: PdOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [sizes.broadcast(*map(sizes.shape, op.operands))]


@_shapes.register(builtin.CombineOp | builtin.SplitOp)
def _vector(op: PdOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [shape for value in op.operands for shape in sizes.shapes(value)]


@_shapes.register(builtin.SliceOp)
def _vector_slice(op: builtin.SliceOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [sizes.shapes(op.input)[op.index]]


# Ops that make tensors.


@_shapes.register(pd_op.FullWithTensorOp | pd_op.EmptyOp | pd_op.UniformOp | pd_op.GaussianOp)
def _stated(
    op: pd_op.FullWithTensorOp | pd_op.EmptyOp | pd_op.UniformOp | pd_op.GaussianOp,
    sizes: SymbolicSizes,
) -> list[Sizes]:
    return [_elements(op.shape, sizes)]


@_shapes.register(pd_op.FullBatchSizeLikeOp)
def _batch_size_like(op: pd_op.FullBatchSizeLikeOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_replaced(op.shape, op.output_dim_idx, sizes.shape(op.input)[op.input_dim_idx])]


@_shapes.register(pd_op.ArangeOp)
def _arange(op: pd_op.ArangeOp, sizes: SymbolicSizes) -> list[Sizes]:
    start, end, step = (_count(value, sizes) for value in op.operands)
    count = sizes.difference(end, start)
    return [(count,)] if step == 1 and is_at_least(count, 0) else []


@_shapes.register(pd_op.OneHotOp)
def _one_hot(op: pd_op.OneHotOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [(*sizes.shape(op.x), _count(op.num_classes, sizes))]


# Ops that move elements.


def reshaped(x: Sizes, target: Sizes, sizes: SymbolicSizes) -> Sizes:
    """A computed size may turn out to be 0 or -1, and then it does not mean itself."""
    has_rest = -1 in target
    target = tuple(
        0 if has_rest and x[axis : axis + 1] == (n,) else n for axis, n in enumerate(target)
    )
    total = sizes.product(*x)
    takes_zero_as_is = not has_rest and all(is_at_least(n, 0) for n in target)

    def size(axis: int, stated: Size) -> Size | None:
        if is_at_least(stated, 1) or x[axis : axis + 1] == (stated,):
            return stated
        if stated == 0 and axis < len(x):
            # An empty tensor takes a 0 at its word, unless there is a -1.
            others = x[:axis] + x[axis + 1 :]
            return x[axis] if has_rest or all(is_at_least(n, 1) for n in others) else None
        # If this size is 0, `x` is empty too.
        return stated if takes_zero_as_is and exact_quotient(total, stated) is not None else None

    found = [size(axis, stated) for axis, stated in enumerate(target)]
    if has_rest and found.count(None) == 1:
        left = sizes.product(*(n for axis, n in enumerate(x) if target[axis : axis + 1] != (0,)))
        stated = sizes.product(*(n for n in target if n not in (0, -1)))
        found[target.index(-1)] = sizes.quotient(left, stated)
    return tuple(
        sizes.named("reshape", x, target, axis) if n is None else n for axis, n in enumerate(found)
    )


@_shapes.register(pd_op.ReshapeOp)
def _reshape(op: pd_op.ReshapeOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [reshaped(sizes.shape(op.x), _elements(op.shape, sizes), sizes)]


@_shapes.register(pd_op.FlattenOp)
def _flatten(op: pd_op.FlattenOp, sizes: SymbolicSizes) -> list[Sizes]:
    x = sizes.shape(op.x)
    start, stop = axes_of((op.start_axis, op.stop_axis), len(x))
    return [(*x[:start], sizes.product(*x[start : stop + 1]), *x[stop + 1 :])]


@_shapes.register(pd_op.SqueezeOp)
def _squeeze(op: pd_op.SqueezeOp, sizes: SymbolicSizes) -> list[Sizes]:
    """A run fails unless a squeeze gives the inferred rank, or only an output shows the rank."""
    x, static = sizes.shape(op.x), tensor_of(op.x).shape
    named = axes_of(_numbers(op.axis), len(x))
    is_certain = is_static(*(static[axis] for axis in named or range(len(x))))
    if not is_certain and all(isinstance(use.operation, _ANY_RANK) for use in op.out.uses):
        return []
    dropped = [axis for axis in named if static[axis] in (1, DYNAMIC)]
    dropped = dropped if named else [axis for axis, n in enumerate(static) if n == 1]
    return [tuple(n for axis, n in enumerate(x) if axis not in dropped)]


@_shapes.register(pd_op.UnsqueezeOp)
def _unsqueeze(op: pd_op.UnsqueezeOp, sizes: SymbolicSizes) -> list[Sizes]:
    x = sizes.shape(op.x)
    old, places = iter(x), unsqueezed((DYNAMIC,) * len(x), _numbers(op.axis))
    return [tuple(1 if is_static(place) else next(old) for place in places)]


@_shapes.register(pd_op.TransposeOp)
def _transpose(op: pd_op.TransposeOp, sizes: SymbolicSizes) -> list[Sizes]:
    x = sizes.shape(op.x)
    return [tuple(x[axis] for axis in op.perm)]


@_shapes.register(pd_op.ConcatOp)
def _concat(op: pd_op.ConcatOp, sizes: SymbolicSizes) -> list[Sizes]:
    axes = list(zip(*sizes.shapes(op.x), strict=True))
    along = axis_of(_numbers(op.axis)[0], len(axes))
    return [
        tuple(sizes.sum(*n) if axis == along else sizes.equal(*n) for axis, n in enumerate(axes))
    ]


@_shapes.register(pd_op.StackOp)
def _stack(op: pd_op.StackOp, sizes: SymbolicSizes) -> list[Sizes]:
    parts = sizes.shapes(op.x)
    shape = tuple(map(sizes.equal, *parts))
    axis = axis_of(op.axis, len(shape) + 1)
    return [(*shape[:axis], len(parts), *shape[axis:])]


@_shapes.register(pd_op.SplitOp)
def _split(op: pd_op.SplitOp, sizes: SymbolicSizes) -> list[Sizes]:
    x, (axis,), sections = sizes.shape(op.x), _numbers(op.axis), _elements(op.sections, sizes)
    stated = [n for n in sections if n != -1]
    if not all(is_at_least(n, 0) for n in stated):
        return [_replaced(x, axis, sizes.fresh()) for _ in sections]
    rest = sizes.difference(x[axis], sizes.sum(*stated))
    return [_replaced(x, axis, rest if n == -1 else n) for n in sections]


@_shapes.register(pd_op.SplitWithNumOp)
def _split_evenly(op: pd_op.SplitWithNumOp, sizes: SymbolicSizes) -> list[Sizes]:
    x, (axis,) = sizes.shape(op.x), _numbers(op.axis)
    return [_replaced(x, axis, sizes.quotient(x[axis], op.num))] * op.num


@_shapes.register(pd_op.UnbindOp | pd_op.UnstackOp)
def _unstack(op: pd_op.UnbindOp | pd_op.UnstackOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_replaced(sizes.shape(op.operands[0]), op.axis)] * len(sizes.shapes(op.out))


@_shapes.register(pd_op.SliceOp)
def _slice(op: pd_op.SliceOp, sizes: SymbolicSizes) -> list[Sizes]:
    shape = list(sizes.shape(op.input))
    axes, dropped = axes_of(op.axes, len(shape)), axes_of(op.decrease_axis, len(shape))
    if len(set(axes)) < len(axes):
        return []
    bounds = _elements(op.starts, sizes), _elements(op.ends, sizes)
    for axis, start, end in zip(axes, *bounds, strict=True):
        size = shape[axis]
        if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
            shape[axis] = len(range(size)[slice_bounds(axis, start, end, op.decrease_axis)])
        elif start != 0 or not (end == size or is_at_least(end, _TO_THE_END)):
            shape[axis] = sizes.named("slice", size, start, end)
    return [tuple(n for axis, n in enumerate(shape) if axis not in dropped)]


@_shapes.register(pd_op.StridedSliceOp)
def _strided_slice(op: pd_op.StridedSliceOp, sizes: SymbolicSizes) -> list[Sizes]:
    x = sizes.shape(op.x)
    axes = axes_of(op.axes, len(x))
    return [tuple(sizes.fresh() if axis in axes else n for axis, n in enumerate(x))]


@_shapes.register(pd_op.ExpandOp)
def _expand(op: pd_op.ExpandOp, sizes: SymbolicSizes) -> list[Sizes]:
    def size(old: Size, new: Size) -> Size:
        if new in (-1, old):
            return old
        return new if is_at_least(new, 0) else sizes.fresh()

    target = _elements(op.shape, sizes)
    return [tuple(map(size, _with_rank(sizes.shape(op.x), len(target)), target))]


@_shapes.register(pd_op.ExpandAsOp)
def _expand_as(op: pd_op.ExpandAsOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [sizes.shape(op.y)] if op.y else []


@_shapes.register(pd_op.TileOp)
def _tile(op: pd_op.TileOp, sizes: SymbolicSizes) -> list[Sizes]:
    x, times = sizes.shape(op.x), _elements(op.repeat_times, sizes)
    return [tuple(map(sizes.product, _with_rank(x, len(times)), _with_rank(times, len(x))))]


@_shapes.register(pd_op.RepeatInterleaveOp)
def _repeat(op: pd_op.RepeatInterleaveOp, sizes: SymbolicSizes) -> list[Sizes]:
    x = sizes.shape(op.x)
    return [_replaced(x, op.axis, sizes.product(x[op.axis], op.repeats))]


@_shapes.register(pd_op.PadOp)
def _pad(op: pd_op.PadOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [tuple(map(sizes.sum, sizes.shape(op.x), map(sum, pairs(op.paddings))))]


@_shapes.register(pd_op.EmbeddingOp)
def _embedding(op: pd_op.EmbeddingOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [(*sizes.shape(op.x), sizes.shape(op.weight)[1])]


@_shapes.register(pd_op.GatherOp)
def _gather(op: pd_op.GatherOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_replaced(sizes.shape(op.x), _numbers(op.axis)[0], *sizes.shape(op.index)[:1])]


@_shapes.register(pd_op.IndexSelectOp)
def _index_select(op: pd_op.IndexSelectOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_replaced(sizes.shape(op.x), op.axis, sizes.product(*sizes.shape(op.index)))]


@_shapes.register(pd_op.GatherNdOp)
def _gather_nd(op: pd_op.GatherNdOp, sizes: SymbolicSizes) -> list[Sizes]:
    *points, depth = sizes.shape(op.index)
    return [(*points, *sizes.shape(op.x)[depth:])] if isinstance(depth, int) else []


# Reductions and products.


def _reduced(x: Sizes, axes: Ints, keep: bool) -> Sizes:
    axes = axes_of(axes, len(x)) or tuple(range(len(x)))
    return tuple(1 if axis in axes else n for axis, n in enumerate(x) if keep or axis not in axes)


@_shapes.register(pd_op.ReductionOp)
def _reduction(op: pd_op.ReductionOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_reduced(sizes.shape(op.x), _numbers(op.axis), op.keepdim)]


@_shapes.register(pd_op.FixedReductionOp)
def _fixed_reduction(op: pd_op.FixedReductionOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_reduced(sizes.shape(op.x), op.axis, op.keepdim)]


@_shapes.register(pd_op.PNormOp)
def _p_norm(op: pd_op.PNormOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_reduced(sizes.shape(op.x), () if op.asvector else (op.axis,), op.keepdim)]


@_shapes.register(pd_op.ArgExtremeOp)
def _arg_extreme(op: pd_op.ArgExtremeOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [] if op.flatten else [_reduced(sizes.shape(op.x), _numbers(op.axis), op.keepdims)]


@_shapes.register(pd_op.TopkOp)
def _topk(op: pd_op.TopkOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [_replaced(sizes.shape(op.x), op.axis, _count(op.k, sizes))] * 2


@_shapes.register(pd_op.EinsumOp)
def _einsum(op: pd_op.EinsumOp, sizes: SymbolicSizes) -> list[Sizes]:
    shapes = sizes.shapes(op.x)
    terms, output = einsum_labels(op.equation, [len(shape) for shape in shapes])
    axes = list(zip("".join(terms), (n for shape in shapes for n in shape), strict=True))
    along = [[(n,) for each, n in axes if each == label] for label in output]
    return [tuple(sizes.broadcast(*each)[0] for each in along)]


def _transposed(shape: Sizes, transpose: bool) -> Sizes:
    return (*shape[:-2], shape[-1], shape[-2]) if transpose and len(shape) > 1 else shape


def _product(left: Sizes, right: Sizes, sizes: SymbolicSizes) -> list[Sizes]:
    sizes.equal(left[-1], right[-2:][0])
    return [(*sizes.broadcast(left[:-2], right[:-2]), *left[-2:-1], *right[-2:][1:])]


@_shapes.register(pd_op.MatmulOp)
def _matmul(op: pd_op.MatmulOp, sizes: SymbolicSizes) -> list[Sizes]:
    x, y = sizes.shape(op.x), sizes.shape(op.y)
    return _product(_transposed(x, op.transpose_x), _transposed(y, op.transpose_y), sizes)


@_shapes.register(pd_op.BmmOp)
def _bmm(op: pd_op.BmmOp, sizes: SymbolicSizes) -> list[Sizes]:
    return _product(sizes.shape(op.x), sizes.shape(op.y), sizes)


@_shapes.register(pd_op.LinearV2Op)
def _linear(op: pd_op.LinearV2Op, sizes: SymbolicSizes) -> list[Sizes]:
    weight = _transposed(sizes.shape(op.weight), op.transpose_weight)
    (product,) = _product(sizes.shape(op.input), weight, sizes)
    return [sizes.broadcast(product, sizes.shape(op.bias))]


@_shapes.register(pd_op.FcOp)
def _fc(op: pd_op.FcOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [(*sizes.shape(op.input)[: op.in_num_col_dims], sizes.fresh())]


@_shapes.register(pd_op.RnnOp)
def _rnn(op: pd_op.RnnOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [(*sizes.shape(op.x)[:2], sizes.fresh())]


# Ops on images.


def _spatial(x: Sizes, data_format: str) -> Sizes:
    return x[1:-1] if channels_last(data_format) else x[2:]


def _image(x: Sizes, spatial: Sizes, data_format: str, channels: Size | None = None) -> list[Sizes]:
    """The batch of `x` with other spatial sizes, and perhaps other channels."""
    if channels_last(data_format):
        return [(x[0], *spatial, x[-1] if channels is None else channels)]
    return [(x[0], x[1] if channels is None else channels, *spatial)]


def _positions(image: Sizes, window: Window, ceil_mode: bool, sizes: SymbolicSizes) -> Sizes:
    """Windows that leave the same room and have the same stride fit equally often."""

    def count(size: Size, pads: tuple[int, int], extent: int, stride: int) -> Size:
        if is_static(*pads):
            room = sizes.sum(size, sum(pads) - extent + (stride - 1 if ceil_mode else 0))
        elif ceil_mode and stride > 1:
            return sizes.fresh(1)
        else:  # SAME
            room = sizes.sum(size, -1)
        if stride == 1 or (isinstance(room, int) and room >= 0):
            return sizes.sum(sizes.quotient(room, stride), 1)
        return sizes.named("window", room, stride, least=1)

    if not is_static(*window.extent):
        raise _Unknown
    return tuple(map(count, image, window.padding, window.extent, window.strides))


@_shapes.register(pd_op.FlashAttnOp | pd_op.MemoryEfficientAttentionOp)
def _attention(op: PdOp, sizes: SymbolicSizes) -> list[Sizes]:
    q, _, v = map(sizes.shape, op.operands[:3])
    return [(*q[:3], v[3])]


@_shapes.register(pd_op.FusedRotaryPositionEmbeddingOp)
def _rotary(op: pd_op.FusedRotaryPositionEmbeddingOp, sizes: SymbolicSizes) -> list[Sizes]:
    return [sizes.shape(x or op.q) for x in (op.q, op.k, op.v)]


@_shapes.register(pd_op.SwigluOp)
def _swiglu(op: pd_op.SwigluOp, sizes: SymbolicSizes) -> list[Sizes]:
    *outer, last = sizes.shape(op.x)
    return [(*outer, last if op.y else sizes.quotient(last, 2))]


@_shapes.register(pd_op.ConvOp)
def _conv(op: pd_op.ConvOp, sizes: SymbolicSizes) -> list[Sizes]:
    x, window = sizes.shape(op.input), op.window(tensor_of(op.input), tensor_of(op.filter))
    spatial = _positions(_spatial(x, op.data_format), window, False, sizes)
    return _image(x, spatial, op.data_format, sizes.shape(op.filter)[0])


@_shapes.register(pd_op.ConvTransposeOp)
def _conv_transpose(op: pd_op.ConvTransposeOp, sizes: SymbolicSizes) -> list[Sizes]:
    def spread(size: Size, pads: tuple[int, int], extent: int, stride: int, extra: int) -> Size:
        offset = extent - stride - sum(pads) + extra
        return (
            sizes.sum(sizes.product(size, stride), offset) if is_static(offset) else sizes.fresh()
        )

    x, window = sizes.shape(op.x), op.window(tensor_of(op.x), tensor_of(op.filter))
    image = _spatial(x, op.data_format)
    extra = op.output_padding or (0,) * len(image)
    spatial = _elements(op.output_size, sizes) or tuple(
        map(spread, image, window.padding, window.extent, window.strides, extra)
    )
    return _image(x, spatial, op.data_format, sizes.fresh())


@_shapes.register(pd_op.Pool2dOp)
def _pool(op: pd_op.Pool2dOp, sizes: SymbolicSizes) -> list[Sizes]:
    x = sizes.shape(op.x)
    image = _spatial(x, op.data_format)
    if op.global_pooling:
        return _image(x, image if op.adaptive else (1, 1), op.data_format)
    if op.adaptive:
        return _image(x, _elements(op.kernel_size, sizes), op.data_format)
    size, unknown = _numbers(op.kernel_size), (DYNAMIC, DYNAMIC)
    window = Window.over(unknown, size, op.strides, op.paddings, op.padding_algorithm)
    return _image(x, _positions(image, window, op.ceil_mode, sizes), op.data_format)


@_shapes.register(pd_op.InterpolateOp)
def _interpolate(op: pd_op.InterpolateOp, sizes: SymbolicSizes) -> list[Sizes]:
    def scaled(size: Size, factor: float) -> Size:
        if not is_static(factor):
            return sizes.fresh(1)
        if isinstance(size, int):
            return scaled_size(size, factor)
        return sizes.named("scaled", size, factor, least=1)

    x = sizes.shape(op.x)
    image = _spatial(x, op.data_format)
    given = (_elements(value, sizes) for value in (op.size_tensor, op.out_size) if value)
    if not (spatial := next(filter(None, given), None)):
        factors = op.scale_tensor and (constant_value(op.scale_tensor) or (DYNAMIC,))
        scales = scales_of(factors, op.scale, len(image))
        spatial = tuple(map(scaled, image, scales)) or (op.out_d, op.out_h, op.out_w)[-len(image) :]
    return _image(x, spatial, op.data_format)


@_shapes.register(pd_op.Pad3dOp)
def _pad3d(op: pd_op.Pad3dOp, sizes: SymbolicSizes) -> list[Sizes]:
    x, widths = sizes.shape(op.x), _elements(op.paddings, sizes)[::-1]
    spatial = tuple(map(sizes.sum, _spatial(x, op.data_format), widths[::2], widths[1::2]))
    return _image(x, spatial, op.data_format)


@_shapes.register(pd_op.GridSampleOp)
def _grid_sample(op: pd_op.GridSampleOp, sizes: SymbolicSizes) -> list[Sizes]:
    grid = sizes.shape(op.grid)
    return [(sizes.fresh(), sizes.shape(op.x)[1], *grid[1:-1])]
