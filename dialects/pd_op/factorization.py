"""Factorizations of matrices, which lie on the last two axes, and what follows from them."""

from xpir.dialects.core.attributes import BOOL, F32, STR
from xpir.dialects.core.fields import attribute, operand, optional, result
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import broadcast, same_shape
from xpir.dialects.core.types import (
    DYNAMIC,
    FLOATS,
    INDICES,
    INEXACT,
    Tensor,
    complex_of,
    is_static,
    part_of,
)
from xpir.dialects.pd_op.linalg import matrix_sizes, square_size

_LEFT_OUT = (0,)
"""The shape that Paddle gives a result which the op's attributes do not ask for."""


def shorter_side(rows: int, columns: int) -> int:
    return min(rows, columns) if is_static(rows, columns) else DYNAMIC


def _matrices(x: Tensor, rows: int, columns: int) -> Tensor:
    return x.with_shape((*x.shape[:-2], rows, columns))


def _spectrum(x: Tensor) -> Tensor:
    """A real number for each element of each matrix's diagonal."""
    return Tensor((*x.shape[:-2], shorter_side(*matrix_sizes(x))), part_of(x.dtype))


class LapackOp(PdOp):
    low_kernels = frozenset()
    x = operand(INEXACT)


class CholeskyOp(LapackOp):
    """The triangular factor of each positive definite matrix. Only that triangle is read."""

    name = "pd_op.cholesky"
    x = operand(FLOATS)
    upper = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        square_size(x)
        return x


class QrOp(LapackOp):
    """Orthonormal columns `q` and an upper triangle `r`, whose product is `x`."""

    name = "pd_op.qr"
    mode = attribute(STR, "reduced", choices=("reduced", "complete", "r"))
    q = result()
    r = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = matrix_sizes(x)
        inner = rows if self.mode == "complete" else shorter_side(rows, columns)
        q = x.with_shape(_LEFT_OUT) if self.mode == "r" else _matrices(x, rows, inner)
        return q, _matrices(x, inner, columns)


class SvdOp(LapackOp):
    """The singular value decomposition `u @ diag(s) @ vh`, with the largest value first."""

    name = "pd_op.svd"
    full_matrices = attribute(BOOL, False)
    u = result()
    s = result()
    vh = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, columns = matrix_sizes(x)
        left, right = (rows, columns) if self.full_matrices else [shorter_side(rows, columns)] * 2
        return _matrices(x, rows, left), _spectrum(x), _matrices(x, right, columns)


class SvdvalsOp(LapackOp):
    """The singular values, largest first."""

    name = "pd_op.svdvals"
    x = operand(FLOATS)
    s = result()

    def infer(self, x: Tensor) -> Tensor:
        return _spectrum(x)


def _eigenvalues(x: Tensor) -> Tensor:
    return Tensor((*x.shape[:-2], square_size(x)), complex_of(x.dtype))


class EigOp(LapackOp):
    """The complex eigenvalues, and a right eigenvector of length 1 for each, as a column."""

    name = "pd_op.eig"
    out_w = result()
    out_v = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return _eigenvalues(x), x.with_dtype(complex_of(x.dtype))


class EigvalsOp(LapackOp):
    """The complex eigenvalues."""

    name = "pd_op.eigvals"
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return _eigenvalues(x)


class EighOp(LapackOp):
    """The ascending eigenvalues and the eigenvectors of Hermitian matrices, from one triangle."""

    name = "pd_op.eigh"
    uplo = attribute(STR, "L", choices=("L", "U"), name="UPLO")
    out_w = result()
    out_v = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        square_size(x)
        return _spectrum(x), x


class EigvalshOp(LapackOp):
    """As `eigh`. The eigenvectors are for its gradient: with `is_test`, Paddle leaves them out."""

    name = "pd_op.eigvalsh"
    uplo = attribute(STR, "L", choices=("L", "U"))
    is_test = attribute(BOOL, False)
    eigenvalues = result()
    eigenvectors = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        square_size(x)
        return _spectrum(x), x


class LuOp(LapackOp):
    """Both triangular factors in one matrix, the row exchanges, and the first zero pivot.

    The last two count from 1, as in LAPACK.
    """

    name = "pd_op.lu"
    pivot = attribute(BOOL, True)
    out = result()
    pivots = result()
    infos = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return x, _spectrum(x).with_dtype("int32"), Tensor(x.shape[:-2], "int32")


class LuUnpackOp(LapackOp):
    """The first two results of `lu` as matrices, such that `pmat @ l @ u` is what it was given."""

    name = "pd_op.lu_unpack"
    y = operand(INDICES)
    unpack_ludata = attribute(BOOL, True)
    unpack_pivots = attribute(BOOL, True)
    pmat = result()
    l = result()  # noqa: E741
    u = result()

    def infer(self, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        rows, columns = matrix_sizes(x)
        inner, left_out = shorter_side(rows, columns), x.with_shape(_LEFT_OUT)
        same_shape(y.shape, _spectrum(x).shape, rule="'y' must hold a pivot for each step")
        factors = _matrices(x, rows, inner), _matrices(x, inner, columns)
        permutation = _matrices(x, rows, rows) if self.unpack_pivots else left_out
        return permutation, *(factors if self.unpack_ludata else (left_out, left_out))


class SlogdetOp(LapackOp):
    """The signs of the determinants, stacked on the logarithms of their magnitudes."""

    name = "pd_op.slogdet"
    legacy_names = ("slogdeterminant",)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        square_size(x)
        return x.with_shape((2, *x.shape[:-2]))


class SlogdetV2Op(LapackOp):
    """The sign of each determinant, and the logarithm of its magnitude."""

    name = "pd_op.slogdet_v2"
    sign = result()
    logdet = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        square_size(x)
        return x.with_shape(x.shape[:-2]), Tensor(x.shape[:-2], part_of(x.dtype))


class RankOp(LapackOp):
    """The default tolerance is the largest singular value, times the longer side, times epsilon."""

    hermitian = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, *tolerances: Tensor | None) -> Tensor:
        (square_size if self.hermitian else matrix_sizes)(x)
        return Tensor(broadcast(x.shape[:-2], *(t.shape for t in tolerances if t)), "int64")


class MatrixRankOp(RankOp):
    """How many singular values exceed `tol`, or the default tolerance."""

    name = "pd_op.matrix_rank"
    tol = attribute(F32, 0.0)
    use_default_tol = attribute(BOOL, True)


class MatrixRankTolOp(RankOp):
    """How many singular values exceed `atol_tensor` and, if it is used, the default tolerance."""

    name = "pd_op.matrix_rank_tol"
    legacy_names = ("matrix_rank",)
    atol_tensor = operand(FLOATS)
    use_default_tol = attribute(BOOL, True)


class MatrixRankAtolRtolOp(RankOp):
    """How many singular values exceed both `atol`, and `rtol` times the largest one."""

    name = "pd_op.matrix_rank_atol_rtol"
    atol = operand(FLOATS)
    rtol = optional(operand(FLOATS))
