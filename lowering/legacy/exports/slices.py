"""Ops that take a range of each axis. With a negative stride, legacy bounds are not Python's."""

from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import VecType, is_static, tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.bounds import BEFORE_FIRST, Number, items
from xpir.lowering.legacy.draft import INT32_MAX, Draft, constants
from xpir.lowering.legacy.export import as_item, mapped, spells, with_operands, workaround

_SET_VALUE = (pd_op.SetValueWithTensorOp, pd_op.SetValueWithTensorGradOp)
_STRIDED = (pd_op.StridedSliceOp, pd_op.StridedSliceGradOp)


def _strides_field(op: Any) -> str:
    return "steps" if isinstance(op, _SET_VALUE) else "strides"


def _whole(op: Any) -> SSAValue:
    """The operand whose axes the bounds are on."""
    return op.x if hasattr(op, "x") else op.out_grad


def _goes_forwards(op: Any) -> bool:
    strides = constants(getattr(op, _strides_field(op)))
    return strides is not None and all(stride > 0 for stride in strides)


def _backward_end(size: int, start: int, end: int) -> int | None:
    """A legacy end of -1 lies before the first element, and no start does."""
    if is_static(size):
        return 0 if start < -size else max(end + size, -1) if end < 0 else end
    return max(end, -1) if start >= -1 and not BEFORE_FIRST < end < 0 else None


def _legacy_ends(op: Any) -> list[int] | None:
    """The constants with which the legacy op takes the same elements, if there are any."""
    given = (constants(value) for value in (op.starts, op.ends, getattr(op, _strides_field(op))))
    starts, ends, strides = given
    if starts is None or ends is None or strides is None:
        return None
    shape, restated = tensor_of(_whole(op)).shape, list[int]()
    for axis, start, end, stride in zip(op.axes, starts, ends, strides, strict=True):
        if (end := end if stride > 0 else _backward_end(shape[axis], start, end)) is None:
            return None
        restated.append(min(max(end, -INT32_MAX), INT32_MAX))
    return restated


def _each(emit: Emitter, ints: SSAValue, count: int) -> list[Number]:
    """Integers, or where they are computed int64 vectors of one element."""
    if (numbers := constant_value(ints)) and is_static(*numbers):
        return list(numbers)
    parts = items(emit, emit.elements(ints) if isinstance(ints.type, VecType) else ints, count)
    return [
        as_item(emit, emit.cast(part, "int64")) if isinstance(part, SSAValue) else part
        for part in parts
    ]


def _mirrored(emit: Emitter, position: Number, stride: Number) -> Number:
    """Where the stride is negative, the same element's position on the flipped axis."""
    if isinstance(stride, int) and isinstance(position, int):
        return -1 - position
    if isinstance(position, int):
        position = emit.scalar(position, "int64")
    flipped = emit(pd_op.SubtractOp, emit.scalar(-1, "int64"), position)
    if isinstance(stride, int):
        return flipped
    is_negative = emit(pd_op.LessThanOp, stride, emit.scalar(0, "int64"))
    return emit(pd_op.WhereOp, is_negative, flipped, position)


def _flipped(emit: Emitter, x: SSAValue, strides: dict[int, Number]) -> SSAValue:
    """Flips each axis whose stride is negative."""
    if known := [axis for axis, stride in strides.items() if isinstance(stride, int)]:
        x = emit(pd_op.FlipOp, x, axis=known)
    for axis, stride in strides.items():
        if isinstance(stride, SSAValue):
            size = emit.size(x, axis)
            order = emit(pd_op.ArangeOp, 0, size, 1, dtype="int64")
            everywhere = emit(pd_op.ExpandOp, stride, [size])
            is_negative = emit(pd_op.LessThanOp, everywhere, emit.scalar(0, "int64"))
            order = emit(pd_op.WhereOp, is_negative, emit(pd_op.FlipOp, order, axis=[0]), order)
            x = emit(pd_op.GatherOp, x, order, axis)
    return x


@workaround(pd_op.SetValueOp)
def set_constants(op: pd_op.SetValueOp, emit: Emitter) -> SSAValue:
    """The attribute that lists them changed in Paddle 2.5, so they go in a tensor."""
    dtype = tensor_of(op.x).dtype
    values = emit(pd_op.AssignValueOp, shape=op.shape, values=op.values, dtype=dtype)
    axes = {"axes": op.axes, "decrease_axes": op.decrease_axes, "none_axes": op.none_axes}
    return emit(pd_op.SetValueWithTensorOp, op.x, values, op.starts, op.ends, op.steps, **axes)


@workaround(*_STRIDED, *_SET_VALUE)
def step_forwards(op: Any, emit: Emitter) -> list[SSAValue] | None:
    """`x[a:b:-k]` is `flip(x)[-1-a:-1-b:k]`, which means the same to Python and to Paddle 2."""
    if _goes_forwards(op) or _legacy_ends(op) is not None:
        return None
    field = _strides_field(op)
    bounds = {n: _each(emit, getattr(op, n), len(op.axes)) for n in ("starts", "ends", field)}
    backwards: dict[int, Number] = {}
    for k, (axis, stride) in enumerate(zip(op.axes, list(bounds[field]), strict=True)):
        if isinstance(stride, SSAValue) or stride < 0:
            backwards[axis] = stride
            for name in ("starts", "ends"):
                bounds[name][k] = _mirrored(emit, bounds[name][k], stride)
            bounds[field][k] = -stride if isinstance(stride, int) else emit(pd_op.AbsOp, stride)
    operands = {name: emit.ints(numbers) for name, numbers in bounds.items()}
    if not isinstance(op, pd_op.StridedSliceGradOp):  # it reads only the shape of x
        whole = "out_grad" if isinstance(op, pd_op.GradOp) else "x"
        operands[whole] = _flipped(emit, _whole(op), backwards)
    new = with_operands(op, **operands)
    assert new is not None
    first, *others = emit.insert(new).results
    if not isinstance(op, pd_op.StridedSliceOp) and op.results[0].uses:
        first = _flipped(emit, first, backwards)
    return [first, *others]


def _with_legacy_ends(op: Any) -> Draft:
    ends = None if _goes_forwards(op) else _legacy_ends(op)
    return mapped(op) if ends is None else mapped(op).set(ends=ends)


def _infer_flags(*bounds: SSAValue, count: int) -> list[int]:
    """They tell shape inference whether the bounds in the attributes are the real ones."""
    return [1 if all(constants(each) is not None for each in bounds) else -1] * count


@spells(pd_op.SliceOp)
def sliced(op: pd_op.SliceOp) -> Draft:
    flags = _infer_flags(op.starts, op.ends, count=len(op.axes))
    return mapped(op).set(infer_flags=flags if -1 in flags else op.infer_flags or flags)


@spells(*_STRIDED)
def strided_slice(op: Any) -> Draft:
    flags = _infer_flags(op.starts, op.ends, op.strides, count=len(op.axes))
    return _with_legacy_ends(op).set(infer_flags=flags)


@spells(*_SET_VALUE)
def set_value(op: Any) -> Draft:
    draft = _with_legacy_ends(op).set(dtype=DTYPE_CODES[tensor_of(_whole(op)).dtype])
    for name in ("starts", "ends", "steps"):
        if constants(getattr(op, name)) is None:  # converters prefer the attribute, if it has items
            draft.put(name, ())
    return draft
