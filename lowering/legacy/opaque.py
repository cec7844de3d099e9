"""Keeps a legacy op that xpir does not know as a `pd_op.opaque`, and gives it back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.locations import Location, describe
from xpir.dialects.core.types import (
    ELEMENT_TYPES,
    Foreign,
    Tensor,
    TensorArray,
    Type,
    from_paddle_shape,
    to_paddle_shape,
    type_of,
)
from xpir.errors import XpirError
from xpir.formats.program_desc import LegacyBlock, LegacyOp, Variable, VariableNames

_BOOKKEEPING = ("op_device", "op_namescope", "op_role", "op_role_var", "with_quant_attr")
"""Attributes that every op has. They are left out where they say nothing."""


def declared_type(variable: Variable) -> Type:
    if variable.kind not in ("LOD_TENSOR", "LOD_TENSOR_ARRAY"):
        return Foreign(variable.kind)
    if variable.dtype not in ELEMENT_TYPES:
        return Foreign(variable.dtype)
    if variable.kind == "LOD_TENSOR_ARRAY":
        return TensorArray(variable.dtype)
    return Tensor(from_paddle_shape(variable.shape), variable.dtype)


def sub_blocks(op: LegacyOp) -> Iterator[int]:
    for name, type in op.attribute_types.items():
        if type in ("BLOCK", "BLOCKS"):
            yield from op.attributes[name] if type == "BLOCKS" else [op.attributes[name]]


def nested_blocks(op: LegacyOp, blocks: Sequence[LegacyBlock]) -> dict[int, LegacyBlock]:
    """The op's blocks and theirs, by index, each after its parent."""
    found: dict[int, LegacyBlock] = {}
    pending = list(sub_blocks(op))
    for index in pending:
        if not 0 < index < len(blocks):
            raise XpirError(f"it names block {index}, which the file does not have")
        if index not in found:
            found[index] = blocks[index]
            pending += [inner for held in blocks[index].ops for inner in sub_blocks(held)]
    return found


def names_read(op: LegacyOp) -> list[str]:
    computed = [value.names for value in op.attributes.values() if isinstance(value, VariableNames)]
    return [name for names in (*op.inputs.values(), *computed) for name in names]


def names_written(op: LegacyOp) -> list[str]:
    return [name for names in op.outputs.values() for name in names]


def keep(
    source: LegacyOp,
    blocks: Mapping[int, LegacyBlock],
    variables: Mapping[str, Variable],
    value_of: Callable[[str], SSAValue | None],
    **fields: Any,
) -> tuple[pd_op.OpaqueOp, list[str]]:
    """The opaque op, and the variables that its results are. `blocks` are those that it holds."""
    ops = [source, *(op for block in blocks.values() for op in block.ops)]
    writes = list(dict.fromkeys(n for op in ops for n in names_written(op) if n in variables))
    # An op may add to what its output holds, or leave it alone, so outputs count as read.
    named = dict.fromkeys([*(n for op in ops for n in names_read(op) if n in variables), *writes])
    reads = {name: value for name in named if (value := value_of(name))}
    details = _pack_op(source) | {
        "reads": list(reads),
        "writes": writes,
        "variables": {
            name: _pack_variable(variables[name])
            for name in named
            if (not _is_dense(variables[name]) if name in writes else name not in reads)
        },
        "blocks": [_pack_block(index, block) for index, block in blocks.items()],
    }
    op = pd_op.OpaqueOp(
        list(reads.values()),
        op_name=details.pop("type"),
        format="legacy",
        details={key: value for key, value in details.items() if value},
        result_types=[declared_type(variables[name]) for name in writes],
        **fields,
    )
    return op, writes


def _is_dense(variable: Variable) -> bool:
    """Whether a result's type says all that there is to say about the variable."""
    return isinstance(declared_type(variable), Tensor) and not variable.lod_level


def _pack_op(op: LegacyOp) -> dict[str, Any]:
    attributes = {
        name: {op.attribute_types[name]: value.names if isinstance(value, VariableNames) else value}
        for name, value in op.attributes.items()
        if name not in _BOOKKEEPING or value not in ("", "/", (), 0)
    }
    return {"type": op.type, "inputs": op.inputs, "outputs": op.outputs, "attributes": attributes}


def _pack_variable(variable: Variable) -> dict[str, Any]:
    usual = asdict(Variable(variable.name))
    return {key: value for key, value in asdict(variable).items() if value != usual[key]}


