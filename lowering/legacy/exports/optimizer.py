from xpir.dialects import pd_op
from xpir.formats.refusal import Inexpressible
from xpir.lowering.legacy.export import Export, exports


@exports(pd_op.AdamOp, pd_op.AdamwOp, pd_op.MergedAdamOp)
def adam(op: pd_op.AdamOp | pd_op.MergedAdamOp, out: Export) -> None:
    if op.amsgrad:
        raise Inexpressible("it has no 'amsgrad'")
    draft = out.draft(op, ["amsgrad", "moment2_max"])
    draft.writes_results(op, Moment2MaxOut=None)


@exports(pd_op.UpdateLossScalingOp)
def update_loss_scaling(op: pd_op.UpdateLossScalingOp, out: Export) -> None:
    draft = out.draft(op, ["stop_update"]).reads(StopUpdate=out.cast(op.stop_update, "bool"))
    draft.writes_results(op)
