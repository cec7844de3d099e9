import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.linalg import FC_PADDING, FIRST_TRIPLE, einsum_labels
from xpir.interp.registry import kernel


@kernel(pd_op.MatmulOp, fresh=True)
def matmul(x: Array, y: Array, *, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    x = x.mT if transpose_x and x.ndim > 1 else x
    y = y.mT if transpose_y and y.ndim > 1 else y
    if x.ndim > 2 and y.ndim == 2:  # one large product is faster than a batch of small ones
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return (rows @ y).reshape(*x.shape[:-1], y.shape[1])
    return np.matmul(x, y)


@kernel(pd_op.EinsumOp)
def einsum(x: list[Array], *, equation: str) -> tuple[Array, list[Array], list[Array]]:
    terms, output = einsum_labels(equation, [operand.ndim for operand in x])
    return np.einsum(f"{','.join(terms)}->{output}", *x, optimize=len(x) > 1), x, x


@kernel(pd_op.BmmOp, pd_op.MvOp, fresh=True)
def product(x: Array, y: Array) -> Array:
    return x @ y


@kernel(pd_op.DotOp, fresh=True)
def dot(x: Array, y: Array) -> Array:
    return np.vecdot(x, y)


@kernel(pd_op.AddmmOp, pd_op.BaddbmmOp, fresh=True)
def add_product(input: Array, x: Array, y: Array, *, beta: float, alpha: float) -> Array:
    result = x @ y
    result *= alpha
    if beta:  # as in BLAS, a factor of zero hides even NaN
        result += beta * input
    return result


@kernel(pd_op.LinearV2Op, fresh=True)
def linear(input: Array, weight: Array, bias: Array, *, transpose_weight: bool) -> Array:
    result = matmul(input, weight, transpose_y=transpose_weight)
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


@kernel(pd_op.BilinearOp, fresh=True)
def bilinear(x: Array, y: Array, weight: Array, bias: Array | None) -> Array:
    result = np.vecdot(x @ weight, y).T
    return result if bias is None else result + bias


@kernel(pd_op.CrossOp, fresh=True)
def cross(x: Array, y: Array, *, axis: int) -> Array:
    axis = x.shape.index(3) if axis == FIRST_TRIPLE else axis
    if x.shape != y.shape or x.shape[axis] != 3:
        raise ValueError("the axis must have size 3")
    return np.cross(x, y, axis=axis)


@kernel(pd_op.KronOp, fresh=True)
def kron(x: Array, y: Array) -> Array:
    return np.kron(x, y)


@kernel(pd_op.TraceOp, fresh=True)
def trace(x: Array, *, offset: int, axis1: int, axis2: int) -> Array:
    return x.trace(offset, axis1, axis2)


@kernel(pd_op.InverseOp, fresh=True)
def inverse(x: Array) -> Array:
    return np.linalg.inv(x)


@kernel(pd_op.DetOp, fresh=True)
def determinant(x: Array) -> Array:
    return np.linalg.det(x)
