from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, workaround
from xpir.lowering.paddle.narrowing import fits_float32
from xpir.lowering.paddle.workarounds import number_like


@spells(pd_op.CastOp)
def cast(op: pd_op.CastOp) -> Draft:
    return mapped(op).set(in_dtype=DTYPE_CODES[tensor_of(op.x).dtype])


@workaround(pd_op.ScaleOp)
def wide_bias(op: pd_op.ScaleOp, emit: Emitter) -> SSAValue | None:
    if fits_float32(op, op.bias):
        return None
    bias = number_like(emit, op.x, op.bias)
    if op.bias_after_scale:
        return emit(pd_op.AddOp, emit(pd_op.ScaleOp, op.x, op.scale), bias)
    return emit(pd_op.ScaleOp, emit(pd_op.AddOp, op.x, bias), op.scale)


@workaround(pd_op.PowOp)
def wide_exponent(op: pd_op.PowOp, emit: Emitter) -> SSAValue | None:
    if fits_float32(op, op.y):
        return None
    return emit(pd_op.ElementwisePowOp, op.x, number_like(emit, op.x, op.y))
