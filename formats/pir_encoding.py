"""How PIR JSON spells op names, types and attribute values."""

import json
import math
from functools import cache, lru_cache
from typing import Any

from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.attributes import Kind
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import (
    Foreign,
    Tensor,
    TensorArray,
    Type,
    from_paddle_shape,
    to_paddle_shape,
)
from xpir.dialects.pd_op import ArrayWriteOp

Json = Any

LATEST_VERSION = 4
OUTPUT_NAME = "xpir_name"
"""The attribute that keeps an output's name where Paddle needs it to have another."""
PLACEHOLDER_WEIGHT = "xpir_placeholder"
"""The unused parameter that xpir gives a program without weights, for Paddle 3.0."""

_DIALECTS = {"0": "pd_builtin", "1": "pd_op", "2": "cf"}
_DIALECT_IDS = {name: id for id, name in _DIALECTS.items()}
ELEMENT_NAMES = {name: dtype.json_name for name, dtype in DTYPES.items()}
_ELEMENTS = {dtype: f"0.t_{name}" for dtype, name in ELEMENT_NAMES.items()}
_DTYPES = {element: dtype for dtype, element in _ELEMENTS.items()}
_UNDEFINED_DTYPE = "Undefined(ALL_DTYPE)"
_PLACES = ["undefined", "cpu", "gpu", "gpu_pinned", "xpu"]
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_TAGS: dict[Kind[Any], str] = {
    kinds.BOOL: "0.a_bool",
    kinds.I32: "0.a_i32",
    kinds.I64: "0.a_i64",
    kinds.F32: "0.a_f32",
    kinds.F64: "0.a_f64",
    kinds.STR: "0.a_str",
}


@lru_cache(maxsize=1024)
def decode_op_name(tag: str) -> str:
    dialect, _, name = tag.partition(".")
    return "pd_op.yield" if tag == "2.yield" else f"{_DIALECTS.get(dialect, dialect)}.{name}"


def encode_op_name(name: str) -> str:
    dialect, _, short = name.partition(".")
    return "2.yield" if name == "pd_op.yield" else f"{_DIALECT_IDS.get(dialect, dialect)}.{short}"


def is_stateful(op: PdOp) -> bool:
    """Whether Paddle computes the op's results only in the operands that they update."""
    return _is_stateful(type(op))


@cache
def _is_stateful(op_class: type[PdOp]) -> bool:
    results = op_class.signature.results
    # An op with one result, such as `where`, has a pure form too. Writing to an array has none.
    has_no_pure_form = len(results) > 1 or issubclass(op_class, ArrayWriteOp)
    return has_no_pure_form and any(field.updates for field in results)


def decode_type(type: Json) -> Type:
    """Raises `NotImplementedError` for a type that xpir does not have."""
    match type["#"]:
        case "NULL":
            return None
        case "0.t_vec":
            return [t for item in type["D"] if isinstance(t := decode_type(item), Tensor)]
        case "0.t_dtensor" if type["D"][0]["#"] in _DTYPES:
            return Tensor(from_paddle_shape(type["D"][1]), _DTYPES[type["D"][0]["#"]])
        case "1.t_dense_tensor_array" if type["D"][0]["#"] in _DTYPES:
            return TensorArray(_DTYPES[type["D"][0]["#"]])
        case "0.t_dtensor":
            raise NotImplementedError(type["D"][0]["#"].partition(".t_")[2])
        case other:
            raise NotImplementedError(other.partition(".t_")[2])


def encode_type(type: Type) -> Json:
    match type:
        case Tensor(shape, dtype):
            data = [{"#": _ELEMENTS[dtype]}, to_paddle_shape(shape), "NCHW", [], 0]
            return {"#": "0.t_dtensor", "D": data}
        case TensorArray(dtype, shape):
            data = [{"#": _ELEMENTS[dtype]}, to_paddle_shape(shape or ()), "NCHW"]
            return {"#": "1.t_dense_tensor_array", "D": data}
        case Foreign(description):
            return json.loads(description)
        case None:
            return {"#": "NULL"}
        case _:
            return {"#": "0.t_vec", "D": list(map(encode_type, type))}


def decode_attribute(attribute: Json) -> Any:
    """A plain value, whichever of the versions' encodings it came in."""
    if "VD" in attribute:
        return _NON_FINITE[attribute["VD"]]
    data = attribute.get("D")
    match attribute["#"]:
        case "0.a_array":
            return [decode_attribute(item) for item in data]
        case "0.a_c64" | "0.a_c128":
            return complex(*data)
        case "1.a_dtype":
            return None if data == _UNDEFINED_DTYPE else data
        case "1.a_scalar":
            return data[1]
        case "1.a_place":
            name = _PLACES[data[0]] if data[0] < len(_PLACES) else "undefined"
            return name if name in ("undefined", "cpu") else f"{name}:{data[1]}"
        case _:
            return data


def encode_attribute(kind: Kind[Any], value: Any) -> Json:
    if kind is kinds.INT_ARRAY:
        return {"#": "1.a_intarray", "D": list(value)}
    if kind.element:
        return {"#": "0.a_array", "D": [encode_attribute(kind.element, item) for item in value]}
    if kind in (kinds.DTYPE, kinds.OPTIONAL_DTYPE):
        return {"#": "1.a_dtype", "D": value or _UNDEFINED_DTYPE}
    if kind is kinds.PLACE:
        name, _, device = value.partition(":")
        place = _PLACES.index(name) if name in _PLACES else 0
        return {"#": "1.a_place", "D": [place, int(device) if device.isdecimal() else 0, ""]}
    if kind is kinds.SCALAR:
        kind = kinds.I64 if isinstance(value, int) and float(value) != value else kinds.F64
        value = kind.coerce(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {
            "#": _TAGS[kind],
            "VD": "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF",
        }
    return {"#": _TAGS[kind], "D": value}
