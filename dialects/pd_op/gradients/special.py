"""The gradients of special functions."""

from xpir.dialects.pd_op import special
from xpir.dialects.pd_op.gradients.base import gradient

I0GradOp = gradient(special.I0Op, "x out_grad")
I0eGradOp = gradient(special.I0eOp, "x out out_grad")
I1GradOp = gradient(special.I1Op, "x out out_grad")
I1eGradOp = gradient(special.I1eOp, "x out out_grad")
GammalnGradOp = gradient(special.GammalnOp, "x out_grad")
PolygammaGradOp = gradient(special.PolygammaOp, "x out_grad")
GammainccGradOp = gradient(special.GammainccOp, "x y out_grad", "y_grad")
