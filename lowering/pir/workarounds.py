"""Rewrites the ops that a given Paddle 3 would not run as xpir does."""

import math
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.attributes import STR
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import image_layout
from xpir.dialects.core.types import DType, Shape, TensorArray, tensor_of, type_of
from xpir.dialects.pd_op.gradients.base import forward_class
from xpir.formats.pir_encoding import LATEST_VERSION
from xpir.formats.refusal import Refusals
from xpir.lowering.paddle.expansions import (
    CHANGED_OPS,
    NEWER_OPS,
    Expanding,
    dequantized,
    nothing,
    number_like,
    on_floats,
    unsynchronized,
)
from xpir.lowering.pir.versions import has_op
from xpir.passes.core.base import Pattern, Replacement, Rewriter, apply_patterns

_HALF = 2**32
_WIDER = {"uint8": "int32", "int16": "int32", "float16": "float32", "bfloat16": "float32"}
"""The types that Paddle cannot list constants of, each with one that holds them."""


def adapt(module: ModuleOp, version: int, refusals: Refusals) -> None:
    _rename_layouts(module)
    expansions = {op: expand for op, expand in NEWER_OPS.items() if not has_op(version, op.name)}
    patterns: list[Pattern[PdOp]] = [_ForEveryVersion()]
    if version < LATEST_VERSION:
        patterns.append(_KnownToBeEmpty())
        expansions |= CHANGED_OPS
    apply_patterns(module, *patterns, Expanding(expansions, refusals), once=True)
    _separate_outputs(module)


def _rename_layouts(module: ModuleOp) -> None:
    """Paddle's resizing knows its two layouts by their names for images, whatever the rank."""
    for op in module.walk():
        if issubclass(forward_class(op), pd_op.InterpolateOp):
            layout = image_layout(STR.read(op.properties["data_format"]))
            op.properties["data_format"] = STR.encode(layout)


def _separate_outputs(module: ModuleOp) -> None:
    """Paddle's loaders rename a value to fetch it, so it must not have a name already."""
    named: set[SSAValue] = set()
    for op in list(module.ops):
        if isinstance(op, pd_op.DataOp | builtin.ParameterOp):
            named.add(op.out)
        elif isinstance(op, pd_op.FetchOp):
            if op.x in named:
                op.operands[0] = Emitter.before(op)(pd_op.AssignOp, op.x)
            named.add(op.x)


class _ForEveryVersion(Pattern[PdOp]):
    def rewrite(self, op: PdOp, emit: Rewriter) -> Replacement:
        match op:
            case pd_op.RnnOp(dropout_state_in=None):  # optional, but Paddle returns a view of it
                state = emit(pd_op.FullOp, shape=[], value=0, dtype="uint8")
                return pd_op.RnnOp(*op.arguments()[:-1], state, **op.attribute_values())
            case pd_op.CreateArrayOp() if (dtype := _written_dtype(op.out)) not in (None, op.dtype):
                return pd_op.CreateArrayOp(dtype=dtype)
            case pd_op.SyncBatchNormOp():
                return unsynchronized(op, emit)
            case pd_op.DequantizeLinearOp():  # Paddle 3 runs it with the kernel that quantizes
                return [dequantized(op, emit), op.in_state, op.in_accum, op.scale]
            case pd_op.FloatResultOp():
                return on_floats(op, emit)
            case pd_op.ClosenessOp():
                rtol, atol = (emit.cast(value, "float64") for value in (op.rtol, op.atol))
                if (rtol, atol) != (op.rtol, op.atol):
                    return type(op)(op.x, op.y, rtol, atol, equal_nan=op.equal_nan)
            case builtin.ConstantOp() | pd_op.AssignValueOp() if (
                op.dtype in _WIDER or not _is_plain(op.values)
            ):
                return _listed(emit, op.values, op.shape, op.dtype)
            case pd_op.SetValueOp() if not _is_plain(op.values):
                values = _listed(emit, op.values, op.shape, tensor_of(op.x).dtype)
                axes = {n: getattr(op, n) for n in ("axes", "decrease_axes", "none_axes")}
                return pd_op.SetValueWithTensorOp(op.x, values, *op.operands[1:], **axes)
            case _:
                pass
        return None


class _KnownToBeEmpty(Pattern[PdOp]):
    def rewrite(self, op: PdOp, emit: Rewriter) -> Replacement:
        return nothing(op, emit)


def _written_dtype(array: SSAValue) -> DType | None:
    """Paddle wants to know from the start what an array will hold."""
    if isinstance(type := type_of(array), TensorArray) and type.element:
        return type.dtype
    for use in array.uses:
        user = use.operation
        maker = user.parent_op() if isinstance(user, pd_op.YieldOp) else user
        index = use.index - isinstance(maker, pd_op.WhileOp)  # the condition comes first
        if maker and index < len(maker.results):
            result = maker.results[index]
            if isinstance(type_of(result), TensorArray) and (dtype := _written_dtype(result)):
                return dtype
    return None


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
