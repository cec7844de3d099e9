"""The `onnx` dialect: what `legalize{target=onnx}` turns a program into. xpir does not run it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from xdsl.irdl import traits_def

from xpir.dialects.builtin import StructuralOp
from xpir.dialects.core import syntax
from xpir.dialects.core.attributes import I64, I64S, STR
from xpir.dialects.core.fields import attribute, variadic_operand, variadic_result
from xpir.dialects.core.op import require
from xpir.dialects.core.traits import Random
from xpir.dialects.core.types import Type, type_of
from xpir.dialects.pd_op.opaque import RECORD

if TYPE_CHECKING:
    from xdsl.parser import Parser

_DRAWS = ("Dropout", "RandomNormalLike", "RandomUniformLike")


class NodeOp(StructuralOp):
    """An operator of ONNX's standard domain, as `opset` defines it. Its types are stated."""

    name = "onnx.node"
    traits = traits_def(Random())
    infers_locally = False
    inputs = variadic_operand()
    op_type = attribute(STR)
    opset = attribute(I64)
    settings = attribute(RECORD, {}, name="attributes")
    skipped = attribute(I64S, ())
    """The positions of the optional inputs that it leaves out."""
    outputs = variadic_result()

    def infer(self, inputs: list[Type]) -> tuple[Type, ...]:
        require(self.results, "state its types")
        return tuple(map(type_of, self.results))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, properties = syntax.parse_arguments(cls, parser)
        attributes = parser.parse_optional_attr_dict()
        types = syntax.parse_result_types(parser)
        return cls.create(
            operands=operands, result_types=types, properties=properties, attributes=attributes
        )

    @property
    def is_random(self) -> bool:
        return self.op_type in _DRAWS
