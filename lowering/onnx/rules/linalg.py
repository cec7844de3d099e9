"""Products and factorizations."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.types import widened
from xpir.lowering.onnx.graph import Graph, rule
from xpir.passes.decompose.loops import repeat


def _transposed(x: Expr) -> Expr:
    return x.transpose(perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]) if x.rank > 1 else x


@rule(pd_op.MatmulOp)
def matmul(g: Graph, x: Expr, y: Expr, *, transpose_x: bool, transpose_y: bool) -> Expr:
    x, y = _transposed(x) if transpose_x else x, _transposed(y) if transpose_y else y
    # ONNX Runtime fuses a transpose into a product with a vector, and then gets it wrong.
    if y.rank == 1 < x.rank:
        return (x @ y[:, None]).squeeze([-1])
    if x.rank == 1 < y.rank:
        return (x[None] @ y).squeeze([-2])
    return g.MatMul(x, y)


def eliminate(g: Graph, matrix: Expr, right: Expr) -> tuple[Expr, Expr]:
    """Gauss-Jordan elimination with row pivots: `inverse(matrix) @ right`, and the determinant."""
    size, last = matrix.size(-1), matrix.rank - 1
    rows = g.iota(size)[:, None]

    def step(index: Size, both: Expr, determinant: Expr) -> list[Expr]:
        column = g.tensor(index)
        entries = both.gather(column[None], last)
        best = (rows < column).where(-1, entries.abs()).argmax(last - 1, keepdims=True)
        swapped = rows.equal(column).where(best, rows.equal(best).where(column, rows))
        both = both.take_along_axis(swapped.expand(both.sizes()), axis=last - 1)
        entries = both.gather(column[None], last)
        pivot = entries.gather(column[None], last - 1)
        # Past a zero pivot the determinant stays 0, where the division would make it NaN.
        row = both.gather(column[None], last - 1) / pivot
        signed = best.equal(column).where(pivot, -pivot)[..., 0, 0]
        determinant = determinant.equal(0).where(determinant, determinant * signed)
        return [rows.equal(column).where(row, both - entries * row), determinant]

    ones = g.filled(matrix.sizes()[:-2], 1, matrix.dtype)
    both, determinant = repeat(size, step, g.concat([matrix, right], last), ones)
    return both[..., size:], determinant


@rule(pd_op.InverseOp)
def inverse(g: Graph, x: Expr) -> Expr:
    x, positions = x.astype(widened(x.dtype)), g.iota(x.size(-1))
    identity = positions[:, None].equal(positions).astype(x.dtype).expand(x.sizes())
    return eliminate(g, x, identity)[0]


@rule(pd_op.DetOp)
def determinant(g: Graph, x: Expr) -> Expr:
    return g.Det(x) if g.has("Det", x.dtype) else eliminate(g, x, x[..., :1])[1]
