"""Decompositions of the solvers, and of chains of matrix products."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.pd_op.solver import holds_vectors
from xpir.passes.decompose import matrices
from xpir.passes.decompose.common import conj
from xpir.passes.decompose.factorization import permutation
from xpir.passes.decompose.matrices import identity, on_diagonal, transposed
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.SolveOp)
def solve(x: Expr, y: Expr) -> Expr:
    if holds_vectors(x.type.shape, y.type.shape):
        return (x.inverse() @ y[..., None])[..., 0]
    return x.inverse() @ y


@decomposition(pd_op.TriangularSolveOp)
def triangular_solve(
    x: Expr, y: Expr, *, upper: bool, transpose: bool, unitriangular: bool
) -> Expr:
    triangle = matrices.upper(x) if upper else matrices.lower(x)
    if unitriangular:
        triangle = on_diagonal(x).where(1, triangle)
    return triangle.inverse().matmul(y, transpose_x=transpose)


@decomposition(pd_op.CholeskySolveOp)
def cholesky_solve(x: Expr, y: Expr, *, upper: bool) -> Expr:
    halfway = y.triangular_solve(x, upper=upper, transpose=upper)
    return y.triangular_solve(halfway, upper=upper, transpose=not upper)


@decomposition(pd_op.LuSolveOp)
def lu_solve(b: Expr, lu: Expr, pivots: Expr, *, trans: str) -> Expr:
    order = permutation(pivots, lu.size(-1), lu)
    if trans == "N":
        halfway = lu.triangular_solve(transposed(order) @ b, upper=False, unitriangular=True)
        return lu.triangular_solve(halfway)
    lu = conj(lu) if trans == "C" else lu
    halfway = lu.triangular_solve(b, transpose=True)
    return order @ lu.triangular_solve(halfway, upper=False, transpose=True, unitriangular=True)


@decomposition(pd_op.MatrixPowerOp)
def matrix_power(x: Expr, *, n: int) -> Expr:
    if not n:
        return identity(x, x.size(-1), x.size(-1)).expand(x.sizes())
    out = base = x.inverse() if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        out = out @ out @ base if bit == "1" else out @ out
    return out


@decomposition(pd_op.MultiDotOp)
def multi_dot(x: list[Expr]) -> Expr:
    """Contracting the longest axis first keeps the products small."""
    factors = list(x)
    while len(factors) > 1:
        at = max(range(len(factors) - 1), key=lambda index: factors[index].shape[-1])
        factors[at : at + 2] = [factors[at] @ factors[at + 1]]
    return factors[0]
