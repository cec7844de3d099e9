"""What tuning gives."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xpir.dialects.core.types import Array, DType
from xpir.passes.amp.recipe import Recipe
from xpir.passes.quantize.encodings import ENCODINGS
from xpir.passes.quantize.recipe import QuantizationRecipe
from xpir.precision.block_lists import BlockLists
from xpir.precision.diagnosis import Diagnosis
from xpir.precision.footprint import Footprint, footprint, percent
from xpir.precision.judge import Support
from xpir.precision.metrics import Aggregate, Metric
from xpir.precision.runs import Run
from xpir.precision.samples import Feeds, without_updates
from xpir.precision.side_by_side import side_by_side, uniformly_low
from xpir.precision.watch import Place
from xpir.program import Program

Island = dict[Place, str]
"""Ops in float32 that feed one another, each with its reason."""


@dataclass(frozen=True)
class Baseline:
    """The float32 program, its samples and its outputs."""

    program: Program
    samples: Sequence[Feeds]
    references: Sequence[Sequence[Array]]
    metric: Metric
    aggregate: Aggregate = "worst"
    layers_only: bool = False
    """Whether only layers can run low, as in 8 bits."""

    def measure(
        self, program: Program, runs: Sequence[Run] = (), known: Sequence[float] | None = None
    ) -> Footprint:
        judged = (self.samples, self.references, self.metric, self.aggregate)
        return footprint(program, *judged, self.layers_only, runs, known)

    def diagnose(self, low: Program, dtype: DType, budget: float) -> Diagnosis:
        return side_by_side(
            without_updates(low),
            self.program,
            self.samples,
            dtype,
            self.metric,
            self.aggregate,
            budget,
        )


@dataclass(frozen=True)
class Tuned:
    program: Program = field(repr=False)
    budget: float
    footprint: Footprint
    """The tuned program's, over all samples."""
    bound: float
    """The error to expect of unseen inputs, with or without folded batch norms, on a GPU too."""
    support: Support
    held_out_error: float | None
    """On the samples that did not steer the search, if there were enough to keep some back."""
    recipe: Recipe | QuantizationRecipe = field(repr=False)
    """Its text is the file that `auto-cast{recipe=...}` replays, or for 8 bits `quantize`."""
    islands: list[Island] = field(repr=False)
    _baseline: Baseline = field(repr=False)
    _advise: Callable[[], BlockLists | None] = field(repr=False)
    _frontier: Callable[[], Iterable[Program]] = field(repr=False)
    _others: Callable[[], Mapping[str, Program]] = field(repr=False)

    @property
    def error(self) -> float:
        """On the worst sample, or the mean if that is the aggregate."""
        return self.footprint.error

    @property
    def meets_budget(self) -> bool:
        return self.bound <= self.budget and self.footprint.low_ops > 0

    @property
    def samples(self) -> Sequence[Feeds]:
        return self._baseline.samples

    @property
    def metric(self) -> Metric:
        return self._baseline.metric

    @property
    def aggregate(self) -> Aggregate:
        return self._baseline.aggregate

    @cached_property
    def block_lists(self) -> BlockLists | None:
        """`None` for 8 bits, as are the diagnoses."""
        return self._advise()

    @cached_property
    def trade_off(self) -> Sequence[tuple[float, float]]:
        """The share of the compute that runs low, and the error, of choices for other budgets."""
        measured = [self.footprint, *map(self._baseline.measure, self._frontier())]
        return sorted({(0.0, 0.0), *((each.low_compute, each.error) for each in measured)})

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """Of the model before tuning, with every op low that can be."""
        baseline, dtype = self._baseline, self.recipe.dtype
        if dtype in ENCODINGS:
            return None
        return baseline.diagnose(uniformly_low(baseline.program, dtype), dtype, self.budget)

    @cached_property
    def tuned_diagnosis(self) -> Diagnosis | None:
        if self.recipe.dtype in ENCODINGS:
            return None
        return self._baseline.diagnose(self.program, self.recipe.dtype, self.budget)

    @cached_property
    def alternatives(self) -> dict[str, Footprint]:
        """float32, the usual choices and this one, on the same samples."""
        others = {name: self._baseline.measure(each) for name, each in self._others().items()}
        return others | {"tuned": self.footprint}

    def verdict(self) -> str:
        ours, dtype = self.footprint, self.recipe.dtype
        if not ours.low_ops:
            return f"No op can usefully run in {dtype}, so the model stays in float32."
        error = "mean error" if self.aggregate == "mean" else "error"
        head = (
            f"Within the budget of {self.budget:g}: the {error} is {_size(self.error)}"
            if self.meets_budget
            else f"Nothing meets the budget of {self.budget:g}: "
            f"the least {error} found is {_size(self.error)}"
        )
        ops = "layers" if self._baseline.layers_only else "ops"
        if self.held_out_error is not None:
            head += f" ({self.held_out_error:.2g} on held-out samples)"
        return (
            f"{head}, with {ours.low_ops} of {ours.float_ops} {ops} "
            f"and {percent(ours.low_compute)} of the compute in {dtype}.\n{self._promise()}"
        )

    def _promise(self) -> str:
        support, errors = self.support, self.footprint.errors
        evidence = f"{support.samples} sample{'s' if support.samples > 1 else ''}"
        if support.rows > support.samples:
            evidence += f" of {support.rows} rows"
        if support.perturbed:
            evidence += f" and {support.perturbed} perturbed copies"
        head = f"Going by {evidence}, unseen inputs like them"
        if self.aggregate == "mean":
            over = (sum(error > self.budget for error in errors) + 1) / (len(errors) + 1)
            return (
                f"{head} may have a mean error of {_size(self.bound)}, "
                f"and about {over:.0%} of them may miss the budget."
            )
        if not self.meets_budget:
            return f"{head} may reach {_size(self.bound)}."
        return (
            f"{head} should stay within {self.bound:.2g}; "
            f"up to {100 * support.may_miss:.2g}% of them may miss the budget."
        )


def _size(error: float) -> str:
    return f"{error:.2g}" if math.isfinite(error) else "not finite"
