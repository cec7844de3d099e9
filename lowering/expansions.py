"""Newer ops, spelled with ones that older Paddles have."""

from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.base import PdOp
from xpir.dialects.emitter import Emitter
from xpir.dialects.types import FLOATS, DType, TensorArray, tensor_of, type_of
from xpir.formats.pir_encoding import LATEST_VERSION
from xpir.formats.pir_versions import has_op
from xpir.formats.refusal import Inexpressible
from xpir.passes.base import Pattern, Replacement, Rewriter, apply_patterns


def number_like(emit: Emitter, value: SSAValue, number: float) -> SSAValue:
    """A 0-d tensor of the value's element type."""
    return emit(pd_op.FullOp, shape=[], value=number, dtype=tensor_of(value).dtype)


def masked_fill(op: pd_op.MaskedFillOp, emit: Emitter) -> SSAValue:
    return emit(pd_op.WhereOp, *broadcast(emit, op.mask, op.value, op.x))


def broadcast(emit: Emitter, *values: SSAValue) -> list[SSAValue]:
    """The values in their common shape."""
    ones = [emit(pd_op.FullLikeOp, value, 1, dtype="bool") for value in values]
    common = ones[0]
    for other in ones[1:]:
        common = emit(pd_op.LogicalAndOp, common, other)
    if not tensor_of(common).rank:
        return list(values)
    shape = [emit.size(common, axis) for axis in range(tensor_of(common).rank)]
    return [emit(pd_op.ExpandOp, value, shape) for value in values]


def on_floats(op: pd_op.FloatResultOp, emit: Emitter) -> SSAValue | None:
    """Before Paddle 3.3, few of these take integers."""
    if tensor_of(op.x).dtype in FLOATS:
        return None
    return emit(type(op), emit.cast(op.x, tensor_of(op.out).dtype), **op.attribute_values())


def round_to_even(
    op: pd_op.RoundOp, emit: Emitter, nearest: Callable[[SSAValue], SSAValue] | None = None
) -> SSAValue:
    """Older Paddles round a tie away from zero."""
    if tensor_of(op.x).dtype not in FLOATS:
        if op.decimals < 0:
            raise Inexpressible("it rounds only floats")
        return op.x
    power = number_like(emit, op.x, 10.0 ** abs(op.decimals))
    there, back = (pd_op.MultiplyOp, pd_op.DivideOp)[:: -1 if op.decimals < 0 else 1]
    x = emit(there, op.x, power) if op.decimals else op.x
    nearest = nearest or partial(emit, pd_op.RoundOp)
    away = nearest(x)
    error = emit(pd_op.AbsOp, emit(pd_op.SubtractOp, away, x))
    even = emit(pd_op.ScaleOp, nearest(emit(pd_op.ScaleOp, x, 0.5)), 2.0)
    whole = emit(pd_op.WhereOp, emit(pd_op.EqualOp, error, number_like(emit, x, 0.5)), even, away)
    return emit(back, whole, power) if op.decimals else whole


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


EXPANSIONS: dict[type[PdOp], Callable[[Any, Emitter], SSAValue]] = {
    pd_op.MaskedFillOp: masked_fill,
}


class _ForVersion(Pattern[PdOp]):
    def __init__(self, version: int) -> None:
        self.version = version

    def rewrite(self, op: PdOp, emit: Rewriter) -> Replacement:
        if isinstance(op, pd_op.RnnOp) and op.dropout_state_in is None:
            # It is optional, but Paddle returns a view of it.
            state = emit(pd_op.FullOp, shape=[], value=0, dtype="uint8")
            return pd_op.RnnOp(*op.arguments()[:-1], state, **op.attribute_values())
        if isinstance(op, pd_op.CreateArrayOp):
            dtype = _written_dtype(op.out) or op.dtype
            return None if dtype == op.dtype else pd_op.CreateArrayOp(dtype=dtype)
        if isinstance(op, pd_op.RoundOp) and self.version < LATEST_VERSION:
            return round_to_even(op, emit)
        if isinstance(op, pd_op.FloatResultOp) and self.version < LATEST_VERSION:
            return on_floats(op, emit)
        expand = EXPANSIONS.get(type(op))
        return expand(op, emit) if expand and not has_op(self.version, op.name) else None


def expand_for_json(module: ModuleOp, version: int) -> None:
    apply_patterns(module, _ForVersion(version), once=True)
