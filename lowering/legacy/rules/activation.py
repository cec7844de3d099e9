from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

for op_class in (
    *(pd_op.ReluOp, pd_op.SiluOp, pd_op.GeluOp, pd_op.EluOp, pd_op.CeluOp, pd_op.SeluOp),
    *(pd_op.HardsigmoidOp, pd_op.HardtanhOp, pd_op.HardshrinkOp, pd_op.TanhShrinkOp),
    *(pd_op.SoftplusOp, pd_op.SoftReluOp, pd_op.SoftsignOp, pd_op.LogsigmoidOp, pd_op.StanhOp),
    *(pd_op.SoftmaxOp, pd_op.LogSoftmaxOp, pd_op.PreluOp, pd_op.MaxoutOp),
):
    maps(op_class)
maps(pd_op.LeakyReluOp, negative_slope="alpha")
maps(pd_op.MishOp, threshold="threshold")
maps(pd_op.SoftshrinkOp, threshold="lambda")
maps(pd_op.ThresholdedReluOp, value=None)

# Paddle 3 fixes the constants of these three; other values are spelled out.
RELU6, HARD_SWISH, SWISH = maps(pd_op.Relu6Op), maps(pd_op.HardswishOp), maps(pd_op.SwishOp)


@translates("relu6")
def relu6(op: Translation) -> None:
    if (threshold := op.attribute("threshold", 6.0)) == 6:
        RELU6.translate(op)
    else:
        op.bind(op(pd_op.ClipOp, op.input(), 0.0, threshold))


@translates("hard_swish")
def hard_swish(op: Translation) -> None:
    threshold, scale = op.attribute("threshold", 6.0), op.attribute("scale", 6.0)
    if (threshold, scale, offset := op.attribute("offset", 3.0)) == (6, 6, 3):
        HARD_SWISH.translate(op)
    else:
        gate = op(pd_op.ClipOp, op(pd_op.ScaleOp, op.input(), 1.0, bias=offset), 0.0, threshold)
        op.bind(op(pd_op.ScaleOp, op(pd_op.MultiplyOp, op.input(), gate), 1 / scale))


@translates("swish")
def swish(op: Translation) -> None:
    if (beta := op.attribute("beta", 1.0)) == 1:
        SWISH.translate(op)
    else:
        gate = op(pd_op.SigmoidOp, op(pd_op.ScaleOp, op.input(), beta))
        op.bind(op(pd_op.MultiplyOp, op.input(), gate))
