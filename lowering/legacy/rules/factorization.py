from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates
from xpir.lowering.paddle.older_results import residuals_before_3_2

for op_class in (
    *(pd_op.CholeskyOp, pd_op.QrOp, pd_op.EigvalsOp, pd_op.MatrixPowerOp, pd_op.MultiDotOp),
    *(pd_op.SolveOp, pd_op.TriangularSolveOp, pd_op.CholeskySolveOp),
):
    maps(op_class)
maps(pd_op.SvdOp, vh="VH")
for op_class in (pd_op.EigOp, pd_op.EighOp):
    maps(op_class, out_w="Eigenvalues", out_v="Eigenvectors")
maps(pd_op.EigvalshOp, uplo="UPLO")
maps(pd_op.LuUnpackOp, y="Pivots")
maps(pd_op.SlogdetOp, x="Input")

_LSTSQ = maps(pd_op.LstsqOp)
_LU = maps(pd_op.LuOp, pivot="pivots")
_RANK = maps(pd_op.MatrixRankOp)
_RANK_BY_TENSOR = maps(pd_op.MatrixRankTolOp, atol_tensor="TolTensor")


@translates("matrix_rank")
def matrix_rank(op: Translation) -> None:
    """Paddle 2 counts in int32."""
    (rank,) = (_RANK_BY_TENSOR if op.inputs("TolTensor") else _RANK).translate(op).results
    op.bind(op.cast(rank, "int32"))


@translates("lu")
def lu(op: Translation) -> None:
    """Paddle 2 gives a lone matrix's `Infos` the shape [1]."""
    infos = _LU.translate(op).results[2]
    op.bind(infos if tensor_of(infos).rank else op.reshape(infos, [1]), "Infos")


@translates("lstsq")
def lstsq(op: Translation) -> None:
    new = _LSTSQ.translate(op)
    assert isinstance(new, pd_op.LstsqOp)
    op.bind(residuals_before_3_2(op, new), "Residuals")
