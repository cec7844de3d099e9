from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints, check_size
from xpir.interp.kernels.indexing import along_axis
from xpir.interp.registry import kernel

_PARTITION_RATIO = 8
"""`topk` partitions before it sorts if the axis is this many times as long as `k`."""
_QUICKLY_SORTED = 512


@kernel(pd_op.ArgmaxOp, fresh=True)
def argmax(x: Array, axis: int, *, keepdims: bool, flatten: bool) -> Array:
    along: Any = None if flatten or not x.ndim else axis
    return np.asarray(x.argmax(along, keepdims=keepdims))


@kernel(pd_op.ArgminOp, fresh=True)
def argmin(x: Array, axis: int, *, keepdims: bool, flatten: bool) -> Array:
    along: Any = None if flatten or not x.ndim else axis
    return np.asarray(x.argmin(along, keepdims=keepdims))


def _order(x: Array, axis: int, descending: bool) -> Array:
    """The indices that sort `x`, with equal elements left in their order."""
    if not descending:
        return x.argsort(axis, kind="stable")
    backwards = (*[slice(None)] * (axis % x.ndim), slice(None, None, -1))
    return x.shape[axis] - 1 - x[backwards].argsort(axis, kind="stable")[backwards]


def _taken(x: Array, indices: Array, axis: int) -> tuple[Array, Array]:
    return x[along_axis(indices, axis)], indices


def _only_element(x: Array) -> tuple[Array, Array]:
    return x.copy(), np.zeros((), np.int64)


@kernel(pd_op.ArgsortOp, exact=True, fresh=True)
def argsort(x: Array, *, axis: int, descending: bool) -> tuple[Array, Array]:
    return _taken(x, _order(x, axis, descending), axis) if x.ndim else _only_element(x)


def _top_indices(rows: Array, k: int, largest: bool) -> Array:
    size = rows.shape[-1]
    if k == 1 and largest:  # as in greedy decoding
        return rows.argmax(-1, keepdims=True)
    if 0 < k * _PARTITION_RATIO <= size and rows.size > _QUICKLY_SORTED:
        place = size - k if largest else k - 1
        bound = np.partition(rows, place)[..., place, None]
        chosen = ~(rows < bound) if largest else rows <= bound
        if (chosen.sum(-1) == k).all():  # else there are ties at the bound, which a sort settles
            indices = np.flatnonzero(chosen).reshape(*rows.shape[:-1], k) % size
            order = _order(rows[along_axis(indices, -1)], -1, largest)
            return indices[along_axis(order, -1)]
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


def _last_true(flags: Array) -> Array:
    """For each place along the last axis, the last one up to it whose flag is set, or 0."""
    return np.maximum.accumulate(np.where(flags, np.arange(flags.shape[-1]), 0), -1)


def _running_extreme(function: np.ufunc, op: type[pd_op.RunningExtremeOp]) -> None:
    @kernel(op, exact=True, fresh=True)
    def apply(x: Array, *, axis: int) -> tuple[Array, Array]:
        if not x.ndim:
            return _only_element(x)
        extremes = function.accumulate(x, axis)
        records = (x == extremes) | np.isnan(x)
        return extremes, _last_true(records.swapaxes(axis, -1)).swapaxes(axis, -1)


_running_extreme(np.maximum, pd_op.CummaxOp)
_running_extreme(np.minimum, pd_op.CumminOp)


@kernel(pd_op.SearchsortedOp, fresh=True)
def searchsorted(sorted_sequence: Array, values: Array, *, right: bool) -> Array:
    side = "right" if right else "left"
    if sorted_sequence.ndim == 1:
        return np.asarray(sorted_sequence.searchsorted(values, side))
    places = np.empty(values.shape, np.int64)
    for row in np.ndindex(sorted_sequence.shape[:-1]):
        places[row] = sorted_sequence[row].searchsorted(values[row], side)
    return places


@kernel(pd_op.UniqueOp, exact=True, fresh=True)
def unique(x: Array, *, axis: Ints, is_sorted: bool) -> tuple[Array, Array, Array, Array]:
    x, along = (x, axis[0]) if axis else (x.ravel(), None)
    _, first, inverse, counts = np.unique(x, True, True, True, along, equal_nan=False)
    if not is_sorted:
        order = first.argsort()
        first, inverse, counts = first[order], order.argsort()[inverse], counts[order]
    return x.take(first, along), first, inverse.ravel(), counts


@kernel(pd_op.BincountOp, fresh=True)
def bincount(x: Array, weights: Array | None, minlength: int) -> Array:
    check_size((int(x.max(initial=0)),))  # numpy writes out of bounds if the length overflows
    return np.bincount(x, weights, int(minlength))
