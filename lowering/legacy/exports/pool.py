from xpir.dialects import pd_op
from xpir.lowering.legacy.export import spells_with

for op_class in (pd_op.UnpoolOp, pd_op.UnpoolGradOp):
    spells_with(op_class, unpooling_type="max")
