"""The ops on floats through which no gradient flows."""

from xpir.dialects import pd_op
from xpir.passes.gradients.engine import not_differentiable

not_differentiable(
    "it reads only the shape of its operand",
    pd_op.FullLikeOp,
    pd_op.EmptyLikeOp,
    pd_op.FullBatchSizeLikeOp,
    pd_op.PriorBoxOp,
    pd_op.AnchorGeneratorOp,
)
not_differentiable("it is Paddle's `detach`", pd_op.ShareDataOp)
not_differentiable("it draws a random sample", pd_op.BernoulliOp, pd_op.PoissonOp)
not_differentiable("it is constant between its steps", pd_op.SignOp, pd_op.FloorDivideOp)
