"""The types that Paddle 2.6 declares for attributes, where a value does not tell them."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation

from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.attributes import Kind
from xpir.formats.refusal import narrowed

LIST_TYPES: dict[Kind[Any], str] = {
    kinds.FLAGS: "BOOLEANS",
    kinds.F32S: "FLOATS",
    kinds.F64S: "FLOATS",
    kinds.STRS: "STRINGS",
}

_WIDE = {
    **dict.fromkeys(("arg_max", "arg_min"), ("axis",)),
    **dict.fromkeys(("adam", "adamw"), ("min_row_size_to_use_multithread",)),
    **dict.fromkeys(("empty", "fill_constant", "gaussian_random", "randint"), ("shape",)),
    **dict.fromkeys(("reduce_all", "reduce_any", "reduce_amax", "reduce_amin"), ("dim",)),
    "assert": ("summarize",),
    "assign_value": ("fp64_values", "int64_values"),
    "eye": ("num_rows", "num_columns"),
    **dict.fromkeys(("fft_c2c", "fft_r2c"), ("axes",)),
    "fft_c2r": ("axes", "last_dim_size"),
    "histogram": ("bins",),
    "lookup_table_v2": ("padding_idx",),
    "nll_loss": ("ignore_index",),
    "roll": ("shifts", "axis"),
    "set_value": ("axes", "starts", "ends", "steps", "decrease_axes", "none_axes", "shape"),
    "uniform_random": ("shape",),
}
"""Attributes of 64 bits. All others have 32."""

_WIDENED = {"INT": "LONG", "INTS": "LONGS", "FLOATS": "FLOAT64S"}
_NARROW: dict[str, Kind[Any]] = {
    "INT": kinds.I32,
    "INTS": kinds.I32S,
    "FLOAT": kinds.F32,
    "FLOATS": kinds.F32S,
}

_COUNTS = {"axis", "depth", "maxlen", "minlength", "num_columns", "num_rows", "num_samples"}
_COUNTS |= {"k", "Repeats"}

_COMPUTED = {
    **{f"reduce_{name}": ("dim",) for name in ("max", "mean", "min", "prod", "sum")},
    **dict.fromkeys(("arg_max", "arg_min", "cumsum", "reverse"), ("axis",)),
    **dict.fromkeys(("conv2d_transpose", "depthwise_conv2d_transpose"), ("output_size",)),
    "bincount": ("minlength",),
    "dropout": ("dropout_prob",),
    "eye": ("num_rows", "num_columns"),
    "frobenius_norm": ("dim",),
    "multinomial": ("num_samples",),
    "pad": ("pad_value",),
    "pool2d": ("ksize",),
    "squeeze2": ("axes",),
    "uniform_random": ("min", "max"),
}
"""Attributes that may name a variable, in ops that have no input for the purpose."""


def type_for(legacy_type: str, name: str, value: Any, empty: str = "INTS") -> str:
    if isinstance(value, str) or not isinstance(value, Sequence):
        type = _item_type(value)
    else:
        type = f"{_item_type(value[0])}S" if value else empty
    return (
        _WIDENED.get(type, type)
        if name in _WIDE.get(legacy_type.removesuffix("_grad"), ())
        else type
    )


def is_count(name: str) -> bool:
    """Whether an attribute for one of Paddle 3's scalars is an integer, and not a float."""
    return name in _COUNTS


def _item_type(value: object) -> str:
    kinds = ((bool, "BOOLEAN"), (int, "INT"), (float, "FLOAT"), (str, "STRING"))
    return next(type for python_type, type in kinds if isinstance(value, python_type))


def held(op: Operation, name: str, type: str, value: Any) -> Any:
    """The value as an attribute of that type holds it, unless that would change the result."""
    return narrowed(op, name, _NARROW[type], value) if type in _NARROW else value


def may_be_computed(legacy_type: str, name: str) -> bool:
    return name in _COMPUTED.get(legacy_type.removesuffix("_grad"), ())
