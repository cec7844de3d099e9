"""xDSL's parser of MLIR text, with limits on what it accepts and shortcuts for what repeats."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FileLineColLoc,
    IntegerType,
    LocationAttr,
    ModuleOp,
    UnknownLoc,
)
from xdsl.ir import Operation, SSAValue, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

from xpir.dialects import BUILT_IN_OPS
from xpir.dialects.analysis.verifier import verify_op
from xpir.dialects.core.attributes import STR
from xpir.dialects.core.limits import MAX_LITERAL, MAX_NESTING, past
from xpir.dialects.core.locations import Location, named_location, suggest_name
from xpir.dialects.core.modules import complete
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import InvalidOp, to_ir, view_of
from xpir.errors import suggestion

_STATED_UNKNOWN = UnknownLoc()
_TEXT = r"[ !#-\[\]-~]+"
"""What a string literal holds if it is ASCII and has no escapes."""
_NAME = r"(?:\d+|[A-Za-z_][\w.]*)"


class _Lexer(MLIRLexer):
    # xDSL's own pattern takes exponential time on a string whose closing quote is missing.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    _COMMON_TOKEN = re.compile(
        r"""\s*+(?:
            (?P<BARE_IDENT>[A-Za-z_][\w$.]*) | (?P<PERCENT_IDENT>%(?:\d+|[A-Za-z$._-][\w$.-]*))
            | (?P<STRING_LIT>"[ !#-\[\]-~]*")
            | (?P<L_PAREN>\() | (?P<R_PAREN>\)) | (?P<COMMA>,) | (?P<EQUAL>=) | (?P<COLON>:)
        )""",
        re.ASCII | re.VERBOSE,
    )

    def lex(self) -> MLIRToken:
        if (match := self._COMMON_TOKEN.match(self.input.content, self.pos)) is None:
            return super().lex()
        kind = str(match.lastgroup)
        start, self.pos = match.span(kind)
        return Token(MLIRTokenKind[kind], Span(start, self.pos, self.input))


class TextParser(Parser):
    """Remembers types and each op's line, and reads text that is not ASCII as text."""

    _TENSOR = re.compile(r"tensor<[\w?]+>")
    _LOCATION = re.compile(
        rf'loc\((?:unknown|"({_TEXT})"(\("(?:[^"\\\n]|\\.)*+":[0-9]+:[0-9]+\))?)\)'
    )
    _OPERAND = re.compile(r"%([\w$.-]+)")
    _PLAIN_OP = re.compile(
        rf"""(?P<results>%{_NAME}(?:,\ %{_NAME})*)\ =\ (?P<call>
            (?: pd_builtin\.parameter\(parameter_name\ =\ "(?P<parameter>{_TEXT})"
                | [\w.]+\( )
            (?:[-\w$.%,\ =\[\]]|"[\w.:]*")*+\)\ :\ tensor<[\w?]+>
        )(?=\ loc\()""",
        re.ASCII | re.VERBOSE,
    )

    def __init__(self, context: Context, text: str, name: str, check: bool = True) -> None:
        super().__init__(context, "", name)
        self._parser_state = ParserState(_Lexer(Input(text, name)))
        self.lines: dict[Operation, int] = {}
        self._text, self._name, self._check = text, name, check
        self._position, self._line = 0, 1
        self._types: dict[str, TypeAttribute] = {}
        self._plain_ops: dict[str, PdOp] = {}
        """An earlier op for each text, less the names of its values and its parameter."""
        self._sources: dict[str, FileLineColLoc] = {}
        self._depth = 0
        self._alias_lengths: dict[str, int] = {}
        self._dense_elements = 0

    def parse_optional_type(self) -> TypeAttribute | None:
        if not (match := self._TENSOR.match(self._text, self.pos)):
            return super().parse_optional_type()
        if (type := self._types.get(match[0])) is None:
            type = self._types[match[0]] = _shared(super().parse_optional_type())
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
        op = self._parse_plain_op() or super().parse_operation()
        self._depth -= 1
        self.lines[op] = line
        if op.location is UNKNOWN_LOC and not isinstance(op, ModuleOp):  # not even loc(unknown)
            op.location = Location(file=self._name, line=line).location()
        arguments = [a for region in op.regions for block in region.blocks for a in block.args]
        for value in (*op.results, *arguments):
            if name := value.name_hint:
                suggest_name(value, name)
        if self._check and _has_elements(type(op)):  # a later op's type may be inferred from them
            verify_op(op)
        return op

    def _parse_plain_op(self) -> Operation | None:
        """Layers repeat, so most lines differ from an earlier one only in their values."""
        if not (match := self._PLAIN_OP.match(self._text, self.pos)):
            return None
        results, call = self._OPERAND.findall(match["results"]), match["call"]
        if parameter := match["parameter"]:
            call = call.replace(f'"{parameter}"', "<name>", 1)
        named = [self.ssa_values.get(name) for name in self._OPERAND.findall(call)]
        if not all(named):
            return None
        operands = [values[0] for values in named if values]
        if (like := self._plain_ops.get(form := self._OPERAND.sub("%", call))) is None:
            op = super().parse_operation()
            if isinstance(op, PdOp) and _reads_as_written(op, operands):
                self._plain_ops[form] = op
            return op
        op = like.adaptor(operands, like.properties.copy())
        if parameter:
            op.properties["parameter_name"] = STR.encode(parameter)
        try:  # the text states only the first type
            others = op.ir_types()[1:] if len(like.results) > 1 else ()
        except InvalidOp:
            return None
        if len(results) != 1 + len(others):
            return None
        complete(op, [like.results[0].type, *others])
        span = self._current_token.span
        self._resume_from(match.end())
        op.location = self.parse_optional_location() or UNKNOWN_LOC
        for name, value in zip(results, op.results, strict=True):
            self._register_ssa_definition(name, [value], span)
        return op

    def parse_optional_location(self) -> LocationAttr | None:
        if not (match := self._LOCATION.match(self._text, self.pos)):
            return super().parse_optional_location()
        label, source = match.groups()
        if source and source not in self._sources:
            location: Any = super().parse_optional_location()
            self._sources[source] = location.location
            return location
        self._resume_from(match.end())
        return named_location(label, self._sources.get(source)) if label else _STATED_UNKNOWN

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


def _has_elements(op_class: type[Operation]) -> bool:
    return getattr(op_class, "fold_elements", PdOp.fold_elements) is not PdOp.fold_elements


def _shared(type: Any) -> Any:
    """The very object that inference gives for the type, so that the two compare at once."""
    try:
        return to_ir(view_of(type))
    except InvalidOp:  # the verifier says so, with the op's place
        return type


def _reads_as_written(op: PdOp, operands: Sequence[SSAValue]) -> bool:
    """Whether its text alone says what it is, and has the operands in their order."""
    is_variadic = any(field.variadic for field in op.signature.results)
    is_in_order = list(op.operands) == operands and len(set(operands)) == len(operands)
    return not is_variadic and is_in_order and op.name in BUILT_IN_OPS
