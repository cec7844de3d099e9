"""Fits 64-bit attributes into the 32-bit ones of a Paddle that has no more."""

from typing import Any

from xdsl.ir import Operation

from xpir.dialects.core.attributes import F32, Kind
from xpir.dialects.core.types import FLOATS, tensors_in, type_of
from xpir.lowering.legalize import IllegalOp


def fits_float32(op: Operation, number: float) -> bool:
    """Whether `op` gives the same result with the number rounded to float32."""
    if F32.coerce(number) == number or number != number:
        return True
    values = op.results or op.operands
    return all(t.dtype in FLOATS - {"float64"} for t in tensors_in(type_of(values[0])))


def narrowed(op: Operation, name: str, kind: Kind[Any], value: Any) -> Any:
    """The value as an attribute of a 32-bit kind holds it."""
    items = value if kind.element else [value]
    try:
        if (kind.element or kind) is not F32 or all(fits_float32(op, item) for item in items):
            return kind.coerce(value)
    except ValueError:
        pass
    raise IllegalOp(f"it holds '{name}' as {kind.name}, which would change {value}")
