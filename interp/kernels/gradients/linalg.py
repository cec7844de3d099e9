import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.compiled import Compiled
from xpir.interp.kernels.gradients.common import Gradients, Wanted, only, unbroadcast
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
    wanted: Wanted,
    transpose_x: bool,
    transpose_y: bool,
    compiled: Compiled = None,
) -> Gradients:
    transpose_x, transpose_y = transpose_x and x.ndim > 1, transpose_y and y.ndim > 1
    if x.dtype.kind == "c":
        x, y = x.conj(), y.conj()
    left, right = x.mT if transpose_x else x, y.mT if transpose_y else y
    if y.ndim == 1:
        right, g = right[:, None], g[..., None]
    if x.ndim == 1:
        left, g = left[None], g[..., None, :]

    def times(a: Array, b: Array, like: Array) -> Array:
        """A gradient that lies as its value does needs no copy where the value was a view."""
        if compiled and b.ndim > 2 and compiled.takes(a, b):
            return compiled.product(a, b, like)
        return matmul(a, b, compiled=compiled)

    def by_x() -> Array:
        product = times(right, g.mT, x) if transpose_x else times(g, right.mT, x)
        return unbroadcast(product, x.shape if x.ndim > 1 else left.shape).reshape(x.shape)

    def by_y() -> Array:
        # A matrix that the whole batch shares gets its sum over the batch from one large product.
        a, b = (_rows(left), _rows(g)) if right.ndim == 2 else (left, g)
        product = times(b.mT, a, y) if transpose_y else times(a.mT, b, y)
        return unbroadcast(product, y.shape if y.ndim > 1 else right.shape).reshape(y.shape)

    return only(wanted, by_x, by_y)


@kernel(pd_op.LinearV2GradOp, fresh=True)
def linear_grad(
    x: Array,
    weight: Array,
    bias: Array,
    g: Array,
    *,
    wanted: Wanted,
    transpose_weight: bool,
    compiled: Compiled = None,
) -> Gradients:
    flips = {"transpose_x": False, "transpose_y": transpose_weight}
    products = matmul_grad(x, weight, g, wanted=wanted[:2], compiled=compiled, **flips)
    return *products, np.array(unbroadcast(g, bias.shape, compiled)) if wanted[2] else None


@kernel(pd_op.DetGradOp, fresh=True)
def determinant_grad(x: Array, out: Array, g: Array) -> Array:
    """The cofactors come from the singular values, so a singular matrix has them too."""
    left, values, right = np.linalg.svd(x)
    others = np.where(np.eye(x.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    scale = g * np.sign(np.linalg.det(left @ right)).conj()
    return (left * (scale[..., None] * others)[..., None, :]) @ right
