import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.linalg import einsum_labels
from xpir.interp.kernels.gradients.common import (
    Gradients,
    Wanted,
    formula,
    only,
    total,
    unbroadcast,
)
from xpir.interp.kernels.linalg import cross, matmul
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


formula(pd_op.MvGradOp, lambda x, vec, g, *, wanted: matmul_grad(x, vec, g, wanted=wanted))


@kernel(pd_op.MatmulDoubleGradOp, fresh=True)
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


formula(pd_op.DotGradOp, lambda x, y, g: (g[..., None] * y, g[..., None] * x))
formula(pd_op.InverseGradOp, lambda out, g: -out.mT @ g @ out.mT)
formula(
    pd_op.CrossGradOp, lambda x, y, g, *, axis: (cross(y, g, axis=axis), cross(g, x, axis=axis))
)


@kernel(pd_op.AddmmGradOp, pd_op.BaddbmmGradOp, fresh=True)
def add_product_grad(
    input: Array, x: Array, y: Array, g: Array, *, alpha: float, beta: float
) -> Gradients:
    return unbroadcast(beta * g, input.shape), *matmul_grad(x, y, alpha * g)


@kernel(pd_op.LinearV2GradOp, fresh=True)
def linear_grad(
    input: Array, weight: Array, bias: Array, g: Array, *, transpose_weight: bool, wanted: Wanted
) -> Gradients:
    product = matmul_grad(input, weight, g, wanted=wanted[:2], transpose_y=transpose_weight)
    return *product, unbroadcast(g, bias.shape).copy()


@kernel(pd_op.BilinearGradOp, fresh=True)
def bilinear_grad(x: Array, y: Array, weight: Array, g: Array) -> Gradients:
    shares = g.T[..., None]
    left, right = shares * x, shares * y
    return (right @ weight.mT).sum(0), (left @ weight).sum(0), left.mT @ y, g.sum(0, keepdims=True)


@kernel(pd_op.KronGradOp, fresh=True)
def kron_grad(x: Array, y: Array, g: Array) -> Gradients:
    left, right = ((1,) * (g.ndim - each.ndim) + each.shape for each in (x, y))
    blocks = g.reshape([size for pair in zip(left, right, strict=True) for size in pair])
    matrix = blocks.transpose([*range(0, blocks.ndim, 2), *range(1, blocks.ndim, 2)]).reshape(
        x.size, y.size
    )
    return (matrix @ y.ravel()).reshape(x.shape), (x.ravel() @ matrix).reshape(y.shape)


@kernel(pd_op.TraceGradOp, exact=True, fresh=True)
def trace_grad(x: Array, g: Array, *, offset: int, axis1: int, axis2: int) -> Array:
    result = np.zeros_like(x)
    matrices = np.moveaxis(result, (axis1, axis2), (-2, -1))
    matrices[..., np.eye(*matrices.shape[-2:], k=offset, dtype=bool)] = g[..., None]
    return result


@kernel(pd_op.DetGradOp, fresh=True)
def determinant_grad(x: Array, out: Array, g: Array) -> Array:
    """The cofactors come from the singular values, so a singular matrix has them too."""
    left, values, right = np.linalg.svd(x)
    others = np.where(np.eye(x.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    scale = g * np.sign(np.linalg.det(left @ right))
    return (left * (scale[..., None] * others)[..., None, :]) @ right
