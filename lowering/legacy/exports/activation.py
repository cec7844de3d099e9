from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.lowering.legacy.export import spells_with, workaround
from xpir.lowering.paddle.workarounds import number_like

# Paddle 2.6 fixes these constants, but older runtimes and converters read them.
spells_with(pd_op.Relu6Op, threshold=6.0)
spells_with(pd_op.SwishOp, beta=1.0)


@workaround(pd_op.ThresholdedReluOp)
def thresholded_relu(op: pd_op.ThresholdedReluOp, emit: Emitter) -> SSAValue | None:
    if op.value == 0:
        return None
    above = emit(pd_op.GreaterThanOp, op.x, number_like(emit, op.x, op.threshold))
    return emit(pd_op.WhereOp, above, op.x, emit(pd_op.FullLikeOp, op.x, op.value))
