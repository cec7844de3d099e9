"""Decompositions of the ops on segments and graphs."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size, larger
from xpir.passes.decompose.common import largest, owners, per_channel
from xpir.passes.decompose.registry import decomposition


def arrivals(targets: Expr, rows: Size) -> Expr:
    """How often each row is named."""
    ones = targets.full_like(1, dtype="int32")
    return targets.ops.filled([rows], 0, "int32").scatter_nd_add(targets[:, None], ones)


def _combined(messages: Expr, targets: Expr, rows: Size, how: str) -> tuple[Expr, Expr]:
    zeros = messages.ops.filled([rows, *messages.sizes()[1:]], 0, messages.dtype)
    targets = (targets < 0).where(targets.like(rows), targets)  # an error, not the last row
    counts = arrivals(targets, rows)
    if how in ("MIN", "MAX"):
        places = per_channel(targets, messages, 0).expand(messages.sizes())
        options = {"axis": 0, "reduce": f"a{how.lower()}", "include_self": False}
        return zeros.put_along_axis(places, messages, **options), counts
    out = zeros.scatter_nd_add(targets[:, None], messages)
    return out / out.like(per_channel(counts, out, 0).maximum(1)) if how == "MEAN" else out, counts


def message(x: Expr, y: Expr, how: str) -> Expr:
    """The rows broadcast against each other, not the whole tensors."""
    rank = max(x.rank, y.rank)
    x, y = (each[(slice(None), *[None] * (rank - each.rank))] for each in (x, y))
    return x + y if how == "ADD" else x * y


def _rows(x: Expr, out_size: list[Size]) -> Size:
    (size,) = out_size
    if isinstance(size, Expr):
        return (size > 0).where(size, x.size(0))
    return size if size > 0 else x.size(0)


@decomposition(pd_op.SegmentPoolOp)
def segment_pool(x: Expr, segment_ids: Expr, *, pooltype: str) -> tuple[Expr, Expr]:
    ids = segment_ids.ravel().astype("int64")
    out, counts = _combined(x, ids, largest(ids, [], -1) + 1, pooltype)
    return out, counts[:, None]


@decomposition(pd_op.SendURecvOp)
def send_u_recv(
    x: Expr, src: Expr, dst: Expr, out_size: list[Size], *, reduce_op: str
) -> tuple[Expr, Expr]:
    return _combined(x.gather(src.ravel(), 0), dst.ravel(), _rows(x, out_size), reduce_op)


@decomposition(pd_op.SendUeRecvOp)
def send_ue_recv(
    x: Expr, y: Expr, src: Expr, dst: Expr, out_size: list[Size], *, op: pd_op.SendUeRecvOp
) -> tuple[Expr, Expr]:
    messages = message(x.gather(src.ravel(), 0), y, op.message_op)
    return _combined(messages, dst.ravel(), _rows(x, out_size), op.reduce_op)


@decomposition(pd_op.SendUvOp, rounds_once=True)
def send_uv(x: Expr, y: Expr, src: Expr, dst: Expr, *, message_op: str) -> Expr:
    return message(x.gather(src.ravel(), 0), y.gather(dst.ravel(), 0), message_op)


@decomposition(pd_op.ReindexGraphOp)
def reindex_graph(x: Expr, neighbors: Expr, count: Expr, *_: Expr | None) -> tuple[Expr, ...]:
    x, neighbors, ops = x.ravel(), neighbors.ravel(), x.ops
    given = x.size(0)
    # A node that `x` repeats has the last of its positions there, which is the first one here.
    nodes = ops.concat([x.flip(axis=[0]), neighbors], 0)
    _, first, group, _ = ops.op(pd_op.UniqueOp, nodes, return_index=True, return_inverse=True)
    origins, places = first.gather(group, 0), nodes.positions(0)
    is_new = origins.equal(places) & (places >= given)
    numbers = is_new.where(is_new.astype("int64").cumsum(0), -places) + (given - 1)
    numbers = numbers.gather(origins, 0)
    centres = owners(count.ravel(), neighbors.size(0)) % larger(given, 1)
    out_nodes = ops.concat([x, nodes.masked_select(is_new)], 0)
    return numbers[given:], numbers.gather(given - 1 - centres, 0), out_nodes
