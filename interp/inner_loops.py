"""What a numpy kernel is given for its `compiled` keyword."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.interp.native.hot import HotConcatenation, HotLayers, HotSuppression
from xpir.interp.native.policy import Jit
from xpir.interp.registry import Kernel


def inner_loops(op: PdOp, kernel: Kernel, jit: Jit | None, has_constant_weights: bool) -> Any:
    if not jit or "compiled" not in kernel.keywords or kernel.is_composite:
        return None
    if isinstance(op, pd_op.RnnOp):
        return HotLayers(jit, has_constant_weights)
    if isinstance(op, pd_op.NmsOp | pd_op.MulticlassNms3Op | pd_op.ProposalsOp):
        return HotSuppression(jit)
    if isinstance(op, pd_op.ConcatOp):
        return HotConcatenation(jit)
    return jit.training
