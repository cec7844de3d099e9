"""Reads the text that Paddle prints for a PIR program, by turning it into PIR JSON.

The text has an op on each line. It holds no weights, and only six digits of each float.
"""

import itertools
import json
import math
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from xpir.dialects.core.types import INEXACT, Array, Tensor, is_static, numpy_dtype
from xpir.errors import XpirError
from xpir.formats.pir_encoding import (
    ELEMENT_NAMES,
    LATEST_VERSION,
    Json,
    encode_op_name,
    encode_type,
)

_MAX_MADE_UP_ELEMENTS = 1 << 29
_MAX_NESTING = 8

_START = r"""[ \t]*\((?P<results>[%\w, ]*)\) = "(?P<name>[\w.]+)"(?: \[id:\d+\])? \("""
_OP_START = re.compile(f"^{_START}", re.MULTILINE)
_OPERAND = re.compile(r"%\w+|<<NULL VALUE>>")
_TOKEN = re.compile(
    r"""\s*(?:\([\w.]+\))?(?P<token>
        ".*?"(?=\s*[,\]}])          # Paddle does not escape quotes
        | [\[\]{},:]
        | [^\s\[\]{},:(]+(?:\([^()]*\))?
    )""",
    re.VERBOSE,
)
_TYPE = re.compile(r"vec\[|\]|<<NULL TYPE>>|[\w.]+<[^<>]*(?:<[^<>]*>[^<>]*)*>|[\w.]+")
_TENSOR = re.compile(r"(?:\w+\.)?(\w*tensor|tensor_array)<((?:-?\d+x)*)(\w+)>")
_DTYPES = {name: dtype for dtype, name in ELEMENT_NAMES.items()} | {"b": "bool", "u8": "uint8"}
_FLAGS = ("persistable", "stop_gradient", "trainable")


def is_printed(text: str) -> bool:
    """Whether it is such text, perhaps among the lines of a log."""
    return ') = "' in text and bool(_OP_START.search(text))


def to_json(text: str, name: str) -> str:
    reader = _Reader()
    for number, line in enumerate(text.splitlines(), 1):
        try:
            reader.line(line.strip())
        except ValueError as error:
            raise XpirError(f"{name}:{number}: {error}") from None
    if len(reader.open) > 1:
        raise XpirError(f"{name} is cut short inside a loop or a branch; paste the whole program")
    reader.fetch_loose_ends()
    header = {"magic": "pir", "version": LATEST_VERSION}
    return json.dumps({"base_code": header, "program": {"regions": [{"blocks": [reader.top]}]}})


def made_up_weights(types: Mapping[str, Tensor]) -> dict[str, Array]:
    """The same on every load. There are none if their sizes are dynamic or beyond reason."""
    count = sum(math.prod(type.shape) for type in types.values())
    if not is_static(count) or count > _MAX_MADE_UP_ELEMENTS:
        return {}
    return {name: _made_up(name, type) for name, type in types.items()}


def _made_up(name: str, type: Tensor) -> Array:
    rng, shape = np.random.default_rng(zlib.crc32(name.encode())), type.shape
    if type.dtype not in INEXACT:
        values = np.zeros(shape)
    elif type.rank < 2:  # positive, as it may be a variance
        values = rng.uniform(0.5, 1.0, shape)
    else:  # scaled so that a deep network stays finite
        fan_in = shape[0] if type.rank == 2 else math.prod(shape[1:])
        values = rng.standard_normal(shape, np.float32) / math.sqrt(max(fan_in, 1))
    return np.asarray(values).astype(numpy_dtype(type.dtype))


