"""The derivatives of the ops that broadcast."""

from collections.abc import Callable

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.pd_op.repetition import with_rank
from xpir.passes.decompose.common import conj
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    gated,
    summed,
    unbroadcast,
    untiled,
    zeros_like,
)
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.AddGradOp)
def add_grad(x: Expr, y: Expr, g: Expr) -> Gradients:
    """A dynamic size may turn out to be a 1 that was broadcast."""

    def share(own: Expr, other: Expr) -> Expr:
        sizes, others = with_rank(own.shape, g.rank), with_rank(other.shape, g.rank)
        axes = [axis for axis in range(g.rank) if others[axis] != 1]
        total = summed(g, (axis for axis in axes if sizes[axis] == 1))
        return untiled(total, own, (axis for axis in axes if sizes[axis] == -1))

    return share(x, y), share(y, x)


def partials(op_class: type[pd_op.GradOp], formula: Callable[..., tuple[Expr, Expr]]) -> None:
    """The formula gives the gradients of `x` and `y` in the shape of `g`."""

    @decomposition(op_class)
    def summed_back(x: Expr, y: Expr, *others: Expr) -> Gradients:
        by_x, by_y = formula(x, y, *others)
        return unbroadcast(by_x, x), unbroadcast(by_y, y)


def _quotient(x: Expr, y: Expr, out: Expr, g: Expr) -> tuple[Expr, Expr]:
    share = g / conj(y)
    return share, -(share * conj(out))


def _if_larger(x: Expr, y: Expr, g: Expr) -> Expr:
    """Equal operands share the gradient."""
    return g * x.equal(y).where(0.5, (x > y).astype(g.dtype))


def _either(takes_x: Expr, g: Expr) -> tuple[Expr, Expr]:
    return gated(g, takes_x), gated(g, ~takes_x)


def _power(x: Expr, y: Expr, g: Expr) -> tuple[Expr, Expr]:
    """Where the power is constant, the other factor is kept finite so that the product is 0."""
    lowered = (y.equal(0) & ~x.reciprocal().isfinite()).where(0, y - 1)
    logarithm = (x.equal(0) & (y >= 0)).where(1, x).log()
    return g * y * x**lowered, g * logarithm * x**y


def _angle(x: Expr, y: Expr, g: Expr) -> tuple[Expr, Expr]:
    square = x * x + y * y
    return g * y / square, -g * x / square


def _copysign(x: Expr, y: Expr, g: Expr) -> tuple[Expr, Expr]:
    return g * x.sign() * y.full_like(1, dtype=y.dtype).copysign(y.share_data()), zeros_like(g)


partials(pd_op.SubtractGradOp, lambda x, y, g: (g, -g))
partials(pd_op.MultiplyGradOp, lambda x, y, g: (g * conj(y), g * conj(x)))
partials(pd_op.DivideGradOp, _quotient)
partials(pd_op.RemainderGradOp, lambda x, y, g: (g, -g * (x // y)))
partials(pd_op.MaximumGradOp, lambda x, y, g: (_if_larger(x, y, g), _if_larger(y, x, g)))
partials(pd_op.MinimumGradOp, lambda x, y, g: (_if_larger(y, x, g), _if_larger(x, y, g)))
partials(pd_op.FmaxGradOp, lambda x, y, g: _either((x >= y) | y.isnan(), g))
partials(pd_op.FminGradOp, lambda x, y, g: _either((x <= y) | y.isnan(), g))
partials(pd_op.ElementwisePowGradOp, _power)
partials(pd_op.HeavisideGradOp, lambda x, y, g: (zeros_like(g), gated(g, x.equal(0))))
partials(pd_op.CopysignGradOp, _copysign)
partials(pd_op.Atan2GradOp, _angle)
partials(pd_op.LerpGradOp, lambda x, y, weight, out, g: (g * (1 - weight), g * weight))


@decomposition(pd_op.WhereGradOp)
def where_grad(condition: Expr, x: Expr, y: Expr, g: Expr) -> Gradients:
    zeros = zeros_like(g)
    return unbroadcast(condition.where(g, zeros), x), unbroadcast(condition.where(zeros, g), y)


by_differentiation(pd_op.MultiplyDoubleGradOp)


@decomposition(pd_op.AddDoubleGradOp)
def add_double_grad(y: Expr, g: Expr, gx: Expr | None, gy: Expr | None) -> Expr:
    return sum(filter(None, (gx, gy)), zeros_like(g))


@decomposition(pd_op.SubtractDoubleGradOp)
def subtract_double_grad(y: Expr, g: Expr, gx: Expr | None, gy: Expr | None) -> Expr:
    return add_double_grad(y, g, gx, gy and -gy)


@decomposition(pd_op.DivideDoubleGradOp)
def divide_double_grad(
    y: Expr, out: Expr, g: Expr, dx: Expr | None, gx: Expr | None, gy: Expr | None
) -> Gradients:
    gy = gy or zeros_like(y)
    g_grad = subtract_double_grad(y, g, gx, out * gy) / y
    return unbroadcast(-g * g_grad / y, y), -g * gy / y, g_grad
