"""Legacy programs (`.pdmodel`, `__model__`, `.pbtxt`) as plain Python data."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from xpir.dialects.core.limits import check_op_count
from xpir.dialects.core.locations import Location
from xpir.errors import XpirError
from xpir.formats import proto

_NOWHERE = Location()


@dataclass(slots=True)
class Variable:
    name: str
    kind: str = "LOD_TENSOR"
    dtype: str = "float32"
    shape: tuple[int, ...] = ()
    lod_level: int = 0
    persistable: bool = False
    need_check_feed: bool = False
    is_parameter: bool = False
    stop_gradient: bool = False

    @property
    def is_stored(self) -> bool:
        """Whether a weights file holds it."""
        return self.persistable and self.kind == "LOD_TENSOR"


@dataclass(frozen=True)
class VariableNames:
    """An attribute whose value is computed."""

    names: tuple[str, ...]
    is_list: bool


@dataclass(slots=True)
class LegacyOp:
    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]
    attribute_types: dict[str, str] = field(default_factory=dict[str, str])
    """Each attribute's type, by its name in the format: "INTS". Ops may share this table."""
    origin: Location = _NOWHERE


@dataclass
class LegacyBlock:
    variables: dict[str, Variable]
    ops: list[LegacyOp]
    parent: int = -1


@dataclass
class LegacyProgram:
    blocks: list[LegacyBlock]
    version: int = 0
    op_versions: dict[str, int] = field(default_factory=dict[str, int])

    def stored_variables(self) -> dict[str, Variable]:
        """In the order of a combined weights file."""
        stored = {n: v for block in self.blocks for n, v in block.variables.items() if v.is_stored}
        return dict(sorted(stored.items()))


def parse_binary(data: bytes, name: str) -> LegacyProgram:
    try:
        message = proto.decode("PackedProgram", data)
        if _predates_variable_types(message):
            raise XpirError(
                f"{name} is in the format of Paddle Fluid before February 2018, which no later "
                "Paddle reads either; build the network again in a newer Paddle, and save it there"
            )
        return _program(message, name)
    except ValueError:
        raise XpirError(
            f"{name} is cut short, damaged or not a Paddle program; get a fresh copy of the "
            "model's .pdmodel, __model__ or .json file"
        ) from None


def _predates_variable_types(message: Any) -> bool:
    """A variable's type was then a number, which protobuf skips where it expects a message."""
    variables = (variable for block in message.blocks for variable in block.vars)
    has_any = any(block.vars for block in message.blocks)
    return has_any and all(v.name and not v.HasField("type") for v in variables)


def parse_text(text: str, name: str) -> LegacyProgram:
    from google.protobuf import text_format

    try:
        message = text_format.Parse(text, proto.message_class("ProgramDesc")())
        return _program(proto.decode("PackedProgram", message.SerializeToString()), name)
    except (text_format.ParseError, RecursionError, ValueError) as error:
        raise XpirError(f"{name} is not a ProgramDesc in protobuf text: {error}") from None


def _program(message: Any, name: str) -> LegacyProgram:
    if not message.blocks:
        raise ValueError("it has no blocks")
    check_op_count(sum(len(block.ops) for block in message.blocks), name)
    attributes = cache(partial(_attributes, cache(_attribute)))
    blocks = [
        LegacyBlock(
            {variable.name: variable for variable in map(_variable, block.vars)},
            [_op(op, attributes) for op in block.ops],
            block.parent_idx,
        )
        for block in message.blocks
    ]
    if any(bytes in map(type, _names(block)) for block in blocks):
        raise ValueError("a name is not UTF-8")  # protobuf hands such a string over as bytes
    versions = {pair.op_name: pair.op_version.version for pair in message.op_version_map.pair}
    return LegacyProgram(blocks, message.version.version, versions)


def _names(block: LegacyBlock) -> list[object]:
    found: list[object] = [*block.variables]
    for op in block.ops:
        found += (op.type, *op.inputs, *op.outputs)
        for names in (*op.inputs.values(), *op.outputs.values()):
            found += names
    return found


def _variable(message: Any) -> Variable:
    return Variable(
        message.name,
        *_variable_type(message.type),
        message.persistable,
        message.need_check_feed,
        message.is_parameter,
        message.stop_gradient,
    )


