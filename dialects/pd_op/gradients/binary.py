"""The gradients of ops that broadcast. Each is summed back to the shape of its operand."""

from xpir.dialects.core.attributes import I32
from xpir.dialects.core.fields import attribute
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.types import Tensor, Type
from xpir.dialects.pd_op import binary
from xpir.dialects.pd_op.gradients.base import GradOp, gradient

_BOTH = "x y out_grad", "x_grad y_grad"


def _aligned(op: GradOp, x: Tensor, y: Tensor, *others: Tensor) -> tuple[Type, ...]:
    spare = abs(x.rank - y.rank)
    fits = op.attribute_values()["axis"] in (-1, spare) or not (spare and x.rank and y.rank)
    require(fits, "'axis' must line up the last axes; reshape the operand instead")
    return GradOp.infer(op, x, y, *others)


def _arithmetic(forward: type[PdOp], operands: str = "x y out_grad") -> type[GradOp]:
    """These four keep the legacy `axis`, which their forward ops have lost."""
    return gradient(forward, operands, "x_grad y_grad", infer=_aligned, axis=attribute(I32, -1))


AddGradOp = _arithmetic(binary.AddOp)
SubtractGradOp = _arithmetic(binary.SubtractOp)
MultiplyGradOp = _arithmetic(binary.MultiplyOp)
DivideGradOp = _arithmetic(binary.DivideOp, "x y out out_grad")
RemainderGradOp = gradient(binary.RemainderOp, *_BOTH)
MaximumGradOp = gradient(binary.MaximumOp, *_BOTH)
MinimumGradOp = gradient(binary.MinimumOp, *_BOTH)
FmaxGradOp = gradient(binary.FmaxOp, *_BOTH)
FminGradOp = gradient(binary.FminOp, *_BOTH)
ElementwisePowGradOp = gradient(binary.ElementwisePowOp, *_BOTH)
HeavisideGradOp = gradient(binary.HeavisideOp, *_BOTH)
CopysignGradOp = gradient(binary.CopysignOp, *_BOTH)
Atan2GradOp = gradient(binary.Atan2Op, *_BOTH)
WhereGradOp = gradient(binary.WhereOp, "condition x y out_grad", "x_grad y_grad")
LerpGradOp = gradient(binary.LerpOp, "x y weight out out_grad", "x_grad y_grad")

AddDoubleGradOp = gradient(AddGradOp, "y grad_out grad_x_grad? grad_y_grad?", "grad_out_grad")
SubtractDoubleGradOp = gradient(
    SubtractGradOp, "y grad_out grad_x_grad? grad_y_grad?", "grad_out_grad"
)
MultiplyDoubleGradOp = gradient(
    MultiplyGradOp, "x y grad_out grad_x_grad? grad_y_grad?", "x_grad y_grad grad_out_grad"
)
DivideDoubleGradOp = gradient(
    DivideGradOp,
    "y out grad_out grad_x? grad_x_grad? grad_y_grad?",
    "y_grad out_grad grad_out_grad",
)
