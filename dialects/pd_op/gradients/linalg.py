"""The gradients of matrix products."""

from xpir.dialects.core.types import Tensor
from xpir.dialects.pd_op import linalg
from xpir.dialects.pd_op.gradients.base import GradOp, gradient

_BOTH = "x y out_grad", "x_grad y_grad"


def _bilinear(op: GradOp, x: Tensor, y: Tensor, weight: Tensor, g: Tensor) -> tuple[Tensor, ...]:
    return x, y, weight, weight.with_shape((1, *weight.shape[:1]))


MatmulGradOp = gradient(linalg.MatmulOp, *_BOTH)
BmmGradOp = gradient(linalg.BmmOp, *_BOTH)
MultiDotGradOp = gradient(linalg.MultiDotOp, "x out_grad")
DotGradOp = gradient(linalg.DotOp, *_BOTH)
MvGradOp = gradient(linalg.MvOp, "x vec out_grad", "x_grad vec_grad")
AddmmGradOp = gradient(linalg.AddmmOp, "input x y out_grad", "input_grad x_grad y_grad")
BaddbmmGradOp = gradient(linalg.BaddbmmOp, "input x y out_grad", "input_grad x_grad y_grad")
LinearV2GradOp = gradient(
    linalg.LinearV2Op, "input weight bias out_grad", "input_grad weight_grad bias_grad"
)
BilinearGradOp = gradient(
    linalg.BilinearOp, "x y weight out_grad", "x_grad y_grad weight_grad bias_grad", infer=_bilinear
)
CrossGradOp = gradient(linalg.CrossOp, *_BOTH)
KronGradOp = gradient(linalg.KronOp, *_BOTH)
TraceGradOp = gradient(linalg.TraceOp, "x out_grad")
InverseGradOp = gradient(linalg.InverseOp, "out out_grad")
DetGradOp = gradient(linalg.DetOp, "x out out_grad")
EinsumGradOp = gradient(
    linalg.EinsumOp, "xshape[] inner_cache[] out_grad", like={"x_grad": "xshape"}
)

MatmulDoubleGradOp = gradient(
    MatmulGradOp, "x y grad_out grad_x_grad? grad_y_grad?", "x_grad y_grad grad_out_grad"
)
