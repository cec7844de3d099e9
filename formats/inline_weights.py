"""Small weights that are written in MLIR text, so that a test is one file.

    %w = pd_builtin.parameter(parameter_name = "w") {value = [[1.0, 2.0]]} : tensor<1x2xf32>

They are nested lists. A `dense` attribute would not do, since xDSL misreads its infinities.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntegerAttr, ModuleOp
from xdsl.ir import BuiltinAttribute, Data

from xpir.dialects.analysis.queries import parameter_ops
from xpir.dialects.builtin import ParameterOp
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.limits import MAX_LITERAL, past
from xpir.dialects.core.locations import describe
from xpir.dialects.core.types import COMPLEX, Array, is_static, tensor_of
from xpir.errors import XpirError

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

MAX_PRINTED = 1024
"""The most elements of a weight that is printed."""

_VALUE = "value"


def take(module: ModuleOp) -> dict[str, Array]:
    """Moves the weights out of the ops that state them."""
    arrays: dict[str, Array] = {}
    ops = [op for op in parameter_ops(module) if _VALUE in op.attributes]
    if sum(math.prod(tensor_of(op.out).shape) for op in ops) > MAX_LITERAL:
        raise XpirError(f"the weights in the text have {past(MAX_LITERAL, 'elements')}")
    for op in ops:
        array = _array(op, op.attributes.pop(_VALUE))
        if arrays.setdefault(op.parameter_name, array).tobytes() != array.tobytes():
            raise XpirError(f"{describe(op)}: '{op.parameter_name}' has another value above")
    return arrays


def written_in(module: ModuleOp, weights: Mapping[str, Array]) -> ModuleOp:
    """A copy of the module to print, whose ops state the small weights."""
    module = module.clone()
    for op in parameter_ops(module):
        array, type = weights.get(op.parameter_name), tensor_of(op.out)
        is_small = array is not None and array.size <= MAX_PRINTED and array.shape == type.shape
        if array is not None and is_small and type.dtype not in COMPLEX:
            op.attributes[_VALUE] = _Text(_spelled(array) if array.size else "0")
    return module


def _array(op: ParameterOp, given: Any) -> Array:
    type = tensor_of(op.out)
    element = DTYPES[type.dtype]
    try:
        numbers = np.array(_numbers(given, is_flag=element.kind == "bool"))
        with np.errstate(all="ignore"):
            array = numbers.astype(element.numpy)
        is_held = element.kind in ("float", "complex") or np.array_equal(array, numbers)
        if is_held and is_static(*type.shape) and array.shape in ((), type.shape):
            return np.broadcast_to(array, type.shape).copy()
    except (ValueError, OverflowError):  # the lists are ragged, or hold something else
        pass
    raise XpirError(
        f"{describe(op)}: '{_VALUE}' must be one number, or nested lists of the numbers of {type}"
    )


def _numbers(given: Any, is_flag: bool) -> Any:
    if isinstance(given, ArrayAttr):
        return [_numbers(item, is_flag) for item in given.data]
    if isinstance(given, FloatAttr | IntegerAttr):
        return abs(given.value.data) if is_flag else given.value.data  # xDSL holds `true` as -1
    raise ValueError(given)


def _spelled(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(map(_spelled, array))}]"
    if array.dtype.kind in "biu":
        return str(int(array))
    if not np.isfinite(array):
        return f"0x{int(np.float64(array).view(np.uint64)):016X} : f64"
    number = array[()] if array.dtype == np.float64 else np.float32(array)
    is_plain = not number or 1e-4 <= abs(number) < 1e9
    return (np.format_float_positional if is_plain else np.format_float_scientific)(
        number, trim="0"
    )


class _Text(Data[str], BuiltinAttribute):
    """Prints as it is. xDSL would put a type after each number."""

    name = "text"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_str_literal()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string_literal(self.data)

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(self.data)
