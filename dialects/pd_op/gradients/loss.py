"""The gradients of losses. As in Paddle, most give their labels none."""

from xpir.dialects.pd_op import alignment, loss, yolo_loss
from xpir.dialects.pd_op.gradients.base import gradient

CrossEntropyWithSoftmaxGradOp = gradient(
    loss.CrossEntropyWithSoftmaxOp,
    "label softmax loss_grad",
    "input_grad",
    like={"input_grad": "softmax"},
)
SigmoidCrossEntropyWithLogitsGradOp = gradient(
    loss.SigmoidCrossEntropyWithLogitsOp, "x label pos_weight out_grad"
)
BceLossGradOp = gradient(loss.BceLossOp, "input label out_grad", "input_grad")
LogLossGradOp = gradient(loss.LogLossOp, "input label out_grad", "input_grad")
HuberLossGradOp = gradient(loss.HuberLossOp, "residual out_grad", "input_grad label_grad")
KldivLossGradOp = gradient(loss.KldivLossOp, "x label out_grad")
NllLossGradOp = gradient(loss.NllLossOp, "input label weight total_weight out_grad", "input_grad")
LabelSmoothGradOp = gradient(loss.LabelSmoothOp, "out_grad", "label_grad")
WarpctcGradOp = gradient(
    alignment.WarpctcOp, "logits logits_length warpctcgrad loss_grad", "logits_grad"
)
WarprnntGradOp = gradient(
    alignment.WarprnntOp, "input input_lengths warprnntgrad loss_grad", "input_grad"
)
YoloLossGradOp = gradient(
    yolo_loss.YoloLossOp,
    "x gt_box gt_label gt_score objectness_mask gt_match_mask loss_grad",
    "x_grad gt_box_grad gt_label_grad gt_score_grad",
)
