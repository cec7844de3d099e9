"""Matrix notation for decompositions. All of it takes batches, and complex numbers."""

from xpir.dialects.core.expression import Expr, Size
from xpir.passes.decompose.common import conj


def transposed(x: Expr) -> Expr:
    return x.moveaxis(-1, -2)


def adjoint(x: Expr) -> Expr:
    return conj(transposed(x))


def lower(x: Expr, diagonal: int = 0) -> Expr:
    return (x.positions(-1) - x.positions(-2) <= diagonal).where(x, 0)


def upper(x: Expr, diagonal: int = 0) -> Expr:
    return (x.positions(-1) - x.positions(-2) >= diagonal).where(x, 0)


def on_diagonal(x: Expr) -> Expr:
    return x.positions(-1).equal(x.positions(-2))


def identity(like: Expr, rows: Size, columns: Size) -> Expr:
    return like.ops.iota(rows)[:, None].equal(like.ops.iota(columns)).astype(like.dtype)


def diagonal_of(x: Expr) -> Expr:
    return x.diagonal(axis1=x.rank - 2, axis2=x.rank - 1)
