from xpir.dialects import pd_op
from xpir.dialects.rules import channels_last
from xpir.lowering.legacy.export import Export, exports


@exports(pd_op.BatchNormOp, pd_op.SyncBatchNormOp, pd_op.GroupNormOp)
@exports(*pd_op.InterpolateOp.__subclasses__())
def with_image_layout(op: pd_op.BatchNormOp | pd_op.InterpolateOp, out: Export) -> None:
    """They name their layout as for an image, whatever the rank."""
    draft = out.draft(op).set(data_layout="NHWC" if channels_last(op.data_format) else "NCHW")
    reserve = getattr(op, "reserve_space", None)
    draft.writes_results(op, ReserveSpace=reserve if reserve and reserve.uses else None)
