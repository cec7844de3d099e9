"""How much an op computes, and how long that may take, from the sizes that it really ran on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, numpy_dtype, tensors_in, type_of
from xpir.dialects.pd_op.gradients.base import GradOp
from xpir.passes.core.value_names import kind_of
from xpir.precision.metrics import arrays_in

_SUMS = frozenset({"add", "add_n", "cumsum", "mean", "scale", "subtract", "sum"})
_PRODUCTS = ("addmm", "bmm", "dot", "einsum", "fc", "fused_gemm_epilogue", "linear", "matmul", "mv")
_VIEWS = frozenset({"assign", "flatten", "reshape", "shape", "shape64", "squeeze", "unsqueeze"})

_LAUNCH_SECONDS = 2e-6
_BYTES_PER_SECOND = 300e9
_OPERATIONS_PER_SECOND = 15e12
_MATRIX_SPEED_UP = {2: 4, 1: 8}
"""How much faster matrix units multiply, by the bytes of an element."""

COST_MODEL = (
    f"Times are estimates for a GPU that launches a kernel in {_LAUNCH_SECONDS * 1e6:g} µs, moves "
    f"{_BYTES_PER_SECOND / 1e9:g} GB/s, and does {_OPERATIONS_PER_SECOND / 1e12:g} trillion "
    f"multiply-adds a second in float32; matrix products and convolutions, but for depthwise ones, "
    f"do {_MATRIX_SPEED_UP[2]} times as many in 16 bits and {_MATRIX_SPEED_UP[1]} times in 8. "
    "Each op, casts included, takes a launch and the longer of its arithmetic and its memory "
    "traffic. Reshapes and ops on weights alone are free, and no ops are fused, but a layer "
    "in 8 bits includes its dequantizing and its zero point."
)


def adds_up(op: PdOp) -> bool:
    """Whether its result is a sum of terms."""
    return kind_of(op) in _SUMS or has_products(op)


def has_products(op: PdOp) -> bool:
    """Whether it does many multiply-adds for each element, as a layer with weights does."""
    return _counter(op) is not None


def multiply_adds(op: PdOp, operands: Sequence[Any], returned: Any) -> int:
    counter, results = _counter(op), arrays_in(returned)
    return counter(op, arrays_in(operands), results) if counter and results else 0


def operations(op: PdOp, operands: Sequence[Any], returned: Any) -> int:
    """Its multiply-adds, and one for each element that it writes."""
    return multiply_adds(op, operands, returned) + sum(a.size for a in arrays_in(returned))


def seconds(op: PdOp, operands: Sequence[Any], returned: Any, itemsize: int | None = None) -> float:
    """Its time by `COST_MODEL`. `itemsize` stands in for the element sizes of its types."""
    if kind_of(op) in _VIEWS or all(map(_is_fixed, op.operands)):
        return 0.0
    read, written = arrays_in(operands), arrays_in(returned)
    if kind_of(op) in ("embedding", "gather", "gather_nd", "slice"):  # they read what they pick
        read = written
    # Arrays cannot tell the width, as low floats are held in float32.
    operand_size = itemsize or _itemsize(op.operands)
    traffic = sum(a.size for a in read) * operand_size
    traffic += sum(a.size for a in written) * (itemsize or _itemsize(op.results))
    is_depthwise = "conv" in op.name and len(read) > 1 and read[1].shape[1:2] == (1,)
    is_dense = has_products(op) and not is_depthwise
    rate = _OPERATIONS_PER_SECOND * (_MATRIX_SPEED_UP.get(operand_size, 1) if is_dense else 1)
    arithmetic = operations(op, operands, returned) / rate
    return _LAUNCH_SECONDS + max(arithmetic, traffic / _BYTES_PER_SECOND)


def _is_fixed(value: SSAValue, depth: int = 3) -> bool:
    """Whether it is a weight or a constant, or a few ops away from those alone."""
    if isinstance(op := value.owner, builtin.ParameterOp):
        return True
    if not isinstance(op, PdOp) or not op.has_kernel or depth == 0:
        return False
    return all(_is_fixed(operand, depth - 1) for operand in op.operands)


def _itemsize(values: Sequence[SSAValue]) -> int:
    """The bytes of an element of the first float tensor, which is the one that ops go by."""
    dtypes = (tensor.dtype for value in values for tensor in tensors_in(type_of(value)))
    return numpy_dtype(next((each for each in dtypes if "float" in each), "float32")).itemsize


_Counter = Callable[[PdOp, list[Array], list[Array]], int]


def _counter(op: PdOp) -> _Counter | None:
    kind = kind_of(op).removesuffix("_v2")
    if isinstance(op, GradOp):
        return None
    if "conv" in kind:
        return _convolution
    return _recurrence if kind == "rnn" else _product if kind in _PRODUCTS else None


def _convolution(op: PdOp, operands: list[Array], results: list[Array]) -> int:
    image = operands[0] if "transpose" in op.name else results[0]
    weights = operands[2 if "deformable" in op.name else 1]
    return image.size * math.prod(weights.shape[1:])


def _product(op: PdOp, operands: list[Array], results: list[Array]) -> int:
    """The three sizes of a matrix product multiply to the square of its work."""
    factors = sorted(array.size for array in operands)[-2:]
    batch = math.prod(results[0].shape[:-2]) if all(a.ndim > 2 for a in operands) else 1
    return math.isqrt(math.prod(factors) * results[0].size // max(batch, 1))


def _recurrence(op: PdOp, operands: list[Array], results: list[Array]) -> int:
    steps = math.prod(operands[0].shape[:-1])
    return steps * sum(array.size for array in operands[1:] if array.ndim == 2)
