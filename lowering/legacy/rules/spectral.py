from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

for op_class in (
    *pd_op.PartOp.__subclasses__(),
    *pd_op.FftOp.__subclasses__(),
    *(pd_op.AsComplexOp, pd_op.ConjOp, pd_op.FrameOp, pd_op.OverlapAddOp),
):
    maps(op_class)
maps(pd_op.ComplexOp, real="X", imag="Y")
