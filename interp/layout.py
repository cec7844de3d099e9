"""Images keep their logical axes, but convolutions leave them channels-last in memory.

numpy carries that order through elementwise ops. Its inner loop then runs over the channels
alone, which is slow when they are few, so per-channel operands are repeated along a row first.
"""

import numpy as np

from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Array
from xpir.interp.copying import copy

_WORTH_REPEATING = 1 << 14
_LONG_ROW = 256


def to_channels_last(x: Array, data_format: str) -> Array:
    return x if channels_last(data_format) else x.transpose(0, *range(2, x.ndim), 1)


def from_channels_last(x: Array, data_format: str) -> Array:
    return x if channels_last(data_format) else x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def along_rows(small: Array, image: Array) -> Array:
    """`small`, which broadcasts against `image`, in the form in which numpy does so fastest."""
    if (
        image.ndim == small.ndim == 4
        and image.size >= _WORTH_REPEATING
        and image.strides[1] == image.itemsize
        and 1 < small.shape[1] == image.shape[1] < _LONG_ROW
        and small.shape[2:] == (1, 1)
    ):
        return small.transpose(0, 2, 3, 1).repeat(image.shape[3], 2).transpose(0, 3, 1, 2)
    return small


def per_channel(vector: Array, x: Array, data_format: str) -> Array:
    """A value for each channel, shaped to broadcast against `x`."""
    if channels_last(data_format):
        return vector.reshape(-1)
    return along_rows(vector.reshape((1, -1) + (1,) * (x.ndim - 2)), x)


def padded(image: Array, padding: tuple[tuple[int, int], ...], fill: float = 0) -> Array:
    """A contiguous channels-last image with a border."""
    if not any(map(any, padding)):
        return np.ascontiguousarray(image)
    batch, *sizes, channels = image.shape
    bordered = [size + sum(pads) for size, pads in zip(sizes, padding, strict=True)]
    result = np.empty((batch, *bordered, channels), image.dtype)
    inside: tuple[slice, ...] = (slice(None),)
    for size, (before, _) in zip(sizes, padding, strict=True):
        copy(result[*inside, :before], fill)
        copy(result[*inside, before + size :], fill)
        inside += (slice(before, before + size),)
    copy(result[inside], image)
    return result


def strided_view(base: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """A view of a contiguous array. Unlike `as_strided` it checks its bounds, and is quick."""
    if 0 in shape:
        return np.empty(shape, base.dtype)
    return np.ndarray(shape, base.dtype, base, 0, strides)
