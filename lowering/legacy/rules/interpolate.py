from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, Named, maps

for op_class in (pd_op.NearestInterpOp, pd_op.BilinearInterpOp):
    maps(
        op_class,
        out_size=Ints("", tensor="OutSize", default=None),
        size_tensor=Ints("", tensors="SizeTensor", default=None),
        scale_tensor="Scale",
        data_format="data_layout",
        align_corners=Named("align_corners", True),
        align_mode=Named("align_mode", 1),
        output="Out",
    )
