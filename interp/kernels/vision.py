import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.boxes import image_slices, round_away
from xpir.interp.layout import from_channels_last, to_channels_last
from xpir.interp.registry import kernel
from xpir.interp.sampling import sample_linear, sample_nearest


def _in_pixels(point: Array, size: int, padding_mode: str, align_corners: bool) -> Array:
    """A coordinate in [-1, 1] as one in pixels, brought inside unless the padding is zeros."""
    start, span = (0, size - 1) if align_corners else (-0.5, size)
    distance = (point + 1) * (span / 2)
    if padding_mode == "reflection" and span:
        distance = abs(distance) % (2 * span)
        distance = np.minimum(distance, 2 * span - distance)
    return distance + start if padding_mode == "zeros" else np.clip(distance + start, 0, size - 1)


@kernel(pd_op.GridSampleOp, fresh=True)
def grid_sample(
    x: Array, grid: Array, *, mode: str, padding_mode: str, align_corners: bool
) -> Array:
    if (len(grid), grid.shape[-1]) != (len(x), x.ndim - 2):
        raise ValueError("the grid does not match the images")
    points = [
        _in_pixels(grid[..., -axis], size, padding_mode, align_corners)
        for axis, size in enumerate(x.shape[2:], 1)
    ]
    sample = sample_nearest if mode == "nearest" else sample_linear
    return from_channels_last(sample(to_channels_last(x, "NCHW"), points), "NCHW")


def regions(x: Array, boxes: Array, boxes_num: Array | None) -> Iterator[tuple[Array, Array]]:
    """Each box, with the image that it lies in."""
    if len(x) != (1 if boxes_num is None else boxes_num.size):
        raise ValueError("'boxes_num' must have a count for each image")
    for image, rows in zip(x, image_slices(boxes_num, len(boxes)), strict=True):
        for box in boxes[rows]:
            yield image, box


def _bin_weights(
    start: float, length: float, bins: int, sampling_ratio: int, size: int
) -> tuple[slice, Array]:
    """Along one axis, the pixels that a box samples, and the weight of each in each bin."""
    samples = sampling_ratio if sampling_ratio > 0 else max(math.ceil(length / bins), 0)
    dtype = np.result_type(start)
    steps = (
        np.arange(bins, dtype=dtype)[:, None] + (np.arange(samples, dtype=dtype) + 0.5) / samples
    )
    points = start + length / bins * steps
    counted, points = (points >= -1) & (points <= size), np.clip(points, 0, size - 1)
    first, last = int(points.min(initial=size - 1)), math.ceil(points.max(initial=0))
    nearness = np.maximum(1 - abs(points[..., None] - np.arange(first, last + 1, dtype=dtype)), 0)
    return slice(first, last + 1), (nearness * counted[..., None]).sum(1) / max(samples, 1)


def aligned_regions(
    images: Array, boxes: Array, boxes_num: Array | None, op: Any
) -> Iterator[tuple[Array, Array, Array]]:
    """For each box, a view of its channels-last pixels and its bins' weights by row and column."""
    _, height, width, _ = images.shape
    scaled = boxes * op.spatial_scale - (0.5 if op.aligned else 0)
    for image, box in regions(images, scaled, boxes_num):
        across, down = box[2:] - box[:2] if op.aligned else np.maximum(box[2:] - box[:2], 1)
        rows, by_row = _bin_weights(box[1], down, op.pooled_height, op.sampling_ratio, height)
        columns, by_column = _bin_weights(box[0], across, op.pooled_width, op.sampling_ratio, width)
        yield image[rows, columns], by_row, by_column


@kernel(pd_op.RoiAlignOp, fresh=True)
def roi_align(x: Array, boxes: Array, boxes_num: Array | None, *, op: pd_op.RoiAlignOp) -> Array:
    """A mean of bilinear samples is separable: a matrix for the rows, and one for the columns."""
    result = np.empty((len(boxes), op.pooled_height, op.pooled_width, x.shape[1]), x.dtype)
    boxed = aligned_regions(np.ascontiguousarray(to_channels_last(x, "NCHW")), boxes, boxes_num, op)
    for pooled, (pixels, by_row, by_column) in zip(result, boxed, strict=True):
        pooled[:] = np.tensordot(by_row, by_column @ pixels, 1)
    return from_channels_last(result, "NCHW")


def _bins(edges: Array, size: int, origin: float = 0) -> list[slice]:
    """The whole pixels that lie between each edge and the next, within the image."""
    starts, ends = (
        np.clip(bound + origin, 0, size).astype(int).tolist()
        for bound in (np.floor(edges[:-1]), np.ceil(edges[1:]))
    )
    return list(map(slice, starts, ends))


def _edges(length: float, bins: int) -> Array:
    return np.arange(bins + 1, dtype=np.result_type(length)) * (length / bins)


@kernel(pd_op.RoiPoolOp, exact=True, fresh=True)
def roi_pool(
    x: Array,
    boxes: Array,
    boxes_num: Array | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> tuple[Array, Array]:
    _, channels, height, width = x.shape
    shape = (len(boxes), channels, pooled_height, pooled_width)
    result, places = np.zeros(shape, x.dtype), np.full(shape, -1, np.int64)
    numbering = np.arange(height * width).reshape(height, width)
    for index, (image, box) in enumerate(regions(x, round_away(boxes * spatial_scale), boxes_num)):
        across, down = np.maximum(box[2:] - box[:2] + 1, 1).astype(np.float32)
        rows = _bins(_edges(down, pooled_height), height, box[1])
        columns = _bins(_edges(across, pooled_width), width, box[0])
        for i, j in np.ndindex(pooled_height, pooled_width):
            if (numbers := numbering[rows[i], columns[j]].ravel()).size:
                pixels = image[:, rows[i], columns[j]].reshape(channels, numbers.size)
                result[index, :, i, j] = pixels.max(1)
                places[index, :, i, j] = numbers[pixels.argmax(1)]
    return result, places


@kernel(pd_op.PsroiPoolOp, fresh=True)
def psroi_pool(
    x: Array,
    boxes: Array,
    boxes_num: Array | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    output_channels: int,
) -> Array:
    batch, _, height, width = x.shape
    x = x.reshape(batch, output_channels, pooled_height, pooled_width, height, width)
    result = np.zeros((len(boxes), *x.shape[1:4]), x.dtype)
    scaled = (round_away(boxes) + np.array([0, 0, 1, 1], x.dtype)) * spatial_scale
    for pooled, (image, box) in zip(result, regions(x, scaled, boxes_num), strict=True):
        across, down = np.maximum(box[2:] - box[:2], 0.1)
        rows = _bins(_edges(down, pooled_height) + box[1], height)
        columns = _bins(_edges(across, pooled_width) + box[0], width)
        for i, j in np.ndindex(pooled_height, pooled_width):
            if (pixels := image[:, i, j, rows[i], columns[j]]).size:
                pooled[:, i, j] = pixels.mean((1, 2))
    return result
