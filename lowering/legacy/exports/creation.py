import math
import sys
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.attributes import F32
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import (
    FLOATS,
    INEXACT,
    DType,
    is_static,
    part_of,
    tensor_of,
    tensors_in,
    type_of,
    widened,
)
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.draft import Draft, constant
from xpir.lowering.legacy.export import (
    mapped,
    never_written,
    spells,
    spells_with,
    with_operands,
    with_rank_one,
    workaround,
    written_as,
)
from xpir.lowering.legacy.mapping import Ints
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle.narrowing import fits_float32

_LISTS = {
    "bool": "bool_values",
    "int32": "int32_values",
    "int64": "int64_values",
    "float32": "fp32_values",
    "float64": "fp64_values",
}

never_written(pd_op.FillOp, reason="converters lack fill_any")
spells_with(pd_op.TrilOp, lower=True)
spells_with(pd_op.TriuOp, lower=False)
written_as(
    pd_op.FullWithTensorOp, "fill_constant", shape=Ints("shape", "ShapeTensor", "ShapeTensorList")
)


def _survives_as_text(number: float | None) -> bool:
    """Paddle reads the text as a double, and rejects one that is subnormal."""
    if number is None:
        return False
    exact = float(number) == number or number != number
    return exact and not 0 < abs(number) < sys.float_info.min


def _with_value(draft: Draft, number: float) -> Draft:
    return draft.set(value=F32.coerce(number), str_value=repr(number))


def _is_filled(values: Sequence[float]) -> bool:
    return not values or (len(values) == 1 and _survives_as_text(values[0]))


def _constant(op: Any, shape: Sequence[int], values: Sequence[float]) -> Draft:
    if _is_filled(values):
        draft = _with_value(Draft(op, "fill_constant"), values[0] if values else 0)
    else:
        convert = float if op.dtype in FLOATS else bool if op.dtype == "bool" else int
        draft = Draft(op, "assign_value").put(_LISTS[op.dtype], [convert(v) for v in values])
    return draft.set(shape=shape, dtype=DTYPE_CODES[op.dtype]).writes(Out=op.out)


@spells(pd_op.FullOp)
def full(op: pd_op.FullOp) -> Draft:
    return _constant(op, op.shape, [op.value])


@spells(pd_op.FullIntArrayOp)
def int_array(op: pd_op.FullIntArrayOp) -> Draft:
    return _constant(op, [len(op.value)], op.value)


@spells(pd_op.AssignValueOp, builtin.ConstantOp)
def assign_value(op: pd_op.AssignValueOp) -> Draft:
    return _constant(op, op.shape, op.values)


@workaround(pd_op.AssignValueOp, builtin.ConstantOp, pd_op.FullIntArrayOp)
def unlisted_type(op: Any, emit: Emitter) -> SSAValue | None:
    values = op.value if isinstance(op, pd_op.FullIntArrayOp) else op.values
    if len(values) == 1 and not _is_filled(values):
        return emit(pd_op.FullOp, shape=tensor_of(op.out).shape, value=values[0], dtype=op.dtype)
    if op.dtype in _LISTS or _is_filled(values):
        return None
    wider = widened(part_of(op.dtype)) if op.dtype in INEXACT else "int32"
    listed = emit(pd_op.AssignValueOp, shape=tensor_of(op.out).shape, values=values, dtype=wider)
    return emit.cast(listed, op.dtype)


@workaround(pd_op.FullOp)
def inexact_text(op: pd_op.FullOp, emit: Emitter) -> SSAValue | None:
    """A number that text would change is listed alone, and fills from there."""
    exact: DType = "int64" if isinstance(op.value, int) else "float64"
    if _survives_as_text(op.value) or (math.prod(op.shape) == 1 and op.dtype == exact):
        return None
    value = emit(pd_op.FullOp, shape=[1], value=op.value, dtype=exact)
    return emit(pd_op.FullWithTensorOp, value, op.shape, dtype=op.dtype)


@workaround(pd_op.FullWithTensorOp)
def computed_value(op: pd_op.FullWithTensorOp, emit: Emitter) -> PdOp | None:
    if _survives_as_text(constant(op.value)):
        return None
    return with_operands(op, value=with_rank_one(emit, emit.cast(op.value, op.dtype)))


@spells(pd_op.FullWithTensorOp)
def full_with_tensor(op: pd_op.FullWithTensorOp) -> Draft:
    draft, number = mapped(op, ["value"]), constant(op.value)
    if _survives_as_text(number):
        return _with_value(draft, number)
    return draft.reads(ValueTensor=op.value)


@workaround(pd_op.FullLikeOp)
def full_like(op: pd_op.FullLikeOp, emit: Emitter) -> SSAValue | None:
    """The legacy kernel rejects inf and NaN."""
    number, like = constant(op.value), tensor_of(op.out)
    if number is not None and abs(number) < 2**24 and fits_float32(op, number):
        return None
    shape = like.shape if is_static(*like.shape) else emit(pd_op.ShapeOp, op.x)
    return emit(pd_op.FullWithTensorOp, op.value, shape, dtype=like.dtype)


@spells(pd_op.FullLikeOp)
def fill_any_like(op: pd_op.FullLikeOp) -> Draft:
    """Paddle's API always states the type, and OpenVINO rejects the -1 that stands for `x`'s."""
    return mapped(op).set(dtype=DTYPE_CODES[tensor_of(op.out).dtype])


@spells(pd_op.MeshgridOp)
def meshgrid(op: pd_op.MeshgridOp) -> Draft:
    if len(tensors_in(type_of(op.inputs))) < 2:
        raise IllegalOp("it needs two vectors")
    return mapped(op)


@spells(pd_op.FullBatchSizeLikeOp)
def batch_size_like(op: pd_op.FullBatchSizeLikeOp) -> Draft:
    if not _survives_as_text(op.value):
        raise IllegalOp(f"it holds its value as text, which would change {op.value}")
    return _with_value(mapped(op, ["value"]), op.value)


@workaround(pd_op.ArangeOp)
def unusual_range(op: pd_op.ArangeOp, emit: Emitter) -> SSAValue | None:
    if op.dtype in ("int32", "int64", "float32", "float64"):
        return None
    wider = widened(part_of(op.dtype)) if op.dtype in INEXACT else "int64"
    return emit.cast(emit(pd_op.ArangeOp, *op.operands, dtype=wider), op.dtype)


@workaround(pd_op.ArangeOp, pd_op.LinspaceOp, pd_op.LogspaceOp)
def typed_limits(op: Any, emit: Emitter) -> PdOp | None:
    """Each operand is a vector of one element, of the result's type or for a count of int32."""
    typed: dict[str, SSAValue] = {}
    for field, value in zip(op.signature.operands, op.operands, strict=True):
        dtype = "int32" if field.name in ("num", "number") else op.dtype
        typed[field.name] = with_rank_one(emit, emit.cast(value, dtype))
    return with_operands(op, **typed)


@spells(pd_op.ArangeOp)
def arange(op: pd_op.ArangeOp) -> Draft:
    return Draft(op, "range").reads(Start=op.start, End=op.end, Step=op.step).writes(Out=op.out)


@spells(pd_op.LinspaceOp, pd_op.LogspaceOp)
def spaced(op: pd_op.LinspaceOp | pd_op.LogspaceOp) -> Draft:
    draft = Draft(op, "linspace" if isinstance(op, pd_op.LinspaceOp) else "logspace")
    slots = dict(zip(("Start", "Stop", "Num", "Base"), op.operands, strict=False))
    return draft.reads(**slots).set(dtype=DTYPE_CODES[op.dtype]).writes(Out=op.out)
