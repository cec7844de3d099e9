"""Decompositions of the ops that repeat or reorder elements."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size, larger
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Ints
from xpir.passes.decompose.common import broadcast_sizes, owners, shape_of
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.ExpandAsOp, exact=True)
def expand_as(x: Expr, y: Expr | None, *, target_shape: Ints) -> Expr:
    return x.expand(target_shape if y is None else shape_of(y))


@decomposition(pd_op.BroadcastTensorsOp, exact=True)
def broadcast_tensors(input: list[Expr]) -> list[Expr]:
    sizes = broadcast_sizes(*input)
    return [x if x.shape == tuple(sizes) else x.expand(sizes) for x in input]


@decomposition(pd_op.RepeatInterleaveOp, exact=True)
def repeat_interleave(x: Expr, *, repeats: int, axis: int) -> Expr:
    axis %= x.rank
    copies = x.unsqueeze([axis + 1]).tile([repeats, *[1] * (x.rank - 1 - axis)])
    return copies.merge_axes(axis, axis + 2)


@decomposition(pd_op.RepeatInterleaveWithTensorIndexOp, exact=True)
def repeat_interleave_with_tensor_index(x: Expr, repeats: Expr, *, axis: int) -> Expr:
    counts = repeats.astype("int64").expand([x.size(axis)])
    return x.gather(owners(counts, counts.sum([])), axis % x.rank)


@decomposition(pd_op.ReverseOp, exact=True)
def reverse(x: Expr, axis: list[Any]) -> Expr:
    if all(isinstance(each, int) for each in axis):
        return x.flip(axis=sorted(set(axes_of(axis, x.rank))))
    named = x.ops.stack([x.ops.tensor(each) for each in axis]) % max(x.rank, 1)
    for each in range(x.rank):
        x = named.equal(each).any().where(x.flip(axis=[each]), x)
    return x


@decomposition(pd_op.RollOp, exact=True)
def roll(x: Expr, shifts: list[Size], *, axis: Ints) -> Expr:
    if not x.rank:
        return x
    if not axis:
        return roll(x.ravel(), shifts, axis=(0,)).reshape_to(x.sizes())
    for each, shift in zip(axis, shifts, strict=True):
        if (cut := -shift % larger(x.size(each), 1)) != 0:
            parts = [x.along(each, slice(cut, None)), x.along(each, slice(cut))]
            x = x.ops.concat(parts, each % x.rank)
    return x
