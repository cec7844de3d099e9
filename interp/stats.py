"""Counts of executed kernels, by op and element type."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_COLUMNS = ("float16", "bfloat16", "float32")


class OpStats(dict[str, Counter[str]]):
    """`stats["pd_op.conv2d"]["float16"]` is a number of calls. It prints as a table."""

    def __missing__(self, name: str) -> Counter[str]:
        return Counter()

    def add(self, other: "OpStats", times: int = 1) -> None:
        for name, calls in other.items():
            if (ours := self.get(name)) is None:  # making a Counter is slow, and every run adds
                ours = self[name] = Counter()
            for dtype, count in calls.items():
                ours[dtype] += count * times

    def __str__(self) -> str:
        rows = [(name, _row(calls)) for name, calls in sorted(self.items())]
        rows.append(("total", _row(sum(self.values(), Counter[str]()))))
        width = max(len(name) for name, _ in rows)
        return "\n".join(
            name.ljust(width) + "".join(f"{cell:>10}" for cell in cells)
            for name, cells in [("op", (*_COLUMNS, "other")), *rows]
        )


def _row(calls: Counter[str]) -> list[int]:
    named = [calls[dtype] for dtype in _COLUMNS]
    return [*named, calls.total() - sum(named)]


class Tally:
    """The stats of an executor's runs. Runs that return the same object are added up later."""

    def __init__(self) -> None:
        self._total, self._is_watched = OpStats(), False
        self._latest, self._repeats = OpStats(), 0

    def count(self, run: OpStats) -> None:
        if run is not self._latest:
            self._settle()
            self._latest = run
        self._repeats += 1
        if self._is_watched:
            self._settle()
        for collector in _collectors.get():
            collector.add(run)

    def total(self) -> OpStats:
        """Whoever keeps it sees it grow with each run."""
        self._is_watched = True
        self._settle()
        return self._total

    def latest(self) -> OpStats:
        (copy := OpStats()).add(self._latest)
        return copy

    def _settle(self) -> None:
        repeats, self._repeats = self._repeats, 0
        if repeats:
            self._total.add(self._latest, repeats)


_collectors: ContextVar[tuple[OpStats, ...]] = ContextVar("collectors", default=())


@contextmanager
def collect_op_stats() -> Iterator[OpStats]:
    """Counts the kernels that any executor runs inside the `with` block, on this thread."""
    stats = OpStats()
    token = _collectors.set((*_collectors.get(), stats))
    try:
        yield stats
    finally:
        _collectors.reset(token)
