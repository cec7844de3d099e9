"""Says in plain words what rounding did in one op, from the values alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Literal, TypeAlias

import numpy as np

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array
from xpir.passes.core.value_names import kind_of
from xpir.precision import work
from xpir.precision.arithmetic import Arithmetic, Magnitudes
from xpir.precision.limits import Limits
from xpir.precision.metrics import norm, peak

Kind: TypeAlias = Literal[
    "overflow",
    "mask",
    "long sum",
    "constant",
    "underflow",
    "index",
    "cancellation",
    "sensitive",
    "half kernel",
]

_LONG = 16
_MAGNIFIES = 4


@dataclass(frozen=True)
class Cause:
    kind: Kind
    text: str


@dataclass(frozen=True)
class Rounding:
    """One float tensor, before and after it was put in the low type."""

    exact: Array
    held: Array


@dataclass(frozen=True)
class Evidence:
    """One execution of an op."""

    operands: list[Rounding]
    results: list[Rounding]
    """`exact` is what the op gives in float32, on the operands before their rounding."""
    op: PdOp
    arithmetic: Arithmetic

    @property
    def limits(self) -> Limits:
        return self.arithmetic.limits

    def roundings(self) -> Iterator[tuple[str, Rounding]]:
        for role, group in (("an operand", self.operands), ("its result", self.results)):
            yield from ((role, each) for each in group if each.exact is not each.held)


def out_of_range(evidence: Evidence) -> Cause | None:
    """Values that overflow, or so many that underflow that the tensor as a whole is wrong."""
    if cause := _overflow(evidence):
        return cause
    limits = evidence.limits
    for role, each in evidence.roundings():
        if 0 < _rms(each.exact) < limits.least_normal:
            return _vanishing(role, each, evidence.arithmetic.magnitudes(each.exact), limits)
    return None


def loss(evidence: Evidence) -> Cause | None:
    """Information that the op loses, although its result may still be close."""
    measured = [
        (role, each, evidence.arithmetic.magnitudes(each.exact), evidence.limits)
        for role, each in evidence.roundings()
    ]
    found = [*starmap(_lost_index, measured), _absorbed(evidence), *starmap(_vanishing, measured)]
    return min(filter(None, found), key=lambda cause: cause.kind == "underflow", default=None)


def _overflow(evidence: Evidence) -> Cause | None:
    """A finite value that became inf."""
    limits = evidence.limits
    for role, each in evidence.roundings():
        lost = each.exact[np.isinf(each.held) & np.isfinite(each.exact)]
        if (largest := peak(lost)) <= limits.largest:
            continue
        ends = f"{limits.dtype} ends at {limits.largest:.5g}"
        # A mask fills some places with one value; as a constant of its own, it is negative.
        in_places = 1 < lost.size < each.exact.size and largest > _LONG * limits.largest
        if _is_one_value(lost) and (in_places or lost[0] < -_LONG * limits.largest):
            return Cause("mask", f"the mask value {lost[0]:.3g} in {role} becomes inf; {ends}")
        if role == "its result" and (term := _largest_term(evidence)) * _LONG <= largest:
            text = f"a long sum of terms up to {term:.3g} reaches {largest:.3g}; {ends}"
            return Cause("long sum", text)
        return Cause("overflow", f"{role} overflows: it reaches {largest:.3g}, and {ends}")
    return None


def _largest_term(evidence: Evidence) -> float:
    """It is inf for an op that does not add along an axis."""
    peaks = [peak(each.exact) for each in evidence.operands]
    if work.has_products(evidence.op):
        return math.prod(peaks[:2])
    return peaks[0] if kind_of(evidence.op) in ("cumsum", "sum") else math.inf


def _vanishing(role: str, rounding: Rounding, sizes: Magnitudes, limits: Limits) -> Cause | None:
    """Values that became zero, or too small to keep their digits."""
    count = rounding.exact.size
    if sizes.underflow > 1 or sizes.underflow == count == 1:
        magnitudes = np.abs(rounding.exact)
        if _is_one_value(lost := magnitudes[(magnitudes <= limits.least / 2) & (magnitudes > 0)]):
            return Cause(
                "constant",
                f"the epsilon or constant {lost[0]:.3g} in {role} rounds to zero; "
                f"{limits.dtype} starts at {limits.least:.1g}",
            )
    if not (sizes.underflow or (sizes.subnormal and sizes.largest < _LONG * limits.least_normal)):
        return None
    return Cause(
        "underflow",
        f"{role} underflows: {sizes.underflow} of its {count} values become zero, and "
        f"{sizes.subnormal} are subnormal, below {limits.least_normal:.1g}",
    )


def _lost_index(role: str, rounding: Rounding, sizes: Magnitudes, limits: Limits) -> Cause | None:
    """Whole numbers that the type cannot tell apart."""
    # From 2**23 on, every float32 is whole.
    counts = limits.largest_index < sizes.largest < 2**23 and not np.any(rounding.exact % 1)
    if not (counts and np.any(rounding.exact != rounding.held)):
        return None
    return Cause(
        "index",
        f"{role} is an index or a count up to {sizes.largest:.0f}, too large to hold: "
        f"{limits.dtype} has every whole number only up to {limits.largest_index}",
    )


def _absorbed(evidence: Evidence) -> Cause | None:
    """A constant that was added to no effect."""
    if not (evidence.operands and evidence.results):
        return None
    result = evidence.results[0]
    for operand in evidence.operands:
        if operand.exact.shape == result.exact.shape and np.array_equal(operand.held, result.held):
            added = np.abs(result.exact - operand.exact)
            if (amount := peak(added)) > 0 and added.min() > amount / 2:
                return Cause(
                    "constant",
                    f"the epsilon or constant {amount:.2g} rounds away beside values up to "
                    f"{peak(operand.exact):.3g}",
                )
    return None


def magnification(evidence: Evidence, factor: float) -> Cause:
    """An op whose result is far less exact than its operands."""
    times = f"{factor:.3g} times" if math.isfinite(factor) else "without bound"
    largest = max((_rms(each.exact) for each in evidence.operands), default=0)
    if not evidence.results:
        return Cause("sensitive", "its result is discrete, and rounding in its operands changes it")
    left = _rms(evidence.results[0].exact)
    if work.adds_up(evidence.op) and left * _MAGNIFIES < largest:
        return Cause(
            "cancellation",
            f"cancellation: values near {largest:.3g} leave {left:.3g}, "
            f"which magnifies their rounding {times}",
        )
    if not math.isfinite(factor):
        return Cause("sensitive", "rounding takes an operand to where the op gives inf or NaN")
    return Cause(
        "sensitive", f"its operands, near {largest:.3g}, are rounded, and it magnifies that {times}"
    )


def _is_one_value(values: Array) -> bool:
    return float(values.max()) - float(values.min()) <= 0.01 * peak(values)


def _rms(array: Array) -> float:
    return norm(array) / math.sqrt(max(array.size, 1))