@lru_cache(maxsize=256)
def _variable_type(data: bytes) -> tuple[str, str, tuple[int, ...], int]:
    """Its kind, element type, shape and LoD level. They repeat, and fields are slow to read."""
    message = proto.decode("VarType", data)
    kind = proto.VAR_TYPES[message.type]
    if kind == "BOOL" and message.HasField("lod_tensor"):  # text may leave the kind out
        kind = "LOD_TENSOR"
    held = message.tensor_array if kind == "LOD_TENSOR_ARRAY" else message.lod_tensor
    code = held.tensor.data_type
    dtype = proto.DTYPES.get(code) or proto.VAR_TYPES[code].lower()
    return kind, dtype, tuple(held.tensor.dims), held.lod_level


ATTRIBUTE_FIELDS = {
    **{"INT": "i", "FLOAT": "f", "STRING": "s", "BOOLEAN": "b", "LONG": "l", "BLOCK": "block_idx"},
    **{"BOOLEANS": "bools", "BLOCKS": "blocks_idx", "VAR": "var_name", "VARS": "vars_name"},
}
"""The field that holds each type of attribute, where it is not the type's own name."""

_CALLSTACK = "op_callstack"


class _Attribute(NamedTuple):
    name: str
    type: str
    value: Any


class _Attributes(NamedTuple):
    """Those of one op. Its call stack is cut down to the user's file and line."""

    values: dict[str, Any]
    types: dict[str, str]
    source: tuple[str, int]


def _attributes(decode: Callable[[bytes], _Attribute], *packed: bytes) -> _Attributes:
    values, types = dict[str, Any](), dict[str, str]()
    for name, type, value in map(decode, packed):
        values[name], types[name] = value, type
    types.pop(_CALLSTACK, None)
    return _Attributes(values, types, values.pop(_CALLSTACK, ("", 0)))


def _attribute(data: bytes) -> _Attribute:
    message = proto.decode("Attr", data)
    type = proto.ATTR_TYPES[message.type]
    if message.name == _CALLSTACK:
        return _Attribute(_CALLSTACK, type, _users_line(message.strings))
    value = _attribute_value(message, type)
    computed = value.names if isinstance(value, VariableNames) else ()
    if not all(isinstance(name, str) for name in (message.name, *computed)):
        raise ValueError("a name is not UTF-8")
    return _Attribute(message.name, type, value)


def _attribute_value(message: Any, type: str) -> Any:
    value = getattr(message, ATTRIBUTE_FIELDS.get(type, type.lower()))
    match type:
        case "STRING":
            return value.decode(errors="replace")
        case "STRINGS":
            return tuple(item.decode(errors="replace") for item in value)
        case "VAR":
            return VariableNames((value,), is_list=False)
        case "VARS":
            return VariableNames(tuple(value), is_list=True)
        case "SCALAR":
            return _scalar(value)
        case "SCALARS":
            return tuple(map(_scalar, value))
        case _:
            return tuple(value) if type.endswith("S") else value


def _scalar(message: Any) -> bool | int | float | complex:
    return (message.b, message.i, message.r, complex(message.c.r, message.c.i))[message.type - 1]


def _op(data: bytes, decode_attributes: Callable[..., _Attributes]) -> LegacyOp:
    message = proto.decode("PackedOp", data)
    attributes, types, source = decode_attributes(*message.attrs[:])
    type, outputs = message.type, _slots(message.outputs)
    main = outputs.get("Out") or outputs.get("Y") or outputs.get("Output")
    names = main or [name for names in outputs.values() for name in names]
    scope = str(attributes.get("op_namescope", "/"))
    origin = Location(tuple(names), "" if scope == "/" else scope, type, *source)
    return LegacyOp(type, _slots(message.inputs), outputs, attributes.copy(), types, origin)


def _slots(messages: Any) -> dict[str, list[str]]:
    """Slices are taken because protobuf copies a list faster than it iterates over one."""
    return {slot.parameter: slot.arguments[:] for slot in messages[:]}


