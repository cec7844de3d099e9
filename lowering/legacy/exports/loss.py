from typing import Any

from xpir.dialects import pd_op
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells
from xpir.lowering.legalize import IllegalOp


@spells(pd_op.SigmoidCrossEntropyWithLogitsOp, pd_op.SigmoidCrossEntropyWithLogitsGradOp)
def cross_entropy(op: Any) -> Draft:
    if op.pos_weight:
        raise IllegalOp("its 'pos_weight' weighs another term")
    return mapped(op)
