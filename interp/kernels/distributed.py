from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from xpir.dialects import pd_dist
from xpir.dialects.core.types import Array
from xpir.interp.groups import group
from xpir.interp.layout import per_channel, to_channels_last
from xpir.interp.registry import kernel


@kernel(pd_dist.ShardTensorOp, pd_dist.ReshardOp, exact=True)
def on_one_process(x: Array) -> Array:
    return x


def _reduced(arrays: Sequence[Array], axis: str, reduction: str = "sum") -> list[Array]:
    flat = group(axis).all_reduce(np.concatenate([a.ravel() for a in arrays]), reduction)
    parts = np.split(flat, list(accumulate(array.size for array in arrays[:-1])))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


@kernel(pd_dist.AllReduceOp, fresh=True)  # the results share one buffer, but do not overlap
def all_reduce(*inputs: Array, axis: str, reduction: str) -> Array | list[Array]:
    results = _reduced(inputs, axis, reduction)
    return results if len(results) > 1 else results[0]


@kernel(pd_dist.AllGatherOp, exact=True, fresh=True)
def all_gather(x: Array, *, axis: str, dim: int) -> Array:
    return np.concatenate(group(axis).all_gather(x), dim)


@kernel(pd_dist.ReduceScatterOp, fresh=True)
def reduce_scatter(x: Array, *, axis: str, dim: int) -> Array:
    ranks = group(axis)
    parts = np.array_split(x, ranks.size, dim)
    flat = np.concatenate([part.ravel() for part in parts])
    return ranks.reduce_scatter(flat, [part.size for part in parts]).reshape(
        parts[ranks.rank].shape
    )


@kernel(pd_dist.AllToAllOp, exact=True, fresh=True)
def all_to_all(x: Array, *, axis: str, dim: int, to_dim: int) -> Array:
    ranks = group(axis)
    return np.concatenate(ranks.all_to_all(np.array_split(x, ranks.size, to_dim)), dim)


@kernel(pd_dist.TakeShardOp, exact=True)
def take_shard(x: Array, *, axis: str, dim: int) -> Array:
    ranks = group(axis)
    return np.array_split(x, ranks.size, dim)[ranks.rank]


@kernel(pd_dist.AsPartialOp, exact=True)
def as_partial(x: Array, *, axis: str) -> Array:
    return np.zeros_like(x) if group(axis).rank else x


@kernel(pd_dist.SameSizeOp, exact=True)
def same_size(x: Array, y: Array, *, dim: int) -> Array:
    if x.shape[dim] != y.shape[dim]:
        raise ValueError(
            "a sharded dimension of dynamic size is broadcast; give the input a static size of 1"
        )
    return x


@kernel(pd_dist.LocalIdsOp, fresh=True)
def local_ids(ids: Array, rows: Array, *, count: int, padding_idx: int) -> tuple[Array, Array]:
    if ids.size and not 0 <= ids.min() <= ids.max() < count:
        raise IndexError(f"an index is outside the table's {count} rows")
    present = (ids >= rows[0]) & (ids <= rows[-1]) & (ids != padding_idx)
    return np.where(present, ids - rows[0], 0), present[..., None]


def _batch_sums(terms: Sequence[Array], axes: Sequence[str], data_format: str) -> list[Array]:
    """The number of values in a channel, then each term's sums, over all the ranks' batches."""
    images = [to_channels_last(term, data_format) for term in terms]
    sums = [image.sum(tuple(range(image.ndim - 1)), np.float64) for image in images]
    sums.insert(0, np.array(images[0].size / len(sums[0])))
    for axis in axes:
        sums = _reduced(sums, axis)
    return sums


@kernel(pd_dist.SyncedBatchNormOp, fresh=True)
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array | None,
    bias: Array | None,
    *,
    axes: Sequence[str],
    momentum: float,
    epsilon: float,
    data_format: str,
) -> tuple[Array, ...]:
    # Squares in float64 let one message carry both moments without cancellation.
    count, total, squares = _batch_sums([x, np.square(x, dtype=np.float64)], axes, data_format)
    batch_mean = total / count
    batch_variance = np.maximum(squares / count - batch_mean**2, 0)
    inverse = 1 / np.sqrt(batch_variance + epsilon)
    y = x - _spread(batch_mean, x, data_format)
    y *= _spread(inverse if scale is None else inverse * scale.ravel(), x, data_format)
    if bias is not None:
        y += _spread(bias, x, data_format)
    running = (
        old * momentum + new.reshape(old.shape) * (1 - momentum)
        for old, new in ((mean, batch_mean), (variance, batch_variance))
    )
    return y, *running, batch_mean, inverse, np.empty(0, np.uint8)


@kernel(pd_dist.SyncedBatchNormGradOp, fresh=True)
def batch_norm_grad(*operands: Array, axes: Sequence[str], data_format: str) -> tuple[Array, ...]:
    x, scale, bias, _, _, mean, inverse, _, gradient = operands
    normalised = (x - _spread(mean, x, data_format)) * _spread(inverse, x, data_format)
    count, bias_grad, scale_grad = _batch_sums([gradient, gradient * normalised], axes, data_format)
    x_grad = gradient - normalised * _spread(scale_grad / count, x, data_format)
    x_grad -= _spread(bias_grad / count, x, data_format)
    x_grad *= _spread(inverse if scale is None else inverse * scale.ravel(), x, data_format)
    return (
        x_grad,
        scale_grad.reshape(np.shape(scale) or -1),
        bias_grad.reshape(np.shape(bias) or -1),
    )


def _spread(vector: Array, x: Array, data_format: str) -> Array:
    return per_channel(vector.astype(x.dtype), x, data_format)
