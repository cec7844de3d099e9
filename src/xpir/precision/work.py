"""How much an op computes, from the sizes that it really ran on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.gradients.base import GradOp
from xpir.passes.core.value_names import kind_of
from xpir.precision.metrics import arrays_in

_SUMS = frozenset({"add", "add_n", "cumsum", "mean", "scale", "subtract", "sum"})
_PRODUCTS = ("addmm", "bmm", "dot", "einsum", "fc", "fused_gemm_epilogue", "linear", "matmul", "mv")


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
