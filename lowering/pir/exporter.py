"""Writes PIR JSON."""

import json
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
from xpir.dialects.core.locations import Location
from xpir.dialects.core.modules import clone
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Type, type_of
from xpir.formats.pir_encoding import (
    OUTPUT_NAME,
    Json,
    encode_attribute,
    encode_op_name,
    encode_type,
)
from xpir.lowering.legalize import legalize
from xpir.lowering.pir import opaque
from xpir.lowering.pir.inference import exposed_to_overwriting, free_output_names
from xpir.lowering.pir.spelling import spell
from xpir.lowering.pir.target import JsonTarget
from xpir.lowering.ssa.arrays import shared_array_types
from xpir.passes.core.base import Parameters


def to_text(module: ModuleOp, release: str | None, parameters: Parameters | None = None) -> str:
    """The program for a release such as "3.0", or the latest. It may add to `parameters`."""
    target = JsonTarget(release)
    legalize(module := clone(module), {} if parameters is None else parameters, target)
    document = {
        "base_code": {"magic": "pir", "trainable": True, "version": target.version},
        "program": {"regions": [_Writer(module, target.version).region(module.body)]},
    }
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False, check_circular=False)


def _entry(name: str, kind: Kind[Any], value: Any) -> Json:
    return {"AT": encode_attribute(kind, value), "N": name}


class _Writer:
    def __init__(self, module: ModuleOp, version: int) -> None:
        self.version = version
        self.array_types = shared_array_types(module)
        self.exposed = set(exposed_to_overwriting(module))
        self.output_names = free_output_names(module)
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
            "args": [{"#": self.ids[a], "TT": self.type(a, type_of(a))} for a in block.args],
            "ops": [self.op(op) for op in block.ops],
        }

    def type(self, value: SSAValue, type: Type) -> Json:
        return encode_type(self.array_types.get(value, type))

    def result(self, value: SSAValue, type: Type) -> Json:
        self.ids[value] = next(self.result_ids)
        return {"%": self.ids[value], "TT": self.type(value, type)}

    def op(self, op: Operation) -> Json:
        match op:
            case builtin.ParameterOp():
                flags = [1, int(not op.trainable), int(op.trainable)]
                out = self.result(op.out, type_of(op.out))
                parts = {"DA": [], "O": out, "OA": flags, "QA": []}
                return {"#": "p", "A": [0, 1, 1, op.parameter_name], **parts}
            case builtin.SetParameterOp() if op.parameter_name in self.parameters:
                return self.store(op.value, self.parameters[op.parameter_name])
            case pd_op.OpaqueOp():
                return self.opaque(op) | self.regions(op)
            case _:
                assert isinstance(op, PdOp)
                return self.described(op) | self.regions(op)

    def store(self, value: SSAValue, parameter: SSAValue) -> Json:
        """Paddle's own `set_parameter` would drop the weights that were loaded."""
        return {
            "#": encode_op_name("pd_op.assign_out_"),
            "A": [],
            "I": [{"%": self.ids[value]}, {"%": self.ids[parameter]}],
            "O": [{"%": next(self.result_ids), "TT": encode_type(type_of(parameter))}],
            "OA": [_entry("stop_gradient", kinds.FLAGS, [True])],
        }

    def described(self, op: PdOp) -> Json:
        name, operands, attributes, types = spell(op, self.version)
        if op in self.exposed:
            # Paddle's in-place pass skips an op that claims to be so. No kernel reads the flag.
            attributes.append(("is_inplace", kinds.BOOL, True))
        if isinstance(op, pd_op.FetchOp) and op in self.output_names:
            attributes[0] = ("name", kinds.STR, self.output_names[op])
            attributes.append((OUTPUT_NAME, kinds.STR, op.output_name))
        return {
            "#": encode_op_name(name),
            "A": [*(_entry(*attribute) for attribute in attributes), *self.notes(op)],
            "I": [{"%": self.ids[value]} for value in operands],
            "O": list(map(self.result, op.results, types)),
            "OA": self.flags(op),
        }

    def opaque(self, op: pd_op.OpaqueOp) -> Json:
        operands = [self.ids[value] for value in op.operands]
        aliases = {value: operands[index] for index, value in opaque.aliased(op)}
        self.ids.update(aliases.items())
        results = [self.result(v, type_of(v)) for v in op.results if v not in aliases]
        return opaque.encode(op, self.version, operands) | {"O": results}

    def regions(self, op: Operation) -> Json:
        return {"regions": list(map(self.region, op.regions))} if op.regions else {}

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
