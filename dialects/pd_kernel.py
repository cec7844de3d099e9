"""The `pd_kernel` dialect: ops bound to the kernel that runs them.

%y = pd_kernel.launch <cpu, NCHW, f16> pd_op.conv2d(%x, %w) : tensor<1x8x4x4xf16>
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from functools import cache
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, ParametrizedAttribute, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import EffectInstance, MemoryEffect, RecursiveMemoryEffect, get_effects

from xpir.dialects.analysis import fusible
from xpir.dialects.core import syntax
from xpir.dialects.core.attributes import STR
from xpir.dialects.core.locations import describe
from xpir.dialects.core.modules import append, make, ops_of
from xpir.dialects.core.op import OPS, Numbers, OpClass, PdOp
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import DTYPE_OF, ELEMENT_TYPES, DType, InvalidOp
from xpir.dialects.pd_op import YieldOp
from xpir.errors import suggestion

if TYPE_CHECKING:
    from xdsl.parser import AttrParser, Parser
    from xdsl.printer import Printer

TRAINS, UNPACKED = "trains", "unpacked"
"""Unit attributes on a fused kernel. With the second, a filter is to be read where it lies."""


@irdl_attr_definition
class KeyAttr(ParametrizedAttribute):
    """What Paddle picks a kernel by: backend, layout and element type."""

    name = "pd_kernel.key"
    backend: StringAttr
    layout: StringAttr
    element_type: Attribute

    @staticmethod
    def of(op: PdOp) -> KeyAttr:
        return _key(op.kernel_layout(), op.kernel_dtype())

    @property
    def dtype(self) -> DType:
        return DTYPE_OF[self.element_type]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            backend = parser.parse_identifier()
            parser.parse_punctuation(",")
            layout = parser.parse_identifier()
            parser.parse_punctuation(",")
            return [StringAttr(backend), StringAttr(layout), parser.parse_type()]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.backend.data}, {self.layout.data}, {self.element_type}>")


@cache
def _key(layout: str, dtype: DType) -> KeyAttr:
    return KeyAttr(StringAttr("cpu"), StringAttr(layout), ELEMENT_TYPES[dtype])


def _entries(attribute: DictionaryAttr) -> dict[str, Attribute]:
    """xDSL's immutable dictionary is slow to read, so a plain one is kept on the attribute."""
    if (entries := attribute.__dict__.get("_xpir_entries")) is None:
        object.__setattr__(attribute, "_xpir_entries", entries := dict(attribute.data.items()))
    return entries


