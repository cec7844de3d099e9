"""Says how large a program's error may be on unseen inputs, from the samples that there are."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, cycle, islice
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np

from xpir.dialects.core.types import Array
from xpir.errors import XpirError, blaming
from xpir.inputs.files import name_of
from xpir.precision import agreement
from xpir.precision.logits import heads_of, with_logits
from xpir.precision.metrics import (
    Aggregate,
    Metric,
    RelativeL2,
    all_finite,
    in_parts,
    is_discrete,
    is_float,
    norm,
    resolve_metric,
)
from xpir.precision.perturbation import can_perturb, perturbed
from xpir.precision.runs import Run, Runs, is_random
from xpir.precision.samples import Feeds, Spool, reference_outputs, sample_errors
from xpir.program import Program

_ENOUGH_ROWS = 24
"""Perturbed samples make the rows up to this many."""
_ENOUGH_FOR_DECISIONS = 80
"""A mean behind a softmax needs more, as a few close decisions make up most of it."""
_PERTURBED_ELEMENTS = 8_000_000
"""Large inputs get fewer perturbed samples, down to `_LEAST_PERTURBED`."""
_LEAST_PERTURBED = 4
_HELD_OUT_ONE_IN = 4
_DEVIATIONS = 1.75
"""How far above the mean of all rows the bound lies, in standard deviations."""
_BEYOND_THE_WORST = 0.5
"""The same, above the worst real row."""
_STANDARD_ERRORS = 2.0
"""How far the bound of a mean lies above the measured one."""


class Row(NamedTuple):
    """The errors of a sample, or of one row of a batch."""

    error: float
    """By the user's metric."""
    hidden: float
    """What it would be if a decision of the last softmax or sigmoid were close."""
    signal: float
    """An error that grows smoothly with the rounding, for the search to steer by."""
    of_batch: float = 0.0
    """The error of the whole sample, if a batch. A few bad rows raise it above their mean."""


Errors: TypeAlias = Mapping[int, Sequence[Row]]
"""By the index of the case."""

_BROKEN = Row(math.inf, 0.0, math.inf)


@dataclass(frozen=True)
class Support:
    """What stands behind a bound."""

    samples: int
    rows: int
    perturbed: int
    decides: bool
    """Whether the model ends in a softmax or a sigmoid. Its errors then have a long tail."""

    @property
    def headroom(self) -> float:
        """The factor over what was measured. It falls as the evidence grows."""
        knows_no_spread = self.rows + self.perturbed < _LEAST_PERTURBED
        for_one_row = 1.2 if self.decides else 0.3
        return (1 + for_one_row / self.rows**1.5) * (1.5 if knows_no_spread else 1)

    @property
    def may_miss(self) -> float:
        """The chance that one more input of the same kind is worse than all of the rows."""
        return 1 / (self.rows + 1)


