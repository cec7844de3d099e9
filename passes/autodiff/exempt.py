"""The ops that take floats and return floats, and yet pass no gradient."""

from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import PdOp
from xpir.errors import XpirError
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule, not_differentiable

not_differentiable(
    "it reads only the shape of its operands",
    *(pd_op.FullLikeOp, pd_op.EmptyLikeOp, pd_op.FullBatchSizeLikeOp, pd_op.CreateArrayLikeOp),
    *(pd_op.FillOp, pd_op.PriorBoxOp, pd_op.AnchorGeneratorOp),
)
not_differentiable("it is Paddle's `detach`", pd_op.ShareDataOp)
not_differentiable("it counts, as in Paddle even where it sums weights", pd_op.HistogramOp)
not_differentiable("it decodes, which training takes as given", pd_op.ViterbiDecodeOp)
not_differentiable("it draws a random sample", pd_op.BernoulliOp, pd_op.PoissonOp)
not_differentiable(
    "it is constant between its steps", pd_op.SignOp, pd_op.FloorDivideOp, pd_op.AccuracyOp
)
not_differentiable(
    "it proposes or selects boxes, which training takes as given",
    *(pd_op.MulticlassNms3Op, pd_op.MatrixNmsOp, pd_op.GenerateProposalsOp),
    *(pd_op.LegacyGenerateProposalsOp, pd_op.DistributeFpnProposalsOp, pd_op.CollectFpnProposalsOp),
)


@gradient_rule(
    *(pd_op.FakeQuantizeAbsMaxOp, pd_op.FakeChannelWiseQuantizeAbsMaxOp, pd_op.QuantizeLinearOp),
    *(pd_op.FakeQuantizeRangeAbsMaxOp, pd_op.FakeQuantizeMovingAverageAbsMaxOp),
)
def quantization(back: Backward, op: PdOp) -> Gradients:
    """Its decomposition rounds, so the layers before it would silently stop learning."""
    raise XpirError(
        f"{describe(op)} has no gradient rule, and the loss depends on it; "
        "use a fake_quantize_dequantize op, or mark it {stop_gradient}"
    )
