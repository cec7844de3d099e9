"""Recognizes the parts of a quantized layer."""

from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.op import constant_value
from xpir.passes.quantize.layers import Linear


def has_quantized_weight(op: Operation) -> bool:
    return isinstance(op, Linear) and isinstance(op.operands[1].owner, pd_op.DequantizeLinearOp)


def has_quantized_input(op: Operation) -> bool:
    source = op.operands[0].owner
    return isinstance(source, pd_op.DequantizeLinearOp) or is_zero_point_shift(source)


def is_zero_point_shift(op: object) -> bool:
    """Whether it stands for a zero point, just before quantizing or just after dequantizing."""
    if isinstance(op, pd_op.ClipOp):
        return isinstance(op.out.get_user_of_unique_use(), pd_op.QuantizeLinearOp)
    if not isinstance(op, pd_op.ScaleOp) or list(constant_value(op.scale) or ()) != [1]:
        return False
    is_before = isinstance(op.out.get_user_of_unique_use(), pd_op.QuantizeLinearOp)
    return is_before or isinstance(op.x.owner, pd_op.DequantizeLinearOp)
