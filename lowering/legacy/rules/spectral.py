from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

for op_class in (
    *(pd_op.RealOp, pd_op.ImagOp, pd_op.AngleOp, pd_op.AsRealOp),
    *(pd_op.FftC2cOp, pd_op.FftR2cOp, pd_op.FftC2rOp),
    *(pd_op.AsComplexOp, pd_op.ConjOp, pd_op.FrameOp, pd_op.OverlapAddOp),
):
    maps(op_class)
maps(pd_op.ComplexOp, real="X", imag="Y")
