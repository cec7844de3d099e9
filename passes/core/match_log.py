"""Counts what each pattern rewrote, and remembers why it passed over the other ops."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from xdsl.ir import Operation

from xpir.dialects.core.locations import describe

_DECLINED = "rewrite() returned None"


@dataclass
class _Record:
    matches: int = 0
    misses: dict[Operation, str] = field(default_factory=dict[Operation, str])


class MatchLog(dict[type, _Record]):
    def __str__(self) -> str:
        lines: list[str] = []
        for pattern, record in self.items():
            by_reason: dict[str, list[Operation]] = {}
            for op, reason in record.misses.items():
                by_reason.setdefault(reason, []).append(op)
            counts = f"{record.matches} matched, {len(record.misses)} missed"
            lines.append(f"  {pattern.__name__}: {counts}")
            for reason, ops in by_reason.items():
                lines += [f"    {reason}", *(f"      {describe(op)}" for op in ops)]
        return "\n".join(lines) or "  it applied no patterns"


_current = ContextVar[MatchLog | None]("match_log", default=None)


@contextmanager
def recording() -> Iterator[MatchLog]:
    token = _current.set(log := MatchLog())
    try:
        yield log
    finally:
        _current.reset(token)


def _record(pattern: object) -> _Record | None:
    log = _current.get()
    return None if log is None else log.setdefault(type(pattern), _Record())


def note_patterns(patterns: Iterable[object]) -> None:
    """So that a pattern that meets no op of its class is listed too."""
    for pattern in patterns:
        _record(pattern)


def note_match(pattern: object, op: Operation) -> None:
    if record := _record(pattern):
        record.matches += 1
        record.misses.pop(op, None)


def note_miss(pattern: object, op: Operation, reason: str | None = None) -> None:
    if record := _record(pattern):
        record.misses[op] = reason or record.misses.get(op, _DECLINED)
