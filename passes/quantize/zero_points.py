"""Two ways to give `quantize_linear` a zero point, since it ignores its own operand for one.

A program clips to the 256 levels, and then rounds with a quantizer of 9 bits, which holds them
wherever they lie. That rounds just as ONNX does. Paddle's files shift the values around a quantizer
of 8 bits instead, so that no engine takes the wider range for that of int8.
"""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.types import tensor_of
from xpir.dialects.pd_op.quantize import TIES_TO_EVEN
from xpir.passes.core.constants import Constants
from xpir.passes.quantize.encodings import FLOAT8_TOP, INT8_TOP
from xpir.passes.quantize.matching import is_zero_point_shift

_WIDE_TOP = 255
_BOTTOM = -INT8_TOP - 1


class AsymmetricPair(NamedTuple):
    """The ops from `x` to `out` round to int8 with a zero point."""

    x: SSAValue
    quantize: pd_op.QuantizeLinearOp
    out: SSAValue
    step: float
    zero_point: int


def converted(
    emit: Emitter,
    op_class: type[pd_op.LinearQuantizationOp],
    x: SSAValue,
    scale: SSAValue,
    zero: SSAValue | None,
    top: int,
    axis: int = -1,
) -> SSAValue:
    """To levels or from them. `top` is the largest."""
    types = [tensor_of(x).with_dtype("float32"), None, None, None]
    bottom, bits = -top if top == FLOAT8_TOP else -top - 1, 9 if top == _WIDE_TOP else 8
    bounds = {"qmin": bottom, "qmax": top, "bit_length": bits}
    return emit(op_class, x, scale, zero, quant_axis=axis, result_types=types, **bounds)


def round_trip(
    emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue | None, top: int
) -> SSAValue:
    levels = converted(emit, pd_op.QuantizeLinearOp, x, scale, zero, top)
    return converted(emit, pd_op.DequantizeLinearOp, levels, scale, zero, top)


def clipped_round_trip(
    emit: Emitter, x: SSAValue, step: float, zero_point: int, zero: SSAValue
) -> SSAValue:
    """`zero` is for the operand that Paddle needs and ignores."""
    x = emit(pd_op.ClipOp, x, (_BOTTOM - zero_point) * step, (INT8_TOP - zero_point) * step)
    return round_trip(emit, x, _scale(emit, step * _WIDE_TOP), zero, _WIDE_TOP)


def asymmetric_pair(op: pd_op.DequantizeLinearOp, constants: Constants) -> AsymmetricPair | None:
    """The ops around `op`, if they are of either form."""
    quantize = op.x.owner
    if not isinstance(quantize, pd_op.QuantizeLinearOp) or not op.x.has_one_use():
        return None
    before, after, step = quantize.x.owner, op.y.get_user_of_unique_use(), _step(op, constants)
    if step is None or step != _step(quantize, constants) or op.qmax != quantize.qmax:
        return None
    if isinstance(before, pd_op.ClipOp) and op.qmax == _WIDE_TOP:
        low, high = constants.array(before.min), constants.array(before.max)
        if low is None or high is None:
            return None
        out, stated = op.y, [_BOTTOM - low.item() / step, INT8_TOP - high.item() / step]
    elif isinstance(before, pd_op.ScaleOp) and isinstance(after, pd_op.ScaleOp):
        if op.qmax != INT8_TOP or not (is_zero_point_shift(before) and is_zero_point_shift(after)):
            return None
        out, stated = after.out, [before.bias / step, -after.bias / step]
    else:
        return None
    zero_point = np.clip(np.rint(stated[0]), _BOTTOM, INT8_TOP)
    if before.x in constants or not np.allclose(stated, zero_point, rtol=0, atol=1e-3):
        return None
    return AsymmetricPair(before.x, quantize, out, step, int(zero_point))


def shift_around_quantizers(module: ModuleOp) -> None:
    """Turns the clipped form into the shifted one."""
    ops = [op for op in ops_in(module) if isinstance(op, pd_op.DequantizeLinearOp)]
    if not (ops := [op for op in ops if op.qmax == _WIDE_TOP]):
        return
    constants = Constants(module, None)
    for op in ops:
        if not (pair := asymmetric_pair(op, constants)):
            continue
        emit, shift = Emitter.before(op), pair.zero_point * pair.step
        x = emit(pd_op.ScaleOp, pair.x, 1.0, bias=shift) if shift else pair.x
        x = round_trip(emit, x, _scale(emit, pair.step * INT8_TOP), op.zero_point, INT8_TOP)
        op.y.replace_all_uses_with(emit(pd_op.ScaleOp, x, 1.0, bias=-shift) if shift else x)
        clip = pair.quantize.x.owner
        for old in (op, pair.quantize, clip):
            if isinstance(old, Operation) and not any(result.uses for result in old.results):
                Rewriter.erase_op(old)


def _scale(emit: Emitter, largest: float) -> SSAValue:
    """It is a literal, since a program may be written without its weights."""
    return emit(pd_op.FullOp, shape=[1], value=largest, dtype="float32")


def _step(op: pd_op.LinearQuantizationOp, constants: Constants) -> float | None:
    """What a level stands for, if that is one fixed number and the op is a plain one in float32."""
    is_plain = op.is_test and not op.only_observer and op.round_type == TIES_TO_EVEN
    if not is_plain or op.quant_axis >= 0 or tensor_of(op.y).dtype != "float32":
        return None
    scale = constants.array(op.scale)
    if scale is None or not np.all(np.isfinite(scale) & (scale > 1e-30)):
        return None
    return float(scale.ravel()[0]) / op.qmax
