"""The derivatives of factorizations and solvers."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, smaller
from xpir.dialects.core.types import COMPLEX
from xpir.dialects.pd_op.solver import holds_vectors
from xpir.passes.decompose import matrices
from xpir.passes.decompose.common import conj
from xpir.passes.decompose.factorization import permutation
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    reshaped_like,
    unbroadcast,
    zeros_like,
)
from xpir.passes.decompose.matrices import (
    adjoint,
    identity,
    lower,
    on_diagonal,
    transposed,
    upper,
)
from xpir.passes.decompose.registry import CannotDecompose, decomposition

by_differentiation(pd_op.CholeskySolveGradOp, pd_op.LuSolveGradOp, pd_op.MatrixPowerGradOp)


def _as_row(values: Expr, like: Expr) -> Expr:
    return values[..., None, :].astype(like.dtype)


def _over_gaps(x: Expr, values: Expr) -> Expr:
    """`x[i, j] / (values[j] - values[i])`, and 0 between equal values."""
    gaps = _as_row(values, x) - transposed(_as_row(values, x))
    is_zero = gaps.abs().equal(0)
    return is_zero.where(0, x / is_zero.where(1, gaps))


def _over_adjoint(x: Expr, triangle: Expr) -> Expr:
    """`x` times the inverse of the adjoint of an upper triangle."""
    return adjoint(triangle.triangular_solve(adjoint(x)))


def _real_part(x: Expr) -> Expr:
    return (x + conj(x)) / 2


@decomposition(pd_op.CholeskyGradOp)
def cholesky_grad(out: Expr, g: Expr, *, upper: bool) -> Expr:
    """It is symmetric, as the matrix is taken to be."""
    factor, g = (out, g) if upper else (transposed(out), transposed(g))
    inner = matrices.upper(g @ transposed(factor))
    inner = on_diagonal(inner).where(inner, inner + transposed(inner)) / 2
    return _over_adjoint(factor.triangular_solve(inner), factor)


@decomposition(pd_op.QrGradOp)
def qr_grad(x: Expr, q: Expr, r: Expr, q_grad: Expr, r_grad: Expr, *, mode: str) -> Expr:
    if mode == "complete" and not 0 <= x.shape[-2] <= x.shape[-1]:
        raise CannotDecompose("the further columns of a tall matrix's complete 'q' are arbitrary")
    if mode == "r":
        q = x.qr()
        q_grad = zeros_like(q)
    # The columns of a wide matrix beyond its first square are `q` times those of `r`.
    inner, is_beyond = q.size(-1), r.positions(-1) >= q.size(-1)
    beyond = is_beyond.where(r_grad, 0)
    q_grad, square = q_grad + x @ adjoint(beyond), r[..., :inner]
    mixed = square @ adjoint(r_grad[..., :inner]) - adjoint(q_grad) @ q
    mixed = on_diagonal(mixed).where(_real_part(mixed), lower(mixed) + adjoint(lower(mixed)))
    return _over_adjoint(q_grad + q @ mixed, square) @ identity(x, inner, x.size(-1)) + q @ beyond


@decomposition(pd_op.SvdGradOp)
def svd_grad(
    x: Expr, u: Expr, vh: Expr, s: Expr, u_grad: Expr | None, vh_grad: Expr | None, g: Expr | None
) -> Expr:
    """With `full_matrices`, the further vectors are arbitrary and pass no gradient."""
    inner, values = s.size(-1), _as_row(s, x)
    u, v = u[..., :inner], adjoint(vh)[..., :inner]

    def by_vectors(own: Expr, other: Expr, gradient: Expr) -> Expr:
        projected = adjoint(own) @ gradient[..., :inner]
        skew = projected - adjoint(projected)
        turned = _over_gaps(skew, s * s) * values
        divisors = _as_row(s.equal(0).where(1, s), x)
        if x.dtype in COMPLEX:  # either side gives half of the shared phase
            turned = on_diagonal(skew).where(skew / (divisors * 4), turned)
        outside = (gradient[..., :inner] - own @ projected) / divisors
        return (own @ turned + outside) @ adjoint(other)

    total = (u * _as_row(g, x)) @ adjoint(v) if g else zeros_like(x)
    if u_grad:
        total += by_vectors(u, v, u_grad)
    if vh_grad:
        total += adjoint(by_vectors(v, u, adjoint(vh_grad)))
    return total


@decomposition(pd_op.SvdvalsGradOp)
def svdvals_grad(x: Expr, g: Expr) -> Expr:
    u, _, vh = x.ops.op(pd_op.SvdOp, x)
    return (u * _as_row(g, x)) @ vh


@decomposition(pd_op.EigGradOp)
def eig_grad(values: Expr, vectors: Expr, g: Expr | None, vectors_grad: Expr | None) -> Expr:
    inner = on_diagonal(vectors).where(_as_row(g or zeros_like(values), vectors), 0)
    if vectors_grad:
        projected = adjoint(vectors) @ vectors_grad
        lengths = _real_part(on_diagonal(vectors).where(projected, 0))
        inner += _over_gaps(projected - adjoint(vectors) @ vectors @ lengths, conj(values))
    return adjoint(vectors).inverse() @ inner @ adjoint(vectors)


@decomposition(pd_op.EighGradOp)
def eigh_grad(values: Expr, vectors: Expr, g: Expr, vectors_grad: Expr) -> Expr:
    projected = adjoint(vectors) @ vectors_grad
    inner = _over_gaps((projected - adjoint(projected)) / 2, values)
    return vectors @ on_diagonal(inner).where(_as_row(g, inner), inner) @ adjoint(vectors)


@decomposition(pd_op.EigvalshGradOp)
def eigvalsh_grad(vectors: Expr, g: Expr) -> Expr:
    return (vectors * _as_row(g, vectors)) @ adjoint(vectors)


@decomposition(pd_op.LuGradOp)
def lu_grad(x: Expr, out: Expr, pivots: Expr, g: Expr) -> Expr:
    """Both factors are made square with a part of the identity, so that one formula fits all."""
    rows, columns = x.size(-2), x.size(-1)
    across = identity(x, columns, rows)
    left = lower(out, -1) @ across + identity(x, rows, rows)
    right = across @ upper(out)
    right = (on_diagonal(right) & (right.positions(-1) >= rows)).where(1, right)
    inner = lower(adjoint(left) @ g, -1) + upper(g @ adjoint(right))
    inner = _over_adjoint(adjoint(left).triangular_solve(inner), right)
    return permutation(pivots, rows, x) @ inner


@decomposition(pd_op.LuUnpackGradOp)
def lu_unpack_grad(x: Expr, *operands: Expr, unpack_ludata: bool) -> Expr:
    if not unpack_ludata:
        return zeros_like(x)
    (*_, l_grad, u_grad), (rows, columns) = operands, x.sizes()[-2:]
    inner = smaller(rows, columns)
    below = lower(l_grad, -1) @ identity(x, inner, columns)
    return below + identity(x, rows, inner) @ upper(u_grad)


@decomposition(pd_op.SlogdetV2GradOp)
def slogdet_v2_grad(x: Expr, sign: Expr, _: Expr, sign_grad: Expr, g: Expr) -> Expr:
    if x.dtype in COMPLEX:
        g = (g.real() if g.dtype in COMPLEX else g).complex((sign_grad * sign.conj()).imag())
    return g[..., None, None] * adjoint(x.inverse())


@decomposition(pd_op.SlogdetGradOp)
def slogdet_grad(x: Expr, out: Expr, g: Expr) -> Expr:
    return slogdet_v2_grad(x, out[0], out[1], g[0], g[1])


@decomposition(pd_op.SolveGradOp)
def solve_grad(x: Expr, y: Expr, out: Expr, g: Expr) -> Gradients:
    sides = y
    if holds_vectors(x.type.shape, y.type.shape):
        sides, out, g = (each[..., None] for each in (y, out, g))
    # With a batch for each matrix, `solve` cannot take `g` for vectors.
    by_y = transposed(x).expand([*g.sizes()[:-1], x.size(-1)]).solve(g)
    return unbroadcast(-by_y @ transposed(out), x), reshaped_like(unbroadcast(by_y, sides), y)


@decomposition(pd_op.TriangularSolveGradOp)
def triangular_solve_grad(
    x: Expr, y: Expr, out: Expr, g: Expr, *, upper: bool, transpose: bool, unitriangular: bool
) -> Gradients:
    options = {"upper": upper, "transpose": not transpose, "unitriangular": unitriangular}
    by_y = conj(x).triangular_solve(g, **options)
    by_x, skipped = -by_y @ adjoint(out), int(unitriangular)
    by_x = transposed(by_x) if transpose else by_x
    by_x = matrices.upper(by_x, skipped) if upper else lower(by_x, -skipped)
    return unbroadcast(by_x, x), unbroadcast(by_y, y)
