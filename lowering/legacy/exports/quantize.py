from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.pd_op.quantize import largest_level
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, spells_with, workaround
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle.workarounds import dequantized

# In test mode the legacy kernel reads its scales from its own output, which nothing has set.
spells_with(pd_op.FakeChannelWiseQuantizeAbsMaxOp, is_test=False)


def _has_usual_range(op: pd_op.LinearQuantizationOp) -> bool:
    top = largest_level(op.bit_length)
    return (op.qmin, op.qmax) == (-top - 1, top)


@workaround(pd_op.DequantizeLinearOp)
def unusual_range(op: pd_op.DequantizeLinearOp, emit: Emitter) -> SSAValue | None:
    return None if _has_usual_range(op) else dequantized(op, emit)


@spells(pd_op.QuantizeLinearOp, pd_op.DequantizeLinearOp)
def linear(op: pd_op.LinearQuantizationOp) -> Draft:
    if not _has_usual_range(op):
        raise IllegalOp("it has no 'qmin' and 'qmax' but those that 'bit_length' implies")
    return mapped(op, ["qmin", "qmax"])
