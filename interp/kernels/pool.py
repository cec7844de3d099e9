"""Pooling of any spatial rank. Both kinds are separable, so they go an axis at a time."""

import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.dialects.pd_op.window import Window
from xpir.interp.layout import from_channels_last, padded, to_channels_last
from xpir.interp.registry import kernel


@kernel(pd_op.Pool2dOp, fresh=True)
def pool(
    x: Array,
    kernel_size: Ints,
    *,
    strides: Ints,
    paddings: Ints,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
) -> Array:
    image, maximum = to_channels_last(x, data_format), pooling_type == "max"
    if global_pooling and adaptive:
        return x.copy()
    if global_pooling or (adaptive and set(kernel_size) == {1}):
        result = _whole(image, maximum)
    elif adaptive:
        result = _adaptive(image, kernel_size, maximum)
    else:
        window = Window.over(image.shape[1:-1], kernel_size, strides, paddings, padding_algorithm)
        result = _sliding(image, window, window.positions(ceil_mode), maximum, exclusive)
    return from_channels_last(result, data_format)


def _whole(image: Array, maximum: bool) -> Array:
    batch, *spatial, channels = image.shape
    pixels = image.reshape(batch, count := math.prod(spatial), channels)
    result = pixels.max(1) if maximum else np.ones(count, image.dtype) @ pixels / count
    return result.reshape(batch, *[1] * len(spatial), channels)


def adaptive_bounds(size: int, count: int) -> list[tuple[int, int]]:
    return [(index * size // count, -(-(index + 1) * size // count)) for index in range(count)]


def _adaptive(image: Array, counts: Ints, maximum: bool) -> Array:
    reduce = np.max if maximum else np.mean
    for axis, count in enumerate(counts, 1):
        lines = image.swapaxes(0, axis)
        bins = np.empty((count, *lines.shape[1:]), image.dtype)  # first, to refuse a huge count
        for index, (start, end) in enumerate(adaptive_bounds(len(lines), count)):
            bins[index] = reduce(lines[start:end], 0)
        image = bins.swapaxes(0, axis)
    return np.ascontiguousarray(image)


def window_areas(window: Window, positions: Ints, exclusive: bool) -> Array:
    """What each sum is divided by, [*positions, 1]. Paddle knows only the leading padding here."""
    areas = np.ones((), np.int64)
    for (pad, _), count, stride, size, length in zip(
        window.padding, positions, window.strides, window.size, window.image, strict=True
    ):
        starts = np.arange(count) * stride - pad
        ends = np.minimum(starts + size, length if exclusive else length + pad)
        areas = np.multiply.outer(areas, ends - (np.maximum(starts, 0) if exclusive else starts))
    return areas[..., None]


def _sliding(
    image: Array, window: Window, positions: Ints, maximum: bool, exclusive: bool
) -> Array:
    combine, fill = (np.maximum, float(np.finfo(image.dtype).min)) if maximum else (np.add, 0)
    result = padded(image, window.covering_padding(positions), fill)
    for axis, (count, size, stride) in enumerate(
        zip(positions, window.size, window.strides, strict=True), 1
    ):
        lead, span = (slice(None),) * axis, (count - 1) * stride + 1
        taps = [result[*lead, tap : tap + span : stride] for tap in range(size)]
        result = combine(taps[0], taps[1]) if size > 1 else taps[0].copy()
        for tap in taps[2:]:
            combine(result, tap, out=result)
    if not maximum:
        result /= window_areas(window, positions, exclusive).astype(result.dtype)
    return result


@kernel(pd_op.Pool3dOp, fresh=True)
def pool3d(x: Array, *, op: pd_op.Pool3dOp) -> Array:
    return pool(x, **op.attribute_values())


def window_bounds(window: Window, ceil_mode: bool) -> list[list[tuple[int, int]]]:
    """For each axis, where each position of the window starts and ends within the image."""
    return [
        [
            (max(start, 0), min(start + size, length))
            for start in range(-pad, count * stride - pad, stride)
        ]
        for (pad, _), count, stride, size, length in zip(
            window.padding,
            window.positions(ceil_mode),
            window.strides,
            window.size,
            window.image,
            strict=True,
        )
    ]


@kernel(pd_op.MaxPool2dWithIndexOp, pd_op.MaxPool3dWithIndexOp, exact=True, fresh=True)
def max_pool_with_index(
    x: Array,
    *,
    kernel_size: Ints,
    strides: Ints,
    paddings: Ints,
    ceil_mode: bool,
    global_pooling: bool,
    adaptive: bool,
) -> tuple[Array, Array]:
    image = x.shape[2:]
    if global_pooling:
        bounds = [adaptive_bounds(size, size if adaptive else 1) for size in image]
    elif adaptive:
        bounds = list(map(adaptive_bounds, image, kernel_size))
    else:
        bounds = window_bounds(Window.over(image, kernel_size, strides, paddings), ceil_mode)
    places = np.broadcast_to(np.arange(math.prod(image), dtype=np.int32).reshape(image), x.shape)
    for axis in reversed(range(2, x.ndim)):  # so that ties go to the first in row-major order
        x, places = _first_maxima(x, places, axis, bounds[axis - 2])
    return x, places


def _first_maxima(
    x: Array, places: Array, axis: int, bounds: list[tuple[int, int]]
) -> tuple[Array, Array]:
    starts, ends = np.array(bounds).T
    best, where = x.take(starts, axis, mode="clip"), places.take(starts, axis, mode="clip")
    for tap in range(1, (ends - starts).max()):
        indices = np.minimum(starts + tap, ends - 1)
        better = (rival := x.take(indices, axis)) > best
        best = np.where(better, rival, best)
        where = np.where(better, places.take(indices, axis), where)
    if (outside := ends <= starts).any():
        lead = (slice(None),) * axis
        best[*lead, outside], where[*lead, outside] = np.finfo(x.dtype).min, -1
    return best, where