class Judge:
    """Its cases are the samples, by index, and after them the perturbed samples."""

    def __init__(
        self,
        program: Program,
        samples: Sequence[Feeds],
        metric: str | Metric | None,
        aggregate: Aggregate,
        run: Run | None = None,
    ) -> None:
        """`program` is in float32, and updates no weights. `run` stands for it, logits and all."""
        self.aggregate: Aggregate = aggregate
        self.heads = heads_of(program)
        self._samples, self._count = samples, len(program.output_names)
        self._perturbed: list[Feeds] = []
        self._wanted = Spool()
        self._batches: list[int] = []
        run = run or Runs(with_logits(program, self.heads))
        self.references = self._run_samples(program, run)
        """The float32 outputs of each sample, as one executor gives them in turn."""
        self.metric = resolve_metric(metric, self.references, program)
        self._is_l2 = isinstance(self.metric, RelativeL2)
        self.is_smooth = self._is_l2 or is_discrete(self.metric)
        """Whether the signal is the relative L2 error, which `directions` describes."""

        real = [index for index, outputs in enumerate(self.references) if _has_values(outputs)]
        if not real:
            raise XpirError(
                "the outputs are empty for every sample, so no error can be measured; "
                "give samples that have rows, and in which the model finds something"
            )
        self.held_out = real[len(real) - len(real) // _HELD_OUT_ONE_IN :]
        """The cases that the search does not steer by."""
        rows = sum(self._batches[index] for index in real)
        self._add_perturbed(run, real[: len(real) - len(self.held_out)], rows)
        self.cases = [*real, *range(len(samples), len(self._wanted))]
        self.support = Support(len(real), rows, len(self._perturbed), bool(self.heads))
        self._l2 = RelativeL2.fitted_to(
            (row for case in real for row in self._rows(case, self._wanted[case][: self._count])),
            program,
        )

    def feeds(self, cases: Iterable[int]) -> Iterator[Feeds]:
        real = len(self._samples)
        return (self._samples[c] if c < real else self._perturbed[c - real] for c in cases)

    def run(self, program: Program, cases: Sequence[int], on_a_gpu: bool = False) -> Errors:
        run = Runs(with_logits(program, self.heads), on_a_gpu)
        return self.errors(map(run, self.feeds(cases)), cases)

    def errors(self, outputs: Iterator[Sequence[Array]], cases: Sequence[int]) -> Errors:
        """`outputs` has the logits of `heads` last. It stops at a case that has no finite error."""
        found: dict[int, Sequence[Row]] = {}
        for case in cases:
            try:
                got = next(outputs)
            except XpirError:  # such as an index that rounding took out of range
                return found | {case: [_BROKEN]}
            found[case] = self._compare(case, got)
            if not all(math.isfinite(row.error) for row in found[case]):
                return found | {case: [_BROKEN]}
        return found

    def bound(self, errors: Errors) -> float:
        """What the worst or the mean error of unseen inputs should stay within."""
        measured, hidden, *_ = np.array([row for rows in errors.values() for row in rows]).T
        if not np.isfinite(measured).all():
            return math.inf
        real = _errors_of(errors, range(len(self._samples)))
        mean, spread = float(measured.mean()), float(measured.std())
        if self.aggregate == "mean":
            return self._bound_of_mean(errors, real, spread)
        return self.support.headroom * max(
            max(real) + _BEYOND_THE_WORST * spread,
            mean + _DEVIATIONS * spread,
            math.sqrt(np.mean(hidden**2)),
        )

    def of_samples(self, errors: Errors) -> list[float] | None:
        """Each sample's error by `metric`, if `errors` tells that."""
        rows = [errors.get(case, ()) for case in range(len(self._samples))]
        are_whole = all(len(each) == 1 for each in rows)
        is_same = not self._is_l2 or self._l2 == self.metric
        return [each[0].error for each in rows] if are_whole and is_same else None

    def directions(self, case: int, rng: np.random.Generator) -> list[Array]:
        """For each output and then each head's logits, a random vector to differentiate along.

        The square of their product with a small change is, on average, that of the signal.
        """
        wanted, floors = self._wanted[case], self._l2.floors
        found = [
            rng.standard_normal(array.shape, np.float32)
            / np.float32(max(norm(in_parts(array)), floor * math.sqrt(array.size)) or 1)
            for array, floor in zip(wanted, floors, strict=False)
        ]
        for head, logits in zip(self.heads, wanted[self._count :], strict=True):
            found.append(head.direction(logits, floors[head.output], rng))
        return found

    def _bound_of_mean(self, errors: Errors, real: Sequence[float], spread: float) -> float:
        copies = _errors_of(errors, range(len(self._samples), len(self._wanted)))
        # Real rows may have been fitted to, and copies may be easier than they are.
        batches = [errors[case][0].of_batch for case in range(len(self._samples)) if case in errors]
        mean = max(fmean(each) for each in (real, copies, batches) if each)
        rows, perturbed = self.support.rows, self.support.perturbed
        # A sample's perturbed copies, however many, count as one more sample.
        doubt = max(_STANDARD_ERRORS * spread, mean / 2) / math.sqrt(rows + min(perturbed, rows))
        # Only the held-out rows show what lies beyond the calibrated ranges.
        held_out = fmean(_errors_of(errors, self.held_out) or [0.0])
        # That no row changed its answer does not show that none will.
        counts_rows = self.metric in (agreement.top1, agreement.ctc)
        return max(mean + doubt, held_out, 0.5 / (rows + perturbed + 1) if counts_rows else 0)

    def _run_samples(self, program: Program, run: Run) -> Sequence[Sequence[Array]]:
        references = Spool()
        for index, feeds in enumerate(self._samples):
            with blaming(name_of(self._samples, index)):
                outputs = run(feeds)
            if not outputs or not all_finite(outputs[: self._count]):
                reference_outputs(program, self._samples)  # it raises, and names the op
            self._keep(feeds, outputs)
            references.append(outputs[: self._count])
        return reference_outputs(program, self._samples) if is_random(program) else references

    def _add_perturbed(self, run: Run, cases: Sequence[int], rows: int) -> None:
        has_softmax = any(head.axis is not None for head in self.heads)
        enough = _ENOUGH_FOR_DECISIONS if has_softmax and self.aggregate == "mean" else _ENOUGH_ROWS
        if rows >= enough:
            return
        sources = [feeds for feeds in self.feeds(cases) if can_perturb(feeds)]
        rng, elements = np.random.default_rng(0), 0
        for feeds, made in islice(zip(cycle(sources), count()), enough):
            elements += sum(np.size(value) for value in feeds.values())
            is_enough = rows >= enough or elements > _PERTURBED_ELEMENTS
            if is_enough and made >= _LEAST_PERTURBED:
                break
            varied = perturbed(feeds, rng)
            try:
                outputs = run(varied)
            except XpirError:  # the model does not take such an input, so it proves nothing
                continue
            if all_finite(outputs[: self._count]) and _has_values(outputs[: self._count]):
                self._perturbed.append(varied)
                self._keep(varied, outputs)
                rows += self._batches[-1]

    def _keep(self, feeds: Feeds, outputs: Sequence[Array]) -> None:
        """A sample is a batch if all of its inputs and outputs start with the same size."""
        self._wanted.append(outputs)
        firsts = {np.shape(a)[:1] for a in (*feeds.values(), *outputs[: self._count])}
        self._batches.append(max(firsts.pop(), default=1) or 1 if len(firsts) == 1 else 1)

    def _rows(self, case: int, arrays: Sequence[Array]) -> list[list[Array]]:
        batch = self._batches[case]
        return [
            [a[row : row + 1] if batch > 1 and a.shape[:1] == (batch,) else a for a in arrays]
            for row in range(batch)
        ]

    def _compare(self, case: int, got: Sequence[Array]) -> list[Row]:
        want, outputs = self._wanted[case], slice(self._count)
        if any(a.shape[:1] != b.shape[:1] for a, b in zip(got, want, strict=True)):
            rows = [self._l2_row(got, want)] * self._batches[case]
        else:
            rows = list(map(self._l2_row, self._rows(case, got), self._rows(case, want)))
        if self._is_l2 and len(rows) > 1 and self.aggregate == "mean":
            (whole,) = sample_errors(self.metric, [got[outputs]], [want[outputs]])
            return [row._replace(of_batch=whole) for row in rows]
        if self._is_l2:
            return rows
        # Any other metric is given whole samples, as its author expects.
        (error,) = sample_errors(self.metric, [got[outputs]], [want[outputs]])
        signal = max(row.signal for row in rows) if self.is_smooth else error
        return [Row(error, 0.0, signal)]

    def _l2_row(self, got: Sequence[Array], want: Sequence[Array]) -> Row:
        first = self._count
        (error,) = sample_errors(self._l2, [got[:first]], [want[:first]])
        hidden = [
            head.hidden_error(ours, theirs, self._l2.floors[head.output])
            for head, ours, theirs in zip(self.heads, got[first:], want[first:], strict=True)
        ]
        return Row(error, max(hidden, default=0.0), math.hypot(error, *hidden))


def signal(errors: Errors) -> float:
    """The root mean square over all rows."""
    signals = [row.signal for rows in errors.values() for row in rows]
    return math.hypot(*signals) / math.sqrt(len(signals))


def hardest(errors: Errors, most: int) -> list[int]:
    return sorted(errors, key=lambda case: -max(row.signal for row in errors[case]))[:most]


def _errors_of(errors: Errors, cases: Iterable[int]) -> list[float]:
    return [row.error for case in cases for row in errors.get(case, ())]


def _has_values(outputs: Sequence[Array]) -> bool:
    """A detector that finds nothing still gives a count, so integers count only if alone."""
    return any(array.size for array in [a for a in outputs if is_float(a)] or outputs)
