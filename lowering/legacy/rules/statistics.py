from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(pd_op.NanmedianOp, medians="MedianIndex")
maps(pd_op.HistogramOp, input="X", weight=None)
