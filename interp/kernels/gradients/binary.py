from collections.abc import Callable

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.binary import broadcast_apply
from xpir.interp.kernels.complex import conj
from xpir.interp.kernels.gradients.common import Gradients, Wanted, only, total, unbroadcast
from xpir.interp.registry import kernel

Partial = Callable[[Array, Array, Array], Array]
"""From `x`, `y` and `g`, one operand's gradient in the shape of `g`."""


def partials(
    op_class: type[pd_op.GradOp], by_x: Partial, by_y: Partial, fresh: bool = True
) -> None:
    @kernel(op_class, fresh=fresh)
    def apply(x: Array, y: Array, g: Array, *, wanted: Wanted) -> Gradients:
        return (
            unbroadcast(by_x(x, y, g), x.shape) if wanted[0] else None,
            unbroadcast(by_y(x, y, g), y.shape) if wanted[1] else None,
        )


def _product(g: Array, factor: Array) -> Array:
    return broadcast_apply(np.multiply, g, conj(factor))


def _if_larger(x: Array, y: Array, g: Array) -> Array:
    """Equal operands share the gradient."""
    return np.where(x == y, g / 2, g * (x > y))


def _by_base(x: Array, y: Array, g: Array) -> Array:
    return np.where(y == 0, 0, g * y * x ** (y - 1))


def _by_exponent(x: Array, y: Array, g: Array) -> Array:
    return np.where((x == 0) & (y >= 0), 0, g * np.log(x) * x**y)


partials(pd_op.AddGradOp, lambda x, y, g: g, lambda x, y, g: g, fresh=False)
partials(pd_op.SubtractGradOp, lambda x, y, g: g, lambda x, y, g: -g, fresh=False)
partials(pd_op.MultiplyGradOp, lambda x, y, g: _product(g, y), lambda x, y, g: _product(g, x))
partials(pd_op.RemainderGradOp, lambda x, y, g: g.copy(), lambda x, y, g: -g * (x // y))
partials(pd_op.MaximumGradOp, _if_larger, lambda x, y, g: _if_larger(y, x, g))
partials(pd_op.MinimumGradOp, lambda x, y, g: _if_larger(y, x, g), _if_larger)
partials(pd_op.ElementwisePowGradOp, _by_base, _by_exponent)
partials(pd_op.HeavisideGradOp, lambda x, y, g: np.zeros_like(g), lambda x, y, g: g * (x == 0))
partials(
    pd_op.FmaxGradOp,
    lambda x, y, g: g * ((x >= y) | np.isnan(y)),
    lambda x, y, g: g * ~((x >= y) | np.isnan(y)),
)
partials(
    pd_op.FminGradOp,
    lambda x, y, g: g * ((x <= y) | np.isnan(y)),
    lambda x, y, g: g * ~((x <= y) | np.isnan(y)),
)
partials(
    pd_op.CopysignGradOp,
    lambda x, y, g: g * np.sign(x) * np.copysign(np.ones_like(y), y),
    lambda x, y, g: np.zeros_like(g),
)
partials(
    pd_op.Atan2GradOp,
    lambda x, y, g: g * y / (x * x + y * y),
    lambda x, y, g: -g * x / (x * x + y * y),
)


@kernel(pd_op.DivideGradOp, fresh=True)
def divide_grad(x: Array, y: Array, out: Array, g: Array, *, wanted: Wanted) -> Gradients:
    share = broadcast_apply(np.divide, g, conj(y))
    return only(
        wanted,
        lambda: unbroadcast(share, x.shape),
        lambda: -unbroadcast(share * conj(out), y.shape),
    )


@kernel(pd_op.WhereGradOp, fresh=True)
def where_grad(condition: Array, x: Array, y: Array, g: Array, *, wanted: Wanted) -> Gradients:
    return only(
        wanted,
        lambda: unbroadcast(np.where(condition, g, 0), x.shape),
        lambda: unbroadcast(np.where(condition, 0, g), y.shape),
    )


@kernel(pd_op.LerpGradOp, fresh=True)
def lerp_grad(x: Array, y: Array, weight: Array, out: Array, g: Array) -> Gradients:
    return unbroadcast(g * (1 - weight), x.shape), unbroadcast(g * weight, y.shape)


# Second order. `gx` and `gy` are the gradients of the first-order op's results.


@kernel(pd_op.AddDoubleGradOp, fresh=True)
def add_double_grad(y: Array, g: Array, gx: Array | None, gy: Array | None) -> Array:
    return total((gx, gy), g)


@kernel(pd_op.SubtractDoubleGradOp, fresh=True)
def subtract_double_grad(y: Array, g: Array, gx: Array | None, gy: Array | None) -> Array:
    return total((gx, None if gy is None else -gy), g)


@kernel(pd_op.MultiplyDoubleGradOp, fresh=True)
def multiply_double_grad(
    x: Array, y: Array, g: Array, gx: Array | None, gy: Array | None
) -> Gradients:
    gx, gy = total([gx], x), total([gy], y)
    return unbroadcast(g * gy, x.shape), unbroadcast(g * gx, y.shape), gx * y + gy * x


@kernel(pd_op.DivideDoubleGradOp, fresh=True)
def divide_double_grad(
    y: Array, out: Array, g: Array, dx: Array | None, gx: Array | None, gy: Array | None
) -> Gradients:
    gy = total([gy], y)
    g_grad = (total([gx], g) - out * gy) / y
    return unbroadcast(-g * g_grad / y, y.shape), -g * gy / y, g_grad
