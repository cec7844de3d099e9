import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.pd_op.linalg import einsum_labels
from xpir.dialects.types import Array
from xpir.interp.kernels.gradients.common import (
    Gradients,
    Wanted,
    formula,
    only,
    total,
    unbroadcast,
)
from xpir.interp.kernels.linalg import matmul
from xpir.interp.registry import kernel


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@kernel(pd_op.MatmulGradOp, fresh=True)
def matmul_grad(
    x: Array,
    y: Array,
    g: Array,
    *,
    wanted: Wanted = (True, True),
    transpose_x: bool = False,
    transpose_y: bool = False,
) -> Gradients:
    transpose_x, transpose_y = transpose_x and x.ndim > 1, transpose_y and y.ndim > 1
    left, right = x.mT if transpose_x else x, y.mT if transpose_y else y
    if y.ndim == 1:
        right, g = right[:, None], g[..., None]
    if x.ndim == 1:
        left, g = left[None], g[..., None, :]

    def by_x() -> Array:
        product = right @ g.mT if transpose_x else matmul(g, right.mT)
        return unbroadcast(product, x.shape if x.ndim > 1 else left.shape).reshape(x.shape)

    def by_y() -> Array:
        # A matrix that the whole batch shares gets its sum over the batch from one large product.
        a, b = (_rows(left), _rows(g)) if right.ndim == 2 else (left, g)
        product = b.mT @ a if transpose_y else a.mT @ b
        return unbroadcast(product, y.shape if y.ndim > 1 else right.shape).reshape(y.shape)

    return only(wanted, by_x, by_y)


formula(pd_op.BmmGradOp, lambda x, y, g, *, wanted: matmul_grad(x, y, g, wanted=wanted))


@kernel(pd_op.MatmulDoubleGradOp, pd_op.BmmDoubleGradOp, fresh=True)
def matmul_double_grad(
    x: Array,
    y: Array,
    g: Array,
    gx: Array | None,
    gy: Array | None,
    *,
    op: pd_op.GradOp,
    wanted: Wanted,
) -> Gradients:
    gx, gy, flags = total([gx], x), total([gy], y), op.attribute_values()
    g_grad = np.add(matmul(gx, y, **flags), matmul(x, gy, **flags)) if wanted[2] else None
    return *matmul_grad(gx, gy, g, wanted=wanted[:2], **flags), g_grad


@kernel(pd_op.EinsumGradOp, fresh=True)
def einsum_grad(_: list[Array], x: list[Array], g: Array, *, equation: str) -> list[Array]:
    terms, output = einsum_labels(equation, [operand.ndim for operand in x])
    results = [np.zeros(operand.shape, g.dtype) for operand in x]
    for index, (term, result) in enumerate(zip(terms, results, strict=True)):
        labels = "".join(dict.fromkeys(term))
        diagonal = np.einsum(f"{term}->{labels}", result) if term else result  # a view
        others = ",".join([*terms[:index], *terms[index + 1 :], output, labels])
        factors = *x[:index], *x[index + 1 :], g, np.ones_like(diagonal)
        product = np.einsum(f"{others}->{labels}", *factors, optimize=True)
        diagonal[...] = unbroadcast(np.asarray(product), diagonal.shape)
    return results
