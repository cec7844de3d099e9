from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.CrossEntropyWithSoftmaxOp, input="Logits")
maps(pd_op.SigmoidCrossEntropyWithLogitsOp, pos_weight="pos_weight")
maps(pd_op.BceLossOp, input="X")
maps(pd_op.LogLossOp, input="Predicted", label="Labels", out="Loss")
maps(pd_op.HuberLossOp, input="X", label="Y")
maps(pd_op.KldivLossOp, label="Target", log_target=None, out="Loss")
maps(pd_op.NllLossOp, input="X", total_weight="Total_weight")
maps(pd_op.LabelSmoothOp, label="X")
maps(pd_op.AccuracyOp, x="Out")


@translates("cross_entropy", "cross_entropy2")
def cross_entropy(op: Translation) -> None:
    """Takes probabilities. Labels may lack the class axis, and then the loss does too."""
    x, label = op.input("X"), op.input("Label")
    squeezed = tensor_of(label).rank < tensor_of(x).rank
    loss = op.op(
        pd_op.CrossEntropyWithSoftmaxOp,
        x,
        op(pd_op.UnsqueezeOp, label, [-1]) if squeezed else label,
        soft_label=op.attribute("soft_label", False),
        use_softmax=False,
        ignore_index=op.attribute("ignore_index", -100),
    ).loss
    op.bind(op(pd_op.SqueezeOp, loss, [-1]) if squeezed else loss, "Y")
