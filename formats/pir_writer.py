"""Writes PIR JSON."""

import json
from itertools import count
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from xpir.dialects import attributes as kinds
from xpir.dialects import builtin, pd_op
from xpir.dialects.attributes import Kind
from xpir.dialects.base import PdOp
from xpir.dialects.fields import Form
from xpir.dialects.module import differentiable_values
from xpir.dialects.origin import Origin, describe
from xpir.dialects.types import type_of
from xpir.errors import XpirError
from xpir.formats.pir_encoding import (
    LATEST_VERSION,
    Json,
    encode_attribute,
    encode_op_name,
    encode_type,
)


def to_text(module: ModuleOp) -> str:
    document = {
        "base_code": {"magic": "pir", "trainable": True, "version": LATEST_VERSION},
        "program": {"regions": [_Writer(module).region(module.body)]},
    }
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)


def _entry(name: str, kind: Kind[Any], value: Any) -> Json:
    return {"AT": encode_attribute(kind, value), "N": name}


class _Writer:
    def __init__(self, module: ModuleOp) -> None:
        self.differentiable = differentiable_values(module)
        self.ids: dict[SSAValue | None, int] = {None: 0}
        self.result_ids, self.argument_ids, self.region_ids = count(1), count(-1, -1), count()

    def region(self, region: Region) -> Json:
        number = next(self.region_ids)
        return {"#": f"region_{number}", "blocks": [self.block(region.block, number)]}

    def block(self, block: Block, number: int) -> Json:
        self.ids.update(zip(block.args, self.argument_ids, strict=False))
        return {
            "#": f"block_{number}",
            "args": [{"#": self.ids[a], "TT": encode_type(type_of(a))} for a in block.args],
            "ops": [self.op(op) for op in block.ops],
        }

    def result(self, value: SSAValue) -> Json:
        self.ids[value] = next(self.result_ids)
        return {"%": self.ids[value], "TT": encode_type(type_of(value))}

    def op(self, op: Operation) -> Json:
        if not isinstance(op, PdOp):
            raise XpirError(
                f"{describe(op)} has no JSON form; save the program before lowering it, or as .mlir"
            )
        if isinstance(op, builtin.ParameterOp):
            trainable = int(op.trainable)
            flags = {
                "DA": [],
                "O": self.result(op.out),
                "OA": [1, 1 - trainable, trainable],
                "QA": [],
            }
            return {"#": "p", "A": [0, 1, 1, op.parameter_name], **flags}
        written = (
            pd_op.AssignValueOp(**op.attribute_values())
            if isinstance(op, builtin.ConstantOp)
            else op
        )
        attributes = [
            _entry(f.ir_name, f.kind, f.read(written)) for f in written.signature.attributes
        ]
        if scope := Origin.of(op.location).scope:
            attributes.append(_entry("struct_name", kinds.STR, scope))
        operands = [
            value
            for field, argument in zip(op.signature.operands, op.arguments(), strict=True)
            for value in (argument if field.form is Form.VARIADIC else [argument])
        ]
        encoded = {
            "#": encode_op_name(written.name),
            "A": attributes,
            "I": [{"%": self.ids[value]} for value in operands],
            "O": [self.result(value) for value in op.results],
            "OA": self.flags(op),
        }
        if op.regions:
            encoded["regions"] = [self.region(region) for region in op.regions]
        return encoded

    def flags(self, op: PdOp) -> list[Json]:
        stops = [value not in self.differentiable for value in op.results]
        flags = [_entry("stop_gradient", kinds.FLAGS, stops)] if stops else []
        return (
            [_entry("persistable", kinds.FLAGS, [True]), *flags]
            if isinstance(op, pd_op.FetchOp)
            else flags
        )
