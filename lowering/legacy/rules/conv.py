from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, maps

for op_class in (pd_op.Conv2dOp, pd_op.DepthwiseConv2dOp, pd_op.Conv3dOp):
    maps(op_class, out="Output")
for op_class in (pd_op.Conv2dTransposeOp, pd_op.DepthwiseConv2dTransposeOp):
    maps(op_class, x="Input", output_size=Ints("output_size", default=()), out="Output")
maps(pd_op.Conv3dTransposeOp, x="Input", out="Output")
maps(pd_op.DeformableConvOp, x="Input", out="Output")
maps(pd_op.DeformableConvOp, "deformable_conv_v1", x="Input", mask=None, out="Output")
maps(pd_op.UnfoldOp, out="Y")
maps(pd_op.FoldOp, out="Y")
