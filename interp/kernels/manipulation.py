from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints, tensor_of, tensors_in, type_of
from xpir.dialects.pd_kernel import FusedOp, KernelOp
from xpir.dialects.pd_op.manipulation import (
    flattened,
    reshaped,
    section_sizes,
    squeezed,
    unsqueezed,
)
from xpir.interp.registry import kernel

# The rules take several times as long as the views, and each step of a loop asks them the same.
_reshaped, _flattened, _squeezed, _unsqueezed = map(
    lru_cache(maxsize=256), (reshaped, flattened, squeezed, unsqueezed)
)


@kernel(pd_op.ShapeOp, pd_op.Shape64Op, fresh=True)
def shape(x: Array) -> Array:
    return np.array(x.shape, np.int64)


@kernel(pd_op.NumelOp, fresh=True)
def numel(x: Array) -> Array:
    return np.array(x.size)


@kernel(pd_op.IsEmptyOp, fresh=True)
def is_empty(x: Array) -> Array:
    return np.array(x.size == 0)


@kernel(pd_op.ReshapeOp, exact=True)
def reshape(x: Array, shape: Ints) -> Array:
    return x.reshape(
        _reshaped(x.shape, shape) if 0 in shape or min(shape, default=0) < -1 else shape
    )


@kernel(pd_op.FlattenOp, exact=True)
def flatten(x: Array, *, start_axis: int, stop_axis: int) -> Array:
    return x.reshape(_flattened(x.shape, start_axis, stop_axis))


def _only_fetched(value: SSAValue) -> bool:
    """Whether nothing depends on its rank: it reaches outputs through elementwise ops alone."""
    users = (use.operation for use in value.uses)
    return all(
        isinstance(op, pd_op.FetchOp)
        or (isinstance(op, pd_op.YieldOp) and _leaves_to_fetch(op.parent_op()))
        or (isinstance(op, pd_op.ScaleOp | pd_op.CastOp | pd_op.AssignOp) and _only_fetched(op.out))
        for op in (user.source if isinstance(user, KernelOp) else user for user in users)
    )


def _leaves_to_fetch(holder: object) -> bool:
    return isinstance(holder, FusedOp) and _only_fetched(holder.out)


@kernel(pd_op.SqueezeOp, exact=True)
def squeeze(x: Array, axis: Ints, *, op: pd_op.SqueezeOp) -> Array:
    """With dynamic sizes the rank may not be the inferred one, which only an output can bear."""
    result = x.reshape(_squeezed(x.shape, axis))
    if result.ndim != tensor_of(op.out).rank and not _only_fetched(op.out):
        raise ValueError(f"it was to return {op.out.type}; state the sizes of the inputs")
    return result


@kernel(pd_op.UnsqueezeOp, exact=True)
def unsqueeze(x: Array, axis: Ints) -> Array:
    return x.reshape(_unsqueezed(x.shape, axis))


@kernel(pd_op.TransposeOp, exact=True)
def transpose(x: Array, *, perm: Ints) -> Array:
    return x.transpose(perm)


@kernel(pd_op.ConcatOp, exact=True, fresh=True)
def concat(x: list[Array], axis: int, *, compiled: Callable[..., Array] | None = None) -> Array:
    return (compiled or np.concatenate)(x, axis)


@kernel(pd_op.StackOp, exact=True, fresh=True)
def stack(x: list[Array], *, axis: int) -> Array:
    if axis == 0 and x[0].ndim < 2:  # most often sizes, for which `np.stack` is ten times as slow
        return np.array(x)
    return np.stack(x, axis)


@kernel(pd_op.SplitOp, exact=True)
def split(x: Array, sections: Ints, axis: int) -> list[Array]:
    ends = [0, *accumulate(section_sizes(x.shape[axis], sections)[:-1]), x.shape[axis]]
    before = [slice(None)] * (axis % x.ndim)
    return [x[*before, start:end] for start, end in pairwise(ends)]


@kernel(pd_op.SplitWithNumOp, exact=True)
def split_with_num(x: Array, axis: int, *, num: int) -> list[Array]:
    size, rest = divmod(x.shape[axis], num)
    if rest:
        raise ValueError(f"the axis cannot be split into {num} equal parts")
    before = [slice(None)] * (axis % x.ndim)
    return [x[*before, size * n : size * (n + 1)] for n in range(num)]


@kernel(pd_op.UnbindOp, pd_op.UnstackOp, exact=True)
def unstack(x: Array, *, axis: int, op: pd_op.UnbindOp | pd_op.UnstackOp) -> list[Array]:
    if x.shape[axis] != (count := len(tensors_in(type_of(op.out)))):
        raise ValueError(f"the axis must have size {count}")
    return list(np.moveaxis(x, axis, 0))
