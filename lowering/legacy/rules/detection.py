from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(pd_op.PriorBoxOp, out="Boxes", var="Variances")
maps(pd_op.YoloBoxOp)
maps(pd_op.MulticlassNms3Op, bboxes="BBoxes")
