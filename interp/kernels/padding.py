import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Array, Ints
from xpir.dialects.pd_op.padding import padded_volume, pairs
from xpir.interp.registry import kernel


@kernel(pd_op.PadOp, fresh=True)
def pad(x: Array, pad_value: float, *, paddings: Ints) -> Array:
    """A negative width cuts. The result is laid out in memory as `x` is."""
    axes = list(zip(x.shape, pairs(paddings), strict=True))
    shape = [size + before + after for size, (before, after) in axes]
    result = np.full_like(x, pad_value, shape=shape)
    kept = x[*(slice(max(-a, 0), max(n + min(b, 0), 0)) for n, (a, b) in axes)]
    corner = (max(before, 0) for _, (before, _) in axes)
    result[*(slice(at, at + n) for at, n in zip(corner, kept.shape, strict=True))] = kept
    return result


def source_positions(size: int, before: int, after: int, mode: str) -> Array:
    """For each position along a padded axis, the position that it is copied from."""
    positions = np.arange(-before, size + after)
    match mode:
        case "reflect":
            return size - 1 - abs(size - 1 - abs(positions))
        case "replicate":
            return positions.clip(0, size - 1)
        case _:
            return positions % max(size, 1)


@kernel(pd_op.Pad3dOp)
def pad3d(x: Array, paddings: Ints, *, mode: str, pad_value: float, data_format: str) -> Array:
    padded_volume(x.shape, paddings, mode, data_format)
    spatial = pairs(paddings)[::-1]
    widths = (
        [(0, 0), *spatial, (0, 0)] if channels_last(data_format) else [(0, 0), (0, 0), *spatial]
    )
    if mode == "constant":
        return pad(x, pad_value, paddings=tuple(width for pair in widths for width in pair))
    for axis, (before, after) in enumerate(widths):
        if before or after:
            x = x.take(source_positions(x.shape[axis], before, after, mode), axis)
    return x
