"""The custom syntax that all ops share. It reads like a Python call:

    %y = pd_op.conv2d(%x, %w, strides = [2, 2]) : tensor<?x8x16x16xf32>

Optional operands go by name, and attributes that have their default are left out. Result types
may be left out from the right, and are then inferred.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.ir import Attribute, Region, SSAValue

from xpir.dialects.core.fields import Form
from xpir.dialects.core.types import InvalidOp, format_type, type_of

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

    from xpir.dialects.core.op import PdOp

OpT = TypeVar("OpT", bound="PdOp")

_NON_FINITE = {"inf": math.inf, "nan": math.nan}


def print_op(op: PdOp, printer: Printer) -> None:
    print_arguments(op, printer)
    printer.print_op_attributes(op.attributes)
    print_result_types(op, printer)
    for field, region in zip(op.signature.regions, op.regions, strict=True):
        printer.print_string(f" {field.name} ")
        printer.print_region(region)


def print_arguments(op: PdOp, printer: Printer) -> None:
    operands = sorted(
        zip(op.operand_fields(), op.operands, strict=True), key=lambda pair: pair[0].optional
    )
    printer.print_string("(")
    for index, (field, value) in enumerate(operands):
        if prefix := (", " if index else "") + (f"{field.name} = " if field.optional else ""):
            printer.print_string(prefix)
        printer.print_ssa_value(value)
    attributes = [
        f"{field.ir_name} = {field.kind.format(value)}"
        for field in op.signature.attributes
        if repr(value := field.read(op)) != repr(field.default)
    ]
    printer.print_string((", " if operands and attributes else "") + ", ".join(attributes) + ")")


def print_result_types(op: PdOp, printer: Printer) -> None:
    """Leaves out the by-products that nothing uses, such as a norm's statistics."""
    types = [type_of(result) for result in op.results]
    if len(types) > 1 and not op.results[-1].uses:
        try:
            inferred = op.infer_types()
        except InvalidOp:
            inferred = ()
        while 1 < len(types) <= len(inferred):
            last = len(types) - 1
            if op.results[last].uses or types[last] != inferred[last]:
                break
            types.pop()
    if types:
        printer.print_string(" : " + ", ".join(map(format_type, types)))


def parse_op(op_class: type[OpT], parser: Parser) -> OpT:
    start = parser.pos
    operands, properties = parse_arguments(op_class, parser)
    attributes = parser.parse_optional_attr_dict()
    stated = parse_result_types(parser)
    regions: list[Region] = []
    for field in op_class.signature.regions:
        parser.parse_keyword(field.name)
        regions.append(parser.parse_region())
    stand_in = op_class.adaptor(operands, properties, regions=regions)
    return op_class.create(
        operands=operands,
        result_types=complete_types(stand_in, stated, parser, start),
        properties=properties,
        attributes=attributes,
        regions=regions,
    )


def parse_arguments(
    op_class: type[PdOp], parser: Parser
) -> tuple[list[SSAValue], dict[str, Attribute]]:
    start, signature = parser.pos, op_class.signature
    field_names = {field.ir_name: field.name for field in signature.attributes}
    operand_names = {field.name for field in signature.operands}
    positional: list[SSAValue] = []
    named: dict[str, Any] = {}

    def parse_argument() -> None:
        if (value := _parse_optional_value(parser)) is not None:
            positional.append(value)
            return
        name = parser.expect(parser.parse_optional_identifier, "expected %value or name = value")
        parser.parse_punctuation("=")
        if (name := field_names.get(name, name)) in named:
            parser.raise_error(f"'{name}' is given twice")
        if name in operand_names:
            named[name] = parser.expect(lambda: _parse_optional_value(parser), "expected %value")
        else:
            named[name] = _parse_literal(parser)

    parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
    for field in signature.operands:
        if field.form is Form.VARIADIC:
            named[field.name], positional = positional, []
        elif positional and not field.optional and field.name not in named:
            named[field.name] = positional.pop(0)
    if positional:
        names = ", ".join(f.name + " = ..." * f.optional for f in signature.operands)
        parser.raise_error(f"too many operands: {op_class.name} takes ({names})", start)
    try:
        return op_class.pack((), named)
    except InvalidOp as error:
        parser.raise_error(str(error), start)


def parse_result_types(parser: Parser) -> list[Attribute]:
    if parser.parse_optional_punctuation(":") is None:
        return []
    return list(parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type))


def complete_types(
    op: PdOp, stated: list[Attribute], parser: Parser, start: int
) -> list[Attribute]:
    fields = op.signature.results
    if len(stated) >= len(fields) and not any(field.variadic for field in fields):
        return stated
    try:
        op.verify_regions()
        return [*stated, *op.ir_types()[len(stated) :]]
    except InvalidOp as error:
        parser.raise_error(str(error), start)


def _parse_optional_value(parser: Parser) -> SSAValue | None:
    if (operand := parser.parse_optional_unresolved_operand()) is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"{operand.span.text} is not defined before this use", operand.span)
    return values[operand.index]


def _parse_literal(parser: Parser) -> Any:
    """Any attribute value; the attribute's kind then accepts or rejects it."""
    if parser.parse_optional_punctuation("-"):
        number = parser.parse_optional_number()
        if number is None:
            number = _NON_FINITE[parser.parse_keyword_in(_NON_FINITE)]
        return -number
    if (number := parser.parse_optional_number()) is not None:
        return number
    if (word := parser.parse_optional_identifier()) is not None:
        return {"true": True, "false": False, **_NON_FINITE}.get(word, word)
    if (text := parser.parse_optional_str_literal()) is not None:
        return text
    if (raw := parser.parse_optional_bytes_literal()) is not None:
        return raw.decode(errors="replace")
    entries = parser.parse_optional_comma_separated_list(
        parser.Delimiter.BRACES, lambda: _parse_entry(parser)
    )
    if entries is not None:
        return dict(entries)
    return parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: _parse_literal(parser)
    )


def _parse_entry(parser: Parser) -> tuple[str, Any]:
    key = parser.parse_optional_identifier() or _parse_literal(parser)
    if not isinstance(key, str):
        parser.raise_error("expected name = value")
    parser.parse_punctuation("=")
    return key, _parse_literal(parser)
