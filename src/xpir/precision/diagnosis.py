"""What a run in low precision did to each op, as data, as a table and as JSON."""

import dataclasses
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xpir.dialects.core.types import LOW_FLOATS, DType
from xpir.precision.causes import Cause
from xpir.precision.limits import RANGE_HEADROOM, limits_of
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
    alone: float | None = None
    """The outputs' error if no other op is low. It is measured only where that may be large."""
    share: float = 0.0
    """Its part of the outputs' squared error."""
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
    """The error of the outputs, on the worst sample or in the mean."""
    ops: list[OpRecord]
    """In program order. A cast counts as part of the op that it serves."""
    budget: float | None = None

    @property
    def meets_budget(self) -> bool:
        return self.budget is not None and self.error <= self.budget

    @property
    def faults(self) -> list[OpRecord]:
        """The ops that harm the outputs by themselves, the worst first.

        Of those that do about as much harm as the worst, the earliest is the likeliest cause.
        """
        faults = [op for op in self.ops if op.cause]
        about_the_worst = max((op.alone or 0.0 for op in faults), default=0.0) / 1.5
        return sorted(faults, key=lambda op: -min(op.alone or 0.0, about_the_worst))

    @property
    def first_fault(self) -> OpRecord | None:
        return next(iter(self.faults), None)

    def verdict(self, opening: str = "") -> str:
        """The output error, and the ops that cause it."""
        size = f"off by {self.error:.2g}" if math.isfinite(self.error) else "inf or NaN"
        head = f"{opening or f'In {self.dtype}'} the outputs are {size}"
        if self.meets_budget:
            return f"{head}, which is within the budget."
        return "\n".join(
            [f"{head}.", *(self._blame() or [self._adds_up()]), *self._near_overflow()]
        )

    def _blame(self) -> list[str]:
        lines: list[str] = []
        for op in self.faults[: _LISTED + 1]:
            assert op.cause
            if op.alone and math.isfinite(op.alone):
                lead = "Then" if lines else "The most error comes from"
                lines += [f"{lead} {op.place}, which adds {op.alone:.2g} alone: {op.cause.text}."]
            else:
                lead = "Then" if lines else "The first op to go wrong is"
                lines += [f"{lead} {op.place}: {op.cause.text}."]
        if rest := len(self.faults) - len(lines):
            lines.append(f"{rest} more op{'s go' if rest > 1 else ' goes'} wrong.")
        return lines

    def _adds_up(self) -> str:
        worst = max(self.ops, key=lambda op: (op.share, op.own_error), default=None)
        if not worst or not worst.own_error:
            return "No op adds any error."
        size = f"{worst.share:.0%} of the error" if worst.share else f"{worst.own_error:.2g}"
        return (
            "No single op goes wrong; small roundings add up. "
            f"The largest is {size}, in {worst.place}."
        )

    def _near_overflow(self) -> list[str]:
        end = limits_of(self.dtype).largest
        low = (op for op in self.ops if op.dtype in LOW_FLOATS and not op.cause)
        near = [op for op in low if end / RANGE_HEADROOM < op.largest <= end]
        return [
            f"{op.place} nearly overflows: it reaches {op.largest:.5g} of {end:.5g}."
            for op in near[:_LISTED]
        ]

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
            "share",
            "cause",
        )
        return [head] + [
            (
                op.place.name,
                op.dtype,
                *(f"{x:.2g}" if op.largest else "-" for x in (op.least, op.largest)),
                *(f"{share:.2%}" if share else "-" for share in op.shares().values()),
                *(f"{x:.2g}" if x else "-" for x in (op.own_error, op.inherited_error)),
                f"{op.share:.1%}" if op.share >= 0.0005 else "-",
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
                "alone": None if op.alone is None else _finite(op.alone),
                "share": op.share,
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
