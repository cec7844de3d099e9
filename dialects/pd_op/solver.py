"""Solvers of linear systems. Their operands' batch axes broadcast."""

from xpir.dialects.core.attributes import BOOL, I32, STR
from xpir.dialects.core.fields import attribute, operand, result, scalar_operand
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import broadcast, same_dtype, same_shape
from xpir.dialects.core.types import (
    DYNAMIC,
    FLOATS,
    INDICES,
    INEXACT,
    Shape,
    Tensor,
    compatible_shapes,
    is_static,
)
from xpir.dialects.pd_op.factorization import LapackOp, shorter_side
from xpir.dialects.pd_op.linalg import matrix_sizes, square_size


def _solution(system: Tensor, sides: Tensor) -> Tensor:
    rows, columns = matrix_sizes(sides)
    size = same_shape((square_size(system),), (rows,), rule="each equation needs a right side")
    batch = broadcast(system.shape[:-2], sides.shape[:-2])
    return Tensor((*batch, *size, columns), same_dtype(system, sides))


def holds_vectors(system: Shape, sides: Shape) -> bool:
    """Whether `solve` takes its right sides as vectors, which Paddle tells by the shapes.

    A static matrix beside a dynamic batch is taken for a matrix.
    """
    if len(sides) == 1:
        return True
    is_matrix = is_static(*sides) and sides != system[:-1] and sides[-2:-1] == system[-1:]
    return compatible_shapes(sides, system[:-1]) and not is_matrix


class SolveOp(LapackOp):
    """The solution of `x @ out = y`. `y` holds vectors if it has rank 1, or one for each matrix."""

    name = "pd_op.solve"
    x = operand(FLOATS)
    y = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        if not holds_vectors(x.shape, y.shape):
            return _solution(x, y)
        columns = _solution(x, y.with_shape((*y.shape, 1)))
        return columns.with_shape(columns.shape[:-1])


class TriangularSolveOp(LapackOp):
    """The solution of `x @ out = y`, where only one triangle of `x` is read."""

    name = "pd_op.triangular_solve"
    y = operand(INEXACT)
    upper = attribute(BOOL, True)
    transpose = attribute(BOOL, False)
    unitriangular = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        return _solution(x, y)


class CholeskySolveOp(LapackOp):
    """The solution of `a @ out = x`, where `y` is the Cholesky factor of `a`."""

    name = "pd_op.cholesky_solve"
    x = operand(FLOATS)
    y = operand(FLOATS)
    upper = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        return _solution(y, x)


class LuSolveOp(PdOp):
    """The solution of `a @ out = b`, or that for `a` transposed, from what `lu` gives for `a`."""

    name = "pd_op.lu_solve"
    low_kernels = frozenset()
    b = operand(INEXACT)
    lu = operand(INEXACT)
    pivots = operand(INDICES)
    trans = attribute(STR, "N", choices=("N", "T", "C"))
    out = result()

    def infer(self, b: Tensor, lu: Tensor, pivots: Tensor) -> Tensor:
        same_shape(pivots.shape, lu.shape[:-1], rule="'pivots' must hold a pivot for each row")
        return _solution(lu, b)


class LstsqOp(LapackOp):
    """The least-squares solution of `x @ solution = y` that has the least norm.

    The other results are empty unless LAPACK's `driver` gives them. `residuals` needs more
    equations than unknowns, and with "gelsd" or "gelss" a full rank; "gelsy" never has it.
    """

    name = "pd_op.lstsq"
    x = operand(FLOATS)
    y = operand(FLOATS)
    rcond = scalar_operand()
    driver = attribute(STR, "gels", choices=("gels", "gelsy", "gelsd", "gelss"))
    solution = result()
    residuals = result()
    rank = result()
    singular_values = result()

    def infer(self, x: Tensor, y: Tensor, rcond: float) -> tuple[Tensor, ...]:
        (rows, unknowns), sides, dtype = matrix_sizes(x), matrix_sizes(y)[1], same_dtype(x, y)
        rule = "each equation needs a right side"
        batch = same_shape(x.shape[:-1], y.shape[:-1], rule=rule)[:-1]
        if self.driver == "gelsy" or (is_static(rows, unknowns) and rows <= unknowns):
            residuals = (0,)
        elif self.driver == "gels" and is_static(rows, unknowns):
            residuals = (*batch, sides)
        else:
            residuals = (DYNAMIC,) * (len(batch) + 1)
        values = (*batch, shorter_side(rows, unknowns))
        return (
            Tensor((*batch, unknowns, sides), dtype),
            Tensor(residuals, dtype),
            Tensor((0,) if self.driver == "gels" else batch, "int32"),
            Tensor(values if self.driver in ("gelsd", "gelss") else (0,), dtype),
        )


class MatrixPowerOp(LapackOp):
    """Each matrix multiplied by itself `n` times; its inverse, if `n` is negative."""

    name = "pd_op.matrix_power"
    n = attribute(I32)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        square_size(x)
        return x
