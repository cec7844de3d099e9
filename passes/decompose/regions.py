"""Decompositions of the pooling of boxes.

Bins differ in size, so a loop visits the n-th sample of every bin at once, and needs no more
memory than the result does. Places have the shape [box, bin row, bin column].
"""

from collections.abc import Callable, Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.passes.decompose.common import affine, as_count, largest, owners, round_away
from xpir.passes.decompose.loops import repeat
from xpir.passes.decompose.registry import decomposition
from xpir.passes.decompose.sampling import Pixels


def _images(boxes: Expr, boxes_num: Expr | None) -> Expr:
    if boxes_num is None:
        return boxes.ops.filled([boxes.size(0), 1, 1], 0, "int64")
    return owners(boxes_num, boxes.size(0))[:, None, None]


def _axes(x: Expr, boxes: Expr, op: pd_op.RegionPoolOp) -> list[tuple[Expr, Expr, Expr, int, Expr]]:
    """Down, then across: where boxes start and end, the bins' indices and count, and the size."""
    x1, y1, x2, y2 = boxes[:, :, None, None].unstack(axis=1, num=4)
    rows, columns = (x.ops.iota(bins, x.dtype) for bins in (op.pooled_height, op.pooled_width))
    return [
        (y1, y2, rows[:, None], op.pooled_height, x.like(x.size(2))),
        (x1, x2, columns, op.pooled_width, x.like(x.size(3))),
    ]


def _each_sample(
    counts: Sequence[Expr], visit: Callable[..., Sequence[Expr]], *state: Expr, most: int = 0
) -> Sequence[Expr]:
    """Calls `visit([row, column], exists, *state)` for the samples of a bin, row by row."""
    rows, columns = (most or as_count(largest(count.relu(), [], 0)) for count in counts)

    def step(index: Size, *now: Expr) -> Sequence[Expr]:
        row, column = counts[0].like(index // columns), counts[0].like(index % columns)
        return visit([row, column], (row < counts[0]) & (column < counts[1]), *now)

    return repeat(rows * columns, step, *state)


def _zeros(boxes: Expr, channels: Size, op: pd_op.RegionPoolOp) -> Expr:
    sizes = [boxes.size(0), op.pooled_height, op.pooled_width, channels]
    return boxes.ops.filled(sizes, 0, boxes.dtype)


@decomposition(pd_op.RoiAlignOp)
def roi_align(x: Expr, boxes: Expr, boxes_num: Expr | None, *, op: pd_op.RoiAlignOp) -> Expr:
    pixels, images, ratio = Pixels(x), _images(boxes, boxes_num), max(op.sampling_ratio, 0)
    axes: list[tuple[Expr, ...]] = []
    scaled = affine(boxes, op.spatial_scale, -0.5 if op.aligned else 0.0)
    for start, end, index, bins, size in _axes(x, scaled, op):
        width = (end - start if op.aligned else (end - start).maximum(1)) / bins
        axes.append((x.like(ratio) if ratio else width.ceil(), start, width, index, size))

    def add_sample(sample: list[Expr], counted: Expr, total: Expr) -> list[Expr]:
        points: list[Expr] = []
        for at, (count, start, width, index, size) in zip(sample, axes, strict=True):
            point = start + width * (index + (at + 0.5) / count.maximum(1))
            counted = counted & (point >= -1) & (point <= size)
            points.append(point.relu().minimum(size - 1))
        return [total + counted[..., None].where(pixels.linear(images, points), 0)]

    counts = [axis[0] for axis in axes]
    (total,) = _each_sample(counts, add_sample, _zeros(boxes, x.size(1), op), most=ratio)
    return (total / (counts[0] * counts[1]).maximum(1)[..., None]).moveaxis(-1, 1)


def _whole_pixels(low: Expr, high: Expr, size: Expr) -> tuple[Expr, Expr]:
    """The first of the pixels from `low` up to `high` that lie in the image, and their count."""
    first = low.relu().minimum(size)
    return first, high.relu().minimum(size) - first


@decomposition(pd_op.RoiPoolOp)
def roi_pool(
    x: Expr, boxes: Expr, boxes_num: Expr | None, *, op: pd_op.RoiPoolOp
) -> tuple[Expr, Expr]:
    pixels, images = Pixels(x), _images(boxes, boxes_num)
    spans: list[tuple[Expr, Expr]] = []
    for start, end, index, bins, size in _axes(x, round_away(boxes * op.spatial_scale), op):
        # Paddle finds the edges in float32, whatever the type of the boxes.
        width, index = (
            (end - start + 1).maximum(1).astype("float32") / bins,
            index.astype("float32"),
        )
        low, high = x.like((index * width).floor()), x.like(((index + 1) * width).ceil())
        spans.append(_whole_pixels(low + start, high + start, size))
    (top, rows), (left, columns) = spans

    def keep_larger(sample: list[Expr], exists: Expr, best: Expr, place: Expr) -> list[Expr]:
        row, column = top + sample[0], left + sample[1]
        value = pixels.at(images, [row, column])
        better = exists[..., None] & (
            (place < 0) | (value > best) | (value.isnan() & ~best.isnan())
        )
        number = row.astype("int64") * x.size(3) + column.astype("int64")
        return [better.where(value, best), better.where(number[..., None], place)]

    zeros = _zeros(boxes, x.size(1), op)
    best, place = _each_sample([rows, columns], keep_larger, zeros, zeros.astype("int64") - 1)
    return best.moveaxis(-1, 1), place.moveaxis(-1, 1)


@decomposition(pd_op.PsroiPoolOp)
def psroi_pool(x: Expr, boxes: Expr, boxes_num: Expr | None, *, op: pd_op.PsroiPoolOp) -> Expr:
    # Each bin has channels of its own, which make an image of their own.
    area = op.pooled_height * op.pooled_width
    pixels = Pixels(x.unflatten(1, [op.output_channels, area]).moveaxis(2, 1).merge_axes(0, 2))
    images = _images(boxes, boxes_num) * area + x.ops.iota(area).reshape([op.pooled_height, -1])
    scaled = (round_away(boxes) + x.ops.literal([0.0, 0.0, 1.0, 1.0], x.dtype)) * op.spatial_scale
    spans: list[tuple[Expr, Expr]] = []
    for start, end, index, bins, size in _axes(x, scaled, op):
        width = (end - start).maximum(0.1) / bins
        low, high = (index * width + start).floor(), ((index + 1) * width + start).ceil()
        spans.append(_whole_pixels(low, high, size))
    (top, rows), (left, columns) = spans

    def add_pixel(sample: list[Expr], exists: Expr, total: Expr) -> list[Expr]:
        value = pixels.at(images, [top + sample[0], left + sample[1]])
        return [total + exists[..., None].where(value, 0)]

    (total,) = _each_sample([rows, columns], add_pixel, _zeros(boxes, op.output_channels, op))
    return (total / (rows * columns).maximum(1)[..., None]).moveaxis(-1, 1)
