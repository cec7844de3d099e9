"""Finds each op's share of the outputs' error, by running it low with all others in float32."""

import math
from collections.abc import Sequence
from functools import cache

from xdsl.ir import Operation

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS
from xpir.errors import XpirError
from xpir.passes.core.value_names import op_names
from xpir.precision.causes import Cause
from xpir.precision.diagnosis import Diagnosis, OpRecord
from xpir.precision.emulator import Emulator
from xpir.precision.gpu_kernels import half_kernel
from xpir.precision.instrumented import producers
from xpir.precision.limits import limits_of
from xpir.precision.metrics import Metric
from xpir.precision.samples import Feeds, worst_error
from xpir.precision.scheme import LowSet
from xpir.precision.search import halve
from xpir.program import Program

_RUNS = 40
_SUSPECTS = 24
_MINOR = 4
"""An op with this many times less error than the worst is not worth blaming."""


def attribute(
    diagnosis: Diagnosis, wide: Program, samples: Sequence[Feeds], metric: Metric
) -> None:
    """Fills in `alone` and `share`, and leaves a cause only with the ops that harm the outputs."""
    emulator, names = Emulator(wide, diagnosis.dtype, sample=samples[0]), op_names(wide.module)
    by_name = {each.place.name: each for each in diagnosis.ops if each.dtype in LOW_FLOATS}
    records: dict[Operation, OpRecord] = {
        op: by_name[names[op]] for op in emulator.capable if names[op] in by_name
    }
    references = list(emulator.run(samples, ()))

    @cache
    def measure(low: LowSet) -> float:
        try:
            return worst_error(metric, emulator.run(samples, low), references)
        except XpirError:  # such as an index that rounding took out of range
            return math.inf

    whole = measure(frozenset(records))
    if not whole or whole * _MINOR < min(diagnosis.error, 1.0):
        return  # the error comes from something else, such as the program's own casts
    for error, stretch in halve(list(records), measure, _RUNS, min(whole, 1.0) / 8):
        _spread(error, [records[op] for op in stretch])
        if len(stretch) == 1:
            records[stretch[0]].alone = error
    suspects = [op for op, record in records.items() if record.cause][:_SUSPECTS]
    suspects += sorted(records, key=lambda op: -records[op].share)[:3]
    for op in suspects:
        records[op].alone = records[op].share = measure(frozenset([op]))
    _normalize(list(records.values()))
    budget = diagnosis.budget
    _blame(records, diagnosis, budget / 2 if budget else limits_of(diagnosis.dtype).tolerance)


def _spread(error: float, stretch: Sequence[OpRecord]) -> None:
    """Within a stretch that was not cut further, the ops' own errors divide it."""
    owns = [min(record.own_error, 1.0) for record in stretch]
    for record, own in zip(stretch, owns, strict=True):
        part = own / math.hypot(*owns) if any(owns) else len(owns) ** -0.5
        record.share = error if len(stretch) == 1 else min(error, 1.0) * part


def _normalize(records: Sequence[OpRecord]) -> None:
    """Independent errors add as squares."""
    is_broken = any(record.share == math.inf for record in records)
    squares = [float(r.share == math.inf) if is_broken else r.share**2 for r in records]
    for record, square in zip(records, squares, strict=True):
        record.share = square / (sum(squares) or 1)


def _blame(records: dict[Operation, OpRecord], diagnosis: Diagnosis, harmless: float) -> None:
    finite = [r.alone for r in records.values() if r.alone and math.isfinite(r.alone)]
    least = max(harmless, min(max(finite, default=0.0), 0.1) / _MINOR)
    for record in records.values():
        if (record.alone or 0.0) <= least:
            record.cause = None
    # An op alone also rounds what it shares with its neighbours, which is their fault if any's.
    explained = {op for op, record in records.items() if record.cause}
    for op in sorted(records, key=lambda op: -records[op].share):
        record = records[op]
        if record.cause or (record.alone or 0.0) <= least:
            continue
        if explained.isdisjoint(_neighbours(op)):
            assert isinstance(op, PdOp)
            text = "the outputs are sensitive to the rounding of its operands and its result"
            if kernel := half_kernel(op, diagnosis.dtype):
                text += f", and {kernel.text(diagnosis.dtype)}"
            record.cause = Cause("sensitive", text)
        explained.add(op)


def _neighbours(op: Operation) -> list[Operation]:
    users = [use.operation for result in op.results for use in result.uses]
    return users + [source for value in op.operands for source in producers(value)]
