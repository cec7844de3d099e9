"""What a file format is, and the list of them. `xpir.file_formats` defines the built-in ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.core.types import Array
from xpir.errors import XpirError, listing, suggestion
from xpir.formats import sniffing, text, weights
from xpir.formats.atomic import Files


@dataclass(frozen=True)
class Source:
    """The bytes of a program that is being read."""

    data: bytes
    name: str
    path: Path | None = None
    """The file beside which its weights are, if there is one."""
    parsing: Mapping[str, bool] = field(default_factory=dict[str, bool])
    """Options for the parser of MLIR text."""

    @cached_property
    def text(self) -> str:
        return text.decode(self.data, self.name)

    @cached_property
    def head(self) -> str:
        """The start as text, even of a binary file."""
        return text.decode(self.data[: sniffing.HEAD], self.name, errors="replace")


@dataclass(frozen=True)
class Contents:
    """What a format reads and writes."""

    module: ModuleOp
    weights: Mapping[str, Array] = field(default_factory=dict[str, Array])
    why_no_weights: str | None = None
    """Where to put the weights, if the module has parameters and they are missing."""

    @cached_property
    def digest(self) -> str:
        return weights.digest(self.weights.values())


class SaveOption(NamedTuple):
    """A keyword of `Program.save`. One with a `metavar` is also a flag of the commands."""

    name: str
    type: Callable[[str], Any] = str
    metavar: str | None = None
    help: str = ""


class Format:
    """A format that is only read has no `suffix`; one that is only written is not `readable`.

    A method imports the translation that it needs, so an unused format costs nothing at start-up.
    """

    title: ClassVar[str]
    suffix: ClassVar[str | None] = None
    readable: ClassVar[bool] = True
    needs_weights: ClassVar[bool] = True
    """If not, a program whose weights are missing is still written."""
    options: ClassVar[tuple[SaveOption, ...]] = ()

    def detects(self, source: Source) -> bool:
        """Whether the content shows this format. Formats are asked in order of registration."""
        return False

    def holds_program(self, path: Path) -> bool:
        """Whether a file, among the others in its folder, is a program in this format."""
        return path.suffix.lower() == self.suffix

    def describe(self, source: Source) -> str:
        """The format and version of a source that has been read without error."""
        return self.title

    def read(self, source: Source) -> Contents:
        raise NotImplementedError

    def write(self, contents: Contents, path: Path, *args: Any, **kwargs: Any) -> Files:
        """The files to write, `path` among them. The caller writes all of them or none.

        It is given the weights in order of name, and those of its `options` that the user set.
        """
        raise NotImplementedError


FORMATS: list[Format] = []

FormatT = TypeVar("FormatT", bound=Format)


def register(format: type[FormatT]) -> type[FormatT]:
    FORMATS.append(format())
    return format


def by_suffix() -> dict[str, Format]:
    return {format.suffix: format for format in FORMATS if format.suffix}


def readable_suffixes() -> list[str]:
    return [suffix for suffix, format in by_suffix().items() if format.readable]


def save_options() -> dict[str, SaveOption]:
    return {option.name: option for format in FORMATS for option in format.options}


def format_of(source: Source) -> Format:
    """Goes by content where it can, as files get renamed. Anything else is taken for MLIR text."""
    path = Path(source.name)
    sniffing.refuse_if_no_program(source.data, path)
    named = by_suffix().get(path.suffix.lower(), by_suffix()[".mlir"])
    if not named.readable:
        raise XpirError(
            f"{path} is {named.title}, which xpir only writes; give the model that it was made from"
        )
    return next((format for format in FORMATS if format.detects(source)), named)


def format_to_write(path: Path, options: Mapping[str, Any]) -> Format:
    """The format that the suffix names, which must take all of the options."""
    formats = by_suffix()
    if path.suffix not in formats:
        raise XpirError(f"cannot tell what to write to {path}; name it {listing(formats)}")
    for name in options:
        takers = [s for s, format in formats.items() if name in (o.name for o in format.options)]
        if not takers:
            raise XpirError(f"saving has no option '{name}'{suggestion(name, save_options())}")
        if path.suffix not in takers:
            raise XpirError(f"'{name}' is for {listing(takers)}; leave it out for {path.name}")
    return formats[path.suffix]