def _pack_block(index: int, block: LegacyBlock) -> dict[str, Any]:
    return {
        "index": index,
        "parent": block.parent,
        "variables": {name: _pack_variable(v) for name, v in block.variables.items()},
        "ops": [_pack_op(op) for op in block.ops],
    }


def restore(
    op: pd_op.OpaqueOp,
    operand_names: Sequence[str],
    result_names: Sequence[str],
    blocks: list[LegacyBlock],
    block_index: int,
) -> None:
    """Appends the legacy op to a block, and its own blocks to `blocks`. Declares its results."""
    try:
        _Restorer(op, operand_names, result_names, blocks, block_index).restore()
    except (AttributeError, LookupError, TypeError, ValueError):
        raise XpirError(f"{describe(op)}: its 'details' do not fit it; undo the edit") from None


class _Restorer:
    def __init__(
        self,
        op: pd_op.OpaqueOp,
        operand_names: Sequence[str],
        result_names: Sequence[str],
        blocks: list[LegacyBlock],
        block_index: int,
    ) -> None:
        self.op, self.details = op, op.details
        self.blocks, self.block_index = blocks, block_index
        self.reads = dict(zip(self.details.get("reads", ()), operand_names, strict=True))
        self.writes = dict(zip(self.details.get("writes", ()), result_names, strict=True))
        held = self.details.get("blocks", ())
        self.indices = {block["index"]: len(blocks) + n for n, block in enumerate(held)}
        taken = {*operand_names, *result_names}
        clashes = [name for block in held for name in block["variables"] if name in taken]
        self.names = {name: f"{name}.inner" for name in clashes} | self.reads | self.writes

    def restore(self) -> None:
        block, special = self.blocks[self.block_index], self.details.get("variables", {})
        for name in special.keys() - self.names.keys():
            if special[name].get("kind") == "STEP_SCOPES":
                raise XpirError(
                    f"{describe(self.op)} differentiates a legacy block, and cannot be written; "
                    "save the forward program instead"
                )
            block.variables.setdefault(name, self.variable(name, special[name]))
        for (old, new), result in zip(self.writes.items(), self.op.results, strict=True):
            variable = self.variable(old, special.get(old, {}))
            if isinstance(type := type_of(result), Tensor):
                shape = tuple(to_paddle_shape(type.shape))
                variable = replace(variable, dtype=type.dtype, shape=shape)
            block.variables[new] = replace(variable, persistable=False, is_parameter=False)
            if self.reads.get(old, new) != new:
                block.ops.append(LegacyOp("assign", {"X": [self.reads[old]]}, {"Out": [new]}, {}))
        restored = self.legacy_op(self.details | {"type": self.op.op_name})
        block.ops.append(replace(restored, origin=Location.of(self.op.location)))
        for held in self.details.get("blocks", ()):
            variables = [self.variable(*entry) for entry in held["variables"].items()]
            self.blocks.append(
                LegacyBlock(
                    {variable.name: variable for variable in variables},
                    [self.legacy_op(packed) for packed in held["ops"]],
                    self.indices.get(held["parent"], self.block_index),
                )
            )

    def variable(self, name: str, packed: dict[str, Any]) -> Variable:
        variable = Variable(self.names.get(name, name), **packed)
        return replace(variable, shape=tuple(variable.shape))

    def renamed(self, names: Sequence[str]) -> list[str]:
        return [self.names.get(name, name) for name in names]

    def legacy_op(self, packed: dict[str, Any]) -> LegacyOp:
        inputs, outputs = (
            {slot: self.renamed(names) for slot, names in packed.get(side, {}).items()}
            for side in ("inputs", "outputs")
        )
        op = LegacyOp(packed["type"], inputs, outputs, {})
        for name, typed in packed.get("attributes", {}).items():
            ((type, value),) = typed.items()
            op.attribute_types[name], op.attributes[name] = type, self.attribute(type, value)
        return op

    def attribute(self, type: str, value: Any) -> Any:
        match type:
            case "VAR" | "VARS":
                return VariableNames(tuple(self.renamed(value)), is_list=type == "VARS")
            case "BLOCK":
                return self.indices[value]
            case "BLOCKS":
                return tuple(self.indices[index] for index in value)
            case "STRINGS" if self.indices:  # such as the states of `recurrent`
                return tuple(self.renamed(value))
            case _:
                return tuple(value) if type.endswith("S") else value
