"""Rounding as Paddle did it up to 3.0, where a tie goes away from zero and not to even."""

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import FLOATS, tensor_of


def round_away_from_zero(emit: Emitter, x: SSAValue, decimals: int = 0) -> SSAValue:
    if (dtype := tensor_of(x).dtype) not in FLOATS:
        return emit(pd_op.RoundOp, x, decimals=decimals)
    if decimals:
        power = emit(pd_op.FullOp, shape=[], value=10.0 ** abs(decimals), dtype=dtype)
        there, back = (pd_op.MultiplyOp, pd_op.DivideOp)[:: 1 if decimals > 0 else -1]
        return emit(back, round_away_from_zero(emit, emit(there, x, power)), power)
    # Unlike adding a half, each of these steps is exact in any precision. An infinity leaves the
    # fraction NaN, and so no carry. Converters have all of these ops, and lack `trunc`.
    size = emit(pd_op.AbsOp, x)
    whole = emit(pd_op.FloorOp, size)
    half = emit(pd_op.FullOp, shape=[], value=0.5, dtype=dtype)
    carry = emit(pd_op.GreaterEqualOp, emit(pd_op.SubtractOp, size, whole), half)
    rounded = emit(pd_op.AddOp, whole, emit.cast(carry, dtype))
    is_negative = emit(pd_op.LessThanOp, x, emit(pd_op.FullOp, shape=[], value=0, dtype=dtype))
    return emit(pd_op.WhereOp, is_negative, emit(pd_op.ScaleOp, rounded, -1.0), rounded)
