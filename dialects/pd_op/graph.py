"""Segments of rows, and messages along the edges of a graph. A row that gets nothing is zero."""

from xpir.dialects.core.attributes import STR
from xpir.dialects.core.fields import attribute, ints_operand, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import broadcast, same_dtype, same_shape
from xpir.dialects.core.types import DYNAMIC, INDICES, NUMBERS, Ints, Shape, Tensor, is_static

_REDUCTIONS = ("SUM", "MEAN", "MIN", "MAX")
_MESSAGES = ("ADD", "MUL")


def _length(*indices: Tensor) -> Shape:
    for each in indices:
        require(each.rank and each.shape[1:] in ((), (1,), (DYNAMIC,)), "indices must be a vector")
    return same_shape(*(each.shape[:1] for each in indices), rule="each edge must have two ends")


def _features(*tensors: Tensor) -> Shape:
    require(all(each.rank for each in tensors), "features must have a row for each item")
    return broadcast(*(each.shape[1:] for each in tensors))


class SegmentPoolOp(PdOp):
    """Combines the rows of `x` that have the same id. `summed_ids` counts them."""

    name = "pd_op.segment_pool"
    x = operand(NUMBERS)
    segment_ids = operand(INDICES)
    pooltype = attribute(STR, "SUM", choices=_REDUCTIONS)
    out = result()
    summed_ids = result()

    def infer(self, x: Tensor, segment_ids: Tensor) -> tuple[Tensor, Tensor]:
        same_shape(x.shape[:1], _length(segment_ids), rule="each row must have an id")
        return x.with_shape((DYNAMIC, *_features(x))), x.with_shape((DYNAMIC, 1))


class ReceiveOp(PdOp):
    """The result has `out_size` rows if that is positive, and else as many as `x`."""

    low_kernels = frozenset({"float16"})
    reduce_op = attribute(STR, "SUM", choices=_REDUCTIONS)
    out = result()
    dst_count = result()

    def received(self, out_size: Ints, x: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        require(len(out_size) == 1, "'out_size' must hold one number")
        features, (size,) = _features(x, *others), out_size
        rows = x.shape[0] if is_static(size) and size <= 0 else size
        return Tensor((rows, *features), same_dtype(x, *others)), Tensor((rows,), "int32")


class SendURecvOp(ReceiveOp):
    """Combines, for each node, the rows of `x` at the sources of the edges that end there."""

    name = "pd_op.send_u_recv"
    legacy_names = ("graph_send_recv",)
    x = operand(NUMBERS)
    src_index = operand(INDICES)
    dst_index = operand(INDICES)
    out_size = ints_operand()

    def infer(self, x: Tensor, src: Tensor, dst: Tensor, out_size: Ints) -> tuple[Tensor, Tensor]:
        _length(src, dst)
        return self.received(out_size, x)


class SendUeRecvOp(ReceiveOp):
    """As `send_u_recv`, with each edge's row of `y` added to its message or multiplied by it."""

    name = "pd_op.send_ue_recv"
    legacy_names = ("graph_send_ue_recv",)
    x = operand(NUMBERS)
    y = operand(NUMBERS)
    src_index = operand(INDICES)
    dst_index = operand(INDICES)
    out_size = ints_operand()
    message_op = attribute(STR, "ADD", choices=_MESSAGES)

    def infer(
        self, x: Tensor, y: Tensor, src: Tensor, dst: Tensor, out_size: Ints
    ) -> tuple[Tensor, Tensor]:
        same_shape(y.shape[:1], _length(src, dst), rule="'y' must have a row for each edge")
        return self.received(out_size, x, y)


class SendUvOp(PdOp):
    """For each edge, the sum or product of its source's row of `x` and its destination's of `y`."""

    name = "pd_op.send_uv"
    legacy_names = ("graph_send_uv",)
    low_kernels = frozenset({"float16"})
    x = operand(NUMBERS)
    y = operand(NUMBERS)
    src_index = operand(INDICES)
    dst_index = operand(INDICES)
    message_op = attribute(STR, "ADD", choices=_MESSAGES)
    out = result()

    def infer(self, x: Tensor, y: Tensor, src: Tensor, dst: Tensor) -> Tensor:
        return Tensor((*_length(src, dst), *_features(x, y)), same_dtype(x, y))


class ReindexGraphOp(PdOp):
    """Numbers the nodes `x`, then their `neighbors` as they first occur, and restates the edges.

    `count` holds each node's number of neighbors, for one type of edge after another. The hash
    tables are scratch space for a GPU.
    """

    name = "pd_op.reindex_graph"
    legacy_names = ("graph_reindex",)
    x = operand(INDICES)
    neighbors = operand(INDICES)
    count = operand(INDICES)
    hashtable_value = optional(operand(INDICES))
    hashtable_index = optional(operand(INDICES))
    reindex_src = result()
    reindex_dst = result()
    out_nodes = result()

    def infer(self, x: Tensor, neighbors: Tensor, count: Tensor, *_: object) -> tuple[Tensor, ...]:
        for each in (x, count):
            _length(each)
        edges = Tensor(_length(neighbors), same_dtype(x, neighbors))
        return edges, edges, x.with_shape((DYNAMIC,))
