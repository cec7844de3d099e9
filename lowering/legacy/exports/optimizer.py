from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, with_operands, workaround


@spells(pd_op.AdamOp, pd_op.AdamwOp, pd_op.MergedAdamOp)
def adam(op: pd_op.AdamOp | pd_op.MergedAdamOp) -> Draft:
    """These serve only `amsgrad`, which the legacy op lacks."""
    return mapped(op, ["moment2_max", "moment2_max_out"])


@workaround(pd_op.UpdateLossScalingOp)
def stop_update_as_bool(op: pd_op.UpdateLossScalingOp, emit: Emitter) -> PdOp | None:
    return with_operands(op, stop_update=emit.cast(op.stop_update, "bool"))


@spells(pd_op.UpdateLossScalingOp)
def update_loss_scaling(op: pd_op.UpdateLossScalingOp) -> Draft:
    return mapped(op, ["stop_update"]).reads(StopUpdate=op.stop_update)
