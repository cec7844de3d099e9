import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.linalg import FC_PADDING, einsum_labels
from xpir.interp.compiled import Compiled
from xpir.interp.registry import kernel


@kernel(pd_op.MatmulOp, fresh=True)
def matmul(
    x: Array,
    y: Array,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    compiled: Compiled = None,
) -> Array:
    x = x.mT if transpose_x and x.ndim > 1 else x
    y = y.mT if transpose_y and y.ndim > 1 else y
    times = np.matmul
    if compiled and min(x.ndim, y.ndim) > 1 and compiled.takes(x, y):
        times = compiled.product
    if x.ndim > 2 and y.ndim == 2:  # one large product is faster than a batch of small ones
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return times(rows, y).reshape(*x.shape[:-1], y.shape[1])
    return times(x, y)


@kernel(pd_op.EinsumOp)
def einsum(x: list[Array], *, equation: str) -> tuple[Array, list[Array], list[Array]]:
    terms, output = einsum_labels(equation, [operand.ndim for operand in x])
    return np.einsum(f"{','.join(terms)}->{output}", *x, optimize=len(x) > 1), x, x


@kernel(pd_op.BmmOp, pd_op.MvOp, fresh=True)
def product(x: Array, y: Array) -> Array:
    return x @ y


@kernel(pd_op.LinearV2Op, fresh=True)
def linear(
    input: Array, weight: Array, bias: Array, *, transpose_weight: bool, compiled: Compiled = None
) -> Array:
    result = matmul(input, weight, transpose_y=transpose_weight, compiled=compiled)
    result += bias
    return result


@kernel(pd_op.FcOp, fresh=True)
def fully_connected(
    input: Array,
    w: Array,
    bias: Array | None,
    *,
    in_num_col_dims: int,
    activation_type: str,
    padding_weights: bool,
) -> Array:
    rows = input.reshape(*input.shape[:in_num_col_dims], math.prod(input.shape[in_num_col_dims:]))
    result = matmul(rows, w[:-FC_PADDING, :-FC_PADDING] if padding_weights else w)
    if bias is not None:
        result += bias.ravel()
    return result.clip(0, np.inf, out=result) if activation_type == "relu" else result


@kernel(pd_op.InverseOp, fresh=True)
def inverse(x: Array) -> Array:
    return np.linalg.inv(x)


@kernel(pd_op.DetOp, fresh=True)
def determinant(x: Array) -> Array:
    return np.linalg.det(x)
