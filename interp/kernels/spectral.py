from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.interp.registry import kernel

OPPOSITE: dict[str, Any] = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
"""The normalization that scales a transform in the other direction by the same factor."""


@kernel(pd_op.FftC2cOp, fresh=True)
def fft_c2c(x: Array, *, axes: Ints, normalization: Any, is_forward: bool) -> Array:
    return (np.fft.fftn if is_forward else np.fft.ifftn)(x, axes=axes, norm=normalization)


@kernel(pd_op.FftR2cOp, fresh=True)
def fft_r2c(x: Array, *, axes: Ints, normalization: Any, is_forward: bool, onesided: bool) -> Array:
    if not onesided:
        return fft_c2c(x, axes=axes, normalization=normalization, is_forward=is_forward)
    if is_forward:
        return np.fft.rfftn(x, axes=axes, norm=normalization)
    return np.fft.rfftn(x, axes=axes, norm=OPPOSITE[normalization]).conj()


@kernel(pd_op.FftC2rOp, fresh=True)
def fft_c2r(
    x: Array, *, axes: Ints, normalization: Any, is_forward: bool, last_dim_size: int
) -> Array:
    *lengths, half = (x.shape[axis] for axis in axes)
    lengths.append(last_dim_size or 2 * (half - 1))
    if lengths[-1] // 2 + 1 != half:
        raise ValueError("the lengths do not fit")
    if is_forward:
        x, normalization = x.conj(), OPPOSITE[normalization]
    return np.fft.irfftn(x, lengths, axes, normalization)


@kernel(pd_op.OverlapAddOp, fresh=True)
def overlap_add(x: Array, *, hop_length: int, axis: int) -> Array:
    frames = x if axis == 0 else x.T
    count, length, *others = frames.shape
    if not count:
        raise ValueError("there is no frame")
    signal = np.zeros(((count - 1) * hop_length + length, *others), x.dtype)
    for index, each in enumerate(frames):
        signal[index * hop_length :][:length] += each
    return signal if axis == 0 else signal.T
