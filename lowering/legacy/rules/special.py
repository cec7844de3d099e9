from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

for op_class in (pd_op.I0Op, pd_op.I0eOp, pd_op.I1Op, pd_op.I1eOp, pd_op.PolygammaOp):
    maps(op_class, x="x", out="out")
maps(pd_op.NextafterOp, x="x", y="y", out="out")
