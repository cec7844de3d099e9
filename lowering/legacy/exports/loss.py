from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.formats.refusal import Inexpressible
from xpir.lowering.legacy.export import Export, exports


@exports(pd_op.SigmoidCrossEntropyWithLogitsOp)
def cross_entropy(op: pd_op.SigmoidCrossEntropyWithLogitsOp, out: Export) -> SSAValue | None:
    """The legacy op's `pos_weight` weighs another term."""
    if op.pos_weight is None:
        return out.mapped(op)
    if op.normalize or op.ignore_index >= 0:
        raise Inexpressible("it has no 'pos_weight' along with 'normalize' or 'ignore_index'")
    rejected = out(pd_op.MultiplyOp, out(pd_op.ScaleOp, op.label, -1.0, bias=1.0), op.x)
    weighted = out(pd_op.MultiplyOp, op.pos_weight, out(pd_op.LogsigmoidOp, op.x))
    return out(pd_op.SubtractOp, rejected, weighted)
