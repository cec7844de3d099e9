"""The gradients of matrix products."""

from xpir.dialects.pd_op import linalg
from xpir.dialects.pd_op.gradients.base import gradient

_BOTH = "x y out_grad", "x_grad y_grad"
_BILINEAR = "x y grad_out grad_x_grad? grad_y_grad?", "x_grad y_grad grad_out_grad"

MatmulGradOp = gradient(linalg.MatmulOp, *_BOTH)
BmmGradOp = gradient(linalg.BmmOp, *_BOTH)
EinsumGradOp = gradient(
    linalg.EinsumOp, "xshape[] inner_cache[] out_grad", like={"x_grad": "xshape"}
)

MatmulDoubleGradOp = gradient(MatmulGradOp, *_BILINEAR)
BmmDoubleGradOp = gradient(BmmGradOp, *_BILINEAR)
