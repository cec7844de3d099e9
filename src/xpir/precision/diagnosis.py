"""What a run in low precision did to each op, as data, as a table and as JSON."""

import dataclasses
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xpir.dialects.core.types import DType
from xpir.precision.causes import Cause
from xpir.precision.watch import Place

_JSON_VERSION = 1
_LISTED = 3


@dataclass
class OpRecord:
    """One op over all samples. The errors are relative L2 errors, each at its worst."""

    place: Place
    dtype: DType
    """The type that it runs in."""
    least: float = math.inf
    """The least magnitude, other than zero, of its results in float32."""
    largest: float = 0.0
    count: int = 0
    """The float values that it gave. The next three count among those, by the type's limits."""
    overflow: int = 0
    underflow: int = 0
    subnormal: int = 0
    own_error: float = 0.0
    """What rounding its operands and its result adds."""
    inherited_error: float = 0.0
    """The error that it would have if it ran in float32 on the operands that reach it."""
    error: float = 0.0
    cause: Cause | None = None
    """Why it goes wrong, if it does."""

    def shares(self) -> dict[str, float]:
        counts = {"overflow": self.overflow, "underflow": self.underflow}
        counts["subnormal"] = self.subnormal
        return {name: count / max(self.count, 1) for name, count in counts.items()}


@dataclass(frozen=True)
class Diagnosis:
    dtype: DType
    error: float
    """The error of the outputs, on the worst sample."""
    ops: list[OpRecord]
    """In program order. A cast counts as part of the op that it serves."""

    @property
    def faults(self) -> list[OpRecord]:
        """The ops that go wrong by themselves, not by what reaches them."""
        return [op for op in self.ops if op.cause]

    @property
    def first_fault(self) -> OpRecord | None:
        return next(iter(self.faults), None)

    def verdict(self, opening: str = "") -> str:
        """The output error, and the first op that goes wrong."""
        size = f"off by {self.error:.2g}" if math.isfinite(self.error) else "inf or NaN"
        head = f"{opening or f'In {self.dtype}'} the outputs are {size}."
        if (fault := self.first_fault) and fault.cause:
            lines = [head, f"The first op to go wrong is {fault.place}: {fault.cause.text}."]
            later = self.faults[1:]
            lines += [f"Then {op.place}: {op.cause.text}." for op in later[:_LISTED] if op.cause]
            rest = [f"{len(later) - _LISTED} more ops go wrong."] if later[_LISTED:] else []
            return "\n".join(lines + rest)
        if (worst := max(self.ops, key=lambda op: op.own_error, default=None)) and worst.own_error:
            return (
                f"{head}\nNo single op goes wrong; small roundings add up. The largest is "
                f"{worst.own_error:.2g}, in {worst.place}."
            )
        return f"{head}\nNo op adds any error."

    def rows(self) -> Sequence[Sequence[str]]:
        """A row for each op, under a head."""
        head = (
            "op",
            "type",
            "least",
            "largest",
            "over",
            "under",
            "subn",
            "own",
            "inherited",
            "cause",
        )
        return [head] + [
            (
                op.place.name,
                op.dtype,
                *(f"{x:.2g}" if op.largest else "-" for x in (op.least, op.largest)),
                *(f"{share:.2%}" if share else "-" for share in op.shares().values()),
                *(f"{x:.2g}" if x else "-" for x in (op.own_error, op.inherited_error)),
                op.cause.kind if op.cause else "",
            )
            for op in self.ops
        ]

    def to_json(self) -> str:
        """JSON has no inf, so an error that is not finite is `null`."""
        ops = [
            {
                **dataclasses.asdict(op.place),
                "dtype": op.dtype,
                "least": _finite(op.least),
                "largest": op.largest,
                **op.shares(),
                "own_error": _finite(op.own_error),
                "inherited_error": _finite(op.inherited_error),
                "error": _finite(op.error),
                "cause": op.cause and dataclasses.asdict(op.cause),
            }
            for op in self.ops
        ]
        document: dict[str, Any] = {
            "xpir_diagnosis": _JSON_VERSION,
            "dtype": self.dtype,
            "error": _finite(self.error),
            "first_fault": self.first_fault and self.first_fault.place.name,
            "ops": ops,
        }
        return json.dumps(document, indent=1, allow_nan=False) + "\n"

    def __str__(self) -> str:
        return f"{table(self.rows())}\n\n{self.verdict()}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """For a terminal: the first column is set to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
