import sys

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.attributes import F32
from xpir.dialects.core.types import FLOATS, INEXACT, DType, is_static, part_of, tensor_of, widened
from xpir.formats.proto import DTYPE_CODES
from xpir.formats.refusal import fits_float32
from xpir.lowering.legacy.export import (
    Draft,
    Export,
    constant,
    exports,
    exports_with,
    with_rank_one,
)
from xpir.lowering.legacy.mapping import Ints

_SHAPE = Ints("shape", "ShapeTensor", "ShapeTensorList")
_LISTS = {
    "bool": "bool_values",
    "int32": "int32_values",
    "int64": "int64_values",
    "float32": "fp32_values",
    "float64": "fp64_values",
}

exports_with(pd_op.TrilOp, lower=True)
exports_with(pd_op.TriuOp, lower=False)


def _survives_as_text(number: float) -> bool:
    """Paddle reads the text as a double, and rejects one that is subnormal."""
    exact = float(number) == number or number != number
    return exact and not 0 < abs(number) < sys.float_info.min


def _with_value(draft: Draft, number: float) -> Draft:
    return draft.set(value=F32.coerce(number), str_value=repr(number))


def _fill(out: Export, value: float | SSAValue, dtype: DType) -> Draft:
    draft = out.legacy("fill_constant").set(dtype=DTYPE_CODES[dtype])
    if not isinstance(value, SSAValue):
        if _survives_as_text(value):
            return _with_value(draft, value)
        exact = "int64" if isinstance(value, int) else "float64"
        value = out(pd_op.AssignValueOp, shape=[1], dtype=exact, values=[value])
    return draft.reads(ValueTensor=with_rank_one(out, out.cast(value, dtype)))


def _number_or_tensor(value: SSAValue) -> float | SSAValue:
    return value if (number := constant(value)) is None else number


@exports(pd_op.FullOp)
def full(op: pd_op.FullOp, out: Export) -> None:
    _fill(out, op.value, op.dtype).set(shape=op.shape).writes(Out=op.out)


@exports(pd_op.FullWithTensorOp)
def full_with_tensor(op: pd_op.FullWithTensorOp, out: Export) -> None:
    _fill(out, _number_or_tensor(op.value), op.dtype).ints(_SHAPE, op.shape).writes(Out=op.out)


@exports(pd_op.FullLikeOp)
def full_like(op: pd_op.FullLikeOp, out: Export) -> SSAValue | None:
    number, like = constant(op.value), tensor_of(op.out)
    # The legacy kernel rejects inf and NaN.
    if number is not None and abs(number) < 2**24 and fits_float32(op, number):
        return out.mapped(op)
    shape = like.shape if is_static(*like.shape) else out(pd_op.ShapeOp, op.x)
    return out(pd_op.FullWithTensorOp, op.value, shape, dtype=like.dtype)


@exports(pd_op.MeshgridOp)
def meshgrid(op: pd_op.MeshgridOp, out: Export) -> SSAValue | None:
    """The legacy op needs two vectors."""
    first, *others = out.elements(op.inputs)
    return out.mapped(op) if others else out(builtin.CombineOp, [with_rank_one(out, first)])


@exports(pd_op.FillOp)
def fill(op: pd_op.FillOp, out: Export) -> SSAValue:
    return out(pd_op.FullLikeOp, op.x, op.value)


@exports(pd_op.EmptyLikeOp)
def empty_like(op: pd_op.EmptyLikeOp, out: Export) -> SSAValue:
    return out(pd_op.FullLikeOp, op.x, 0, dtype=tensor_of(op.out).dtype)


@exports(pd_op.FullBatchSizeLikeOp)
def batch_size_like(op: pd_op.FullBatchSizeLikeOp, out: Export) -> SSAValue | None:
    if _survives_as_text(op.value):
        return _with_value(out.draft(op, ["value"]), op.value).writes_results(op)
    shape: list[int | SSAValue] = list(op.shape)
    shape[op.output_dim_idx] = out.size(op.input, op.input_dim_idx)
    return out(pd_op.FullWithTensorOp, op.value, shape, dtype=op.dtype)


@exports(pd_op.FullIntArrayOp)
def int_array(op: pd_op.FullIntArrayOp, out: Export) -> SSAValue:
    return out(pd_op.AssignValueOp, shape=[len(op.value)], dtype=op.dtype, values=op.value)


def typed_values(values: tuple[float, ...], dtype: DType) -> list[float]:
    if dtype == "bool":
        return [int(bool(value)) for value in values]
    return [float(value) if dtype in FLOATS else int(value) for value in values]


@exports(pd_op.AssignValueOp)
def assign_value(op: pd_op.AssignValueOp, out: Export) -> SSAValue | None:
    if (len(op.values) == 1 and _survives_as_text(op.values[0])) or not op.values:
        return out(pd_op.FullOp, shape=op.shape, value=(*op.values, 0)[0], dtype=op.dtype)
    if op.dtype not in _LISTS:
        wider = widened(part_of(op.dtype)) if op.dtype in INEXACT else "int32"
        listed = out(builtin.ConstantOp, shape=op.shape, values=op.values, dtype=wider)
        return out.cast(listed, op.dtype)
    draft = out.draft(op, ["values"]).put(_LISTS[op.dtype], typed_values(op.values, op.dtype))
    return draft.writes_results(op)


@exports(pd_op.ArangeOp)
def arange(op: pd_op.ArangeOp, out: Export) -> SSAValue | None:
    if op.dtype not in ("int32", "int64", "float32", "float64"):
        wider = widened(part_of(op.dtype)) if op.dtype in INEXACT else "int64"
        return out.cast(out(pd_op.ArangeOp, *op.operands, dtype=wider), op.dtype)
    start, end, step = (with_rank_one(out, out.cast(value, op.dtype)) for value in op.operands)
    return out.legacy("range", Start=start, End=end, Step=step).writes(Out=op.out)


@exports(pd_op.LinspaceOp, pd_op.LogspaceOp)
def spaced(op: pd_op.LinspaceOp | pd_op.LogspaceOp, out: Export) -> None:
    start, stop, count, *base = (with_rank_one(out, value) for value in op.operands)
    draft = out.legacy(
        op.name.partition(".")[2],
        Start=out.cast(start, op.dtype),
        Stop=out.cast(stop, op.dtype),
        Num=out.cast(count, "int32"),
        Base=out.cast(base[0], op.dtype) if base else None,
    )
    draft.set(dtype=DTYPE_CODES[op.dtype]).writes(Out=op.out)
