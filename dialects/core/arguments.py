"""Holds an op's operands and attributes against its fields, as it is built and verified."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeAlias

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from xpir.dialects.core.attributes import I32S
from xpir.dialects.core.definition import SEGMENT_SIZES
from xpir.dialects.core.fields import REQUIRED
from xpir.dialects.core.types import InvalidOp
from xpir.errors import suggestion

if TYPE_CHECKING:
    from xpir.dialects.core.op import PdOp

Argument: TypeAlias = SSAValue | Sequence[SSAValue] | None


def _value(op_class: type[PdOp], operand: str, given: object) -> SSAValue:
    if isinstance(given, SSAValue | Operation):
        return SSAValue.get(given)
    raise InvalidOp(
        f"{op_class.name}: '{operand}' takes a tensor of the program, not a {type(given).__name__}"
    )


def pack_arguments(
    op_class: type[PdOp], operands: Sequence[Argument], named: Mapping[str, Any]
) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """A constructor's arguments as xDSL's operands and properties, without the defaults."""
    signature, unused = op_class.signature, dict(named)
    if len(operands) > (count := len(signature.operands)):
        raise InvalidOp(f"{op_class.name} takes {count} operands, not {len(operands)}")
    flat: list[SSAValue] = []
    sizes: list[int] = []
    given: Any
    for field, given in zip_longest(signature.operands, operands):
        if given is None:
            given = unused.pop(field.name, None)
        if field.is_variadic:
            flat += [_value(op_class, field.name, each) for each in given or ()]
        elif given is not None:
            flat.append(given if type(given) is OpResult else _value(op_class, field.name, given))
        elif not field.optional:
            raise InvalidOp(f"{op_class.name} needs its operand '{field.name}'")
        sizes.append(given is not None)
    properties: dict[str, Attribute] = {}
    for field in signature.attributes:
        if field.name in unused:
            value = unused.pop(field.name)
            try:
                properties[field.ir_name] = field.kind.encode(value)
            except (TypeError, ValueError, OverflowError):
                raise InvalidOp(
                    f"{op_class.name}: '{field.ir_name}' must be {field.kind.name}, not {value!r}"
                ) from None
        elif field.default is REQUIRED:
            raise InvalidOp(f"{op_class.name} needs its attribute '{field.ir_name}'")
    for name in unused:
        names = [field.name for field in (*signature.operands, *signature.attributes)]
        raise InvalidOp(f"{op_class.name} has no '{name}'{suggestion(name, names)}")
    if signature.has_optional:
        properties[SEGMENT_SIZES] = I32S.encode(sizes)
    return flat, properties


def verify_fields(op: PdOp) -> None:
    """What the constructor guarantees, and the generic form does not."""
    signature, count = op.signature, len(op._operands)
    expected = len(signature.operands)
    if signature.has_optional:
        sizes = op.properties.get(SEGMENT_SIZES)
        flags = I32S.read(sizes) if sizes and I32S.holds(sizes) else ()
        if not (
            len(flags) == expected
            and all(
                flag == 1 or (flag == 0 and field.optional)
                for flag, field in zip(flags, signature.operands, strict=True)
            )
        ):
            raise InvalidOp(
                f"'{SEGMENT_SIZES}' must say which of its {expected} operands are given"
            )
        expected = sum(flags)
    if not (count >= expected - 1 if signature.has_variadic else count == expected):
        raise InvalidOp(f"it takes {expected} operands, not {count}")
    for field in signature.attributes:
        if (value := op.properties.get(field.ir_name)) is None:
            raise InvalidOp(f"it needs its attribute '{field.ir_name}'")
        if not field.kind.holds(value):
            raise InvalidOp(f"'{field.ir_name}' must be {field.kind.name}, not {value}")
    if len(op.properties) > len(signature.attributes) + signature.has_optional:
        known = op.get_irdl_definition().properties
        name = min(op.properties.keys() - known.keys())
        raise InvalidOp(f"it has no '{name}'{suggestion(name, known)}")
