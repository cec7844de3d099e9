"""Saving fails for ops that the target cannot express, and names them all at once."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from xdsl.ir import Operation

from xpir.dialects.core.attributes import F32, Kind
from xpir.dialects.core.locations import describe
from xpir.dialects.core.types import FLOATS, tensors_in, type_of
from xpir.errors import XpirError


class Inexpressible(XpirError):
    """The target has no form of an op that gives the same result. The message says why."""


class Refusals:
    def __init__(self) -> None:
        self._ops: dict[tuple[str, str], list[Operation]] = {}

    def add(self, op: Operation, reason: str) -> None:
        self._ops.setdefault((op.name, reason), []).append(op)

    @contextmanager
    def watching(self, op: Operation) -> Generator[None]:
        try:
            yield
        except Inexpressible as error:
            self.add(op, str(error))

    def raise_any(self, target: str, advice: str) -> None:
        lines = [
            f"\n  {describe(ops[0])}"
            + (f" and {len(ops) - 1} more" if len(ops) > 1 else "")
            + f": {reason}"
            for (_, reason), ops in self._ops.items()
        ]
        if lines:
            raise XpirError(f"{target} cannot express these ops; {advice}:{''.join(lines)}")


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
    raise Inexpressible(f"it holds '{name}' as {kind.name}, which would change {value}")
