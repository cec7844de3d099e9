"""Where an op came from, kept as its location: `loc("y = /block/conv2d"("net.py":12:0))`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue

from xpir.dialects.core.attributes import string_attr

_NO_SOURCE = NoneAttr()
_UNSPELLABLE = re.compile(r"[^A-Za-z0-9_.]+")
_BEFORE_NUMBER = re.compile(r"_+(?=\d+$)")
_NUMBERS = re.compile(r"(_\d+)+$")


@dataclass(frozen=True)
class Location:
    values: tuple[str, ...] = ()
    """What the source program called the op's results."""
    scope: str = ""
    """The name scope or layer path, ending in a slash."""
    legacy_op: str = ""
    file: str = ""
    line: int = 0

    @staticmethod
    def of(location: Attribute) -> Location:
        label = ""
        if isinstance(location, NameLoc):
            label, location = location.desc.data, location.location
        values, _, path = label.rpartition(" = ")
        scope, slash, legacy_op = path.rpartition("/")
        source = ("", 0)
        if isinstance(location, FileLineColLoc):
            source = (location.filename.data, location.line.data)
        return Location(
            tuple(values.split(", ")) if values else (), scope + slash, legacy_op, *source
        )

    def location(self) -> LocationAttr:
        label = self.scope + self.legacy_op
        if self.values:
            label = f"{', '.join(self.values)} = {label}"
        source = None
        if self.file:
            source = _source_line(self.file, self.line)
        return named_location(label, source) if label else source or UNKNOWN_LOC

    def __str__(self) -> str:
        parts = [
            self.legacy_op,
            self.values and f"'{self.values[0]}'",
            self.scope and f"in {self.scope}",
            self.file and f"at {self.file}:{self.line}",
        ]
        return " ".join(part for part in parts if part)


@lru_cache(maxsize=256)
def _source_line(file: str, line: int) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(0))


def named_location(label: str, source: FileLineColLoc | None = None) -> NameLoc:
    """`NameLoc(label, source)`, without the checks that take longer than making the op."""
    location = object.__new__(NameLoc)
    object.__setattr__(location, "desc", string_attr(label))
    object.__setattr__(location, "location", source or _NO_SOURCE)
    return location


def describe(op: Operation) -> str:
    """The op and its place, for a message."""
    if origin := str(Location.of(op.location)):
        return f"{op.name} ({origin})"
    if op.parent is None:
        return op.name
    return f"{op.name} (op {op.parent.get_operation_index(op)} of its block)"


def suggest_name(value: SSAValue, name: str) -> None:
    """Names a value in the text. The printer numbers repeats, so a name never ends in `_1`."""
    hint = _UNSPELLABLE.sub("_", name)
    if hint[-1:].isdigit():
        hint = _NUMBERS.sub("", _BEFORE_NUMBER.sub("", hint))
    value._name = hint if hint[:1].isalpha() or hint[:1] == "_" else None  # valid, so not checked
