from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(
    pd_op.YoloLossOp,
    gt_box="GTBox",
    gt_label="GTLabel",
    gt_score="GTScore",
    gt_match_mask="GTMatchMask",
)
