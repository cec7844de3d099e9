"""What a choice of precision costs and gives, measured by running the program."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, Array
from xpir.errors import XpirError
from xpir.interp.binding import Call
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.core.value_names import computing_ops, is_float_cast
from xpir.precision import work
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.metrics import Metric
from xpir.precision.samples import Feeds, without_updates, worst_error
from xpir.program import Program


@dataclass(frozen=True)
class Footprint:
    error: float
    """On the worst sample."""
    low_compute: float
    """The share of the float multiply-adds and results that low ops compute."""
    low_ops: int
    float_ops: int
    casts: int
    weight_bytes: int


def percent(share: float) -> str:
    """Only the whole is 100%."""
    return f"{share if share == 1 else min(share, 0.999):.1%}"


def footprint(
    program: Program,
    samples: Sequence[Feeds],
    references: Sequence[Sequence[Array]],
    metric: Metric,
) -> Footprint:
    program = without_updates(program)
    ops = [op for _, op in computing_ops(program.module)]
    is_low: dict[Operation, bool] = {
        op: dtype in LOW_FLOATS
        for op in ops
        if op.operands and op.results and not is_float_cast(op)
        for dtype in dtypes_of(op.results[0])[:1]
        if "float" in dtype
    }
    done = Counter[bool]()

    def count(op: Operation, call: Call) -> Call:
        def counted(*operands: Any) -> Any:
            assert isinstance(op, PdOp)
            done[is_low[op]] += work.operations(op, operands, returned := call(*operands))
            return returned

        return counted if op in is_low else call

    executor = InstrumentedExecutor(program, count)
    try:
        outputs = [executor.run(feeds) for feeds in samples]
    except XpirError:  # such as an index that rounding took out of range
        error = math.inf
    else:
        error = worst_error(metric, outputs, references)
    return Footprint(
        error,
        done[True] / max(done.total(), 1),
        sum(is_low.values()),
        len(is_low),
        sum(map(is_float_cast, ops)),
        sum(array.nbytes for array in program.parameters.values()),
    )
