"""`tune`: from samples and a budget to a program in mixed precision."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence

from tqdm import tqdm
from xdsl.ir import Operation
from xdsl.utils.disjoint_set import DisjointSet

from xpir.dialects.analysis.queries import is_lowered
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType
from xpir.errors import XpirError, XpirWarning
from xpir.passes.amp.recipe import Recipe, fingerprint
from xpir.passes.amp.to_float32 import ToFloat32Pass, low_dtypes
from xpir.passes.core.value_names import op_names
from xpir.precision.block_lists import BlockLists
from xpir.precision.emulator import Emulator
from xpir.precision.instrumented import producers
from xpir.precision.limits import limits_of
from xpir.precision.metrics import Metric, output_error
from xpir.precision.samples import Samples, reference_outputs, sample_list, without_updates
from xpir.precision.search import LowSet, Search, trial_error
from xpir.precision.tuned import Baseline, Island, Tuned
from xpir.precision.watch import Place
from xpir.program import Program

HEADROOM = 1.5
"""The search aims this many times below the budget, as unseen inputs may be worse."""
_HELD_OUT_ONE_IN = 4


def tune(
    program: Program,
    samples: Samples,
    *,
    dtype: DType = "float16",
    budget: float = 0.01,
    metric: Metric = output_error,
    progress: bool = False,
) -> Tuned:
    """Runs as much of the program in `dtype` as keeps `metric` within `budget` on every sample.

    If nothing does, it warns and gives the best that it found; see `Tuned.meets_budget`.
    """
    limits_of(dtype)
    if not 0 < budget < math.inf:
        raise XpirError(f"the budget must be a number above 0, such as 0.01, not {budget}")
    if is_lowered(program.module):
        raise XpirError("the program is lowered; tune it before lower-to-kernel")
    feeds = sample_list(samples)
    wide = program.apply(ToFloat32Pass()) if low_dtypes(program.module) else program
    stateless = without_updates(wide)
    baseline = Baseline(stateless, feeds, reference_outputs(stateless, feeds), metric)
    recipe, islands, block_lists, held_out_error = _choose(baseline, dtype, budget, progress)

    copy = program.apply()
    recipe.apply(copy.module, copy.parameters)
    measured = baseline.measure(copy)
    tuned = Tuned(copy, budget, measured, held_out_error, recipe, islands, block_lists, baseline)
    if not tuned.meets_budget:
        warnings.warn(tuned.verdict(), XpirWarning, stacklevel=2)
    return tuned


def _choose(
    baseline: Baseline, dtype: DType, budget: float, progress: bool
) -> tuple[Recipe, list[Island], BlockLists, float | None]:
    emulator = Emulator(baseline.program, dtype)
    with tqdm(desc="tuning", unit="run", disable=not progress, leave=False) as bar:

        def on_trial(planned: int, error: float) -> None:
            bar.total = max(planned, bar.n + 1)
            bar.set_postfix_str(f"error {error:.2g}", refresh=False)
            bar.update()

        low, reasons, held_out_error = _search(emulator, baseline, budget, on_trial)
    module = baseline.program.module
    names = op_names(module)
    listed = {names[op]: reasons[op] for op in emulator.capable if op not in low}
    return (
        Recipe(dtype, listed, fingerprint(module)),
        _islands(emulator.ops, reasons, names),
        BlockLists.of(emulator.capable, low, dtype),
        held_out_error,
    )


def _search(
    emulator: Emulator, baseline: Baseline, budget: float, on_trial: Callable[[int, float], None]
) -> tuple[LowSet, dict[Operation, str], float | None]:
    """Keeps the last samples back. If they prove worse than the budget, it learns from them too."""
    count, target = len(baseline.samples), budget / HEADROOM
    seen = count - count // _HELD_OUT_ONE_IN
    search = Search(emulator, baseline.first(seen), on_trial)
    low = search.run(budget, target)
    held_out_error = trial_error(emulator, baseline, low, skip=seen) if seen < count else None
    if held_out_error is not None and held_out_error > budget:
        search = Search(emulator, baseline, on_trial, effort=0.5)
        low, held_out_error = search.run(budget, target), None
    return low, search.reasons(low), held_out_error


def _islands(
    ops: Sequence[PdOp], reasons: Mapping[Operation, str], names: Mapping[Operation, str]
) -> list[Island]:
    groups = DisjointSet(list(reasons))
    for op in reasons:
        for source in (p for value in op.operands for p in producers(value) if p in reasons):
            groups.union(op, source)
    islands: dict[Operation, Island] = {}
    for op in ops:
        if op in reasons:
            islands.setdefault(groups.find(op), {})[Place.of(op, names[op])] = reasons[op]
    return list(islands.values())
