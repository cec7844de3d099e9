"""Finds which ops can run low: grows float32 islands from what was measured, then shrinks them."""

import heapq
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation

from xpir.dialects import builtin
from xpir.dialects.core import discardable
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import FLOATS, Array
from xpir.errors import XpirError
from xpir.interp.binding import Call
from xpir.interp.tensor_array import Tensors
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.amp.low_set import narrowed_operands
from xpir.passes.core.value_names import kind_of
from xpir.precision import work
from xpir.precision.emulator import Emulator, Observer
from xpir.precision.error_model import ErrorModel
from xpir.precision.instrumented import producers
from xpir.precision.metrics import all_finite, is_float
from xpir.precision.samples import worst_error
from xpir.precision.survey import Survey
from xpir.precision.tuned import Baseline

LowSet: TypeAlias = frozenset[Operation]

_STEPS = frozenset({"ceil", "floor", "floor_divide", "remainder", "round", "sign", "trunc"})
_MEASURES = frozenset({"is_empty", "numel", "shape", "shape64"})
_GROWTH = (0, 1, 2, 4, 8, 16, 64)
_MAGNIFIES = 8


class Search:
    def __init__(
        self,
        emulator: Emulator,
        baseline: Baseline,
        on_trial: Callable[[int, float], object],
        effort: float = 1.0,
    ) -> None:
        """`on_trial` is told the number of trials that are planned, and each trial's error."""
        self._emulator, self._baseline, self._on_trial = emulator, baseline, on_trial
        self._survey = Survey(emulator, baseline.samples)
        self._pinned = self._survey.out_of_range | _discrete_arithmetic(emulator.ops)
        self._pinned |= {
            op: "no sample reaches it" for op in emulator.capable if not self._survey.calls[op]
        }
        free = [op for op in emulator.capable if op not in self._pinned]
        self._model = ErrorModel(free, emulator, self._survey)
        self._planned = int(effort * _affordable_trials(self._survey))
        self._grown: dict[Operation, str] = {}
        self._tried: dict[LowSet, float] = {}

    def run(self, budget: float, target: float) -> LowSet:
        """The best set found within `target`, else within `budget`, else that of least error."""
        low = self._grow()
        if self._trial(low) > target:
            self._probe(low, target)
            low = self._settle(target) or self._best_tried(budget)
        if not low and self._tried:
            return min(self._tried, key=self._tried.__getitem__)
        return self._shrink(low, target)

    def reasons(self, low: LowSet) -> dict[Operation, str]:
        """Why each op with float32 operands is not in `low`."""
        model, dtype = self._model, self._emulator.dtype
        reasons: dict[Operation, str] = {}
        for op in self._emulator.ops:
            if narrowed_operands(op) and op not in low:
                lacking = f"Paddle has no {dtype} GPU kernel for it"
                reasons[op] = (
                    lacking if discardable.amp_enabled(op) else "the program turns AMP off here"
                )
        for op, added, worth in zip(model.ops, *model.additions(model.mask(low)), strict=True):
            if op not in low:
                reasons[op] = self._trade_off(op, math.sqrt(max(added, 0)), worth)
        known = self._grown | self._pinned
        return {op: known.get(op, reason) for op, reason in reasons.items()}

    def _trade_off(self, op: Operation, added: float, worth: float) -> str:
        effects = [self._survey.effects.get((op, p)) for p in range(len(op.operands))]
        factor = max(
            (math.sqrt(e.error / e.rounding) for e in effects if e and e.rounding), default=0
        )
        if factor > _MAGNIFIES and isinstance(op, PdOp):
            why = "cancellation" if work.adds_up(op) else "it"
            return f"{why} magnifies the rounding of its operands {factor:.3g} times"
        if worth <= 0:
            return "it would cost more in casts than it saves"
        return f"its rounding alone would give the outputs an error of about {added:.1g}"

    def _allowed(self) -> Array:
        return ~self._model.mask(self._grown)

    def _trial(self, low: LowSet, observer: Observer | None = None) -> float:
        if low and (observer or low not in self._tried):
            self._tried[low] = trial_error(self._emulator, self._baseline, low, observer)
            self._on_trial(self._planned, self._tried[low])
        return self._tried.get(low, 0.0)

    def _best_tried(self, most: float) -> LowSet:
        worths = {
            low: self._model.worth(self._model.mask(low))
            for low, error in self._tried.items()
            if error <= most
        }
        best = max(worths, key=worths.__getitem__, default=frozenset[Operation]())
        return best if worths.get(best, 0) > 0 else frozenset()

    def _measure(self, low: LowSet) -> float:
        """A trial that the model learns from."""
        self._model.learn(self._model.mask(low), error := self._trial(low))
        return error

    def _grow(self) -> LowSet:
        """Widens an island around each op that gives inf or NaN, until none does."""
        model, low = self._model, frozenset[Operation]()
        culprits: dict[Operation, None] = {}

        def heal(op: Operation, call: Call, operands: Sequence[Any], returned: Any) -> Any:
            if op in self._survey.already_non_finite or all_finite(returned):
                return returned
            culprits[op] = None
            return _zeroed(returned)  # so that one run finds the later ones too

        for reach in _GROWTH:
            low = model.members(model.best(math.inf, self._allowed()))
            culprits.clear()
            self._trial(low, heal)
            if not culprits:
                break
            self._tried[low] = math.inf
            for culprit in culprits:
                for op in _upstream(culprit, reach):
                    why = "it" if op is culprit else f"the {_kind(culprit)} after it"
                    self._grown.setdefault(op, f"in {self._emulator.dtype}, {why} gives inf or NaN")
        return low

    def _probe(self, low: LowSet, target: float) -> None:
        """Runs one stretch low at a time, and halves the stretches that cause the most error."""
        ops = [op for op in self._model.ops if op in low]
        runs = int(self._planned * 0.6)
        parts = min(len(ops), max(runs // 2, 1))
        stretches: list[tuple[float, int, int]] = []

        def measure(start: int, end: int) -> None:
            error = self._measure(frozenset(ops[start:end]))
            if end - start > 1 and error > target / 8:
                heapq.heappush(stretches, (-error, start, end))

        if math.isfinite(self._trial(low)):
            self._measure(low)
        for part in range(parts):
            measure(len(ops) * part // parts, len(ops) * (part + 1) // parts)
        for _ in range((runs - parts) // 2):
            if stretches:
                _, start, end = heapq.heappop(stretches)
                measure(start, (start + end) // 2)
                measure((start + end) // 2, end)

    def _settle(self, target: float) -> LowSet:
        """Tries the model's best set and corrects the model, until it proposes nothing new."""
        model, aim = self._model, target
        passing: list[LowSet] = []
        seen: set[LowSet] = set()
        rounds = min(self._planned // 4, 16)
        for attempt in range(rounds + 32):
            model.fit(least_error=target / 100)
            low = model.members(model.best(aim, self._allowed()))
            if not low or (passing and (low in passing or attempt >= rounds)):
                break
            if low not in seen and self._measure(low) <= target:
                passing.append(low)
            else:
                aim *= 0.5 if attempt >= rounds else 0.85 if low in seen else 0.97
            seen.add(low)
        return self._best_tried(target)

    def _shrink(self, low: LowSet, target: float) -> LowSet:
        """Gives back the ops that the islands were grown over without need."""
        model = self._model
        waiting = [op for op in model.ops if op in self._grown]
        for _ in range(max(self._planned - len(self._tried), 4)):
            worths = dict(zip(model.ops, model.additions(model.mask(low))[1], strict=True))
            if not waiting or worths[op := max(waiting, key=worths.__getitem__)] <= 0:
                break
            waiting.remove(op)
            if self._trial(low | {op}) <= target:
                low |= {op}
        return low


def trial_error(
    emulator: Emulator,
    baseline: Baseline,
    low: LowSet,
    observer: Observer | None = None,
    skip: int = 0,
) -> float:
    """The first `skip` samples do not count. They are run, so that random ops draw as before."""
    try:
        outputs = list(emulator.run(baseline.samples, low, observer))
    except XpirError:  # such as an index that rounding took out of range
        return math.inf
    return worst_error(baseline.metric, outputs[skip:], baseline.references[skip:])


def _affordable_trials(survey: Survey) -> int:
    """More for a small model. It goes by counts, as a clock would make the answer vary."""
    nanoseconds = (
        60_000 * survey.calls.total()
        + 8 * survey.elements.total()
        + survey.multiply_adds.total() / 8
    )
    return int(np.clip(4e9 / max(nanoseconds, 1), 28, 200))


def _discrete_arithmetic(ops: Sequence[PdOp]) -> dict[Operation, str]:
    """The ops whose results are whole numbers or choices, and those that only serve such ops.

    The least rounding can flip those, and samples in which it happens not to prove nothing.
    """
    found: dict[Operation, str] = {}
    for op in reversed(ops):
        if not narrowed_operands(op) or kind_of(op) in _MEASURES or work.has_products(op):
            continue
        dtypes = [dtype for result in op.results for dtype in dtypes_of(result)]
        uses = [(user, p) for user, p in _uses(op) if _kind(user) not in _MEASURES]
        if kind_of(op) in _STEPS or not FLOATS.intersection(dtypes):
            found[op] = "its result is discrete, so the least rounding could flip it"
        elif uses and all(user in found or _takes_as_number(user, p) for user, p in uses):
            found[op] = "it computes a shape, an index or a choice"
    return found


def _uses(op: Operation) -> Iterator[tuple[Operation, int]]:
    for use in (use for result in op.results for use in result.uses):
        if isinstance(use.operation, builtin.CombineOp | builtin.SplitOp | builtin.SliceOp):
            yield from _uses(use.operation)
        else:
            yield use.operation, use.index


def _takes_as_number(user: Operation, position: int) -> bool:
    if _kind(user) == "cast":
        return not FLOATS.intersection(dtypes_of(user.results[0]))
    return isinstance(user, PdOp) and user.operand_fields()[position].stands_for_attribute


def _kind(op: Operation) -> str:
    return op.name.partition(".")[2]


def _upstream(op: Operation, reach: int) -> Collection[Operation]:
    found = ring = {op: None}
    for _ in range(reach):
        sources = (p for each in ring for value in each.operands for p in producers(value))
        ring = {source: None for source in sources if source not in found}
        found = found | ring
    return found


def _zeroed(value: Any) -> Any:
    if isinstance(value, list | tuple | Tensors):
        return type(value)(map(_zeroed, value))
    if isinstance(value, np.ndarray) and is_float(value):
        return np.asarray(np.nan_to_num(value, posinf=0, neginf=0))
    return value