class _EffectsOfSource(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        assert isinstance(op, KernelOp)
        return set() if is_pure(source := op.source) else get_effects(source)


class _QuickOp(IRDLOperation, metaclass=OpClass):
    """Hashes, and answers `isinstance`, as quickly as a `PdOp`."""

    __hash__ = object.__hash__


@irdl_op_definition
class KernelOp(_QuickOp):
    """Runs the kernel that `key` picks for a `pd_op` op, with that op's operands and attributes."""

    name = "pd_kernel.launch"
    inputs = var_operand_def()
    outputs = var_result_def()
    op_name = prop_def(StringAttr)
    op_attributes = prop_def(DictionaryAttr)
    key = prop_def(KeyAttr)
    traits = traits_def(_EffectsOfSource())

    @classmethod
    def of(
        cls, op: PdOp, key: KeyAttr, result_types: Sequence[Attribute] | None = None
    ) -> KernelOp:
        return cls.create(
            operands=op.operands,
            result_types=op.result_types if result_types is None else result_types,
            properties=cls.properties_for(op, key),
            attributes=dict(op.attributes),
            location=op.location,
        )

    @staticmethod
    def properties_for(op: PdOp, key: KeyAttr) -> dict[str, Attribute]:
        attributes = DictionaryAttr(op.properties)
        return {"op_name": STR.encode(op.name), "op_attributes": attributes, "key": key}

    @property
    def source(self) -> PdOp:
        """A stand-in for the op that was lowered."""
        if (op_class := OPS.get(self.op_name.data)) is None or not op_class.has_kernel:
            raise InvalidOp(f"{describe(self)}: {self.op_name} is not an op that has a kernel")
        op = op_class.adaptor(self._operands, _entries(self.op_attributes).copy(), self.results)
        op.location = self.location
        return op

    @property
    def is_random(self) -> bool:
        return self.source.is_random

    def fold_elements(self, depth: int) -> Numbers | None:
        return self.source.fold_elements(depth)

    def verify_(self) -> None:
        source = self.source
        source.verify_()
        if self.key != (expected := KeyAttr.of(source)):
            raise InvalidOp(f"{describe(source)}: its kernel key is {expected}, not {self.key}")

    @classmethod
    def parse(cls, parser: Parser) -> KernelOp:
        key = KeyAttr.new(KeyAttr.parse_parameters(parser))
        start, name = parser.pos, parser.parse_identifier()
        if name not in OPS:
            parser.raise_error(f"unknown op {name}{suggestion(name, OPS)}", start)
        op = OPS[name].adaptor(*syntax.parse_arguments(OPS[name], parser))
        op.attributes = parser.parse_optional_attr_dict()
        stated = syntax.parse_result_types(parser)
        return cls.of(op, key, syntax.complete_types(op, stated, parser, start))

    def print(self, printer: Printer) -> None:
        source = self.source
        source.attributes = self.attributes
        printer.print_string(" ")
        self.key.print_parameters(printer)
        printer.print_string(f" {source.name}")
        syntax.print_op(source, printer)


@irdl_op_definition
class FusedOp(_QuickOp):
    """Runs the kernels in its region as one. Each still rounds its result, and counts as a call."""

    name = "pd_kernel.fused"
    out = result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    @classmethod
    def around(cls, kernels: Sequence[Operation]) -> FusedOp:
        """Takes the place of the last of `kernels`, and moves them all inside."""
        last, body = kernels[-1], Block()
        result = last.results[0]
        fused = make(cls, (), [result.type], {})
        fused.add_region(Region(body))
        fused.location = kernels[0].location
        assert last.parent is not None
        last.parent.insert_op_after(fused, last)
        result.replace_all_uses_with(fused.out)
        fused.out.name_hint, result.name_hint = result.name_hint, None
        for kernel in kernels:
            kernel.detach()
            append(body, kernel)
        append(body, make(YieldOp, [result], (), {}))
        return fused

    @property
    def trains(self) -> bool:
        """Whether it is part of a program with gradients, which may compute a value twice.

        Each of its ops must then give the bits that it would give in any other group.
        """
        return TRAINS in self.attributes

    def kernels(self) -> list[KernelOp]:
        return [op for op in ops_of(self.body.block) if isinstance(op, KernelOp)]

    def captured(self) -> list[SSAValue]:
        """The values from outside that its kernels read."""
        block = self.body.block
        read = dict.fromkeys(value for op in ops_of(block) for value in op._operands)
        return [value for value in read if value.owner.parent is not block]

    # An `assembly_format` would do for these two, but xDSL's support for it is slow to import.

    @classmethod
    def parse(cls, parser: Parser) -> FusedOp:
        body, attributes = parser.parse_region(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(result_types=[parser.parse_type()], regions=[body], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.out.type}")

    def verify_(self) -> None:
        ops, kernels = list(self.body.block.ops), self.kernels()
        if not (
            kernels
            and ops[:-1] == kernels
            and not self.body.block.args
            and isinstance(ops[-1], YieldOp)
            and tuple(ops[-1].operands) == tuple(kernels[-1].results[:1])
            and ops[-1].operand_types == self.result_types
        ):
            raise InvalidOp(
                f"{describe(self)}: it must hold only kernels, and return the last one's result"
            )
        groups: list[list[PdOp]] = []
        for source in (kernel.source for kernel in kernels):
            if not groups or isinstance(source, fusible.HEADS):
                groups.append([])
            earlier = [op.results[0] for op in groups[-1]]
            fits = fusible.can_start(source) and (
                not earlier or fusible.can_follow(source, earlier)
            )
            if not (fits and source.results[0].uses):
                raise _misplaced(source)
            groups[-1].append(source)
        if len(groups) > 1 and not fusible.is_attention(groups):
            raise _misplaced(groups[1][0])


def runs(op: Operation, kind: type[PdOp]) -> bool:
    """Whether `op` is the kernel of an op of that kind."""
    return isinstance(op, KernelOp) and issubclass(OPS[op.op_name.data], kind)


def is_in_training(op: PdOp) -> bool:
    """For the `source` of a kernel: whether its group `trains`."""
    kernel = op.results[0].owner
    return isinstance(group := kernel.parent_op(), FusedOp) and group.trains


def _misplaced(op: PdOp) -> InvalidOp:
    return InvalidOp(f"{describe(op)} cannot be fused here; move it out of the group")
