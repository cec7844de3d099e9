import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints
from xpir.interp.kernels.complex import from_parts
from xpir.interp.kernels.gradients.common import Gradients, formula, unbroadcast
from xpir.interp.kernels.spectral import OPPOSITE, fft_c2c, fft_r2c, frame, overlap_add
from xpir.interp.registry import kernel

formula(pd_op.RealGradOp, lambda g: from_parts(g, np.zeros_like(g)))
formula(pd_op.ImagGradOp, lambda g: from_parts(np.zeros_like(g), g))


@kernel(pd_op.AngleGradOp, fresh=True)
def angle_grad(x: Array, g: Array) -> Array:
    return np.where(x == 0, 0, 1j * g / x.conj()) if np.iscomplexobj(x) else np.zeros_like(x)


@kernel(pd_op.ComplexGradOp)
def complex_grad(real: Array, imag: Array, g: Array) -> Gradients:
    return unbroadcast(np.real(g), real.shape), unbroadcast(np.imag(g), imag.shape)


@kernel(pd_op.FftC2cGradOp, fresh=True)
def fft_c2c_grad(g: Array, *, axes: Ints, normalization: str, is_forward: bool) -> Array:
    return fft_c2c(g, axes=axes, normalization=OPPOSITE[normalization], is_forward=not is_forward)


def _zero_extended(g: Array, like: Array) -> Array:
    return np.pad(g, [(0, size - given) for size, given in zip(like.shape, g.shape, strict=True)])


@kernel(pd_op.FftR2cGradOp)
def fft_r2c_grad(x: Array, g: Array, *, axes: Ints, normalization: str, is_forward: bool) -> Array:
    g = _zero_extended(g, x)
    return np.real(fft_c2c_grad(g, axes=axes, normalization=normalization, is_forward=is_forward))


@kernel(pd_op.FftC2rGradOp, fresh=True)
def fft_c2r_grad(g: Array, *, axes: Ints, normalization: str, is_forward: bool) -> Array:
    """An element with a mirror image in the dropped half counts twice."""
    half = fft_r2c(
        g,
        axes=axes,
        normalization=OPPOSITE[normalization],
        is_forward=not is_forward,
        onesided=True,
    )
    np.moveaxis(half, axes[-1], 0)[1 : (g.shape[axes[-1]] + 1) // 2] *= 2
    return half


@kernel(pd_op.FrameGradOp, fresh=True)
def frame_grad(x: Array, g: Array, *, hop_length: int, axis: int) -> Array:
    return _zero_extended(overlap_add(g, hop_length=hop_length, axis=axis), x)


@kernel(pd_op.OverlapAddGradOp, exact=True)
def overlap_add_grad(x: Array, g: Array, *, hop_length: int, axis: int) -> Array:
    return frame(g, frame_length=x.shape[1 if axis == 0 else -2], hop_length=hop_length, axis=axis)
