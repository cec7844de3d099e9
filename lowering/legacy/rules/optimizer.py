from dataclasses import replace

from xpir.dialects import pd_op
from xpir.dialects.core.attributes import F32
from xpir.dialects.core.types import Foreign
from xpir.lowering.legacy.mapping import Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates
from xpir.passes.training.sparse_updates import expand_sparse_update

_BETAS = {
    "beta1": Scalar("beta1", "Beta1Tensor", F32.coerce(0.9)),
    "beta2": Scalar("beta2", "Beta2Tensor", F32.coerce(0.999)),
    "epsilon": Scalar("epsilon", "EpsilonTensor", F32.coerce(1e-8)),
}

maps(pd_op.SgdOp)
maps(pd_op.MomentumOp)
maps(pd_op.MergedMomentumOp)
maps(pd_op.AdagradOp)
maps(pd_op.AdamaxOp)
maps(pd_op.LambOp)
maps(pd_op.RmspropOp)
LARS = maps(pd_op.LarsMomentumOp)
_AVERAGES = pd_op.AverageAccumulatesOp.signature
maps(
    pd_op.AverageAccumulatesOp,
    **{field.name: field.name for field in (*_AVERAGES.operands, *_AVERAGES.results)},
)
ADAMS = {"adam": maps(pd_op.AdamOp, **_BETAS), "adamw": maps(pd_op.AdamwOp, **_BETAS)}
maps(pd_op.MergedAdamOp, **{name: replace(spec, tensor="") for name, spec in _BETAS.items()})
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


@translates("lars_momentum")
def lars_momentum(op: Translation) -> None:
    """It had one parameter, and so one weight decay, before Paddle 2.2."""
    decay = op.attribute("lars_weight_decay", [0.0005])
    LARS.translate(op, lars_weight_decay=[decay] if isinstance(decay, float) else decay)


@translates(*ADAMS)
def adam(op: Translation) -> None:
    """A gradient that is declared as SELECTED_ROWS gets another kernel, with other results."""
    new = ADAMS[op.source.type].translate(op)
    assert isinstance(new, pd_op.SingleAdamOp)
    if isinstance(op.names.declared(op.source.inputs["Grad"][0]), Foreign):
        replacements = expand_sparse_update(new)
        op.bound = {name: replacements.get(value, value) for name, value in op.bound.items()}
