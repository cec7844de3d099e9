import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.pd_op.linalg import einsum_labels
from xpir.dialects.types import Array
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


@kernel(pd_op.BmmOp, fresh=True)
def bmm(x: Array, y: Array) -> Array:
    return x @ y
