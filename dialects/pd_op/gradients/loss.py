"""The gradients of losses. As in Paddle, labels get none."""

from xpir.dialects.pd_op import loss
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
