from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.ExpandOp, shape=Ints("shape", "Shape", "expand_shapes_tensor"))
maps(pd_op.ExpandAsOp)
maps(pd_op.BroadcastTensorsOp, input="X")
maps(pd_op.TileOp, repeat_times=Ints("repeat_times", "RepeatTimes", "repeat_times_tensor"))
maps(
    pd_op.TileOp, "expand", repeat_times=Ints("expand_times", "ExpandTimes", "expand_times_tensor")
)
maps(pd_op.FlipOp)
maps(pd_op.ReverseOp, axis=Ints("axis"))
maps(pd_op.RollOp, shifts=Ints("shifts", "ShiftsTensor"))

REPEAT = maps(pd_op.RepeatInterleaveOp, repeats="Repeats", axis="dim", output_size=None)
REPEAT_EACH = maps(
    pd_op.RepeatInterleaveWithTensorIndexOp, repeats="RepeatsTensor", axis="dim", output_size=None
)


@translates("repeat_interleave")
def repeat_interleave(op: Translation) -> None:
    (REPEAT_EACH if op.optional_input("RepeatsTensor") else REPEAT).translate(op)


@translates("expand_as")
def tile_as(op: Translation) -> None:
    """The first generation tiles: the target's sizes are any multiples of those of `X`."""
    x, target = op.input(), op.input("target_tensor")
    times = op(pd_op.FloorDivideOp, op(pd_op.ShapeOp, target), op(pd_op.ShapeOp, x))
    op.bind(op(pd_op.TileOp, x, times))
