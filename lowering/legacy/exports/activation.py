from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.lowering.legacy.export import Export, exports, exports_with
from xpir.lowering.paddle.expansions import number_like

exports_with(pd_op.Relu6Op, threshold=6.0)
exports_with(pd_op.SwishOp, beta=1.0)
exports_with(pd_op.HardswishOp, threshold=6.0, scale=6.0, offset=3.0)


@exports(pd_op.SwigluOp)
def swiglu(op: pd_op.SwigluOp, out: Export) -> SSAValue:
    x, y = (op.x, op.y) if op.y else out.elements(out(pd_op.SplitWithNumOp, op.x, -1, num=2))
    return out(pd_op.MultiplyOp, out(pd_op.SiluOp, x), y)


@exports(pd_op.ThresholdedReluOp)
def thresholded_relu(op: pd_op.ThresholdedReluOp, out: Export) -> SSAValue | None:
    if op.value == 0:
        return out.mapped(op)
    above = out(pd_op.GreaterThanOp, op.x, number_like(out, op.x, op.threshold))
    return out(pd_op.WhereOp, above, op.x, out(pd_op.FullLikeOp, op.x, op.value))
