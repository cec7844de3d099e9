"""Pooling. Where ONNX's windows or divisors differ from Paddle's, the cells are gathered."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr, Size, larger
from xpir.dialects.core.types import Ints, Tensor, widened
from xpir.dialects.pd_op.window import Window
from xpir.lowering.onnx.graph import Graph, IntList, items_of, known, rule
from xpir.lowering.onnx.rules.movement import padded
from xpir.lowering.onnx.rules.windows import (
    Widths,
    are_static,
    as_pads,
    channels_first_type,
    covering,
    on_channels_first,
    widths_of,
)

Bins = tuple[Expr, Expr, Size]
"""Along one axis, where each window starts and ends, and a bound on its length."""


@rule(pd_op.Pool2dOp)
def pool(g: Graph, x: Expr, kernel_size: IntList, *, op: Any) -> Expr:
    maximum, result = op.pooling_type == "max", channels_first_type(op)
    if op.global_pooling and op.adaptive:
        return x

    def pooled(image: Expr) -> Expr:
        if op.global_pooling or (op.adaptive and kernel_size == (1,) * (x.rank - 2)):
            return g.node("GlobalMaxPool" if maximum else "GlobalAveragePool", image, result=result)
        if op.adaptive:
            return _adaptive(g, image, items_of(kernel_size), maximum, result)
        return _sliding(g, image, known(kernel_size, "kernel_size"), op, result)

    return on_channels_first(x, op.data_format, pooled)


@rule(pd_op.Pool3dOp)
def pool3d(g: Graph, x: Expr, *, op: pd_op.Pool3dOp) -> Expr:
    return pool(g, x, op.kernel_size, op=op)


def _sliding(g: Graph, image: Expr, size: Ints, op: Any, result: Tensor) -> Expr:
    window = Window.over(image.type.shape[2:], size, op.strides, op.paddings, op.padding_algorithm)
    stated = widths_of(image, window, op.padding_algorithm)
    widths = covering(_with_ceiling(stated, window) if op.ceil_mode else stated, window)
    settings = {"kernel_shape": size, "strides": op.strides, "result": result}
    # ONNX Runtime wants each padding to be narrower than the window.
    fits = are_static(widths) and all(max(pair) < n for pair, n in zip(widths, size, strict=True))
    if op.pooling_type == "max":
        if fits:
            return g.MaxPool(image, pads=as_pads(widths), **settings)
        lowest = float(DTYPES[image.dtype].finfo.min)
        return g.MaxPool(padded(g, image, [(0, 0), (0, 0), *widths], lowest), **settings)
    # Paddle counts as much padding after an axis as before it, and no more.
    if fits and (op.exclusive or all(after <= before for before, after in widths)):
        counts_padding = int(not op.exclusive)
        return g.AveragePool(
            image, pads=as_pads(widths), count_include_pad=counts_padding, **settings
        )
    image, settings["result"] = (
        image.astype(widened(image.dtype)),
        result.with_dtype(widened(image.dtype)),
    )
    means = g.AveragePool(padded(g, image, [(0, 0), (0, 0), *widths]), **settings)
    for axis, ((before, _), n, stride) in enumerate(zip(stated, size, op.strides, strict=True), 2):
        starts = g.iota(means.size(axis)) * stride - before
        ends = (starts + n).minimum(image.size(axis) + (0 if op.exclusive else before))
        counts = ends - (starts.maximum(0) if op.exclusive else starts)
        means = means * _along(n / counts.astype(means.dtype), axis, means.rank)
    return means


def _with_ceiling(widths: Widths, window: Window) -> Widths:
    """Padding that fits Paddle's last window. ONNX's `ceil_mode` drops one outside the image."""
    extended: Widths = []
    for (before, after), size, n, stride in zip(
        widths, window.image, window.size, window.strides, strict=True
    ):
        is_known = size >= 0 and isinstance(before, int) and isinstance(after, int)
        extra = -(size + before + after - n) % stride if is_known else stride - 1
        extended.append((before, after + extra))
    return extended


def _along(line: Expr, axis: int, rank: int) -> Expr:
    return line.reshape([-1] + [1] * (rank - 1 - axis))


def _adaptive_bins(g: Graph, size: Size, count: Size) -> Bins:
    starts = g.iota(count) * size
    return starts // count, (starts + size + count - 1) // count, (size + count - 1) // count + 1


def _cells(g: Graph, x: Expr, axis: int, bins: Bins) -> Expr:
    """The cells of each window, along a new axis after `axis`. A short one repeats its last."""
    starts, ends, length = bins
    places = (starts[:, None] + g.iota(length)).minimum(ends[:, None] - 1)
    places = places.minimum(x.size(axis) - 1).maximum(0)
    shape = (*x.type.shape[:axis], *places.type.shape, *x.type.shape[axis + 1 :])
    return g.Gather(x, places, axis=axis, result=x.type.with_shape(shape))


def _adaptive(g: Graph, image: Expr, counts: list[Size], maximum: bool, result: Tensor) -> Expr:
    sizes = list(zip(image.sizes()[2:], counts, strict=True))
    if all(isinstance(n, int) and isinstance(c, int) and n % c == 0 for n, c in sizes):
        size = [n // count for n, count in sizes]
        op_type = "MaxPool" if maximum else "AveragePool"
        return g.node(op_type, image, kernel_shape=size, strides=size, result=result)
    image = image.astype(widened(image.dtype))
    for axis, (size, count) in enumerate(sizes, 2):
        starts, ends, length = bins = _adaptive_bins(g, size, count)
        cells = _cells(g, image, axis, bins)
        if maximum:
            image = cells.max([axis + 1])
            continue
        inside = g.iota(length) < (ends - starts)[:, None]
        inside = inside.unsqueeze([-1] * (image.rank - 1 - axis))
        total = inside.where(cells, 0).sum([axis + 1])
        image = total / _along((ends - starts).astype(image.dtype), axis, image.rank)
    return image


@rule(pd_op.MaxPool2dWithIndexOp, pd_op.MaxPool3dWithIndexOp)
def max_pool_with_index(g: Graph, x: Expr, *, op: Any, wanted: tuple[bool, ...]) -> Any:
    if not wanted[1]:
        settings = op.attribute_values() | {"pooling_type": "max"}
        return x.pool2d(**settings) if x.rank == 4 else x.pool3d(**settings)
    image = x.sizes()[2:]
    places = g.iota(x.size(*range(2, x.rank))).reshape(image).expand(x.sizes())
    for axis in reversed(range(2, x.rank)):  # so that ties go to the first in row-major order
        starts, ends, _ = bins = _bins(g, image[axis - 2], axis - 2, op)
        cells = _cells(g, x, axis, bins)
        first = cells.argmax(axis + 1, keepdims=True)
        outside = _along(ends <= starts, axis, x.rank)
        places = _cells(g, places, axis, bins).take_along_axis(first, axis=axis + 1)
        places = outside.where(-1, places.squeeze([axis + 1]))
        x = outside.where(float(DTYPES[x.dtype].finfo.min), cells.max([axis + 1]))
    return x, places


def _bins(g: Graph, size: Size, axis: int, op: Any) -> Bins:
    if op.global_pooling:
        return _adaptive_bins(g, size, size if op.adaptive else 1)
    length, stride = op.kernel_size[axis], op.strides[axis]
    if op.adaptive:
        return _adaptive_bins(g, size, length)
    rank = len(op.kernel_size)
    before, after = Window.over((2**31,) * rank, op.kernel_size, op.strides, op.paddings).padding[
        axis
    ]
    room = size + before + after - length + (stride - 1 if op.ceil_mode else 0)
    starts = g.iota(larger(room, 0) // stride + 1) * stride - before
    return starts.maximum(0), (starts + length).minimum(size), length
