"""Times each step of a run as the executor really takes it: fused, compiled and in place."""

import json
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.ir import Operation

from xpir.dialects.core.locations import Location
from xpir.dialects.core.types import SPELLING, Array
from xpir.dialects.pd_kernel import FusedOp, KernelOp
from xpir.executor import Executor
from xpir.formats import overwriting
from xpir.interp.routine import Step
from xpir.runner import Runner

WARM_UP, RUNS = 5, 5


class Span(NamedTuple):
    op: Operation
    start: int
    duration: int
    own: int
    """Without the steps inside a loop or branch. All three are in nanoseconds."""


class Profiler(Executor):
    def profile(self, feeds: Mapping[str, Array]) -> list[Span]:
        """The steps of `RUNS` runs, after enough others for the kernels to be compiled."""
        for _ in range(WARM_UP):
            self.run(feeds)
        while isinstance(self._runner, Runner) and self._runner.is_compiling:
            self.run(feeds)
        self._spans: list[Span] = []
        self._inner = 0
        for routine in self._plan._routines:  # pyright: ignore[reportPrivateUsage]
            routine.shortcut = None  # a replay has no steps to time
            routine.steps[:] = map(self._timed, routine.steps)
        for _ in range(RUNS):
            self.run(feeds)
        return self._spans

    def _timed(self, step: Step) -> Step:
        def call(*operands: Any) -> Any:
            outer, self._inner = self._inner, 0
            start = time.perf_counter_ns()
            result = step.call(*operands)
            duration = time.perf_counter_ns() - start
            self._spans.append(Span(step.op, start, duration, duration - self._inner))
            self._inner = outer + duration
            return result

        return step._replace(call=call)


def _kernels(op: Operation) -> list[KernelOp]:
    if isinstance(op, FusedOp):
        return list(op.kernels())
    return [op] if isinstance(op, KernelOp) else []


def _label(op: Operation) -> tuple[str, str]:
    """A step's ops, and their distinct kernel keys."""
    kernels = _kernels(op)
    names = [kernel.op_name.data for kernel in kernels] or [op.name]
    keys = (
        f"<{k.key.backend.data}, {k.key.layout.data}, {SPELLING[k.key.dtype]}>" for k in kernels
    )
    return "+".join(name.removeprefix("pd_op.") for name in names), " ".join(dict.fromkeys(keys))


def table(spans: list[Span]) -> str:
    """Means for one run, the costliest first."""
    labels = {op: _label(op) for op in {span.op for span in spans}}
    calls, times = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for span in spans:
        calls[labels[span.op]] += 1
        times[labels[span.op]] += span.own

    def cells(count: int, spent: int) -> str:
        return f"{spent / RUNS / 1e6:9.3f}{spent / max(times.total(), 1):8.1%}{count / RUNS:7g}"

    lines = [f"{'ms':>9}{'share':>8}{'calls':>7}  op and kernel key"]
    for label, spent in times.most_common():
        lines.append(f"{cells(calls[label], spent)}  {' '.join(label)}".rstrip())
    return "\n".join([*lines, f"{cells(calls.total(), times.total())}  total"])


def write_trace(path: Path, spans: list[Span]) -> None:
    """In Chrome's trace event format, whose unit is the microsecond."""
    zero = min((span.start for span in spans), default=0)

    def description(op: Operation) -> dict[str, Any]:
        name, key = _label(op)
        origin = str(Location.of(next(iter(_kernels(op)), op).location))
        results = [str(type) for type in op.result_types]
        return {"name": name, "args": {"key": key, "origin": origin, "results": results}}

    described = {op: description(op) for op in {span.op for span in spans}}
    events = [
        described[op]
        | {"ph": "X", "pid": 0, "tid": 0, "ts": (start - zero) / 1e3, "dur": took / 1e3}
        for op, start, took, _ in sorted(spans, key=lambda span: span.start)
    ]
    overwriting.write_beside_models({path: json.dumps({"traceEvents": events})})
