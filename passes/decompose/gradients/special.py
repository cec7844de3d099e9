"""The derivatives of special functions."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.gradients.common import derivative, nonzero, unbroadcast
from xpir.passes.decompose.registry import decomposition


def _over(first_order: Expr, x: Expr) -> Expr:
    """The quotient tends to a half at 0."""
    return x.equal(0).where(0.5, first_order / nonzero(x))


derivative(pd_op.I0GradOp, lambda x, g: g * x.i1())
derivative(pd_op.I0eGradOp, lambda x, out, g: g * (x.i1e() - x.sign() * out))
derivative(pd_op.I1GradOp, lambda x, out, g: g * (x.i0() - _over(out, x)))
derivative(pd_op.I1eGradOp, lambda x, out, g: g * (x.i0e() - x.sign() * out - _over(out, x)))
derivative(pd_op.GammalnGradOp, lambda x, g: g * x.digamma())
derivative(pd_op.PolygammaGradOp, lambda x, g, *, n: g * x.polygamma(n=n + 1))


@decomposition(pd_op.GammainccGradOp)
def gammaincc_grad(a: Expr, x: Expr, g: Expr) -> Expr:
    return unbroadcast(-g * ((a - 1) * x.log() - x - a.lgamma()).exp(), x)
