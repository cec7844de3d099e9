"""The kernels in which Paddle, on a GPU, keeps intermediate values in the low type.

Every other kernel computes in float32 and rounds once, as the interpreter does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Array, DType, Tensor
from xpir.interp.binding import Call
from xpir.interp.layout import padded
from xpir.interp.rounding import rounded
from xpir.passes.core.value_names import kind_of
from xpir.precision.arithmetic import Arithmetic
from xpir.precision.instrumented import results_of


@dataclass(frozen=True)
class HalfKernel:
    does: str
    """It completes "Paddle's GPU kernel ...", with `{}` for the type."""
    compute: Callable[[Any, Call, Sequence[Any], Arithmetic], Any]
    """From the op, its ordinary low kernel, its operands and the low type's arithmetic."""
    always_avoided: bool = False
    """Whether it can fail on inputs that look no different, and is too cheap to risk that."""

    def text(self, dtype: DType) -> str:
        return f"Paddle's GPU kernel {self.does.format(dtype)}"


def half_kernel(op: PdOp, dtype: DType) -> HalfKernel | None:
    kind, attributes = kind_of(op), op.attribute_values()
    if kind == "depthwise_conv2d":
        return _DEPTHWISE
    if kind in ("p_norm", "dist") and dtype == "float16":
        return _NORM if math.isfinite(order := _order(op)) and order not in (0, 1) else None
    if kind in ("pool2d", "pool3d") and dtype == "float16":
        return _AVERAGE if attributes["pooling_type"] == "avg" else None
    if kind in _ADDENDS and not attributes.get("overwrite"):
        how = attributes.get("reduce") or attributes.get("pooltype") or attributes.get("reduce_op")
        return {"add": _ATOMIC, "sum": _ATOMIC, "mean": _ATOMIC_MEAN}.get((how or "add").lower())
    return None


def as_on_a_gpu(op: PdOp, call: Call, low: Arithmetic) -> Call:
    """`call` is the kernel of an op that runs low."""
    if not (kernel := half_kernel(op, low.dtype)):
        return call

    def on_a_gpu(*operands: Any) -> Any:
        with np.errstate(all="ignore"):
            return kernel.compute(op, call, operands, low)

    return on_a_gpu


def pooled_cells(op: pd_op.PoolOp, operands: Sequence[Any], result: Array) -> int:
    """The divisor of an average pooling."""
    if op.global_pooling or op.adaptive:
        return math.ceil(operands[0].size / max(result.size, 1))
    size = op.kernel_size if isinstance(op, pd_op.Pool3dOp) else operands[1]
    return math.prod(int(np.prod(part)) for part in size)


def _order(op: PdOp) -> float:
    return op.porder if isinstance(op, pd_op.PNormOp) else op.attribute_values()["p"]


def _norm(op: PdOp, call: Call, operands: Sequence[Any], low: Arithmetic) -> Array:
    """phi/kernels/gpu/p_norm_kernel.cu, through Paddle 3.1, and dist_kernel.cu."""
    order, dtype = _order(op), low.dtype
    return rounded(rounded(call(*operands) ** order, dtype) ** (1 / order), dtype)


def _average(op: pd_op.PoolOp, call: Call, operands: Sequence[Any], low: Arithmetic) -> Array:
    """phi/kernels/funcs/pooling.h."""
    result = call(*operands)
    cells = np.array(max(pooled_cells(op, operands, result), 1), np.float32)
    divisor = rounded(cells, low.dtype)
    return result if divisor == cells else rounded(result * (cells / divisor), low.dtype)


def _depthwise(op: pd_op.ConvOp, _: Call, operands: Sequence[Any], low: Arithmetic) -> Array:
    """phi/kernels/gpu/depthwise_conv.h, with each multiply and add fused."""
    image, filter = operands
    window = op.window(Tensor(image.shape, low.dtype), Tensor(filter.shape, low.dtype))
    is_last = channels_last(op.data_format)
    pixels = image if is_last else image.transpose(0, 2, 3, 1)
    if (copies := len(filter) // pixels.shape[3]) > 1:
        pixels = np.repeat(pixels, copies, 3)
    pixels = padded(pixels, window.padding)
    total = low.rounded_sums(pixels, filter[:, 0].transpose(1, 2, 0), window)
    return total if is_last else total.transpose(0, 3, 1, 2)


_ADDENDS = {
    "embedding_grad": 2,
    "gather_grad": 2,
    "gather_nd_grad": 2,
    "index_add": 2,
    "put_along_axis": 2,
    "scatter": 2,
    "scatter_nd_add": 2,
    "segment_pool": 0,
    "send_u_recv": 0,
}
"""The ops that add with atomic instructions, and the position of the operand that they add."""


def _atomic(op: PdOp, call: Call, operands: Sequence[Any], low: Arithmetic) -> Any:
    """The order of the adds is not defined, so each sum is taken as that of equal terms."""
    position, returned = _ADDENDS[kind_of(op)], call(*operands)

    def with_addends(value: float) -> Array:
        addends = np.full_like(operands[position], value)
        return results_of(op, call(*operands[:position], addends, *operands[position + 1 :]))[0]

    exact, start = results_of(op, returned)[0], with_addends(0.0)
    counts = np.rint(np.nan_to_num(with_addends(1.0) - start))
    shared = np.flatnonzero(counts > 1)
    counts, total = counts.ravel()[shared], start.ravel()[shared]
    terms = (exact.ravel()[shared] - total) / counts
    for step in range(int(counts.max(initial=0))):
        before, total = total, rounded(total + terms * (step < counts), low.dtype)
        if np.array_equal(before, total):
            break
    result = np.array(exact, order="C")
    result.ravel()[shared] = total
    return result if len(op.results) == 1 else [result, *returned[1:]]


_DEPTHWISE = HalfKernel("adds up each window in {}", _depthwise)
_AVERAGE = HalfKernel("holds the number of cells in {}, and gives 0 for 65,520 or more", _average)
_NORM = HalfKernel(
    "holds the sum of powers in {}, so that an L2 norm above 256 is inf", _norm, always_avoided=True
)
_ATOMIC = HalfKernel(
    "adds up in {}, so that a long sum stops growing", _atomic, always_avoided=True
)
_ATOMIC_MEAN = HalfKernel(  # it is avoided, but not emulated
    "adds up and counts in {}", lambda op, call, operands, low: call(*operands), True
)
