"""What a choice of precision costs and gives, measured by running the program."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, Array
from xpir.errors import XpirError
from xpir.interp.binding import Call
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.core.value_names import computing_ops, is_float_cast
from xpir.passes.quantize.matching import (
    has_quantized_input,
    has_quantized_weight,
    is_zero_point_shift,
)
from xpir.precision import work
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.metrics import Aggregate, Metric, aggregated
from xpir.precision.runs import Run, executor_for, is_random, on_one_blas_thread
from xpir.precision.samples import Feeds, sample_errors, without_updates
from xpir.precision.threads import Workers
from xpir.program import Program

_COUNTED_SAMPLES = 4
"""Work varies little between samples, and counting it is slow."""


@dataclass(frozen=True)
class Footprint:
    error: float
    """The worst or the mean of `errors`."""
    low_compute: float
    """The share of the float multiply-adds and results that low ops compute."""
    low_ops: int
    float_ops: int
    casts: int
    weight_bytes: int
    errors: tuple[float, ...] = field(default=(), repr=False)
    """For each sample."""
    seconds: float = 0.0
    """For one sample, by `work.COST_MODEL`."""


def percent(share: float) -> str:
    """Only the whole is 100%."""
    return f"{share if share == 1 else min(share, 0.999):.1%}"


@on_one_blas_thread
def footprint(
    program: Program,
    samples: Sequence[Feeds],
    references: Sequence[Sequence[Array]],
    metric: Metric,
    aggregate: Aggregate = "worst",
    layers_only: bool = False,
    runs: Sequence[Run] = (),
    known: Sequence[float] | None = None,
) -> Footprint:
    """With `layers_only`, as for 8 bits, only multiply-adds count, and low means quantized.

    Each of `runs` gives the program's outputs, and perhaps more, and has a thread of its own.
    `known` has the errors of those outputs, if they have been measured.
    """
    program = without_updates(program)
    ops = [op for _, op in computing_ops(program.module)]
    is_low: dict[Operation, bool] = {
        op: dtype in LOW_FLOATS
        for op in ops
        if op.operands and op.results and not is_float_cast(op)
        for dtype in dtypes_of(op.results[0])[:1]
        if "float" in dtype
    }
    if layers_only:
        is_low = {op: has_quantized_weight(op) for op in ops if work.has_products(op)}
    load = work.multiply_adds if layers_only else work.operations
    done, times = Counter[bool](), list[float]()

    def count(op: Operation, call: Call) -> Call:
        def counted(*operands: Any) -> Any:
            assert isinstance(op, PdOp)
            times.append(_seconds(op, operands, returned := call(*operands)))
            if op in is_low:
                done[is_low[op]] += load(op, operands, returned)
            return returned

        return counted

    counted = samples[:_COUNTED_SAMPLES]
    if _work_is_alike(program, counted):
        counted = counted[:1]
    outputs = _outputs([InstrumentedExecutor(program, count).run], counted)
    rest = samples[len(counted) :]
    if rest and is_random(program):  # the references have the draws of one executor
        deque(outputs, maxlen=0)
        outputs = _outputs([executor_for(program, samples).run], samples)
    elif rest and not known:
        outputs = chain(outputs, _outputs(runs or [executor_for(program, rest).run], rest))
    errors = [
        math.inf if got is None else sample_errors(metric, [got[: len(want)]], [want])[0]
        for got, want in zip(outputs, references, strict=False)
    ]
    errors += (known or [])[len(errors) :]
    return Footprint(
        aggregated(errors, aggregate),
        done[True] / max(done.total(), 1),
        sum(is_low.values()),
        len(is_low),
        sum(is_float_cast(op) or isinstance(op, pd_op.QuantizeLinearOp) for op in ops),
        sum(array.nbytes for array in program.parameters.values()),
        tuple(errors),
        math.fsum(times) / len(counted),
    )


def _work_is_alike(program: Program, samples: Sequence[Feeds]) -> bool:
    """Sizes that depend on the data, as a detector's do, make up too little of it to count."""
    shapes = {tuple(sorted((name, np.shape(a)) for name, a in each.items())) for each in samples}
    return len(shapes) == 1 and not any(op.regions for op in program.module.ops)


def _seconds(op: PdOp, operands: Sequence[Any], returned: Any) -> float:
    if isinstance(op, pd_op.DequantizeLinearOp) or is_zero_point_shift(op):
        return 0.0
    has_bytes = work.has_products(op) and has_quantized_weight(op) and has_quantized_input(op)
    return work.seconds(op, operands, returned, 1 if has_bytes else None)


def _outputs(runs: Sequence[Run], samples: Sequence[Feeds]) -> Iterator[list[Array] | None]:
    """`None` stands for a failed run, as when rounding takes an index out of range."""

    def attempt(run: Run, feeds: Feeds) -> list[Array] | None:
        try:
            return run(feeds)
        except XpirError:
            return None

    workers = Workers(len(runs))
    for start in range(0, len(samples), len(runs)):
        yield from workers.map(attempt, runs, samples[start : start + len(runs)])
