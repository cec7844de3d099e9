from xpir.dialects import pd_op
from xpir.errors import XpirError
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

for op_class in (pd_op.BatchNormOp, pd_op.SyncBatchNormOp):
    maps(op_class, data_format="data_layout", out="Y", reserve_space=None)
maps(pd_op.LayerNormOp, out="Y")
maps(pd_op.GroupNormOp, data_format="data_layout")
maps(pd_op.InstanceNormOp)
maps(pd_op.AffineChannelOp)
maps(pd_op.LrnOp)


@translates("data_norm")
def data_norm(op: Translation) -> None:
    """Normalises by a count, a sum and a sum of squared deviations, which training has gathered."""
    if op.attribute("slot_dim", -1) > 0:
        raise XpirError("xpir does not support its 'slot_dim'")
    count = op.input("BatchSize")
    means = op(pd_op.DivideOp, op.input("BatchSum"), count)
    scales = op(pd_op.SqrtOp, op(pd_op.DivideOp, count, op.input("BatchSquareSum")))
    y = op(pd_op.MultiplyOp, op(pd_op.SubtractOp, op.input(), means), scales)
    weight, bias = op.optional_input("scale_w"), op.optional_input("bias")
    if op.attribute("enable_scale_and_shift", False):
        y = op(pd_op.AddOp, op(pd_op.MultiplyOp, y, weight), bias)
    for slot, value in (("Y", y), ("Means", means), ("Scales", scales)):
        op.bind(value, slot)
