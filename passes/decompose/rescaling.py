"""Decompositions of the ops that rescale a weight by a norm of it."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.loops import State, repeat
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.RenormOp)
def renorm(x: Expr, *, p: float, axis: int, max_norm: float) -> Expr:
    others, powers = [each for each in range(x.rank) if each != axis % x.rank], x.abs() ** p
    totals = powers.sum(others, keepdim=True) if others else powers
    is_long = totals ** (1 / p) > max_norm
    return is_long.where(x * (max_norm / is_long.where(totals, 1) ** (1 / p)), x)


def singular_vectors(
    weight: Expr, u: Expr, v: Expr, dim: int, power_iters: int, eps: float
) -> Expr:
    """The outer product of the vectors that power iteration ends with, shaped as `weight`."""
    rows = weight.moveaxis(dim, 0)
    matrix = rows.merge_axes(1, weight.rank)

    def unit(vector: Expr) -> Expr:
        return vector / ((vector * vector).sum([]).sqrt() + eps)

    def step(_: object, left: Expr, right: Expr) -> State:
        right = unit(left @ matrix)
        return [unit(matrix @ right), right]

    left, right = repeat(power_iters, step, u.ravel(), v.ravel())
    return (left[:, None] * right).reshape_to(rows.sizes()).moveaxis(0, dim)


@decomposition(pd_op.SpectralNormOp)
def spectral_norm(
    weight: Expr, u: Expr, v: Expr, *, dim: int, power_iters: int, eps: float
) -> Expr:
    return weight / (weight * singular_vectors(weight, u, v, dim, power_iters, eps)).sum([])
