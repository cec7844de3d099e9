"""Attributes that Paddle 3 dropped. Paddle 2 supplies them itself; converters need them stated."""

from typing import Any

_ARITHMETIC = ("add", "sub", "mul", "div", "floordiv", "mod", "max", "min", "pow")
_COMPARISONS = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
_REDUCTIONS = ("sum", "mean", "max", "min", "prod", "all", "any")

STATED_DEFAULTS: dict[str, dict[str, Any]] = {
    **{f"elementwise_{name}": {"axis": -1} for name in _ARITHMETIC},
    **{name: {"axis": -1, "force_cpu": False} for name in _COMPARISONS},
    **{f"reduce_{name}": {"in_dtype": -1, "out_dtype": -1} for name in _REDUCTIONS},
    "fill_constant": {"force_cpu": False},
    "fill_constant_batch_size_like": {"force_cpu": False},
    "one_hot_v2": {"dtype": 5, "allow_out_of_range": False},
    "strided_slice": {"decrease_axis": ()},
}
