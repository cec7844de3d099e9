"""Writes PIR JSON."""

import json
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import differentiable_values
from xpir.dialects.analysis.queries import parameter_ops
from xpir.dialects.core import attributes as kinds
from xpir.dialects.core import discardable
from xpir.dialects.core.alike import OncePerCase
from xpir.dialects.core.attributes import Kind
from xpir.dialects.core.locations import Location
from xpir.dialects.core.modules import clone, ops_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Type, tensor_of, type_of
from xpir.formats.pir_encoding import (
    OUTPUT_NAME,
    encode_attribute,
    encode_op_name,
    encode_type,
)
from xpir.lowering.legalize import legalize
from xpir.lowering.pir import opaque
from xpir.lowering.pir.inference import exposed_to_overwriting, free_output_names
from xpir.lowering.pir.target import JsonTarget
from xpir.lowering.ssa.arrays import shared_array_types
from xpir.passes.core.base import Parameters


def to_text(module: ModuleOp, release: str | None, parameters: Parameters | None = None) -> str:
    """The program for a release such as "3.0", or the latest. It may add to `parameters`."""
    target = JsonTarget(release)
    legalize(module := clone(module), {} if parameters is None else parameters, target)
    header = _text({"magic": "pir", "trainable": True, "version": target.version})
    body = _Writer(module, target).region(module.body)
    return f'{{"base_code":{header},"program":{{"regions":[{body}]}}}}'


_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def _entry(name: str, kind: Kind[Any], value: Any) -> str:
    return _text({"AT": encode_attribute(kind, value), "N": name})


_IS_IN_PLACE = _entry("is_inplace", kinds.BOOL, True)


@lru_cache(maxsize=256)
def _flags(name: str, values: tuple[bool, ...]) -> str:
    return _entry(name, kinds.FLAGS, values)


@lru_cache(maxsize=256)
def _note(name: str, text: str) -> str:
    return _entry(name, kinds.STR, text)


def _type(type: Type) -> str:
    return _text(encode_type(type))


class _Spelled(NamedTuple):
    """A `Spelling` as JSON text."""

    name: str
    operands: list[int | None]
    attributes: list[str]
    result_types: list[str]


class _Writer:
    """Joins pieces of text, since most of them repeat, and a tree would take ten times the room."""

    def __init__(self, module: ModuleOp, target: JsonTarget) -> None:
        self.target = target
        self.array_types = shared_array_types(module)
        self.exposed = set(exposed_to_overwriting(module))
        self.output_names = free_output_names(module)
        self.differentiable = differentiable_values(module)
        self.parameters = {op.parameter_name: op.out for op in parameter_ops(module)}
        self.ids: dict[SSAValue, int] = {}
        self.result_ids, self.argument_ids, self.region_ids = count(1), count(-1, -1), count()
        self.spelled, self.tensor_type = OncePerCase(self._spelled), cache(_type)

    def _spelled(self, op: PdOp) -> _Spelled:
        name, operands, attributes, types = self.target.spell(op)
        entries = [_entry(*attribute) for attribute in attributes]
        return _Spelled(_text(encode_op_name(name)), operands, entries, list(map(_type, types)))

    def region(self, region: Region) -> str:
        number = next(self.region_ids)
        return f'{{"#":"region_{number}","blocks":[{self.block(region.block, number)}]}}'

    def block(self, block: Block, number: int) -> str:
        self.ids.update(zip(block.args, self.argument_ids, strict=False))
        arguments = ",".join(f'{{"#":{self.ids[a]},"TT":{self.type(a)}}}' for a in block.args)
        ops = ",".join(map(self.op, ops_of(block)))
        return f'{{"#":"block_{number}","args":[{arguments}],"ops":[{ops}]}}'

    def type(self, value: SSAValue) -> str:
        return _type(self.array_types.get(value, type_of(value)))

    def result(self, value: SSAValue, type: str) -> str:
        id = self.ids[value] = next(self.result_ids)
        if self.array_types and value in self.array_types:
            type = self.type(value)
        return f'{{"%":{id},"TT":{type}}}'

    def op(self, op: Operation) -> str:
        match op:
            case builtin.ParameterOp():
                return self.parameter(op)
            case builtin.SetParameterOp() if op.parameter_name in self.parameters:
                return self.store(op.value, self.parameters[op.parameter_name])
            case pd_op.OpaqueOp():
                members = self.opaque(op)
            case _:
                assert isinstance(op, PdOp)
                members = self.described(op)
        if op.regions:
            members += f',"regions":[{",".join(map(self.region, op.regions))}]'
        return f"{{{members}}}"

    def parameter(self, op: builtin.ParameterOp) -> str:
        name, out = _text(op.parameter_name), op.out
        result = self.result(out, self.tensor_type(tensor_of(out)))
        flags = "1,0,1" if op.trainable else "1,1,0"
        return f'{{"#":"p","A":[0,1,1,{name}],"DA":[],"O":{result},"OA":[{flags}],"QA":[]}}'

    def store(self, value: SSAValue, parameter: SSAValue) -> str:
        """Paddle's own `set_parameter` would drop the weights that were loaded."""
        operands = f'{{"%":{self.ids[value]}}},{{"%":{self.ids[parameter]}}}'
        result = f'{{"%":{next(self.result_ids)},"TT":{self.type(parameter)}}}'
        flags = _flags("stop_gradient", (True,))
        return f'{{"#":"1.assign_out_","A":[],"I":[{operands}],"O":[{result}],"OA":[{flags}]}}'

    def described(self, op: PdOp) -> str:
        name, positions, entries, types = self.spelled(op)
        ids = [self.ids[value] for value in op.operands]
        operands = ",".join([f'{{"%":{0 if at is None else ids[at]}}}' for at in positions])
        attributes = ",".join(self.attributes(op, entries.copy()))
        results = ",".join(map(self.result, op.results, types))
        flags = ",".join(self.flags(op))
        return f'"#":{name},"A":[{attributes}],"I":[{operands}],"O":[{results}],"OA":[{flags}]'

    def attributes(self, op: PdOp, entries: list[str]) -> list[str]:
        """Adds what sets the op apart from those that are like it."""
        if op in self.exposed:
            # Paddle's in-place pass skips an op that claims to be so. No kernel reads the flag.
            entries.append(_IS_IN_PLACE)
        if isinstance(op, pd_op.FetchOp) and op in self.output_names:
            entries[0] = _note("name", self.output_names[op])
            entries.append(_note(OUTPUT_NAME, op.output_name))
        if scope := Location.of(op.location).scope:
            entries.append(_note("struct_name", scope))
        if marks := discardable.encode(op):
            entries.append(_note(discardable.SAVED_MARKS, marks))
        return entries

    def flags(self, op: PdOp) -> list[str]:
        flags = [_flags("persistable", (True,))] if isinstance(op, pd_op.FetchOp) else []
        if stops := [value not in self.differentiable for value in op.results]:
            flags.append(_flags("stop_gradient", tuple(stops)))
        return flags

    def opaque(self, op: pd_op.OpaqueOp) -> str:
        operands = [self.ids[value] for value in op.operands]
        aliases = {value: operands[index] for index, value in opaque.aliased(op)}
        self.ids.update(aliases.items())
        results = ",".join(self.result(v, self.type(v)) for v in op.results if v not in aliases)
        members = _text(opaque.encode(op, self.target.version, operands))[1:-1]
        return f'{members},"O":[{results}]'
