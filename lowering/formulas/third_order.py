"""Paddle's gradient ops of the third order.

A second-order op is given a gradient `g` of the forward op's result, and a direction `h` for each
operand. It returns the gradients of the operands and of `g`. These ops are given the gradients of
those, `a` or `b` for an operand's and `c` for `g`'s, and return those of the operands, `g` and `h`.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from xpir.dialects.core.expression import Expr
from xpir.lowering.formulas.registry import formula

Gradient: TypeAlias = Expr | None
"""One that nothing computes is zero."""
Results: TypeAlias = tuple[Expr, ...]

_FROM_X = (
    "X grad_out_forward? grad_x_grad_forward? grad_x@GRAD? grad_out_grad@GRAD?"
    " -> X@GRAD grad_out_forward@GRAD grad_x_grad_forward@GRAD"
)


def _dense(like: Expr, *gradients: Gradient) -> list[Expr]:
    return [gradient or like.full_like(0) for gradient in gradients]


def _pointwise(first: Expr, second: Expr, third: Expr, *gradients: Gradient) -> Results:
    """From `first`, which is `f'`, and its two derivatives by the op's first operand."""
    g, h, a, c = _dense(first, *gradients)
    return (
        (third * a * g + second * c) * h,
        second * a * h,
        second * a * g + first * c,
    )


@formula("sin_triple_grad", f"sin_triple_grad: {_FROM_X}")
def sin(x: Expr, *gradients: Gradient) -> Results:
    return _pointwise(cos := x.cos(), -x.sin(), -cos, *gradients)


@formula("cos_triple_grad", f"cos_triple_grad: {_FROM_X}")
def cos(x: Expr, *gradients: Gradient) -> Results:
    return _pointwise(-(sin := x.sin()), -x.cos(), sin, *gradients)


@formula(
    "pow_triple_grad",
    "pow_triple_grad: X grad_out? grad_grad_x? grad_x@GRAD? grad_grad_out@GRAD?"
    " -> X@GRAD grad_out@GRAD grad_grad_x@GRAD",
    y="factor",
)
def power(x: Expr, *gradients: Gradient, y: float = 1.0) -> Results:
    factors = y, y * (y - 1), y * (y - 1) * (y - 2)
    derivatives = [x ** (y - n) * k if k else x.full_like(0) for n, k in enumerate(factors, 1)]
    return _pointwise(*derivatives, *gradients)


@formula(
    "tanh_triple_grad",
    "tanh_triple_grad: Out grad_out_forward? grad_x_grad_forward? grad_out_new@GRAD?"
    " grad_out_grad@GRAD? -> Out@GRAD grad_out_forward@GRAD grad_x_grad_forward@GRAD",
)
def tanh(out: Expr, *gradients: Gradient) -> Results:
    return _pointwise(1 - out * out, out * -2, out.like(-2), *gradients)


@formula(
    "sigmoid_triple_grad",
    "sigmoid_triple_grad: Out fwd_grad_out? grad_grad_x? grad_out@GRAD? grad_grad_out@GRAD?"
    " -> Out@GRAD fwd_grad_out@GRAD grad_grad_x@GRAD",
)
def sigmoid(out: Expr, *gradients: Gradient) -> Results:
    return _pointwise(out * (1 - out), 1 - out * 2, out.like(-2), *gradients)


@formula("abs_triple_grad")
def absolute(x: Expr, c: Expr) -> Expr:
    return x.sign() * c


@formula("add_triple_grad", "elementwise_add_triple_grad: DDX? DDY? D_DDOut -> D_DDX D_DDY")
def add(hx: Gradient, hy: Gradient, c: Expr, *, axis: int = -1) -> tuple[Gradient, ...]:
    return tuple(h and c.reduce_as(_aligned(h, c, axis)).reshape_to(h.sizes()) for h in (hx, hy))


def _aligned(x: Expr, other: Expr, axis: int) -> Expr:
    """A legacy op lines the operand of lower rank up with the other's axes from `axis` on."""
    spare = other.rank - x.rank - axis
    return x[(..., *[None] * spare)] if axis >= 0 and x.rank and spare > 0 else x


def _bilinear(
    product: Callable[[Expr, Expr], Expr],
    product_grad: Callable[[Expr, Expr, Expr], list[Expr]],
    x: Expr,
    y: Expr,
    g: Expr,
    *gradients: Gradient,
) -> Results:
    hx, hy, a, b, c = (
        gradient or like.full_like(0)
        for gradient, like in zip(gradients, (x, y, x, y, g), strict=True)
    )
    through_g, through_c = product_grad(a, b, g), product_grad(x, y, c)
    return (
        *product_grad(hx, hy, c),
        product(a, hy) + product(hx, b),
        through_g[0] + through_c[0],
        through_g[1] + through_c[1],
    )


@formula(
    "multiply_triple_grad",
    "elementwise_mul_triple_grad: X Y DOut DDX? DDY? D_DX? D_DY? D_DDOut?"
    " -> D_X D_Y D_DOut D_DDX D_DDY",
)
def multiply(x: Expr, y: Expr, g: Expr, *gradients: Gradient, axis: int = -1) -> Results:
    def product(p: Expr, q: Expr) -> Expr:
        return _aligned(p, q, axis) * _aligned(q, p, axis)

    def product_grad(p: Expr, q: Expr, r: Expr) -> list[Expr]:
        both = r.ops.op("multiply_grad", _aligned(p, q, axis), _aligned(q, p, axis), r)
        return [each.reshape_to(like.sizes()) for each, like in zip(both, (p, q), strict=True)]

    return _bilinear(product, product_grad, x, y, g, *gradients)


@formula(
    "matmul_triple_grad",
    "matmul_v2_triple_grad: X Y grad_out grad_grad_x? grad_grad_y? grad_x@GRAD? grad_y@GRAD?"
    " grad_grad_out@GRAD? -> X@GRAD Y@GRAD grad_out@GRAD grad_grad_x@GRAD grad_grad_y@GRAD",
    transpose_x="trans_x",
    transpose_y="trans_y",
)
def matmul(x: Expr, *rest: Expr, transpose_x: bool = False, transpose_y: bool = False) -> Results:
    flags = {"transpose_x": transpose_x, "transpose_y": transpose_y}
    product_grad = partial(x.ops.op, "matmul_grad", **flags)
    return _bilinear(partial(x.ops.matmul, **flags), product_grad, x, *rest)
