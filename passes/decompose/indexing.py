"""Decompositions of the ops that pick elements by position."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import END, Expr, Ops, Size, larger, smaller
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import INDICES
from xpir.passes.decompose.common import broadcast_sizes, padded
from xpir.passes.decompose.loops import scan
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.CropOp, exact=True)
def crop(x: Expr, shape: list[Size], offsets: list[Size]) -> Expr:
    def end(size: Size, offset: Size) -> Size:
        if isinstance(size, Expr):
            return size.equal(-1).where(END, size + offset)
        return END if size == -1 else size + offset

    return x[*(slice(at, end(size, at)) for size, at in zip(shape, offsets, strict=True))]


@decomposition(pd_op.DiagonalOp, exact=True)
def diagonal(x: Expr, *, offset: int, axis1: int, axis2: int) -> Expr:
    pair = axes_of((axis1, axis2), x.rank)
    rows, columns = x.size(axis1), x.size(axis2)
    row, column = max(-offset, 0), max(offset, 0)
    count = larger(smaller(rows - row, columns - column), 0)
    matrices = x.permute(*(axis for axis in range(x.rank) if axis not in pair), *pair)
    places = x.ops.iota(count) * (columns + 1) + (columns * row + column)
    return matrices.merge_axes(x.rank - 2, x.rank).gather(places, x.rank - 2)


@decomposition(pd_op.IndexSelectOp, exact=True)
def index_select(x: Expr, index: Expr, *, axis: int) -> Expr:
    return x.gather(index.ravel(), axis % x.rank)


@decomposition(pd_op.IndexSampleOp, exact=True)
def index_sample(x: Expr, index: Expr) -> Expr:
    return x.take_along_axis(index, axis=1)


@decomposition(pd_op.MaskedSelectOp, exact=True)
def masked_select(x: Expr, mask: Expr) -> Expr:
    if x.shape != mask.shape or -1 in x.shape:
        sizes = broadcast_sizes(x, mask)
        x, mask = x.expand(sizes), mask.expand(sizes)
    return x.ravel().gather_nd(mask.ravel().nonzero())


@decomposition(pd_op.MultiplexOp, exact=True)
def multiplex(inputs: list[Expr], index: Expr, *, ops: Ops) -> Expr:
    sources = index.ravel().astype("int64")
    return ops.stack(inputs).gather_nd(ops.stack([sources, sources.positions(0)], axis=1))


@decomposition(pd_op.GatherTreeOp, exact=True)
def gather_tree(ids: Expr, parents: Expr) -> Expr:
    """Going back in time, a step's beams are its successors' parents, composed."""
    backwards = parents.flip(axis=[0])
    successors = padded(backwards, {0: (1, 0)})[:-1]
    moves = ids.positions(0).equal(0).where(ids.positions(2, parents.dtype), successors)
    beams = scan(lambda late, early: early.take_along_axis(late, axis=2), moves, 0)
    return ids.take_along_axis(beams.flip(axis=[0]), axis=2)


@decomposition(pd_op.ShardIndexOp, exact=True)
def shard_index(
    input: Expr, *, index_num: int, nshards: int, shard_id: int, ignore_value: int
) -> Expr:
    size = -(-index_num // nshards)
    return (input // size).equal(shard_id).where(input - shard_id * size, ignore_value)


@decomposition(pd_op.EmbeddingOp, exact=True)
def embedding(x: Expr, weight: Expr, *, padding_idx: int) -> Expr:
    x = x if x.dtype in INDICES else x.astype("int64")
    if padding_idx == -1:
        return weight.take(x, 0)
    padding = x.equal(padding_idx)  # which need not be a row
    return padding[..., None].where(0, weight.take(padding.where(0, x), 0))
