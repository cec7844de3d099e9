from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, maps

for op_class in (
    pd_op.PixelShuffleOp,
    pd_op.PixelUnshuffleOp,
    pd_op.ChannelShuffleOp,
    pd_op.ShuffleChannelOp,
    pd_op.TemporalShiftOp,
):
    maps(op_class)
maps(pd_op.GridSampleOp, out="Output")
maps(pd_op.AffineGridOp, input="Theta", output_shape=Ints("output_shape", tensor="OutputShape"))
for op_class in (pd_op.RoiAlignOp, pd_op.PsroiPoolOp):
    maps(op_class, boxes="ROIs", boxes_num="RoisNum")
maps(pd_op.RoiPoolOp, boxes="ROIs", boxes_num="RoisNum", arg_max="Argmax")
