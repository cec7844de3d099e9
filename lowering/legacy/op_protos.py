"""What Paddle 2.6 registers for each legacy op: its slots, and its attributes' types and defaults.

`tests/record_op_protos.py` records the table from a Paddle.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

from xpir.formats.program_desc import LegacyBlock, LegacyOp

GRAD = "@GRAD"
_EVERY_OP = {"op_device": "", "op_role_var": ()}
_EVERY_OP_TYPES = {
    "op_device": "STRING",
    "op_namescope": "STRING",
    "op_role": "INT",
    "op_role_var": "STRINGS",
}


@dataclass(frozen=True)
class OpProto:
    inputs: dict[str, bool]
    """For each slot, whether it may be empty."""
    outputs: dict[str, bool]
    types: dict[str, str]
    defaults: dict[str, Any]
    computed: frozenset[str]
    """The attributes that may name a variable."""
    extra: frozenset[str]
    """Further attributes that the op accepts. Paddle leaves them out of inference programs."""
    has_gradient: bool
    version: int

    @cached_property
    def written_types(self) -> dict[str, str]:
        """With the attributes that Paddle gives every op."""
        return self.types | _EVERY_OP_TYPES


@cache
def _table() -> dict[str, dict[str, Any]]:
    return json.loads(files("xpir.lowering.legacy").joinpath("op_protos.json").read_bytes())


def legacy_types() -> list[str]:
    return list(_table())


def _slots(words: str) -> dict[str, bool]:
    return {word.rstrip("?"): word.endswith("?") for word in words.split()}


@cache
def op_proto(legacy_type: str) -> OpProto | None:
    """`None` for an op that Paddle 2.6 lacks, and for gradient ops, which have no proto."""
    if (entry := _table().get(legacy_type)) is None:
        return None
    attributes: dict[str, list[Any]] = entry.get("attributes", {})
    return OpProto(
        _slots(entry.get("inputs", "")),
        _slots(entry.get("outputs", "")),
        {name: typed[0] for name, typed in attributes.items()},
        {name: typed[1] for name, typed in attributes.items() if len(typed) > 1},
        frozenset(entry.get("computed", "").split()),
        frozenset(entry.get("extra", "").split()),
        entry.get("has_gradient", False),
        entry.get("version", 0),
    )


def op_versions(blocks: Sequence[LegacyBlock]) -> dict[str, int]:
    """Paddle converts the attributes of a file that does not state these as an older Paddle's."""
    types = sorted({op.type for block in blocks for op in block.ops})
    return {type: proto.version for type in types if (proto := op_proto(type)) and proto.version}


def complete(op: LegacyOp, proto: OpProto | None = None) -> LegacyOp:
    """The op as Paddle writes it: with every input slot and every attribute, in order of name.

    A gradient op is given the proto of its forward op, whose slots and attributes it shares.
    """
    proto = proto or op_proto(op.type)
    assert proto is not None, op.type
    inputs = {slot: list[str]() for slot, optional in proto.inputs.items() if optional} | op.inputs
    op.inputs, op.outputs = dict(sorted(inputs.items())), dict(sorted(op.outputs.items()))
    op.attributes = dict(sorted((proto.defaults | _EVERY_OP | op.attributes).items()))
    stated, usual = op.attribute_types, proto.written_types
    op.attribute_types = usual if stated.items() <= usual.items() else usual | stated
    return op
