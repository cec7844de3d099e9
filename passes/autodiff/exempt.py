"""The ops that take floats and return floats, and yet pass no gradient."""

from xpir.dialects import pd_op
from xpir.passes.autodiff.engine import not_differentiable

not_differentiable(
    "it reads only the shape of its operands",
    *(pd_op.FullLikeOp, pd_op.EmptyLikeOp, pd_op.FullBatchSizeLikeOp, pd_op.CreateArrayLikeOp),
    *(pd_op.FillOp, pd_op.PriorBoxOp, pd_op.AnchorGeneratorOp),
)
not_differentiable("it is Paddle's `detach`", pd_op.ShareDataOp)
not_differentiable("it draws a random sample", pd_op.BernoulliOp, pd_op.PoissonOp)
not_differentiable(
    "it is constant between its steps", pd_op.SignOp, pd_op.FloorDivideOp, pd_op.AccuracyOp
)
not_differentiable(
    "it proposes or selects boxes, which training takes as given",
    *(pd_op.MulticlassNms3Op, pd_op.MatrixNmsOp, pd_op.GenerateProposalsOp),
    *(pd_op.LegacyGenerateProposalsOp, pd_op.DistributeFpnProposalsOp, pd_op.CollectFpnProposalsOp),
)
