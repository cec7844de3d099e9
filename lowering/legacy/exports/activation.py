from xpir.dialects import pd_op
from xpir.lowering.legacy.export import spells_with

# Paddle 2.6 fixes these constants, but older runtimes and converters read them.
spells_with(pd_op.Relu6Op, threshold=6.0)
spells_with(pd_op.SwishOp, beta=1.0)
