from xpir.dialects import pd_op
from xpir.dialects.pd_op.quantize import largest_level
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, spells_with
from xpir.lowering.legalize import IllegalOp

# In test mode the legacy kernel reads its scales from its own output, which nothing has set.
spells_with(pd_op.FakeChannelWiseQuantizeAbsMaxOp, is_test=False)


@spells(pd_op.QuantizeLinearOp, pd_op.DequantizeLinearOp)
def linear(op: pd_op.LinearQuantizationOp) -> Draft:
    top = largest_level(op.bit_length)
    if (op.qmin, op.qmax) != (-top - 1, top):
        raise IllegalOp("it has no 'qmin' and 'qmax' but those that 'bit_length' implies")
    return mapped(op, ["qmin", "qmax"])
