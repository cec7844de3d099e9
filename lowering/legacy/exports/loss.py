from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, workaround
from xpir.lowering.legalize import IllegalOp


@workaround(pd_op.SigmoidCrossEntropyWithLogitsOp)
def weighted(op: pd_op.SigmoidCrossEntropyWithLogitsOp, emit: Emitter) -> SSAValue | None:
    if op.pos_weight is None or op.normalize or op.ignore_index >= 0:
        return None
    rejected = emit(pd_op.MultiplyOp, emit(pd_op.ScaleOp, op.label, -1.0, bias=1.0), op.x)
    accepted = emit(pd_op.MultiplyOp, op.pos_weight, emit(pd_op.LogsigmoidOp, op.x))
    return emit(pd_op.SubtractOp, rejected, accepted)


@spells(pd_op.SigmoidCrossEntropyWithLogitsOp, pd_op.SigmoidCrossEntropyWithLogitsGradOp)
def cross_entropy(op: Any) -> Draft:
    if op.pos_weight:
        raise IllegalOp("its 'pos_weight' weighs another term")
    return mapped(op)
