from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(pd_op.BatchNormOp, data_format="data_layout", out="Y", reserve_space=None)
maps(pd_op.LayerNormOp, out="Y")
maps(pd_op.GroupNormOp, data_format="data_layout")
