"""Finds the most that can run low within a budget, whatever low means.

Short trials on the hardest samples calibrate an error model, which proposes sets of ops. Only a few
of those are judged on all samples, as that is what costs time.
"""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
from xdsl.ir import Operation

from xpir.precision.judge import Errors, Judge, hardest, signal
from xpir.precision.scheme import LowSet, Scheme

_ATTEMPTS = 7
_AIM = {"worst": 0.98, "mean": 0.95}
"""The share of the budget that a proposal aims at, by the aggregate."""
_CLOSE_ENOUGH = {"worst": 0.96, "mean": 0.9}
_TOP_UPS, _ROOMY = 2, 0.9
"""How often ops are added to a set whose bound is within this share of the budget."""
_MOST_ROUNDS = 40
_RETREAT = 0.98
_LEAST_GAIN = 0.01
"""In worth, which is about the share of the compute."""


@dataclass(frozen=True)
class Choice:
    low: LowSet
    bound: float
    """The judge's, over all cases and all forms of the program."""
    was_held_out: bool
    """Whether it passed on the held-out cases without having been chosen by them."""


class Search:
    def __init__(
        self, scheme: Scheme, judge: Judge, on_trial: Callable[[int, float], object]
    ) -> None:
        """`on_trial` is told the number of trials that are planned, and each trial's error."""
        self._scheme, self._model, self._judge = scheme, scheme.model, judge
        self._on_trial = on_trial
        self.avoided: dict[Operation, str] = {}
        """The ops that were taken out to keep the error finite, with the reasons."""
        self._width = int(np.clip(2e8 / scheme.nanoseconds, 2, 4))
        self._planned = int(np.clip(2e9 / (scheme.nanoseconds * self._width), 24, 120))
        self._cases = [case for case in judge.cases if case not in judge.held_out]
        self._hardest = self._cases[: self._width]
        self._errors: dict[tuple[LowSet, int], Errors] = {}
        """By the set and the form of its program."""
        self._emulated: dict[LowSet, Errors] = {}
        self._bounds: dict[LowSet, float] = {}
        self._start: LowSet = frozenset()
        self._is_calibrated = self._learns = False

    def run(self, budget: float) -> Choice:
        """The best set found whose bound is within the budget, or else that of the least bound."""
        low = self._choose(budget)
        if not self._judge.held_out or not low:
            return Choice(low, self._bound(low), False)
        self._cases, self._bounds = self._judge.cases, {}
        if self._bound(low) <= budget:
            return Choice(low, self._bound(low), True)
        low = self._choose(budget)
        return Choice(low, self._bound(low), False)

    def errors_as_written(self, low: LowSet) -> Errors:
        """Those that are known of the last form of the set."""
        return self._errors.get((low, len(list(self._scheme.forms(low))) - 1), {})

    def frontier(self, steps: int) -> list[LowSet]:
        """Sets from the most to the least error, each predicted to be the best for its error."""
        self._calibrate(0.0)
        self._model.fit()
        error = min(self._model.error(self._model.mask(self._start)), 1.0)
        found = [self._start, *(self._best(error / 2**step) for step in range(1, steps))]
        return [low for low in dict.fromkeys(found) if low]

    def _choose(self, budget: float) -> LowSet:
        low = self._start = self._finite_start()
        if self._bound(low, budget) > budget:
            self._calibrate(budget)
            low = self._settle(budget)
        return self._give_back(low, budget)

    def _best(self, error: float) -> LowSet:
        return self._model.members(self._model.best(error, ~self._model.mask(self.avoided)))

    def _bound(self, low: LowSet, enough: float = math.inf) -> float:
        """Once the bound is past `enough`, the other forms of the program are not run."""
        if not low:
            return 0.0
        if (known := self._bounds.get(low, 0.0)) > enough:
            return known
        bound, worst = -math.inf, {}
        for form, run in enumerate(self._scheme.forms(low)):
            errors = self._errors.get((low, form), {})
            if missing := [case for case in self._cases if case not in errors]:
                more = self._judge.errors(map(run, self._judge.feeds(missing)), missing)
                errors = self._errors[low, form] = {**errors, **more}
            if (found := self._judge.bound(errors)) > bound:
                bound, worst = found, errors
            if bound > enough or bound == math.inf:
                break
        else:
            if not self._is_calibrated:
                self._hardest = hardest(worst, self._width)
            bound = max(bound, self._judge.bound({**worst, **self._emulate(low)}))
        self._bounds[low], self._latest = bound, worst
        self._on_trial(self._planned, bound)
        return bound

    def _emulate(self, low: LowSet) -> Errors:
        if list(self._emulated.get(low, ())) != self._hardest:
            outputs = self._scheme.emulate(low, list(self._judge.feeds(self._hardest)))
            self._emulated[low] = self._judge.errors(outputs, self._hardest)
        return self._emulated[low]

    def _learn(self, low: LowSet) -> float:
        self._model.learn(self._model.mask(low), error := signal(self._emulate(low)))
        self._on_trial(self._planned, error)
        return error

    def _finite_start(self) -> LowSet:
        """All that is worth running low, less what makes the error inf or NaN."""
        low = self._best(math.inf)
        for attempt in range(_ATTEMPTS):
            if math.isfinite(self._bound(low, 0.0)):
                break
            (sample,) = self._judge.feeds(hardest(self._latest, 1))
            if not (culprits := self._scheme.to_avoid(low, sample, attempt)):
                break
            self.avoided = {**culprits, **self.avoided}
            low = self._best(math.inf)
        return low

    def _calibrate(self, budget: float) -> None:
        """Runs one stretch low at a time, and halves the stretches that cause the most error."""
        if self._is_calibrated or not self._start:
            return
        self._is_calibrated = True
        errors = self._errors[self._start, 0]
        self._hardest = hardest(errors, self._width)
        if self._judge.is_smooth and self._scheme.measure_terms(hardest(errors, 2 * self._width)):
            return
        self._learns = True
        ops = [op for op in self._model.ops if op in self._start]
        whole, bound = self._learn(self._start), self._bounds.get(self._start, math.inf)
        negligible = (whole * budget / bound if budget < bound < math.inf else 0.0) / 8
        halve(ops, self._learn, self._planned - 6, negligible)

    def _settle(self, budget: float) -> LowSet:
        """Judges the model's best set, and moves the aim by how far that is from the budget."""
        model, allowed = self._model, ~self._model.mask(self.avoided)
        tried = {self._start: self._bound(self._start, budget)}
        rounds = max(self._planned // 8, 6)
        for attempt in range(_MOST_ROUNDS):
            model.fit()
            if not (low := self._propose(tried, budget)):
                low = model.members(model.least(allowed))
            if not low or low in tried:
                break
            tried[low] = self._bound(low, budget)
            is_close = _CLOSE_ENOUGH[self._judge.aggregate] * budget <= tried[low] <= budget
            if is_close or (attempt + 1 >= rounds and min(tried.values()) <= budget):
                break
            if self._learns or attempt >= rounds:
                self._learn(low)
        if self._judge.aggregate == "mean":
            self._look_past_failures(tried, budget)
        else:
            self._top_up(tried, budget)
        if passing := [each for each, bound in tried.items() if bound <= budget]:
            return max(passing, key=lambda each: model.worth(model.mask(each)))
        return min(tried, key=tried.__getitem__)

    def _top_up(self, tried: dict[LowSet, float], budget: float) -> None:
        """Adds ops to the best set that passed, if that leaves much of the budget unused.

        A few rows sway each bound, so a failure nearby does not show that there is no room.
        """
        model, allowed = self._model, ~self._model.mask(self.avoided)
        for attempt in range(_TOP_UPS):
            passing = (model.mask(low) for low in tried if tried[low] <= budget)
            best = max(passing, key=model.worth, default=None)
            if best is None or (bound := tried[model.members(best)]) > _ROOMY * budget:
                return
            gain = (_AIM["worst"] * budget / max(bound, 1e-30)) ** (0.5**attempt)
            low = model.members(model.filled(best, model.error(best) * gain, allowed))
            tried[low] = self._bound(low, budget)

    def _look_past_failures(self, tried: dict[LowSet, float], budget: float) -> None:
        """Tries the sets that all bounds near the budget together put within it, the best first.

        A few close decisions sway each bound of a mean, so one failure is no ceiling.
        """
        model = self._model
        passing = [model.worth(model.mask(low)) for low in tried if tried[low] <= budget]
        for attempt in range(_ATTEMPTS if passing else 0):
            near = [low for low, bound in tried.items() if budget / 2 < bound < 2 * budget]
            if not near:
                return
            rate = geometric_mean(max(model.error(model.mask(x)), 1e-30) / tried[x] for x in near)
            low = self._best(rate * budget * _RETREAT**attempt)
            if model.worth(model.mask(low)) <= max(passing) + _LEAST_GAIN:
                return
            tried[low] = self._bound(low, budget)
            if tried[low] <= budget:
                return

    def _propose(self, tried: Mapping[LowSet, float], budget: float) -> LowSet:
        """The set that the latest bounds point to, or else one between a pass and a failure."""
        points = [(self._model.error(self._model.mask(low)), tried[low]) for low in tried]
        passes = max((error for error, bound in points if bound <= budget), default=0.0)
        failures = [error for error, bound in points if bound > budget and error > passes]
        fails = min(failures, default=2 * passes)
        target = _AIM[self._judge.aggregate] * budget
        aims = [error * max(target / max(bound, 1e-30), 1 / 64) for error, bound in points]
        aim = geometric_mean(max(each, 1e-30) for each in aims[1:][-2:] or aims)
        if passes:
            low = self._best(aim) if passes < aim < fails else frozenset[Operation]()
            return low if low and low not in tried else self._best(math.sqrt(passes * fails))
        aim = min(aim, 0.9 * fails)
        while (low := self._best(aim)) in tried and aim > 1e-30:
            aim *= 0.7
        return low

    def _give_back(self, low: LowSet, budget: float) -> LowSet:
        """Tries the avoided ops again, one at a time."""
        model = self._model
        waiting = [op for op in model.ops if op in self.avoided and op not in low]
        for _ in range(self._planned // 3):
            worths = dict(zip(model.ops, model.additions(model.mask(low))[1], strict=True))
            if not waiting or worths[op := max(waiting, key=worths.__getitem__)] <= 0:
                break
            waiting.remove(op)
            if self._bound(low | {op}, budget) <= budget:
                low |= {op}
        return low


def halve(
    ops: Sequence[Operation], measure: Callable[[LowSet], float], runs: int, negligible: float
) -> list[tuple[float, Sequence[Operation]]]:
    """Cuts `ops` into stretches, finest where the error is largest, and gives the error of each."""
    parts = min(len(ops), max(runs // 2, 1))
    done: list[tuple[float, Sequence[Operation]]] = []
    waiting: list[tuple[float, int, int]] = []

    def add(start: int, end: int) -> None:
        error = measure(frozenset(ops[start:end]))
        if end - start > 1 and error > negligible:
            heapq.heappush(waiting, (-error, start, end))
        else:
            done.append((error, ops[start:end]))

    for part in range(parts):
        add(len(ops) * part // parts, len(ops) * (part + 1) // parts)
    for _ in range((runs - parts) // 2):
        if waiting:
            _, start, end = heapq.heappop(waiting)
            add(start, (start + end) // 2)
            add((start + end) // 2, end)
    return done + [(-error, ops[start:end]) for error, start, end in waiting]
