from functools import lru_cache
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints, Shape
from xpir.dialects.pd_op.indexing import decreased, slice_bounds
from xpir.interp.registry import kernel

_FEW = 1 << 12
"""Up to this many elements, numpy's helper functions take longer than their work."""


@lru_cache(maxsize=256)
def _slice_of(
    shape: Shape, axes: Ints, starts: Ints, ends: Ints, dropped: Ints
) -> tuple[tuple[slice, ...], Shape | None]:
    """The index, and the result's shape if it has fewer axes."""
    index = [slice(None)] * len(shape)
    for axis, start, end in zip(axes, starts, ends, strict=True):
        index[axis] = slice_bounds(axis, start, end, dropped)
    if not dropped:
        return tuple(index), None
    sizes = tuple(len(range(size)[part]) for size, part in zip(shape, index, strict=True))
    return tuple(index), decreased(sizes, dropped)


@kernel(pd_op.SliceOp, exact=True)
def take_slice(x: Array, starts: Ints, ends: Ints, *, axes: Ints, decrease_axis: Ints) -> Array:
    index, shape = _slice_of(x.shape, axes, starts, ends, decrease_axis)
    return x[index] if shape is None else x[index].reshape(shape)


def slices(rank: int, axes: Ints, starts: Ints, ends: Ints, strides: Ints) -> tuple[Any, ...]:
    """An index that gives a view, even of a 0-d array."""
    index = [slice(None)] * rank
    for axis, *bounds in zip(axes, starts, ends, strides, strict=True):
        index[axis] = slice(*bounds)
    return (*index, ...)


@kernel(pd_op.StridedSliceOp, exact=True)
def strided_slice(x: Array, starts: Ints, ends: Ints, strides: Ints, *, axes: Ints) -> Array:
    return x[slices(x.ndim, axes, starts, ends, strides)]


def flat_index(index: Array) -> Array:
    return index.squeeze(1) if index.ndim == 2 else index


@kernel(pd_op.GatherOp, exact=True, fresh=True)
def gather(x: Array, index: Array, axis: int) -> Array:
    return x.take(flat_index(index), int(axis))


@kernel(pd_op.IndexSelectOp, exact=True, fresh=True)
def index_select(x: Array, index: Array, *, axis: int) -> Array:
    return x.take(flat_index(index).ravel(), axis)


@kernel(pd_op.GatherNdOp, exact=True, fresh=True)
def gather_nd(x: Array, index: Array) -> Array:
    # The extra axis keeps the indexing advanced when there are no coordinates, or one set of them.
    coordinates = index.transpose(-1, *range(index.ndim - 1))
    return x[None][np.zeros(index.shape[:-1], np.intp)[None], *coordinates][0]


def _positions(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


_few_positions = lru_cache(maxsize=64)(_positions)


def along_axis(indices: Array, axis: int) -> tuple[Array, ...]:
    """The coordinates of each position of `indices`, with that index on `axis`."""
    coordinates = [*(_few_positions if indices.size <= _FEW else _positions)(indices.shape)]
    coordinates[axis] = indices
    return tuple(coordinates)


@kernel(pd_op.TakeAlongAxisOp, exact=True, fresh=True)
def take_along_axis(arr: Array, indices: Array, *, axis: int) -> Array:
    if arr.ndim and indices.ndim:
        return arr[along_axis(indices, axis)]
    return np.atleast_1d(arr)[along_axis(np.atleast_1d(indices), axis)].reshape(indices.shape)


@kernel(pd_op.IndexSampleOp, exact=True, fresh=True)
def index_sample(x: Array, index: Array) -> Array:
    if len(x) != len(index):
        raise ValueError("the operands need equally many rows")
    return x[along_axis(non_negative(index), 1)]


@kernel(pd_op.MaskedSelectOp, exact=True, fresh=True)
def masked_select(x: Array, mask: Array) -> Array:
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


@kernel(pd_op.MultiplexOp, exact=True, fresh=True)
def multiplex(inputs: list[Array], index: Array) -> Array:
    return np.stack(inputs)[non_negative(flat_index(index)), np.arange(len(index))]


@kernel(pd_op.GatherTreeOp, fresh=True)
def gather_tree(ids: Array, parents: Array) -> Array:
    sequences = np.empty_like(ids)
    batch, beams = np.arange(ids.shape[1])[:, None], np.arange(ids.shape[2])
    for step in reversed(range(len(ids))):
        sequences[step] = ids[step, batch, non_negative(beams)]
        beams = parents[step, batch, beams]
    return sequences


@kernel(pd_op.ShardIndexOp, fresh=True)
def shard_index(
    x: Array, *, index_num: int, nshards: int, shard_id: int, ignore_value: int
) -> Array:
    if x.size and x.max() >= index_num:
        raise IndexError(f"index {x.max()} is not below {index_num}")
    shard, offset = np.divmod(non_negative(x), -(-index_num // nshards))
    return np.where(shard == shard_id, offset, ignore_value)


def non_negative(index: Array) -> Array:
    """For the ops in which a negative index does not count from the end."""
    if index.size and index.item(index.argmin()) < 0:  # `min` takes five times as long on a few
        raise IndexError(f"index {index.min()} is negative")
    return index


@kernel(pd_op.EmbeddingOp, exact=True, fresh=True)
def embedding(x: Array, weight: Array, *, padding_idx: int) -> Array:
    if padding_idx == -1:
        return weight.take(non_negative(x), 0)
    padding = x == padding_idx  # which need not be a row
    rows = weight.take(non_negative(np.where(padding, 0, x)), 0)
    rows[padding] = 0
    return rows