_FRAME = re.compile(rb'\s*File "(.*)", line (\d+)')
_LIBRARY = re.compile(rb"[/\\]paddle[/\\]|[/\\]decorator\.py|[/\\]contextlib\.py|^<")


def _users_line(callstack: Any) -> tuple[str, int]:
    """The innermost frame outside Paddle itself."""
    return next(filter(None, map(_users_frame, reversed(callstack[:]))), ("", 0))


@lru_cache(maxsize=1024)
def _users_frame(line: bytes) -> tuple[str, int] | None:
    if (frame := _FRAME.match(line)) and not _LIBRARY.search(frame[1]):
        return frame[1].decode(errors="replace"), int(frame[2])
    return None


_TYPE_CODES = {
    spelling: code for code, name in proto.VAR_TYPES.items() for spelling in (name, name.lower())
} | proto.DTYPE_CODES


def to_binary(program: LegacyProgram) -> bytes:
    message = proto.message_class("PackedProgram")()
    message.version.version = program.version
    for name, version in program.op_versions.items():
        message.op_version_map.pair.add(op_name=name, op_version={"version": version})
    attributes: dict[tuple[str, str, str], bytes] = {}
    for index, block in enumerate(program.blocks):
        written = message.blocks.add(idx=index, parent_idx=block.parent)
        for variable in block.variables.values():
            _write_variable(written.vars.add(), variable)
        written.ops.extend(_packed_op(op, attributes) for op in block.ops)
    return message.SerializeToString()


def to_text(program: LegacyProgram) -> str:
    from google.protobuf import text_format

    return text_format.MessageToString(proto.decode("ProgramDesc", to_binary(program)))


def _write_variable(message: Any, variable: Variable) -> None:
    message.name, shape = variable.name, tuple(variable.shape)
    message.type = _packed_type(variable.kind, variable.dtype, shape, variable.lod_level)
    for flag in ("persistable", "need_check_feed", "is_parameter", "stop_gradient"):
        if getattr(variable, flag):
            setattr(message, flag, True)


@lru_cache(maxsize=256)
def _packed_type(kind: str, dtype: str, shape: tuple[int, ...], lod_level: int) -> bytes:
    fields: dict[str, Any] = {"type": _TYPE_CODES[kind]}
    if field := {"LOD_TENSOR": "lod_tensor", "LOD_TENSOR_ARRAY": "tensor_array"}.get(kind):
        tensor = {"data_type": _TYPE_CODES[dtype], "dims": shape}
        fields[field] = {"tensor": tensor, "lod_level": lod_level or None}
    return proto.encode("VarType", **fields)


def _packed_op(op: LegacyOp, packed: dict[tuple[str, str, str], bytes]) -> bytes:
    """`packed` has the attributes so far. They go by their text, which tells 0.0 from -0.0."""
    message = proto.message_class("PackedOp")(type=op.type)
    for slots, written in ((op.inputs, message.inputs), (op.outputs, message.outputs)):
        for slot, names in slots.items():
            written.add(parameter=slot, arguments=names)
    attributes: list[bytes] = []
    for name, value in op.attributes.items():
        type = op.attribute_types[name]
        if (key := (name, type, repr(value))) not in packed:
            field = {ATTRIBUTE_FIELDS.get(type, type.lower()): _attribute_field(value, type)}
            packed[key] = proto.encode("Attr", name=name, type=type, **field)
        attributes.append(packed[key])
    message.attrs.extend(attributes)
    return message.SerializeToString()


def _attribute_field(value: Any, type: str) -> Any:
    match type:
        case "STRING":
            return value.encode()
        case "STRINGS":
            return [item.encode() for item in value]
        case "VAR":
            return value.names[0]
        case "VARS":
            return value.names
        case "SCALAR":
            return _scalar_field(value)
        case "SCALARS":
            return list(map(_scalar_field, value))
        case _:
            return value


def _scalar_field(value: bool | int | float | complex) -> dict[str, Any]:
    match value:
        case bool():
            return {"type": "BOOLEAN", "b": value}
        case int():
            return {"type": "LONG", "i": value}
        case float():
            return {"type": "FLOAT64", "r": value}
        case _:
            return {"type": "COMPLEX128", "c": {"r": value.real, "i": value.imag}}
