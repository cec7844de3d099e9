import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.types import Array
from xpir.interp.registry import kernel

_PARTITION_RATIO = 8
"""`topk` partitions before it sorts if the axis is this many times as long as `k`."""


@kernel(pd_op.ArgmaxOp, fresh=True)
def argmax(x: Array, axis: int, *, keepdims: bool, flatten: bool) -> Array:
    return x.argmax(None if flatten or not x.ndim else axis, keepdims=keepdims)


@kernel(pd_op.ArgminOp, fresh=True)
def argmin(x: Array, axis: int, *, keepdims: bool, flatten: bool) -> Array:
    return x.argmin(None if flatten or not x.ndim else axis, keepdims=keepdims)


def _order(x: Array, axis: int, descending: bool) -> Array:
    """The indices that sort `x`, with equal elements left in their order."""
    if not descending:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


def _taken(x: Array, indices: Array, axis: int) -> tuple[Array, Array]:
    return np.take_along_axis(x, indices, axis), indices


def _only_element(x: Array) -> tuple[Array, Array]:
    return x.copy(), np.zeros((), np.int64)


@kernel(pd_op.ArgsortOp, exact=True, fresh=True)
def argsort(x: Array, *, axis: int, descending: bool) -> tuple[Array, Array]:
    return _taken(x, _order(x, axis, descending), axis) if x.ndim else _only_element(x)


def _top_indices(rows: Array, k: int, largest: bool) -> Array:
    size = rows.shape[-1]
    if 0 < k * _PARTITION_RATIO <= size:
        place = size - k if largest else k - 1
        bound = np.partition(rows, place)[..., place, None]
        chosen = ~(rows < bound) if largest else rows <= bound
        if (chosen.sum(-1) == k).all():  # else there are ties at the bound, which a sort settles
            indices = np.flatnonzero(chosen).reshape(*rows.shape[:-1], k) % size
            order = _order(np.take_along_axis(rows, indices, -1), -1, largest)
            return np.take_along_axis(indices, order, -1)
    return _order(rows, -1, largest)[..., :k]


@kernel(pd_op.TopkOp, exact=True, fresh=True)
def topk(x: Array, k: int, *, axis: int, largest: bool) -> tuple[Array, Array]:
    if not x.ndim:
        return _only_element(x)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"'k' is {k}, but the axis has {x.shape[axis]} elements")
    indices = _top_indices(x.swapaxes(axis, -1), int(k), largest)
    return _taken(x, indices.swapaxes(axis, -1), axis)


@kernel(pd_op.NonzeroOp, fresh=True)
def nonzero(condition: Array) -> Array:
    return np.argwhere(condition)
