"""Writes around the ops that Paddle 3 would not run from JSON as xpir does."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import image_layout
from xpir.dialects.core.types import DType, Shape, VecType, tensor_of
from xpir.lowering.paddle.workarounds import number_like
from xpir.lowering.ssa.arrays import create_array
from xpir.passes.decompose.rewriting import Rewrite, decomposed

_HALF = 2**32
_WIDER = {"uint8": "int32", "int16": "int32", "float16": "float32", "bfloat16": "float32"}
"""The types that Paddle cannot list constants of, each with one that holds them."""


def _rename_layout(op: Any, emit: Emitter) -> None:
    """Paddle's resizing knows its two layouts by their names for images, whatever the rank."""
    op.data_format = image_layout(op.data_format)


def _rnn(op: pd_op.RnnOp, emit: Emitter) -> PdOp | None:
    """Paddle returns a view of the dropout state, so there must be one."""
    if op.dropout_state_in is not None:
        return None
    state = emit(pd_op.FullOp, shape=[], value=0, dtype="uint8")
    return pd_op.RnnOp(*op.arguments()[:-1], state, **op.attribute_values())


def _copy_gradient_used_twice(op: Any, emit: Emitter) -> None:
    """Paddle frees the operands that a gradient op reads only for their shapes, before it runs."""
    gradients = {value for value in op.incoming().values() if not isinstance(value.type, VecType)}
    operands = {name: getattr(op, name) for name in op.sources}
    twice = [n for n, s in op.sources.items() if not s.is_gradient and operands[n] in gradients]
    for name in twice:
        op.operands[list(op.operands).index(operands[name])] = emit(pd_op.AssignOp, operands[name])


def _assert(op: pd_op.AssertOp, emit: Emitter) -> PdOp | None:
    """Paddle needs something to quote."""
    if op.data is not None:
        return None
    return emit.op(pd_op.AssertOp, op.cond, [op.cond], summarize=op.summarize)


def _resize_operands(op: Any, emit: Emitter) -> PdOp | None:
    """Paddle takes `out_size` only as an int32 tensor, and `size_tensor` only as a vector."""
    operands = {field.name: field.read(op) for field in op.signature.operands}
    sizes = {"out_size": op.out_size, "size_tensor": op.size_tensor}
    if op.out_size and isinstance(op.out_size.type, VecType):
        parts = [emit(pd_op.ReshapeOp, part, [1]) for part in emit.elements(op.out_size)]
        sizes["out_size"] = emit(pd_op.ConcatOp, [emit.cast(part, "int32") for part in parts], 0)
    elif op.out_size:
        sizes["out_size"] = emit.cast(op.out_size, "int32")
    if op.size_tensor and not isinstance(op.size_tensor.type, VecType):
        flat = emit(pd_op.ReshapeOp, op.size_tensor, [-1])
        sizes["size_tensor"] = emit(pd_op.SplitWithNumOp, flat, 0, num=tensor_of(op.x).rank - 2)
    if operands | sizes == operands:
        return None
    return type(op)(**operands | sizes, **op.attribute_values())


def _quantize(op: pd_op.QuantizeLinearOp, emit: Emitter) -> list[SSAValue | None]:
    """Paddle needs a zero point, though it ignores it.

    In inference it leaves the other results unset, and crashes if it then folds them as constants.
    """
    zero = op.zero_point or emit(pd_op.FullLikeOp, op.scale, 0, dtype=tensor_of(op.scale).dtype)
    operands = op.x, op.scale, zero, op.in_accum, op.in_state
    if not op.is_test:
        return list(emit.op(type(op), *operands, **op.attribute_values()).results)
    types = [tensor_of(op.y), None, None, None]
    y = emit(type(op), *operands, result_types=types, **op.attribute_values())
    return [y, op.in_state, op.in_accum, op.scale]


def _closeness(op: pd_op.ClosenessOp, emit: Emitter) -> PdOp | None:
    """The kernel takes only float64 tolerances."""
    rtol, atol = (emit.cast(value, "float64") for value in (op.rtol, op.atol))
    if (rtol, atol) == (op.rtol, op.atol):
        return None
    return type(op)(op.x, op.y, rtol, atol, equal_nan=op.equal_nan)


def _constant(op: builtin.ConstantOp, emit: Emitter) -> PdOp:
    """Paddle's own `constant` names a weight, where xpir's lists its values."""
    return pd_op.AssignValueOp(**op.attribute_values())


def _assign_value(op: pd_op.AssignValueOp, emit: Emitter) -> SSAValue | None:
    if op.dtype not in _WIDER and _is_plain(op.values):
        return None
    return _listed(emit, op.values, op.shape, op.dtype)


def _set_value(op: pd_op.SetValueOp, emit: Emitter) -> PdOp | None:
    if _is_plain(op.values):
        return None
    values = _listed(emit, op.values, op.shape, tensor_of(op.x).dtype)
    axes = {name: getattr(op, name) for name in ("axes", "decrease_axes", "none_axes")}
    return pd_op.SetValueWithTensorOp(op.x, values, *op.operands[1:], **axes)


def _is_plain(values: Sequence[float]) -> bool:
    """Paddle reads a list of scalars as finite doubles."""
    return all(math.isfinite(value) and float(value) == value for value in values)


def _listed(emit: Emitter, values: Sequence[float], shape: Shape, dtype: DType) -> SSAValue:
    """Any constant, computed from plain ones."""

    def constant(items: Iterable[float], dtype: DType) -> SSAValue:
        return emit(pd_op.AssignValueOp, shape=shape, values=list(items), dtype=dtype)

    if dtype in _WIDER and _is_plain(values):
        return emit.cast(constant(values, _WIDER[dtype]), dtype)
    if dtype == "int64":
        high, low = zip(*(divmod(int(value), _HALF) for value in values), strict=True)
        upper = constant(high, dtype)
        shifted = emit(pd_op.MultiplyOp, upper, number_like(emit, upper, _HALF))
        return emit(pd_op.AddOp, shifted, constant(low, dtype))
    wide = "float64" if dtype == "float64" else "float32"
    numerators = (float(v) if math.isfinite(v) else (v > 0) - (v < 0) for v in values)
    quotient = emit(
        pd_op.DivideOp, constant(numerators, wide), constant(map(math.isfinite, values), wide)
    )
    return emit.cast(quotient, dtype)


EVERY_RELEASE: dict[type[PdOp], Rewrite] = {
    pd_op.GradOp: _copy_gradient_used_twice,
    builtin.ConstantOp: _constant,
    pd_op.AssertOp: _assert,
    pd_op.AssignValueOp: _assign_value,
    pd_op.ClosenessOp: _closeness,
    pd_op.CreateArrayOp: create_array,
    pd_op.DequantizeLinearOp: decomposed,  # Paddle 3 runs it with the kernel that quantizes
    pd_op.QuantizeLinearOp: _quantize,
    pd_op.RnnOp: _rnn,
    pd_op.SetValueOp: _set_value,
}

RESIZING: tuple[Rewrite, ...] = (_rename_layout, _resize_operands)
"""For the interpolations and their gradient ops."""
