"""Keeps a JSON op that xpir does not know as a `pd_op.opaque`, and gives it back.

Nothing says which operands an unknown in-place op overwrites. So it gets an extra result for each,
which stands for that operand afterwards, and no pass can take the old value for the new.
"""

import json
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Region, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.types import Foreign, Type, type_of
from xpir.errors import XpirError
from xpir.formats.pir_encoding import (
    Json,
    decode_attribute,
    decode_op_name,
    decode_type,
    encode_attribute,
    encode_op_name,
)
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle.narrowing import narrowed
from xpir.lowering.pir.signatures import signatures_of

_TABLES = {"A": "attributes", "OA": "flags"}


def stated_type(type: Json) -> Type:
    try:
        return decode_type(type)
    except NotImplementedError:
        return Foreign(json.dumps(type, separators=(",", ":")))


def keep(
    source: Json, given: Sequence[SSAValue | None], regions: Sequence[Region], cause: str
) -> pd_op.OpaqueOp:
    operands = [value for value in given if value]
    types = [stated_type(result["TT"]) for result in source["O"]]
    details = {
        **{
            label: {entry["N"]: _packed(entry["AT"]) for entry in source.get(key, ())}
            for key, label in _TABLES.items()
        },
        "absent": [position for position, value in enumerate(given) if not value],
        "other": {k: v for k, v in source.items() if k not in ("#", "I", "O", "regions", *_TABLES)},
    }
    return pd_op.OpaqueOp(
        operands,
        op_name=decode_op_name(source["#"]),
        format="json",
        cause=cause,
        details={key: value for key, value in details.items() if value},
        result_types=types + [type_of(value) for value in operands if source["#"].endswith("_")],
        regions=regions,
    )


def aliased(op: pd_op.OpaqueOp) -> list[tuple[int, SSAValue]]:
    """Each operand that the op may overwrite, by position, with the result that it then is."""
    if not (op.op_name.endswith("_") and op.operands):
        return []
    return list(enumerate(op.results[-len(op.operands) :]))


def encode(op: pd_op.OpaqueOp, version: int, operand_ids: Sequence[int]) -> Json:
    """All but the op's results and regions. Raises `IllegalOp` if that version cannot hold it."""
    details, ids = op.details, list(operand_ids)
    try:
        for position in details.get("absent", ()):
            ids.insert(position, 0)
        tables = {
            key: {name: _unpacked(at) for name, at in details.get(label, {}).items()}
            for key, label in _TABLES.items()
        }
        tables["A"] = _for_version(op, version, len(ids), tables["A"])
        return {
            "#": encode_op_name(op.op_name),
            **{key: [{"AT": at, "N": n} for n, at in each.items()] for key, each in tables.items()},
            **details.get("other", {}),
            "I": [{"%": id} for id in ids],
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        raise XpirError(f"{describe(op)}: its 'details' do not fit it; undo the edit") from None


def _for_version(
    op: pd_op.OpaqueOp, version: int, operand_count: int, attributes: dict[str, Json]
) -> dict[str, Json]:
    """The attributes in that version's order and widths. The op may be from any other version."""
    signatures = signatures_of(op.op_name)
    if not signatures:  # a custom op, which the user's library defines
        return attributes
    if (wanted := signatures.get(version)) is None:
        raise IllegalOp(f"it has no {op.op_name}")
    if any(other != wanted for other in signatures.values()):
        defined = {name for each in signatures.values() for name in each.attributes}
        counts = operand_count, len(op.results) - len(aliased(op))
        if attributes.keys() & defined != wanted.attributes.keys() or counts != (
            len(wanted.operands),
            len(wanted.results),
        ):
            raise IllegalOp(f"its {op.op_name} has other operands, attributes or results")
    ordered = {name: attributes[name] for name in wanted.attributes if name in attributes}
    for name, kind in wanted.attributes.items():
        if any(other.attributes.get(name, kind) is not kind for other in signatures.values()):
            value = narrowed(op, name, kind, decode_attribute(attributes[name]))
            ordered[name] = encode_attribute(kind, value)
    return ordered | {name: each for name, each in attributes.items() if name not in ordered}


def _packed(attribute: Json) -> Any:
    """`{"#": tag, "D": data}` reads better as `{tag: data}`, and an array as a list."""
    if attribute.keys() != {"#", "D"}:
        return attribute
    if attribute["#"] == "0.a_array":
        return [_packed(item) for item in attribute["D"]]
    return {attribute["#"]: attribute["D"]}


def _unpacked(packed: Any) -> Json:
    if isinstance(packed, list):
        return {"#": "0.a_array", "D": [_unpacked(item) for item in packed]}
    if "#" in packed:
        return packed
    ((tag, data),) = packed.items()
    return {"#": tag, "D": data}
