"""Decompositions of the ops that score and decode tags. Their loops step a whole batch at once."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import padded
from xpir.passes.decompose.loops import State, repeat, scan
from xpir.passes.decompose.ragged import history
from xpir.passes.decompose.registry import decomposition


def _by_step(emission: Expr) -> Expr:
    """[steps + 2, batch, tags]. The spare steps let a loop look ahead, even from no step."""
    return padded(emission.permute(1, 0, 2), {0: (0, 2)})


@decomposition(pd_op.CrfDecodingOp)
def crf_decoding(emission: Expr, transition: Expr, label: Expr | None, length: Expr) -> Expr:
    scores, steps, length = _by_step(emission), emission.size(1), length.ravel()
    first, last, moves = transition[0], transition[1], transition[2:]

    def forward(index: Expr, best: Expr) -> State:
        following = (best[:, :, None] + moves).max([1]) + scores.gather(index[None] + 1, 0)[0]
        return [(length > index + 1)[:, None].where(following, best)]

    (bests,) = history(steps, forward, scores[0] + first)
    arrivals = moves.permute(1, 0)

    def backward(index: Expr, tags: Expr) -> State:
        step = (steps - index - 1).maximum(0)
        earlier = (bests.gather(step[None], 0)[0] + arrivals.gather(tags, 0)).argmax(1)
        return [(length > step + 1).where(earlier, tags)]

    (tags,) = history(steps, backward, (bests[-1] + last).argmax(1))
    path = tags.gather(steps - tags.ops.iota(steps), 0).permute(1, 0)
    if label:
        path = path.equal(label.merge_axes(1, label.rank)).astype("int64")
    return (path.positions(1) < length[:, None]).where(path, 0)


@decomposition(pd_op.LinearChainCrfOp)
def linear_chain_crf(emission: Expr, transition: Expr, label: Expr, length: Expr) -> Expr:
    scores, length = _by_step(emission), length.ravel()
    first, last, moves = transition[0], transition[1], transition[2:]

    def forward(index: Expr, totals: Expr) -> State:
        arriving = (totals[:, :, None] + moves).logsumexp(axis=[1])
        following = arriving + scores.gather(index[None] + 1, 0)[0]
        return [(length > index + 1)[:, None].where(following, totals)]

    (totals,) = repeat(length.max([0]) - 1, forward, scores[0] + first)
    scores = scores[:-1]
    inside = scores.positions(0)[:, :, 0] < length
    tags = label.merge_axes(1, label.rank).permute(1, 0)
    tags = inside.where(tags.ops.concat([tags, length[None]], 0), 0)
    emitted = inside.where(scores.take_along_axis(tags[:, :, None], axis=2)[:, :, 0], 0)
    moved = inside[1:].where(moves.ravel().take(tags[:-1] * moves.size(1) + tags[1:], 0), 0)
    final = tags.take_along_axis((length - 1).maximum(0)[None], axis=0)[0]
    labelled = first.gather(tags[0], 0) + emitted.sum([0]) + moved.sum([0]) + last.gather(final, 0)
    return (length > 0).where((totals + last).logsumexp(axis=[1]) - labelled, 0)[:, None]


@decomposition(pd_op.CtcAlignOp, exact=True)
def ctc_align(ids: Expr, length: Expr, *, op: pd_op.CtcAlignOp) -> tuple[Expr, Expr]:
    ops, (batch, steps) = ids.ops, ids.sizes()
    kept = ids.not_equal(op.blank) & (ids.positions(1, length.dtype) < length.reshape([-1, 1]))
    if op.merge_repeated:
        kept &= ids.not_equal(ops.concat([ops.filled([batch, 1], -1, ids.dtype), ids], 1)[:, :-1])
    counts = kept.astype("int64")
    # What is dropped goes to a spare column.
    places = kept.where(counts.cumsum(1) - 1, ops.tensor(steps))
    out = ops.filled([batch, steps + 1], op.padding_value, ids.dtype)
    return out.put_along_axis(places, ids, axis=1)[:, :-1], counts.sum([1], keepdim=True)


@decomposition(pd_op.EditDistanceOp)
def edit_distance(
    hyps: Expr, refs: Expr, hypslength: Expr, refslength: Expr, *, normalized: bool
) -> tuple[Expr, Expr]:
    """The table of distances between prefixes, a row at a time."""
    ops, (batch, width) = refs.ops, refs.sizes()
    columns, ends = ops.iota(width + 1, "float32"), refslength.reshape([-1, 1])

    def step(index: Expr, row: Expr) -> State:
        differs = refs.not_equal(hyps.gather(index[None], 1)).astype("float32")
        costs = ops.concat([row[:, :1] + 1, (row[:, 1:] + 1).minimum(row[:, :-1] + differs)], 1)
        # Each insertion costs 1, so a running minimum finds the best place to insert from.
        following = scan(ops.minimum, costs - columns, 1) + columns
        return [(hypslength.reshape([-1, 1]) > index).where(following, row)]

    (row,) = repeat(hypslength.max([]), step, columns.expand([batch, width + 1]))
    out = row.take_along_axis(ends, axis=1)
    return ops.tensor(batch)[None], out / ends.astype("float32") if normalized else out
