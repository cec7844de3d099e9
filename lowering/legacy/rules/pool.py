from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, maps

for op_class in (pd_op.Pool2dOp, pd_op.Pool3dOp):
    maps(op_class, kernel_size="ksize")
for op_class in (pd_op.MaxPool2dWithIndexOp, pd_op.MaxPool3dWithIndexOp):
    maps(op_class, kernel_size="ksize", ceil_mode=None)
maps(pd_op.UnpoolOp, paddings="paddings", output_size=Ints("output_size", default=(0, 0)))
maps(pd_op.Unpool3dOp)