class _Reader:
    def __init__(self) -> None:
        self.top: Json = {"args": [], "ops": []}
        self.open: list[Json] = [self.top]
        """The blocks around the current line."""
        self.ids: dict[str, int] = {}
        self.used: set[int] = set()
        self.fresh_ids = itertools.count(1)

    def line(self, line: str) -> None:
        if start := _OP_START.match(line):
            if not self.open:
                raise ValueError("a second program begins here; keep only one")
            self.op(start, line[start.end() :])
        elif not (self.open and self.top["ops"]):
            pass  # the log around the program
        elif line.startswith("^"):
            names = _OPERAND.findall(line)
            self.open[-1]["args"] = [{"#": self.define(n), "TT": encode_type(None)} for n in names]
        elif line == "} else {" and len(self.open) > 1:
            self.open.pop()
            self.begin_region()
        elif line == "}":
            self.open.pop()
        elif line and not line.startswith("//"):
            raise ValueError("expected an op; paste each on one line, as Paddle prints it")

    def define(self, name: str) -> int:
        self.ids[name] = next(self.fresh_ids)
        return self.ids[name]

    def use(self, name: str) -> Json:
        if not name.startswith("%"):
            return {"%": 0}
        if name not in self.ids:
            raise ValueError(f"{name} is not defined; paste the whole program")
        self.used.add(self.ids[name])
        return {"%": self.ids[name]}

    def begin_region(self) -> None:
        block: Json = {"args": [], "ops": []}
        self.open[-1]["ops"][-1].setdefault("regions", []).append({"blocks": [block]})
        self.open.append(block)

    def op(self, start: re.Match[str], rest: str) -> None:
        operands, _, rest = rest.partition(")")
        has_region, names = rest.endswith("{"), _OPERAND.findall(start["results"])
        attributes, rest = _attributes(rest.removesuffix("{").strip())
        types = _types(_TYPE.findall(rest.partition("->")[2]))
        if has_region and not types:  # a loop states none
            types = [encode_type(None)] * len(names)
        if len(types) != len(names) or not (has_region or "->" in rest):
            raise ValueError(f"{start['name']} lacks a type for each result; is the line whole?")
        flags = {key: attributes.pop(key) for key in _FLAGS if key in attributes}
        op: Json = {
            "#": encode_op_name(re.sub(r"^builtin\.", "pd_builtin.", start["name"])),
            "I": [self.use(name) for name in _OPERAND.findall(operands)],
            "O": [{"%": self.define(n), "TT": type} for n, type in zip(names, types, strict=True)],
            "A": _entries(attributes),
            "OA": _entries(flags),
        }
        if start["name"] == "builtin.parameter" and names:
            stops, trains = flags.get("stop_gradient") == [True], flags.get("trainable") != [False]
            stored = [0, 1, 1, str(attributes.get("parameter_name"))]
            op = {"#": "p", "A": stored, "OA": [1, int(stops), int(trains)], "O": op["O"][0]}
        self.open[-1]["ops"].append(op)
        if has_region:
            self.begin_region()

    def fetch_loose_ends(self) -> None:
        """A program that was never saved names no outputs; they are the results that go unused."""
        ops = self.top["ops"]
        if any(op["#"] in ("1.fetch", "0.shadow_output") for op in ops):
            return
        names = {id: name for name, id in self.ids.items()}
        ends = [
            op["O"][0]
            for op in ops
            if op.get("I") and op["O"] and not op["#"].endswith("_")
            if self.used.isdisjoint(result["%"] for result in op["O"])
            if "regions" in op or op["O"][0]["TT"]["#"] == "0.t_dtensor"
        ]
        for col, end in enumerate(ends):
            stated = _entries({"name": f"value_{names.get(end['%'], '')[1:]}", "col": col})
            result = {"%": next(self.fresh_ids), "TT": end["TT"]}
            ops.append({"#": "1.fetch", "I": [{"%": end["%"]}], "O": [result], "A": stated})


def _types(tokens: list[str]) -> list[Json]:
    nested: list[list[Json]] = [[]]
    for token in tokens:
        if token == "vec[" and len(nested) < _MAX_NESTING:
            nested[-1].append({"#": "0.t_vec", "D": (elements := list[Json]())})
            nested.append(elements)
        elif token == "]" and len(nested) > 1:
            nested.pop()
        else:
            nested[-1].append(_type(token))
    return nested[0]


def _type(text: str) -> Json:
    if text == "<<NULL TYPE>>":
        return encode_type(None)
    if not (match := _TENSOR.fullmatch(text)) or match[3] not in _DTYPES:
        return {"#": f"1.t_{text}"}
    shape = [int(size) for size in match[2].split("x")[:-1]]
    type = encode_type(Tensor(tuple(shape), _DTYPES[match[3]]))
    return type | {"#": "1.t_dense_tensor_array"} if match[1] == "tensor_array" else type


def _attributes(text: str) -> tuple[dict[str, Any], str]:
    """The attributes in braces with which `text` may begin, and the text after them."""
    if not text.startswith("{"):
        return {}, text
    end = 1

    def scan() -> Iterator[str]:
        nonlocal end
        while match := _TOKEN.match(text, end):
            end = match.end()
            if match["token"] not in (",", ":"):
                yield match["token"]
        raise ValueError("its attributes do not end; is the line whole?")

    tokens = scan()
    attributes = {key: _value(next(tokens), tokens) for key in iter(tokens.__next__, "}")}
    return attributes, text[end:]


def _value(token: str, rest: Iterator[str], depth: int = 0) -> Any:
    """A plain value, or for what only Paddle has, its JSON."""
    if token == "[" and depth < _MAX_NESTING:
        return [_value(item, rest, depth + 1) for item in iter(rest.__next__, "]")]
    if token in ("[", "]", "{", "}"):
        raise ValueError(f"expected an attribute's value, not '{token}'")
    if token.startswith('"'):
        return token[1:-1]
    if token in ("true", "false"):
        return token == "true"
    if place := re.fullmatch(r"Place\((\w+):?(\d*).*\)", token):
        kind = {"cpu": 1, "gpu": 2, "gpu_pinned": 3, "xpu": 4}.get(place[1], 0)
        return {"#": "1.a_place", "D": [kind, int(place[2] or 0), ""]}
    if token.startswith("Undefined"):
        return {"#": "1.a_dtype", "D": "Undefined(ALL_DTYPE)"}
    if token in ELEMENT_NAMES:
        return {"#": "1.a_dtype", "D": token}
    try:
        return int(token) if re.fullmatch(r"0|-?[1-9]\d*", token) else float(token)
    except ValueError:
        return token


def _entries(attributes: Mapping[str, Any]) -> list[Json]:
    return [{"N": name, "AT": _tagged(value)} for name, value in attributes.items()]


def _tagged(value: Any) -> Json:
    """The text gives no widths. The op's own fields decide them, so any tag of the kind serves."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return {"#": "0.a_array", "D": list(map(_tagged, value))}
    tag = {bool: "bool", int: "i64", float: "f64", str: "str"}[type(value)]
    return {"#": f"0.a_{tag}", "D": value}
