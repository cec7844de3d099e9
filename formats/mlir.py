"""MLIR text, and the manifest by which it names its weights."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import StringIO
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, DictionaryAttr, IntegerType, ModuleOp
from xdsl.ir import Operation, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer

from xpir.dialects import load_dialects
from xpir.dialects.analysis.verifier import InvalidProgram, verify
from xpir.dialects.core.attributes import I64, STR, STRS
from xpir.dialects.core.limits import MAX_LITERAL, MAX_NESTING, check_op_count, past
from xpir.dialects.core.locations import Location, suggest_name
from xpir.dialects.core.op import OPS
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, suggestion
from xpir.formats import weights

FORMAT_VERSION = 1
_FORMAT, _WEIGHTS = "xpir.format", "xpir.weights"


@dataclass(frozen=True)
class Manifest:
    """The tensors in a weights file. The digest finds the file, so it may be renamed or moved."""

    names: tuple[str, ...]
    digest: str

    @staticmethod
    def of(module: ModuleOp) -> Manifest | None:
        if (entry := module.attributes.get(_WEIGHTS)) is None:
            return None
        fields = entry.data if isinstance(entry, DictionaryAttr) else {}
        names, digest = fields.get("names"), fields.get("digest")
        if names is None or digest is None or not STRS.holds(names) or not STR.holds(digest):
            raise XpirError(f"'{_WEIGHTS}' must hold 'names' and 'digest'; undo the edit to it")
        return Manifest(STRS.read(names), STR.read(digest))

    @staticmethod
    def for_weights(names: Iterable[str], tensors_digest: str) -> Manifest:
        """The digest covers the names too, so that editing them cannot swap two tensors."""
        names = tuple(names)
        digest = hashlib.sha256("\n".join([tensors_digest, *names]).encode()).hexdigest()
        return Manifest(names, f"{tensors_digest}:{digest[:16]}")

    def describes(self, arrays: Sequence[Array]) -> bool:
        return self == Manifest.for_weights(self.names, weights.digest(arrays))

    def attach(self, module: ModuleOp) -> None:
        module.attributes[_WEIGHTS] = DictionaryAttr(
            {"digest": STR.encode(self.digest), "names": STRS.encode(self.names)}
        )

    @staticmethod
    def detach(module: ModuleOp) -> None:
        module.attributes.pop(_WEIGHTS, None)


class _Lexer(MLIRLexer):
    # xDSL's own pattern takes exponential time on a string whose closing quote is missing.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


class _Parser(Parser):
    """Remembers types and each op's line, and reads text that is not ASCII as text."""

    _TENSOR = re.compile(r"tensor<[\w?]+>")

    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, "", name)
        self._parser_state = ParserState(_Lexer(Input(text, name)))
        self.lines: dict[Operation, int] = {}
        self._text, self._name = text, name
        self._position, self._line = 0, 1
        self._types: dict[str, TypeAttribute] = {}
        self._depth = 0
        self._alias_lengths: dict[str, int] = {}
        self._dense_elements = 0

    def parse_optional_type(self) -> TypeAttribute | None:
        if not (match := self._TENSOR.match(self._text, self.pos)):
            return super().parse_optional_type()
        if (type := self._types.get(match[0])) is None:
            type = self._types[match[0]] = super().parse_optional_type()  # pyright: ignore
        else:
            self._resume_from(match.end())
        return type

    def parse_optional_str_literal(self) -> str | None:
        if (text := super().parse_optional_str_literal()) is not None:
            return text
        raw = self.parse_optional_bytes_literal()
        return None if raw is None else raw.decode(errors="replace")

    def parse_operation(self) -> Operation:
        self._line += self._text.count("\n", self._position, self.pos)
        self._position, line = self.pos, self._line
        if self._depth > MAX_NESTING + 1:  # the module is a level too
            self.raise_error(f"this op is nested {past(MAX_NESTING, 'deep')}")
        self._depth += 1
        op = super().parse_operation()
        self._depth -= 1
        self.lines[op] = line
        if op.location is UNKNOWN_LOC and not isinstance(op, ModuleOp):  # not even loc(unknown)
            op.location = Location(file=self._name, line=line).location()
        arguments = [a for region in op.regions for block in region.blocks for a in block.args]
        for value in (*op.results, *arguments):
            suggest_name(value, value.name_hint or "")
        return op

    # A few characters can ask xDSL for gigabytes in the next three places.

    def _parse_alias_def(self) -> None:
        start = self.pos
        super()._parse_alias_def()
        name, *used = re.findall(r"[#!][\w$.-]+", self._text[start : self.pos])
        length = self.pos - start + sum(self._alias_lengths.get(alias, 0) for alias in used)
        if length > MAX_LITERAL:
            self.raise_error(f"{name} expands to {past(MAX_LITERAL, 'characters')}", start)
        self._alias_lengths[name] = length

    def _parse_dense_literal_type(self) -> Any:
        type = super()._parse_dense_literal_type()
        self._dense_elements += math.prod(type.get_shape())
        if self._dense_elements > MAX_LITERAL:
            self.raise_error(f"the dense attributes have {past(MAX_LITERAL, 'elements')}")
        return type

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        type = super()._parse_optional_integer_or_float_type()
        if isinstance(type, IntegerType) and type.bitwidth > 64:
            self.raise_error(f"{type} has {past(64, 'bits')}")
        return type

    def _get_op_by_name(self, name: str) -> type[Operation]:
        if not self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack):
            self.raise_error(f"unknown op {name}{suggestion(name, OPS)}")
        return super()._get_op_by_name(name)


def parse(
    text: str, name: str, *, check: bool = True, allow_unregistered: bool = False
) -> ModuleOp:
    check_op_count(
        sum(text.count(d) - text.count(f"!{d}") for d in ("pd_op.", "pd_builtin.")), name
    )
    context = Context(allow_unregistered)
    load_dialects(context)
    try:
        parser = _Parser(context, text, name)
        module = parser.parse_module()
    except ParseError as error:
        _, line, column = error.span.get_location()
        raise XpirError(f"{name}:{line}:{column}: {error.msg}") from None
    except RecursionError:
        raise XpirError(f"{name} is nested too deeply") from None
    except (VerifyException, ValueError, OverflowError) as error:
        raise XpirError(f"{name}: {error}") from None
    version = module.attributes.pop(_FORMAT, None)
    if version is not None and not I64.holds(version):
        raise XpirError(f"{name}: '{_FORMAT}' must be an integer, not {version}")
    if version is not None and I64.read(version) > FORMAT_VERSION:
        raise XpirError(f"{name} has format {version}, which is newer than this xpir; upgrade it")
    try:
        if check:
            verify(module)
    except InvalidProgram as error:
        place = f"{name}:{parser.lines.get(error.op, 1)}"
        raise XpirError(f"{place}: {str(error).replace(f' (at {place})', '')}") from None
    return module


def to_text(module: ModuleOp, *, generic: bool = False, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"


def to_stored_text(module: ModuleOp, manifest: Manifest | None, *, generic: bool = False) -> str:
    """The text of a saved program: with its format version, its manifest and its locations."""
    stored = module.clone()
    stored.attributes = {_FORMAT: I64.encode(FORMAT_VERSION)} | stored.attributes
    if manifest:
        manifest.attach(stored)
    return to_text(stored, generic=generic, locations=True)
