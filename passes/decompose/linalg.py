"""Decompositions of the products and of linear algebra."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.pd_op.linalg import FC_PADDING, FIRST_TRIPLE
from xpir.passes.decompose.common import plus
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.BmmOp, pd_op.MvOp, rounds_once=True)
def product(x: Expr, y: Expr) -> Expr:
    return x @ y


@decomposition(pd_op.DotOp)
def dot(x: Expr, y: Expr) -> Expr:
    return (x * y).sum([-1])


@decomposition(pd_op.LinearV2Op)
def linear(input: Expr, weight: Expr, bias: Expr, *, transpose_weight: bool) -> Expr:
    return input.matmul(weight, transpose_y=transpose_weight) + bias


@decomposition(pd_op.AddmmOp, pd_op.BaddbmmOp)
def addmm(input: Expr, x: Expr, y: Expr, *, beta: float, alpha: float) -> Expr:
    """As in BLAS, a `beta` of zero hides even NaN."""
    product = x @ y if alpha == 1 else (x @ y) * alpha
    return product + (input if beta == 1 else input * beta) if beta else product


@decomposition(pd_op.FcOp)
def fully_connected(input: Expr, w: Expr, bias: Expr | None, *, op: pd_op.FcOp) -> Expr:
    w = w[:-FC_PADDING, :-FC_PADDING] if op.padding_weights else w
    out = plus(input.merge_axes(op.in_num_col_dims, input.rank) @ w, bias and bias.ravel())
    return out.relu() if op.activation_type == "relu" else out


@decomposition(pd_op.BilinearOp)
def bilinear(x: Expr, y: Expr, weight: Expr, bias: Expr | None) -> Expr:
    return plus(((x @ weight) * y).sum([2]).permute(1, 0), bias)


@decomposition(pd_op.CrossOp)
def cross(x: Expr, y: Expr, *, axis: int) -> Expr:
    if axis != FIRST_TRIPLE:
        return _cross_along(x, y, axis)
    # A dynamic size before the first static 3 may turn out to be 3 as well.
    last = x.shape.index(3) if 3 in x.shape else x.rank - 1
    *earlier, final = [each for each in range(last + 1) if x.shape[each] in (3, -1)]
    out = _cross_along(x, y, final)
    for each in reversed(earlier):
        out = x.ops.tensor(x.size(each)).equal(3).where(_cross_along(x, y, each), out)
    return out


def _cross_along(x: Expr, y: Expr, axis: int) -> Expr:
    def following(v: Expr) -> Expr:
        return v.roll([-1], axis=[axis])

    return following(x * following(y) - following(x) * y)


@decomposition(pd_op.KronOp, rounds_once=True)
def kron(x: Expr, y: Expr) -> Expr:
    rank = max(x.rank, y.rank)
    left, right = ([1] * (rank - each.rank) + each.sizes() for each in (x, y))
    blocks = x.reshape_to([n for size in left for n in (size, 1)])
    within = y.reshape_to([n for size in right for n in (1, size)])
    return (blocks * within).reshape_to([a * b for a, b in zip(left, right, strict=True)])


@decomposition(pd_op.TraceOp, rounds_once=True)
def trace(x: Expr, *, offset: int, axis1: int, axis2: int) -> Expr:
    return x.diagonal(offset=offset, axis1=axis1, axis2=axis2).sum([-1])
