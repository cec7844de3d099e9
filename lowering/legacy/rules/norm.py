from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

for op_class in (pd_op.BatchNormOp, pd_op.SyncBatchNormOp):
    maps(op_class, data_format="data_layout", out="Y", reserve_space=None)
maps(pd_op.LayerNormOp, out="Y")
maps(pd_op.GroupNormOp, data_format="data_layout")
maps(pd_op.InstanceNormOp)
maps(pd_op.AffineChannelOp)
maps(pd_op.LrnOp)
