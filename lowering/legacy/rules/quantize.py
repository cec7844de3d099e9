from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.pd_op.quantize import largest_level
from xpir.errors import XpirError
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.FakeQuantizeAbsMaxOp)
maps(pd_op.FakeQuantizeDequantizeAbsMaxOp)
CHANNEL_WISE = maps(pd_op.FakeChannelWiseQuantizeAbsMaxOp)
maps(pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxOp)
maps(pd_op.FakeDequantizeMaxAbsOp)
maps(pd_op.FakeDequantizeMaxAbsOp, "dequantize_abs_max")
maps(pd_op.FakeChannelWiseDequantizeMaxAbsOp)
maps(
    pd_op.WeightOnlyLinearOp,
    x="x",
    weight="weight",
    bias="bias",
    weight_scale="weight_scale",
    out="out",
)

_STATEFUL = {
    mapping.legacy_type: mapping
    for mapping in (
        maps(pd_op.FakeQuantizeRangeAbsMaxOp),
        maps(pd_op.FakeQuantizeMovingAverageAbsMaxOp),
        maps(pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp),
        maps(pd_op.MovingAverageAbsMaxScaleOp),
        maps(pd_op.QuantizeLinearOp),
        maps(pd_op.DequantizeLinearOp),
    )
}


@translates(*_STATEFUL)
def stateful(op: Translation, **overrides: Any) -> None:
    """In inference only the first output is written, and the stored statistics stay as they are."""
    mapping = _STATEFUL[op.source.type]
    fields = mapping.fields(op) | overrides
    new = op.op(mapping.op_class, **fields)
    if fields["is_test"]:
        op.bind(new.results[0], "Y" if "Y" in op.source.outputs else "Out")
    else:
        mapping.bind(op, new)


@translates("quantize_linear", "dequantize_linear")
def linear(op: Translation) -> None:
    """Before it had `qmin` and `qmax`, they followed from `bit_length`."""
    rate = op.attribute("moving_rate", 0.9)
    if not op.attribute("is_test", True) and round(rate, 6) != 0.9:
        raise XpirError(f"it trains with moving_rate={rate}, and Paddle 3's op only with 0.9")
    top = largest_level(op.attribute("bit_length", 8))
    stateful(op, qmin=op.attribute("qmin", -top - 1), qmax=op.attribute("qmax", top))


@translates("fake_channel_wise_quantize_abs_max")
def channel_wise(op: Translation) -> None:
    """In inference it reads its own output `OutScale`, which holds the scales from training."""
    fields = CHANNEL_WISE.fields(op)
    scale = op.names.held(op.source.outputs["OutScale"][0]) if fields.pop("is_test") else None
    if scale is None:
        CHANNEL_WISE.translate(op)
        return
    top = largest_level(fields["bit_length"])
    zero_point, levels = op(pd_op.FullLikeOp, scale, 0.0), {"qmin": -top - 1, "qmax": top}
    op.bind(op.op(pd_op.QuantizeLinearOp, **fields | levels, scale=scale, zero_point=zero_point).y)
