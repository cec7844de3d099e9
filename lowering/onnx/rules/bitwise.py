"""Bitwise ops. ONNX has them from opset 18 on; before that they are arithmetic."""

from collections.abc import Callable

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.op import PdOp
from xpir.lowering.onnx.graph import Graph, rule

_POWERS = np.left_shift(np.int64(1), np.arange(64))
"""The value of each bit of an int64, whose last is negative."""


def _width(x: Expr) -> int:
    return 8 * DTYPES[x.dtype].size


def _bits(g: Graph, x: Expr) -> Expr:
    """A new last axis of bools, lowest bit first. The sign stands for the highest."""
    wide = x.astype("int64")[..., None]
    low = (wide // g.array(_POWERS[: min(_width(x), 63)]) % 2).astype("bool")
    return g.concat([low, wide < 0], x.rank) if _width(x) == 64 else low


def bitwise(op_type: str, op_class: type[PdOp], on_bools: Callable[..., Expr]) -> None:
    @rule(op_class)
    def export(g: Graph, *operands: Expr) -> Expr:
        if operands[0].dtype == "bool":
            return on_bools(*operands)
        if g.has(op_type):
            return g.node(op_type, *operands)
        bits = on_bools(*(_bits(g, x) for x in operands)).astype("int64")
        # ReduceSum may add in floats, which lack the digits; a running sum does not.
        return (bits * g.array(_POWERS[: bits.shape[-1]])).cumsum(bits.rank - 1)[..., -1]


bitwise("BitwiseAnd", pd_op.BitwiseAndOp, lambda x, y: x & y)
bitwise("BitwiseOr", pd_op.BitwiseOrOp, lambda x, y: x | y)
bitwise("BitwiseXor", pd_op.BitwiseXorOp, lambda x, y: x ^ y)
bitwise("BitwiseNot", pd_op.BitwiseNotOp, lambda x: ~x)


def _power_of_two(g: Graph, exponent: Expr) -> Expr:
    places = exponent.clip(0, 63).reshape([-1])
    return g.array(_POWERS).gather(places, 0).reshape(exponent.sizes())


@rule(pd_op.BitwiseLeftShiftOp)
def left_shift(g: Graph, x: Expr, y: Expr) -> Expr:
    count = y.astype("int64")
    shifted = x.astype("int64") * _power_of_two(g, count)
    return ((count >= 0) & (count < _width(x))).where(shifted, 0)


@rule(pd_op.BitwiseRightShiftOp)
def right_shift(g: Graph, x: Expr, y: Expr, *, is_arithmetic: bool) -> Expr:
    wide, count, width = x.astype("int64"), y.astype("int64"), _width(x)
    signs = -(wide < 0).astype("int64")
    shifted = ((count >= 0) & (count < 63)).where(wide // _power_of_two(g, count), signs)
    if is_arithmetic:
        return shifted
    # Adding the value of the lowest copied sign bit clears all of them.
    cleared = shifted + ((wide < 0) & (count > 0)).where(_power_of_two(g, width - count), 0)
    return ((count >= 0) & (count < width)).where(cleared, 0)
