"""The ops that hold blocks or choose among variables are the importer's business."""

from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(pd_op.AssertOp)
maps(pd_op.PrintOp, x="In")
