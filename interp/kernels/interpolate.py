"""Resizing, an axis at a time. Positions are computed in float32, as Paddle does."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.dialects.pd_op.interpolate import resized, scales_of
from xpir.interp.layout import from_channels_last, to_channels_last
from xpir.interp.registry import kernel

Taps = list[tuple[Array, Array | None]]
"""The pixels that each position of the result is made from: indices, and their weights."""


def _nearest(
    size: int, positions: Array, ratio: Array, align_corners: bool, align_mode: int
) -> Taps:
    indices = (ratio * positions + (0.5 if align_corners else 0)).astype(np.intp)
    return [(np.minimum(indices, size - 1), None)]


def _linear(
    size: int, positions: Array, ratio: Array, align_corners: bool, align_mode: int
) -> Taps:
    half_pixel = align_mode == 0 and not align_corners
    source = np.maximum(ratio * (positions + 0.5) - 0.5, 0) if half_pixel else ratio * positions
    low = np.minimum(source.astype(np.intp), size - 1)
    weight = source - low.astype(np.float32)
    return [(low, 1 - weight), (np.minimum(low + 1, size - 1), weight)]


def _cubic(size: int, positions: Array, ratio: Array, align_corners: bool, align_mode: int) -> Taps:
    source = ratio * positions if align_corners else ratio * (positions + 0.5) - 0.5
    places = [np.floor(source) + step for step in (-1, 0, 1, 2)]
    return [
        (np.clip(place, 0, size - 1).astype(np.intp), _keys_weight(abs(source - place)))
        for place in places
    ]


def _keys_weight(distance: Array, a: float = -0.75) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return np.where(distance <= 1, near, far)


_METHODS: dict[str, Callable[[int, Array, Array, bool, int], Taps]] = {
    "nearest": _nearest,
    "linear": _linear,
    "bilinear": _linear,
    "trilinear": _linear,
    "bicubic": _cubic,
}


@lru_cache(maxsize=256)
def taps(
    method: str, size: int, count: int, scale: float, align_corners: bool, align_mode: int
) -> Taps:
    if count == 1 and (align_corners or method not in ("linear", "trilinear")):
        ratio = 0  # only those two take a lone pixel from the middle, and not from the start
    elif align_corners:
        ratio = (size - 1) / (count - 1)
    else:
        ratio = 1 / scale if scale else size / count
    positions = np.arange(count, dtype=np.float32)
    found = _METHODS[method](
        size, positions, np.array(ratio, np.float32), align_corners, align_mode
    )
    for table in (table for tap in found for table in tap if table is not None):
        table.flags.writeable = False
    return found


def axis_taps(
    op: pd_op.InterpolateOp,
    image: Ints,
    out_size: Ints | None,
    size_tensor: Ints | None,
    scale_tensor: Array | None,
) -> list[Taps]:
    """The taps for each spatial axis; none at all if the size stays the same."""
    factors = None if scale_tensor is None else tuple(scale_tensor.ravel().tolist())
    scales = () if size_tensor else scales_of(factors, op.scale, len(image))
    sizes = resized(image, out_size, size_tensor, scales, (op.out_d, op.out_h, op.out_w))
    return [
        taps(op.interp_method, size, count, scale, op.align_corners, op.align_mode)
        for size, count, scale in zip(image, sizes, scales or (0.0,) * len(image), strict=False)
        if sizes != image
    ]


def interpolate(
    x: Array,
    out_size: Ints | None,
    size_tensor: Ints | None,
    scale_tensor: Array | None,
    *,
    op: pd_op.InterpolateOp,
    data_format: str,
) -> Array:
    image = to_channels_last(x, data_format)
    per_axis = axis_taps(op, image.shape[1:-1], out_size, size_tensor, scale_tensor)
    for axis, sources in reversed(list(enumerate(per_axis, 1))):
        spread = (-1,) + (1,) * (image.ndim - axis - 1)
        terms = [
            image.take(indices, axis)
            if weight is None
            else image.take(indices, axis) * weight.reshape(spread)
            for indices, weight in sources
        ]
        image = sum(terms[1:], terms[0])
    return from_channels_last(image.astype(x.dtype, copy=not per_axis), data_format)


kernel(pd_op.NearestInterpOp, exact=True, fresh=True)(interpolate)
kernel(
    pd_op.LinearInterpOp,
    pd_op.BilinearInterpOp,
    pd_op.TrilinearInterpOp,
    pd_op.BicubicInterpOp,
    fresh=True,
)(interpolate)
