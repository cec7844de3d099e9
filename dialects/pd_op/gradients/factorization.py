"""The gradients of factorizations and solvers."""

from xpir.dialects.pd_op import factorization, solver
from xpir.dialects.pd_op.gradients.base import gradient

_SYSTEM = "x y out out_grad", "x_grad y_grad"

CholeskyGradOp = gradient(factorization.CholeskyOp, "out out_grad")
QrGradOp = gradient(factorization.QrOp, "x q r q_grad r_grad")
SvdGradOp = gradient(factorization.SvdOp, "x u vh s u_grad? vh_grad? s_grad?")
SvdvalsGradOp = gradient(factorization.SvdvalsOp, "x s_grad")
EigGradOp = gradient(
    factorization.EigOp, "out_w out_v out_w_grad? out_v_grad?", like={"x_grad": "out_v"}
)
EighGradOp = gradient(
    factorization.EighOp,
    "out_w out_v out_w_grad out_v_grad",
    like={"x_grad": "out_v"},
    without=["uplo"],
)
EigvalshGradOp = gradient(
    factorization.EigvalshOp, "eigenvectors eigenvalues_grad", like={"x_grad": "eigenvectors"}
)
LuGradOp = gradient(factorization.LuOp, "x out pivots out_grad")
LuUnpackGradOp = gradient(factorization.LuUnpackOp, "x y l u pmat l_grad u_grad")
SlogdetGradOp = gradient(factorization.SlogdetOp, "x out out_grad")
SlogdetV2GradOp = gradient(factorization.SlogdetV2Op, "x sign logdet sign_grad logdet_grad")

SolveGradOp = gradient(solver.SolveOp, *_SYSTEM)
TriangularSolveGradOp = gradient(solver.TriangularSolveOp, *_SYSTEM)
CholeskySolveGradOp = gradient(solver.CholeskySolveOp, *_SYSTEM)
LuSolveGradOp = gradient(solver.LuSolveOp, "b lu pivots out out_grad", "b_grad lu_grad")
MatrixPowerGradOp = gradient(solver.MatrixPowerOp, "x out out_grad")
