import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Array, Ints
from xpir.dialects.pd_op.repetition import expanded
from xpir.interp.registry import kernel


@kernel(pd_op.ExpandOp, exact=True, fresh=True)
def expand(x: Array, shape: Ints) -> Array:
    # A broadcast view would be read-only, which marks a constant.
    return np.broadcast_to(x, expanded(x.shape, shape)).copy()


@kernel(pd_op.TileOp, exact=True)
def tile(x: Array, repeat_times: Ints) -> Array:
    return np.tile(x, repeat_times)


@kernel(pd_op.RepeatInterleaveOp, exact=True, fresh=True)
def repeat_interleave(x: Array, *, repeats: int, axis: int) -> Array:
    return x.repeat(repeats, axis)


@kernel(pd_op.RepeatInterleaveWithTensorIndexOp, exact=True, fresh=True)
def repeat_interleave_with_tensor_index(x: Array, repeats: Array, *, axis: int) -> Array:
    return x.repeat(repeats, axis)


@kernel(pd_op.ReverseOp, exact=True)
def reverse(x: Array, axis: Ints) -> Array:
    return np.flip(x, tuple(set(axes_of(axis, x.ndim)))) if x.ndim else x


@kernel(pd_op.FlipOp, exact=True)
def flip(x: Array, *, axis: Ints) -> Array:
    return reverse(x, axis)
