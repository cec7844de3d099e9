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


def report(stats: OpStats) -> None:
    for collector in _collectors.get():
        collector.add(stats)
