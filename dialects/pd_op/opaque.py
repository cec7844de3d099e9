"""An op that xpir does not know, kept so that it can be written back."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Self

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, StringAttr, i1
from xdsl.ir import Attribute, Region
from xdsl.irdl import traits_def

from xpir.dialects.builtin import StructuralOp
from xpir.dialects.core import syntax
from xpir.dialects.core.attributes import BOOL, SCALAR, STR, STRS, Kind, quote
from xpir.dialects.core.fields import attribute, variadic_operand, variadic_result
from xpir.dialects.core.op import require
from xpir.dialects.core.types import Type, format_type, type_of

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

__all__ = ["OpaqueOp"]


def _kind_of_leaf(value: Any) -> Kind[Any]:
    return BOOL if isinstance(value, bool) else STR if isinstance(value, str) else SCALAR


def _coerce(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {STR.coerce(key): _coerce(tree[key]) for key in sorted(tree)}
    if isinstance(tree, list | tuple):
        return [_coerce(item) for item in tree]
    return _kind_of_leaf(tree).coerce(tree)


def _build(tree: Any) -> Attribute:
    if isinstance(tree, dict):
        return DictionaryAttr({key: _build(item) for key, item in tree.items()})
    if isinstance(tree, list):
        return ArrayAttr(map(_build, tree))
    return _kind_of_leaf(tree).encode(tree)


def _read(tree: Any) -> Any:
    if isinstance(tree, DictionaryAttr):
        return {key: _read(item) for key, item in tree.data.items()}
    if isinstance(tree, ArrayAttr):
        return [_read(item) for item in tree.data]
    if isinstance(tree, IntegerAttr) and tree.type == i1:
        return BOOL.read(tree)
    return (STR if isinstance(tree, StringAttr) else SCALAR).read(tree)


def _spell(tree: Any) -> str:
    if isinstance(tree, dict):
        keys = [key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else quote(key) for key in tree]
        entries = (f"{key} = {_spell(item)}" for key, item in zip(keys, tree.values(), strict=True))
        return f"{{{', '.join(entries)}}}"
    if isinstance(tree, list):
        return f"[{', '.join(map(_spell, tree))}]"
    return _kind_of_leaf(tree).format(tree)


RECORD = Kind[dict[str, Any]]("record", lambda tree: _coerce(dict(tree)), _build, _read, _spell)
"""Nested records and lists of numbers, bools and strings."""


class OpaqueOp(StructuralOp):
    """An op that xpir cannot run, as its file states it. Passes neither merge nor remove it."""

    name = "pd_op.opaque"
    traits = traits_def()
    infers_locally = False
    inputs = variadic_operand()
    op_name = attribute(STR)
    format = attribute(STR, choices=("json", "legacy"))
    cause = attribute(STR, "unknown", choices=("unknown", "sequences", "lod", "operands"))
    holds = attribute(STRS, ())
    """The unknown ops in the legacy blocks that `details` keeps."""
    details = attribute(RECORD, {})
    """All else that the format needs; only that format's reader and writer look inside."""
    outputs = variadic_result()

    def infer(self, inputs: list[Type]) -> tuple[Type, ...]:
        return tuple(map(type_of, self.results))

    def verify_regions(self) -> None:
        require(all(len(r.blocks) == 1 for r in self.regions), "a region must have one block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, properties = syntax.parse_arguments(cls, parser)
        attributes = parser.parse_optional_attr_dict()
        types = syntax.parse_result_types(parser)
        regions: list[Region] = []
        while parser.parse_optional_keyword("body"):
            regions.append(parser.parse_region())
        return cls.create(
            operands=operands,
            result_types=types,
            properties=properties,
            attributes=attributes,
            regions=regions,
        )

    def print(self, printer: Printer) -> None:
        syntax.print_arguments(self, printer)
        printer.print_op_attributes(self.attributes)
        if self.results:
            printer.print_string(" : " + ", ".join(format_type(type_of(r)) for r in self.results))
        for region in self.regions:
            printer.print_string(" body ")
            printer.print_region(region)
