from xpir.dialects import pd_op
from xpir.dialects.core.attributes import F32
from xpir.lowering.legacy.mapping import Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

_BETAS = {
    "beta1": Scalar("beta1", "Beta1Tensor", F32.coerce(0.9)),
    "beta2": Scalar("beta2", "Beta2Tensor", F32.coerce(0.999)),
    "epsilon": Scalar("epsilon", "EpsilonTensor", F32.coerce(1e-8)),
}

maps(pd_op.SgdOp)
maps(pd_op.MomentumOp)
maps(pd_op.AdamOp, **_BETAS)
maps(pd_op.AdamwOp, **_BETAS)
maps(pd_op.MergedAdamOp, **_BETAS)
maps(pd_op.CheckFiniteAndUnscaleOp)
maps(pd_op.UpdateLossScalingOp, stop_update=Scalar("stop_update", "StopUpdate", False))
ADADELTA = maps(
    pd_op.AdadeltaOp, moment_out="AvgSquaredGradOut", inf_norm_out="AvgSquaredUpdateOut"
)


@translates("adadelta")
def adadelta(op: Translation) -> None:
    """It had no learning rate before Paddle 2.5."""
    rate = op.optional_input("LearningRate") or op.scalar(1.0, "float32")
    ADADELTA.translate(op, learning_rate=rate)
