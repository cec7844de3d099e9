"""Decompositions of the factorizations. The loops take LAPACK's steps, and so give its signs."""

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand, Size, larger, smaller
from xpir.dialects.core.types import COMPLEX
from xpir.passes.decompose.common import conj, largest
from xpir.passes.decompose.loops import State, repeat
from xpir.passes.decompose.matrices import diagonal_of, identity, lower, transposed, upper
from xpir.passes.decompose.registry import decomposition


def _column(x: Expr, index: Size) -> Expr:
    return x[..., index, None]


def _row(x: Expr, index: Size) -> Expr:
    return x[..., index, None, :]


def _parts(x: Expr) -> tuple[Expr, Expr]:
    return (x.real(), x.imag()) if x.dtype in COMPLEX else (x, x.like(0))


def _left_out(x: Expr) -> Expr:
    return x.ops.filled([0], 0, x.dtype)


def _exchanged(x: Expr, index: Size, other: Expr) -> Expr:
    """Exchanges the row `index` of each matrix with its row `other`, which is [..., 1, 1]."""
    if x.dtype in COMPLEX:
        real, imaginary = (_exchanged(part, index, other) for part in _parts(x))
        return real.complex(imaginary)
    rows = x.positions(-2)
    order = rows.equal(index).where(other, rows.equal(other).where(index, rows))
    return x.take_along_axis(order.expand(x.sizes()), axis=x.rank - 2)


@decomposition(pd_op.CholeskyOp)
def cholesky(x: Expr, *, upper: bool) -> Expr:
    rows, columns = x.positions(-2), x.positions(-1)

    def step(index: Size, a: Expr) -> State:
        column = (rows >= index).where(_column(a, index), 0)
        column = column / _row(column, index).sqrt()
        return [columns.equal(index).where(column, a - column * transposed(column))]

    factor = lower(repeat(x.size(-1), step, transposed(x) if upper else x)[0])
    return transposed(factor) if upper else factor


@decomposition(pd_op.QrOp)
def qr(x: Expr, *, mode: str) -> tuple[Expr, Expr]:
    """Each Householder reflection is `identity - scaled @ adjoint(normal)`."""
    rows, columns = x.positions(-2), x.positions(-1)
    steps = smaller(x.size(-2), x.size(-1))

    def reflected(a: Expr, left: Expr, right: Expr) -> Expr:
        return a - left * (conj(right) * a).sum([-2], keepdim=True)

    def eliminate(index: Size, a: Expr, normals: Expr, all_scaled: Expr) -> State:
        below, top = (rows > index).where(_column(a, index), 0), _row(_column(a, index), index)
        real, imaginary = _parts(top)
        rest = below.abs().square().sum([-2], keepdim=True) + imaginary.square()
        length = (real.square() + rest).sqrt()
        target = (real < 0).where(length, -length).astype(x.dtype)
        normal = rest.equal(0).where(0, rows.equal(index).where(1, below / (top - target)))
        scaled = rest.equal(0).where(0, normal * (target - top) / target)
        here = columns.equal(index)
        kept = here.where(normal, normals), here.where(scaled, all_scaled)
        return [reflected(a, normal, scaled), *kept]

    a, normals, scaled = repeat(steps, eliminate, x, x.full_like(0), x.full_like(0))
    inner = x.size(-2) if mode == "complete" else steps
    r = upper(a)[..., :inner, :]
    if mode == "r":
        return _left_out(x), r

    def accumulate(done: Size, q: Expr) -> State:
        index = steps - 1 - done
        return [reflected(q, _column(scaled, index), _column(normals, index))]

    start = identity(x, x.size(-2), inner).expand([*x.sizes()[:-1], inner])
    return repeat(steps, accumulate, start)[0], r


@decomposition(pd_op.LuOp)
def lu(x: Expr, *, pivot: bool) -> tuple[Expr, Expr, Expr]:
    rows, columns = x.positions(-2), x.positions(-1)
    count = smaller(x.size(-2), x.size(-1))
    steps = x.ops.iota(count)

    def step(index: Size, a: Expr, pivots: Expr) -> State:
        if pivot:
            real, imaginary = _parts(_column(a, index))
            best = (rows >= index).where(real.abs() + imaginary.abs(), -1).argmax(-2, keepdims=True)
            a, pivots = _exchanged(a, index, best), steps.equal(index).where(best[..., 0], pivots)
        column = _column(a, index)
        divisor = _row(column, index)
        factors = column / divisor.abs().equal(0).where(1, divisor)
        updated = columns.equal(index).where(factors, a - factors * _row(a, index))
        return [((rows > index) & (columns >= index)).where(updated, a), pivots]

    out, pivots = repeat(count, step, x, steps.expand([*x.sizes()[:-2], count]))
    # Counted from the end, the first zero on the diagonal is the largest.
    first = largest(diagonal_of(out).abs().equal(0).where(count - steps, 0), [-1], 0)
    return out, pivots + 1, (first > 0).where(count + 1 - first, 0)


