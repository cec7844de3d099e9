from xpir.dialects import pd_op
from xpir.lowering.legacy.export import exports_with

exports_with(pd_op.Relu6Op, threshold=6.0)
exports_with(pd_op.SwishOp, beta=1.0)
exports_with(pd_op.HardswishOp, threshold=6.0, scale=6.0, offset=3.0)
