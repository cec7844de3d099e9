"""What tuning gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xpir.dialects.core.types import Array, DType
from xpir.passes.amp.recipe import Recipe
from xpir.precision.block_lists import BlockLists
from xpir.precision.diagnosis import Diagnosis
from xpir.precision.footprint import Footprint, footprint, percent
from xpir.precision.metrics import Metric
from xpir.precision.samples import Feeds, without_updates
from xpir.precision.side_by_side import quietly, side_by_side, uniformly_low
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

    def first(self, count: int) -> "Baseline":
        return Baseline(self.program, self.samples[:count], self.references[:count], self.metric)

    def measure(self, program: Program) -> Footprint:
        return footprint(program, self.samples, self.references, self.metric)

    def diagnose(self, low: Program, dtype: DType) -> Diagnosis:
        return side_by_side(without_updates(low), self.program, self.samples, dtype, self.metric)


@dataclass(frozen=True)
class Tuned:
    program: Program = field(repr=False)
    budget: float
    footprint: Footprint
    """The tuned program's, over all samples."""
    held_out_error: float | None
    """On the samples that the search never saw, if there were enough to keep some back."""
    recipe: Recipe = field(repr=False)
    """Its text is the file that `auto-cast{recipe=...}` replays."""
    islands: list[Island] = field(repr=False)
    block_lists: BlockLists = field(repr=False)
    _baseline: Baseline = field(repr=False)

    @property
    def error(self) -> float:
        """On the worst sample."""
        return self.footprint.error

    @property
    def meets_budget(self) -> bool:
        return self.error <= self.budget and self.footprint.low_ops > 0

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of the model before tuning, with every op low that can be."""
        baseline, dtype = self._baseline, self.recipe.dtype
        return baseline.diagnose(uniformly_low(baseline.program, dtype), dtype)

    @cached_property
    def tuned_diagnosis(self) -> Diagnosis:
        return self._baseline.diagnose(self.program, self.recipe.dtype)

    @cached_property
    def alternatives(self) -> dict[str, Footprint]:
        """float32, Paddle's own choices and this one, on the same samples."""
        baseline, dtype = self._baseline, self.recipe.dtype
        pipelines = {
            "float32": "",
            "O1": f"auto-cast{{level=O1 dtype={dtype}}}",
            "O2": f"auto-cast{{level=O2 dtype={dtype}}}",
            "Paddle Inference": f"convert-to-mixed-precision{{dtype={dtype} let_overflow=true}}",
        }
        others = {
            name: baseline.measure(quietly(baseline.program, p)) for name, p in pipelines.items()
        }
        return others | {"tuned": self.footprint}

    def verdict(self) -> str:
        ours, dtype = self.footprint, self.recipe.dtype
        if not ours.low_ops:
            return f"No op can usefully run in {dtype}, so the model stays in float32."
        size = f"{self.error:.2g}" if math.isfinite(self.error) else "not finite"
        head = (
            f"Within the budget of {self.budget:g}: the error is {size}"
            if self.meets_budget
            else f"Nothing meets the budget of {self.budget:g}: the least error found is {size}"
        )
        if self.held_out_error is not None:
            head += f" ({self.held_out_error:.2g} on held-out samples)"
        return (
            f"{head}, with {ours.low_ops} of {ours.float_ops} ops "
            f"and {percent(ours.low_compute)} of the compute in {dtype}."
        )
