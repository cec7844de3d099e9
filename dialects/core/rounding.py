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
    # Unlike adding a half, each of these steps is exact in any precision.
    whole = emit(pd_op.TruncOp, x)
    carry = emit(pd_op.TruncOp, emit(pd_op.ScaleOp, emit(pd_op.SubtractOp, x, whole), 2.0))
    return emit(pd_op.WhereOp, emit(pd_op.IsinfOp, x), x, emit(pd_op.AddOp, whole, carry))
