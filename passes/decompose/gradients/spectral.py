"""The derivatives of the ops on complex tensors and on signals."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.types import COMPLEX, Ints
from xpir.passes.decompose.gradients.common import (
    Gradients,
    derivative,
    divided_or_zero,
    nonzero,
    placed,
    unbroadcast,
    zeros_like,
)
from xpir.passes.decompose.registry import decomposition, static

_OPPOSITE = {"forward": "backward", "backward": "forward", "ortho": "ortho"}

derivative(pd_op.RealGradOp, lambda g: g.complex(zeros_like(g)))
derivative(pd_op.ImagGradOp, lambda g: zeros_like(g).complex(g))


@decomposition(pd_op.AngleGradOp)
def angle_grad(x: Expr, g: Expr) -> Expr:
    if x.dtype not in COMPLEX:
        return zeros_like(x)
    share, radius = divided_or_zero(g, x.abs()), nonzero(x.abs())
    return x.ops.complex(-x.imag() / radius * share, x.real() / radius * share)


@decomposition(pd_op.ComplexGradOp)
def complex_grad(real: Expr, imag: Expr, g: Expr) -> Gradients:
    return unbroadcast(g.real(), real), unbroadcast(g.imag(), imag)


@decomposition(pd_op.FftC2cGradOp)
def fft_c2c_grad(g: Expr, *, axes: Ints, normalization: str, is_forward: bool) -> Expr:
    return g.fft_c2c(axes=axes, normalization=_OPPOSITE[normalization], is_forward=not is_forward)


@decomposition(pd_op.FftR2cGradOp)
def fft_r2c_grad(x: Expr, g: Expr, *, axes: Ints, normalization: str, is_forward: bool) -> Expr:
    whole = placed(g, x)
    return fft_c2c_grad(whole, axes=axes, normalization=normalization, is_forward=is_forward).real()


@decomposition(pd_op.FftC2rGradOp)
def fft_c2r_grad(g: Expr, *, axes: Ints, normalization: str, is_forward: bool) -> Expr:
    """An element with a mirror image in the dropped half counts twice."""
    half = g.fft_r2c(
        axes=axes, normalization=_OPPOSITE[normalization], is_forward=not is_forward, onesided=True
    )
    position = half.positions(axes[-1])
    is_mirrored = (position > 0) & (position * 2 < g.size(axes[-1]))
    return half * (is_mirrored.astype(g.dtype) + 1).astype(half.dtype)


@decomposition(pd_op.FrameGradOp)
def frame_grad(x: Expr, g: Expr, *, hop_length: int, axis: int) -> Expr:
    return placed(g.overlap_add(hop_length=hop_length, axis=axis), x)


@decomposition(pd_op.OverlapAddGradOp, exact=True)
def overlap_add_grad(x: Expr, g: Expr, *, hop_length: int, axis: int) -> Expr:
    length = static(x.size(1 if axis == 0 else -2), "frame length")
    return g.frame(frame_length=length, hop_length=hop_length, axis=axis)
