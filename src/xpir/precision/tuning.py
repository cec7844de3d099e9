"""`tune`: from samples and a budget to a program in mixed precision."""

import math
import warnings
from collections.abc import Mapping

from tqdm import tqdm
from xdsl.ir import Operation
from xdsl.utils.disjoint_set import DisjointSet

from xpir.dialects.analysis.queries import is_lowered
from xpir.dialects.core.types import DType
from xpir.errors import XpirError, XpirWarning, listing, suggestion
from xpir.passes.amp.recipe import Recipe
from xpir.passes.amp.to_float32 import ToFloat32Pass, low_dtypes
from xpir.passes.core.value_names import computing_ops, op_names
from xpir.passes.quantize.encodings import ENCODINGS
from xpir.precision.block_lists import BlockLists
from xpir.precision.emulator import Emulator
from xpir.precision.instrumented import producers
from xpir.precision.judge import Judge
from xpir.precision.logits import heads_of
from xpir.precision.metrics import Aggregate, Metric, aggregated
from xpir.precision.quantization.finishing import choose_finish
from xpir.precision.quantization.scheme import EightBits, prepared, replayed
from xpir.precision.runs import on_one_blas_thread
from xpir.precision.samples import Samples, sample_list, without_updates
from xpir.precision.search import Search
from xpir.precision.side_by_side import quietly
from xpir.precision.sixteen_bits import SixteenBits
from xpir.precision.tuned import Baseline, Island, Tuned
from xpir.precision.watch import Place
from xpir.program import Program

DTYPES = ("float16", "bfloat16", *ENCODINGS)
_TRADE_OFF_STEPS = 7


@on_one_blas_thread
def tune(
    program: Program,
    samples: Samples,
    *,
    dtype: DType = "float16",
    budget: float = 0.01,
    metric: str | Metric | None = None,
    aggregate: Aggregate | None = None,
    progress: bool = False,
) -> Tuned:
    """Runs as much of the program in `dtype` as should keep unseen inputs within `budget`.

    The budget bounds the worst sample's `metric`, or with `aggregate="mean"`, which is the default
    for 8 bits, the mean. If nothing keeps it, this warns and gives the best that it found; see
    `Tuned.meets_budget`.
    """
    if dtype not in DTYPES:
        raise XpirError(
            f"cannot tune to '{dtype}'{suggestion(dtype, DTYPES)}; choose from {listing(DTYPES)}"
        )
    is_quantized = dtype in ENCODINGS
    aggregated([0.0], aggregate := aggregate or ("mean" if is_quantized else "worst"))
    if not 0 < budget < math.inf:
        raise XpirError(f"the budget must be a number above 0, such as 0.01, not {budget}")
    if is_lowered(program.module):
        raise XpirError("the program is lowered; tune it before lower-to-kernel")
    feeds = sample_list(samples)
    if is_quantized:
        program = prepared(program)
    wide = without_updates(
        program.apply(ToFloat32Pass()) if low_dtypes(program.module) else program
    )
    heads = [head.op_in(wide) for head in heads_of(wide)]
    emulator = None if is_quantized else Emulator(wide, dtype, heads, feeds[0])
    judge = Judge(wide, feeds, metric, aggregate, emulator and emulator.runner())
    baseline = Baseline(wide, feeds, judge.references, judge.metric, aggregate, is_quantized)
    scheme = SixteenBits(wide, emulator, judge) if emulator else EightBits(wide, dtype, judge)
    with tqdm(desc="tuning", unit="run", disable=not progress, leave=False) as bar:

        def on_trial(planned: int, error: float) -> None:
            bar.total = max(planned, bar.n + 1)
            bar.set_postfix_str(f"error {error:.2g}", refresh=False)
            bar.update()

        search = Search(scheme, judge, on_trial)
        choice = search.run(budget)

    reasons, copy = scheme.reasons(choice.low, search.avoided), program.apply()
    if isinstance(scheme, EightBits):
        finish, choice = choose_finish(scheme, judge, choice, budget)
        recipe = scheme.recipe(choice.low, reasons, finish)
        copy = replayed(recipe, program)
        measured = baseline.measure(copy, scheme.exact_runs(copy, len(feeds)))
    else:
        names = op_names(wide.module)
        kept = {names[op]: reasons[op] for op in scheme.emulator.capable if op not in choice.low}
        recipe = Recipe.of(wide.module, dtype, kept)
        recipe.apply(copy.module, copy.parameters)
        known = judge.of_samples(search.errors_as_written(choice.low))
        measured = baseline.measure(copy, [scheme.emulator.runner(choice.low)], known)
    held_out = [measured.errors[case] for case in judge.held_out if choice.was_held_out]
    tuned = Tuned(
        copy,
        budget,
        measured,
        max(choice.bound, measured.error),
        judge.support,
        aggregated(held_out, aggregate) if held_out else None,
        recipe,
        islands_of(wide, reasons),
        baseline,
        lambda: (
            None
            if isinstance(scheme, EightBits)
            else BlockLists.of(scheme, judge, choice.low, budget)
        ),
        lambda: map(scheme.program, search.frontier(_TRADE_OFF_STEPS)),
        lambda: _usual_choices(scheme, wide, dtype),
    )
    if not tuned.meets_budget:
        warnings.warn(tuned.verdict(), XpirWarning, stacklevel=2)
    return tuned


def _usual_choices(
    scheme: EightBits | SixteenBits, wide: Program, dtype: DType
) -> dict[str, Program]:
    if isinstance(scheme, EightBits):
        return {"float32": wide, "every layer": scheme.program(scheme.model.ops)}
    pipelines = {
        "float32": "",
        "O1": f"auto-cast{{level=O1 dtype={dtype}}}",
        "O2": f"auto-cast{{level=O2 dtype={dtype}}}",
        "Paddle Inference": f"convert-to-mixed-precision{{dtype={dtype} let_overflow=true}}",
    }
    return {name: quietly(wide, pipeline) for name, pipeline in pipelines.items()}


def islands_of(program: Program, reasons: Mapping[Operation, str]) -> list[Island]:
    groups, names = DisjointSet(list(reasons)), op_names(program.module)
    for op in reasons:
        for source in (p for value in op.operands for p in producers(value) if p in reasons):
            groups.union(op, source)
    islands: dict[Operation, Island] = {}
    for _, op in computing_ops(program.module):
        if op in reasons:
            islands.setdefault(groups.find(op), {})[Place.of(op, names[op])] = reasons[op]
    return list(islands.values())
