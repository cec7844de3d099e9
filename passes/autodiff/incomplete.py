"""Rules for ops whose gradient op in Paddle is missing, or covers less than the op."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.types import COMPLEX, tensor_of
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule


@gradient_rule(pd_op.EigOp)
def eig(back: Backward, op: pd_op.EigOp) -> Gradients:
    """`eig_grad` is not told whether the matrix was real."""
    gradient: Any = back.gradient_op(op)["x"]
    is_complex = tensor_of(op.x).dtype in COMPLEX
    return {"x": gradient if is_complex else back(pd_op.RealOp, gradient)}


@gradient_rule(pd_op.EigvalshOp)
def eigvalsh(back: Backward, op: pd_op.EigvalshOp) -> Gradients:
    """A gradient of second order arrives at the eigenvectors too."""
    if op.is_test or back.gradient(op.eigenvectors):
        return back.through_decomposition(op)
    return back.gradient_op(op)


@gradient_rule(pd_op.WarpctcOp, pd_op.WarprnntOp)
def alignment_loss(back: Backward, op: pd_op.AlignmentLossOp) -> Gradients:
    """A gradient of second order arrives at the op's own gradient."""
    return back.through_decomposition(op) if back.gradient(op.results[1]) else back.gradient_op(op)


@gradient_rule(pd_op.NextafterOp)
def nextafter(back: Backward, op: pd_op.NextafterOp) -> Gradients:
    """The result is `x` to within a rounding, however `y` moves."""
    g = back.dense(op.out)
    return {"x": back.op(pd_op.AddGradOp, op.x, op.y, g).results[0]}