def permutation(pivots: Expr, size: Size, like: Expr) -> Expr:
    """The matrix that undoes the row exchanges of `lu`."""
    rows, others = like.ops.iota(size)[:, None], pivots.astype("int64")[..., None] - 1

    def step(index: Size, order: Expr) -> State:
        return [_exchanged(order, index, _row(others, index))]

    (order,) = repeat(pivots.size(-1), step, rows.expand([*pivots.sizes()[:-1], size, 1]))
    return rows.equal(transposed(order)).astype(like.dtype)


@decomposition(pd_op.LuUnpackOp, exact=True)
def lu_unpack(x: Expr, y: Expr, *, unpack_ludata: bool, unpack_pivots: bool) -> tuple[Expr, ...]:
    rows, inner = x.size(-2), smaller(x.size(-2), x.size(-1))
    pmat = permutation(y, rows, x) if unpack_pivots else _left_out(x)
    if not unpack_ludata:
        return pmat, _left_out(x), _left_out(x)
    return pmat, lower(x, -1)[..., :inner] + identity(x, rows, inner), upper(x)[..., :inner, :]


@decomposition(pd_op.SlogdetV2Op)
def slogdet_v2(x: Expr) -> tuple[Expr, Expr]:
    factors, pivots, _ = x.ops.op(pd_op.LuOp, x)
    diagonal = diagonal_of(factors)
    sizes, kept = diagonal.abs(), pivots.astype("int64").equal(x.positions(-1) + 1)
    turns = diagonal / sizes.equal(0).where(1, sizes).astype(x.dtype)
    turns = kept.where(turns, -turns)
    if x.dtype in COMPLEX:
        angle, size = turns.angle().sum([-1]), turns.abs().prod([-1])
        return (angle.cos() * size).complex(angle.sin() * size), sizes.log().sum([-1])
    return turns.prod([-1]), sizes.log().sum([-1])


@decomposition(pd_op.SlogdetOp)
def slogdet(x: Expr) -> Expr:
    return x.ops.stack([each.astype(x.dtype) for each in x.ops.op(pd_op.SlogdetV2Op, x)])


@decomposition(pd_op.SvdvalsOp)
def svdvals(x: Expr) -> Expr:
    return x.ops.op(pd_op.SvdOp, x)[1]


@decomposition(pd_op.EigvalsOp)
def eigvals(x: Expr) -> Expr:
    """Paddle gives LAPACK the transpose, which decides the order."""
    return transposed(x).eig()


@decomposition(pd_op.EigvalshOp)
def eigvalsh(x: Expr, *, uplo: str) -> tuple[Expr, ...]:
    return tuple(x.ops.op(pd_op.EighOp, x, uplo=uplo))


def _default_rtol(x: Expr) -> Expr:
    longer = x.ops.tensor(larger(x.size(-2), x.size(-1)), "float64")
    return longer * float(np.finfo(x.dtype).eps)


def _rank(x: Expr, atol: Operand, rtol: Operand, hermitian: bool) -> Expr:
    if hermitian:
        values = x.eigvalsh(is_test=True).abs()
    else:
        values = x.ops.op(pd_op.SvdOp, x)[1] if x.dtype in COMPLEX else x.svdvals()
    tolerance = (largest(values, [-1], 0) * values.like(rtol)).maximum(values.like(atol))
    return (values > tolerance[..., None]).astype("int64").sum([-1])


@decomposition(pd_op.MatrixRankOp)
def matrix_rank(x: Expr, *, tol: float, use_default_tol: bool, hermitian: bool) -> Expr:
    atol, rtol = (0, _default_rtol(x)) if use_default_tol else (tol, 0)
    return _rank(x, atol, rtol, hermitian)


@decomposition(pd_op.MatrixRankTolOp)
def matrix_rank_tol(x: Expr, atol: Expr, *, use_default_tol: bool, hermitian: bool) -> Expr:
    return _rank(x, atol, _default_rtol(x) if use_default_tol else 0, hermitian)


@decomposition(pd_op.MatrixRankAtolRtolOp)
def matrix_rank_atol_rtol(x: Expr, atol: Expr, rtol: Expr | None, *, hermitian: bool) -> Expr:
    return _rank(x, atol, rtol or (atol > 0).where(0, _default_rtol(x)), hermitian)
