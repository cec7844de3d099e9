"""The derivatives of the products and of linear algebra."""

from typing import Any

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.types import widened
from xpir.dialects.pd_op.linalg import einsum_labels
from xpir.passes.autodiff.engine import vjp
from xpir.passes.decompose.common import conj
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    derivative,
    moved_back,
    numbered,
    reshaped_like,
    unbroadcast,
)
from xpir.passes.decompose.registry import decomposition
from xpir.passes.decompose.solver import multi_dot


@decomposition(pd_op.MatmulGradOp)
def matmul_grad(x: Expr, y: Expr, g: Expr, *, transpose_x: bool, transpose_y: bool) -> Gradients:
    left, right = conj(x), conj(y)
    if y.rank == 1:
        right, g, transpose_y = right[:, None], g[..., None], False
    if x.rank == 1:
        left, g, transpose_x = left[None], g[..., None, :], False
    if transpose_x:
        by_x = right.matmul(g, transpose_x=transpose_y, transpose_y=True)
    else:
        by_x = g.matmul(right, transpose_y=not transpose_y)
    by_x = reshaped_like(unbroadcast(by_x, left), x)
    if right.rank == 2 and not transpose_x:
        # A matrix that the whole batch shares gets its sum over the batch from one large product.
        left, g = (each.merge_axes(0, each.rank - 1) for each in (left, g))
    if transpose_y:
        by_y = g.matmul(left, transpose_x=True, transpose_y=transpose_x)
    else:
        by_y = left.matmul(g, transpose_x=not transpose_x)
    return by_x, reshaped_like(unbroadcast(by_y, right), y)


by_differentiation(
    pd_op.MatmulDoubleGradOp,
    pd_op.DotGradOp,
    pd_op.KronGradOp,
    pd_op.TraceGradOp,
    pd_op.WeightOnlyLinearGradOp,
    pd_op.GruUnitGradOp,
)


@decomposition(pd_op.BmmGradOp, pd_op.MvGradOp)
def product_grad(x: Expr, y: Expr, g: Expr) -> Gradients:
    return tuple(x.ops.op(pd_op.MatmulGradOp, x, y, g))


@decomposition(pd_op.AddmmGradOp, pd_op.BaddbmmGradOp)
def addmm_grad(input: Expr, x: Expr, y: Expr, g: Expr, *, alpha: float, beta: float) -> Gradients:
    return unbroadcast(beta * g, input), *product_grad(x, y, alpha * g)


@decomposition(pd_op.LinearV2GradOp)
def linear_grad(x: Expr, weight: Expr, bias: Expr, g: Expr, *, transpose_weight: bool) -> Gradients:
    products = x.ops.op(pd_op.MatmulGradOp, x, weight, g, transpose_y=transpose_weight)
    return *products, unbroadcast(g, bias)


derivative(
    pd_op.CrossGradOp,
    lambda x, y, g, *, axis: (conj(y).cross(g, axis=axis), g.cross(conj(x), axis=axis)),
)


@decomposition(pd_op.InverseGradOp)
def inverse_grad(out: Expr, g: Expr) -> Expr:
    out = conj(out)
    return -out.matmul(g, transpose_x=True).matmul(out, transpose_y=True)


@decomposition(pd_op.BilinearGradOp)
def bilinear_grad(x: Expr, y: Expr, weight: Expr, g: Expr) -> Gradients:
    shares = g.transpose(perm=[1, 0])[..., None]
    left, right = shares * x, shares * y
    by_x, by_y = right.matmul(weight, transpose_y=True).sum([0]), (left @ weight).sum([0])
    return by_x, by_y, left.matmul(y, transpose_x=True), g.sum([0], keepdim=True)


def _cached_operand(cache: Expr) -> Expr:
    """xpir's `einsum` caches its operands as they are. Paddle's does not, so go to the source."""
    part: Any = cache.ir
    if isinstance(part.owner, builtin.SplitOp):
        maker = part.owner.input.owner
        if isinstance(maker, pd_op.EinsumOp):
            return cache.ops.wrap(maker.x)[part.index]
    return cache


@decomposition(pd_op.EinsumGradOp, exact=True)
def einsum_grad(_: list[Expr], cache: list[Expr], g: Expr, *, equation: str) -> list[Expr]:
    *x, g = (each.astype(widened(each.dtype)) for each in (*map(_cached_operand, cache), g))
    terms, output = einsum_labels(equation, [operand.rank for operand in x])

    def by_operand(index: int, term: str) -> Expr:
        own, labels = x[index], "".join(dict.fromkeys(term))
        positions = numbered(own).astype("float64")
        diagonal = (
            own if labels == term else g.ops.einsum([positions], equation=f"{term}->{labels}")
        )
        others = ",".join([*terms[:index], *terms[index + 1 :], output, labels])
        factors = [*map(conj, x[:index] + x[index + 1 :]), g, diagonal.full_like(1, dtype=g.dtype)]
        product = unbroadcast(g.ops.einsum(factors, equation=f"{others}->{labels}"), diagonal)
        return product if labels == term else moved_back(product, diagonal.astype("int64"), own)

    return [by_operand(index, term) for index, term in enumerate(terms)]


@decomposition(pd_op.MultiDotGradOp)
def multi_dot_grad(x: list[Expr], g: Expr) -> list[Expr | None]:
    return list(vjp(lambda *factors: [multi_dot(list(factors))], x, [g]))
