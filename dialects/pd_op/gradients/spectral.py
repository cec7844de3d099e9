"""The gradients of ops on complex tensors. That of `a + bj` is `dL/da + j dL/db`."""

from xpir.dialects.core.shapes import with_size
from xpir.dialects.core.types import COMPLEX, PARTS, Tensor, complex_of
from xpir.dialects.pd_op import complex, spectral
from xpir.dialects.pd_op.gradients.base import GradOp, gradient


def _as_complex(op: GradOp, out_grad: Tensor) -> Tensor:
    return out_grad.with_dtype(complex_of(out_grad.dtype))


def _one_sided(op: GradOp, out_grad: Tensor) -> Tensor:
    axis = op.as_forward().last_axis(out_grad)
    size = out_grad.shape[axis] // 2 + 1
    return _as_complex(op, out_grad).with_shape(with_size(out_grad.shape, axis, size))


RealGradOp = gradient(complex.RealOp, "out_grad", infer=_as_complex, results_hold=PARTS)
ImagGradOp = gradient(complex.ImagOp, "out_grad", infer=_as_complex, results_hold=PARTS)
AngleGradOp = gradient(complex.AngleOp, "x out_grad")
ComplexGradOp = gradient(
    complex.ComplexOp, "real imag out_grad", "real_grad imag_grad", results_hold=COMPLEX
)
FftC2cGradOp = gradient(spectral.FftC2cOp, "out_grad", results_hold=COMPLEX)
FftR2cGradOp = gradient(spectral.FftR2cOp, "x out_grad", results_hold=COMPLEX)
FftC2rGradOp = gradient(spectral.FftC2rOp, "out_grad", infer=_one_sided, results_hold=PARTS)
FrameGradOp = gradient(spectral.FrameOp, "x out_grad")
OverlapAddGradOp = gradient(spectral.OverlapAddOp, "x out_grad")
