"""Paddle 1's beam search. Its two levels of offsets group rows by source, then by parent row."""

from xpir.dialects.core.expression import Expr, Size
from xpir.passes.decompose.loops import State, repeat, while_loop
from xpir.passes.decompose.ragged import Ragged, offsets_of, with_spare_row

_LOWEST = -3e38
"""Every real candidate ranks at least this high, and so above the padding."""


def _selected(mask: Expr, *tensors: Expr) -> list[Expr]:
    places = mask.astype("int32").ravel().nonzero()
    return [x.ravel().gather_nd(places) for x in tensors]


def beam_step(
    last_ids: Expr, last_scores: Expr, ids: Expr, scores: Expr, sources: Expr, width: int, end: int
) -> tuple[Expr, ...]:
    """The best candidates of each source, by parent: ids, scores, parents and inner offsets.

    A row that has ended is its own one candidate. A source gets none once the best have all ended.
    """
    ops, columns = scores.ops, scores.size(1)
    has_ended = last_ids.equal(end)
    ids, scores = has_ended.where(end, ids), has_ended.where(last_scores, scores)
    is_candidate = ~has_ended | scores.positions(1).equal(0)
    ranked = is_candidate.where(scores.maximum(_LOWEST), float("-inf"))
    padded = ranked.sequence_pad(sources, ops.filled([1], float("-inf"), scores.dtype))
    padded = padded.merge_axes(1, 3).pad(float("-inf"), paddings=[0, 0, 0, width])
    best, places = ops.op("topk", padded, width)
    is_real = best >= _LOWEST
    places = is_real.where(places + sources[:-1, None] * columns, 0)
    is_running = with_spare_row((~has_ended).astype("int64").ravel()).take(places // columns, 0)
    goes_on = is_real.where(is_running, 0).sum([1], keepdim=True) > 0
    is_kept, places = (is_real & goes_on).ravel(), places.ravel()
    counts = ops.filled([scores.size(0) + 1], 0, "int64")
    counts = counts.scatter_nd_add((places // columns)[:, None], is_kept.astype("int64"))
    # Only the last slice may be empty, since few of Paddle's kernels take an empty tensor.
    keys = is_kept.where(places // columns, scores.size(0)) * places.size(0) + places.positions(0)
    places = places.gather(ops.op("argsort", keys)[1], 0)
    parents, offsets = (places // columns).astype("int32"), offsets_of(counts)[:-1]
    chosen = [with_spare_row(x.ravel()).gather(places, 0)[:, None] for x in (ids, scores)]
    return *(x[: offsets[-1]] for x in (*chosen, parents)), offsets


def backtrace(steps: list[Expr], width: int, end: int) -> tuple[Expr, ...]:
    """From arrays of each step's ids, scores and offsets, those of `width` texts for each source.

    The best text comes first, and only one end mark is kept.
    """
    ops = steps[0].ops
    count, zero = ops.array_length(steps[3]).ravel()[0], ops.tensor(0)

    def ends_empty(count: Expr) -> Expr:
        return (count > 1) & ops.array_read(steps[3], count - 1)[-1].equal(0)

    (count,) = while_loop(ends_empty, lambda count: [count - 1], count)
    _, first_scores, first_sources, _ = (ops.array_read(array, zero) for array in steps)
    shape = [first_sources.size(0) - 1, width]

    def step(index: Size, rows: Expr, final: Expr, *arrays: Expr) -> State:
        ids, scores, sources, parents = (ops.array_read(x, count - 1 - index) for x in steps)
        bounds, has_begun = parents.gather(sources, 0), rows[:, :1] >= 0
        fresh = bounds[:-1, None] + ops.iota(width)
        rows = has_begun.where(rows, (fresh < bounds[1:, None]).where(fresh, -1))
        found = (ids.ravel(), scores.ravel(), Ragged(parents, ids.size(0)).owners)
        ids, scores, earlier = (with_spare_row(x).take(rows.maximum(0), 0) for x in found)
        is_kept = (rows >= 0) & (ids.not_equal(end) | ~has_begun)
        final = (has_begun | (rows < 0)).where(final, scores)
        pairs = zip(arrays, (ids, scores, is_kept.astype("int64")), strict=True)
        longer = [ops.array_write_(array, item, ops.array_length(array)) for array, item in pairs]
        return [(rows >= 0).where(earlier, -1), final, *longer]

    state = ops.filled(shape, -1, "int64"), ops.filled(shape, float("-inf"), first_scores.dtype)
    arrays = (ops.create_array(dtype=dtype) for dtype in ("int64", first_scores.dtype, "int64"))
    _, final, *arrays = repeat(count, step, *state, *arrays)
    order = ops.op("topk", final, width)[1]
    order = (order + order.positions(0) * width).ravel()
    stacked = (ops.array_to_tensor(array, use_stack=True).flip(axis=[0]) for array in arrays)
    ids, scores, kept = (x.merge_axes(1, 3).permute(1, 0).gather(order, 0) for x in stacked)
    texts = offsets_of(kept.sum([1]))
    return *_selected(kept > 0, ids, scores), ops.iota(first_sources.size(0)) * width, texts
