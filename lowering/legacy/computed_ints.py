"""Gives computed integers the form that a legacy op's slots take: one tensor, or one for each."""

from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType, VecType, is_static, tensor_of, tensors_in, type_of
from xpir.lowering.legacy.draft import BOUNDS, INT32_MAX, constants
from xpir.lowering.legacy.export import as_item, mapping_of, with_operands, with_rank_one
from xpir.lowering.legacy.mapping import Ints
from xpir.lowering.legalize import IllegalOp


def fit_computed_ints(op: PdOp, emit: Emitter) -> PdOp | None:
    if (mapping := mapping_of(type(op))) is None:
        return None
    # Older runtimes read these slots as int32, and converters read those of set_value as int64.
    dtype = "int64" if mapping.legacy_type == "set_value" else "int32"
    fitted: dict[str, Any] = {}
    for field, value in zip(op.signature.operands, op.arguments(), strict=True):
        spec = mapping.operand_spec(field)
        if not (value and isinstance(spec, Ints) and (spec.tensor or spec.tensors)):
            continue
        if not spec.attribute or constants(value) is None:
            fitted[field.name] = _fitted(emit, value, spec, dtype)
    return with_operands(op, **fitted)


def _fitted(emit: Emitter, ints: SSAValue, spec: Ints, dtype: DType) -> SSAValue:
    def converted(value: SSAValue) -> SSAValue:
        return _converted(emit, value, dtype, spec.attribute in BOUNDS)

    if isinstance(ints.type, VecType):
        types = tensors_in(type_of(ints))
        if spec.tensors and all((type.shape, type.dtype) == ((1,), dtype) for type in types):
            return ints
        items = [converted(as_item(emit, item)) for item in emit.elements(ints)]
        return emit(builtin.CombineOp, items) if spec.tensors else emit(pd_op.ConcatOp, items, 0)
    whole = converted(with_rank_one(emit, ints))
    if spec.tensor:
        return whole
    if not is_static(count := tensor_of(whole).shape[0]):
        raise IllegalOp("the number of its computed integers must be known")
    if count == 1:
        return emit(builtin.CombineOp, [whole])
    items = [emit(pd_op.SliceOp, whole, [n], [n + 1], axes=[0]) for n in range(count)]
    return emit(builtin.CombineOp, items)


def _converted(emit: Emitter, value: SSAValue, dtype: DType, saturates: bool) -> SSAValue:
    """Bounds saturate, since the largest int64 is the usual way to say "to the end"."""
    if dtype == "int64" or tensor_of(value).dtype == dtype:
        return emit.cast(value, dtype)
    if (numbers := constants(value)) is None:
        if saturates and tensor_of(value).dtype == "int64":
            low, high = (emit.scalar(bound, "int64") for bound in (-INT32_MAX, INT32_MAX))
            value = emit(pd_op.MinimumOp, emit(pd_op.MaximumOp, value, low), high)
        return emit.cast(value, dtype)
    held = [min(max(number, -INT32_MAX), INT32_MAX) for number in numbers]
    if not saturates and held != list(numbers):
        raise IllegalOp(f"it holds integers as int32, which would change {list(numbers)}")
    return emit(pd_op.FullIntArrayOp, value=held, dtype=dtype)
