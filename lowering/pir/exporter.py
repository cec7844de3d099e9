"""Writes PIR JSON."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import differentiable_values
from xpir.dialects.analysis.queries import parameter_ops
from xpir.dialects.core import attributes as kinds
from xpir.dialects.core import discardable
from xpir.dialects.core.attributes import Kind
from xpir.dialects.core.fields import Form
from xpir.dialects.core.locations import Location
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import type_of
from xpir.formats.pir_encoding import (
    Json,
    encode_attribute,
    encode_op_name,
    encode_type,
    is_stateful,
)
from xpir.formats.refusal import Refusals, narrowed
from xpir.lowering.pir import opaque
from xpir.lowering.pir.versions import has_field, has_op, stored_kind


def to_text(module: ModuleOp, version: int, refusals: Refusals) -> str:
    """Stateful ops are written in place, so what they update must be theirs alone."""
    document = {
        "base_code": {"magic": "pir", "trainable": True, "version": version},
        "program": {"regions": [_Writer(module, version, refusals).region(module.body)]},
    }
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)


def _paddle_name(op: PdOp) -> str:
    if isinstance(op, pd_op.SyncBatchNormOp) or (
        is_stateful(op) and op.overwrites() and not isinstance(op, pd_op.ArrayPopOp)
    ):
        return op.name.removesuffix("_") + "_"
    return op.name


def _entry(name: str, kind: Kind[Any], value: Any) -> Json:
    return {"AT": encode_attribute(kind, value), "N": name}


class _Writer:
    def __init__(self, module: ModuleOp, version: int, refusals: Refusals) -> None:
        self.version, self.refusals = version, refusals
        self.differentiable = differentiable_values(module)
        self.parameters = {op.parameter_name: op.out for op in parameter_ops(module)}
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
        match op:
            case builtin.ParameterOp():
                flags = [1, int(not op.trainable), int(op.trainable)]
                parts = {"DA": [], "O": self.result(op.out), "OA": flags, "QA": []}
                return {"#": "p", "A": [0, 1, 1, op.parameter_name], **parts}
            case builtin.SetParameterOp() if op.parameter_name in self.parameters:
                return self.store(op.value, self.parameters[op.parameter_name])
            case builtin.ConstantOp():
                return self.described(op, pd_op.AssignValueOp(**op.attribute_values()))
            case pd_op.OpaqueOp() if has_op(self.version, op.op_name):
                return self.opaque(op) | self.regions(op)
            case PdOp() if not isinstance(op, pd_op.OpaqueOp) and has_op(self.version, op.name):
                return self.described(op, op) | self.regions(op)
            case _:
                self.refusals.add(op, "it has no such op")
                self.regions(op)
                return [self.result(value) for value in op.results]

    def store(self, value: SSAValue, parameter: SSAValue) -> Json:
        """Paddle's own `set_parameter` would drop the weights that were loaded."""
        return {
            "#": encode_op_name("pd_op.assign_out_"),
            "A": [],
            "I": [{"%": self.ids[value]}, {"%": self.ids[parameter]}],
            "O": [{"%": next(self.result_ids), "TT": encode_type(type_of(parameter))}],
            "OA": [_entry("stop_gradient", kinds.FLAGS, [True])],
        }

    def described(self, op: PdOp, form: PdOp) -> Json:
        """`form` has the name and the attributes to write."""
        operands = [
            value
            for field, argument in zip(op.signature.operands, op.arguments(), strict=True)
            if has_field(self.version, op.name, field.name)
            for value in (argument if field.form is Form.VARIADIC else [argument])
        ]
        return {
            "#": encode_op_name(_paddle_name(form)),
            "A": [*self.attributes(op, form), *self.notes(op)],
            "I": [{"%": self.ids[value]} for value in operands],
            "O": [self.result(value) for value in op.results],
            "OA": self.flags(op),
        }

    def opaque(self, op: pd_op.OpaqueOp) -> Json:
        operands = [self.ids[value] for value in op.operands]
        aliases = {value: operands[index] for index, value in opaque.aliased(op)}
        self.ids.update(aliases.items())
        results = [self.result(value)["%"] for value in op.results if value not in aliases]
        return opaque.encode(op, operands, results)

    def regions(self, op: Operation) -> Json:
        return {"regions": list(map(self.region, op.regions))} if op.regions else {}

    def attributes(self, op: PdOp, form: PdOp) -> Iterator[Json]:
        for field in form.signature.attributes:
            if has_field(self.version, form.name, field.name):
                kind, value = stored_kind(self.version, form.name, field.kind), field.read(form)
                with self.refusals.watching(op):
                    if kind is not field.kind:
                        value = narrowed(op, field.ir_name, kind, value)
                    yield _entry(field.ir_name, kind, value)

    def notes(self, op: PdOp) -> list[Json]:
        notes = {
            "struct_name": Location.of(op.location).scope,
            discardable.SAVED_MARKS: discardable.encode(op),
        }
        return [_entry(name, kinds.STR, text) for name, text in notes.items() if text]

    def flags(self, op: PdOp) -> list[Json]:
        stops = [value not in self.differentiable for value in op.results]
        flags = [_entry("stop_gradient", kinds.FLAGS, stops)] if stops else []
        return (
            [_entry("persistable", kinds.FLAGS, [True]), *flags]
            if isinstance(op, pd_op.FetchOp)
            else flags
        )
