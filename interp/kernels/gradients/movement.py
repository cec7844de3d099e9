from itertools import accumulate

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.rules import axes_of
from xpir.dialects.types import Array, Ints
from xpir.interp.kernels.gradients.common import run_forward
from xpir.interp.registry import kernel


@kernel(
    pd_op.ReshapeGradOp, pd_op.FlattenGradOp, pd_op.SqueezeGradOp, pd_op.UnsqueezeGradOp, exact=True
)
def reshape_grad(x: Array, g: Array, *_: Ints) -> Array:
    return g.reshape(x.shape)


@kernel(pd_op.TransposeGradOp, exact=True)
def transpose_grad(g: Array, *, perm: Ints) -> Array:
    return g.transpose([*map(axes_of(perm, g.ndim).index, range(g.ndim))])


@kernel(pd_op.ConcatGradOp, exact=True)
def concat_grad(x: list[Array], g: Array, axis: int) -> list[Array]:
    return np.split(g, list(accumulate(part.shape[axis] for part in x[:-1])), axis)


@kernel(pd_op.StackGradOp, exact=True)
def stack_grad(x: list[Array], g: Array, *, axis: int) -> list[Array]:
    return list(np.moveaxis(g, axis, 0))


@kernel(pd_op.SliceGradOp, exact=True, fresh=True)
def slice_grad(x: Array, g: Array, *bounds: Ints, op: pd_op.GradOp) -> Array:
    """The forward kernel gives a view, which is then filled."""
    result = np.zeros_like(x)
    run_forward(op, result, *bounds)[...] = g
    return result


def add_rows(count: int, index: Array, rows: Array) -> Array:
    """`count` rows, each the sum of the `rows` that name it. Sorting beats `np.add.at`."""
    result = np.zeros((count, *rows.shape[1:]), rows.dtype)
    if index.size:
        order = np.argsort(index, kind="stable")
        targets, starts = np.unique(index[order], return_index=True)
        result[targets] = np.add.reduceat(rows[order], starts)
    return result


@kernel(pd_op.EmbeddingGradOp, fresh=True)
def embedding_grad(x: Array, weight: Array, g: Array, *, padding_idx: int) -> Array:
    result = add_rows(len(weight), x.ravel(), g.reshape(x.size, weight.shape[1]))
    if 0 <= padding_idx < len(weight):
        result[padding_idx] = 0
    return result
