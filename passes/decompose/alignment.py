"""Decompositions of the CTC and RNN-T losses and of Viterbi decoding, as walks over a lattice."""

from collections.abc import Callable, Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.passes.decompose.common import largest, padded
from xpir.passes.decompose.loops import State, repeat, while_loop
from xpir.passes.decompose.registry import decomposition

_NEVER = -1e30
"""The log-probability of what cannot happen. Unlike -inf, it can be subtracted from itself."""


def _recorded(count: Size, step: Callable[[Expr, Expr], State], start: Expr) -> tuple[Expr, Expr]:
    """The last state, and the stacked records. A step gives the next state, then its record."""
    ops = start.ops
    first, record = step(ops.tensor(0), start)  # it settles the type of the array
    records = ops.create_array(dtype=record.dtype).array_write_(record, ops.tensor(0))

    def body(index: Expr, state: Expr, records: Expr) -> State:
        state, record = step(index, state)
        return [index + 1, state, records.array_write_(record, index)]

    _, last, records = while_loop(lambda i, *_: i < count, body, ops.tensor(1), first, records)
    return last, records.array_to_tensor(use_stack=True)


def _shifted(scores: Expr, by: int) -> Expr:
    """Moves the scores to later states, or with a negative `by` to earlier ones."""
    if by < 0:
        return padded(scores, {scores.rank - 1: (0, -by)}, _NEVER)[..., -by:]
    return padded(scores, {scores.rank - 1: (by, 0)}, _NEVER)[..., :-by] if by else scores


def _log_sum(terms: Sequence[Expr]) -> Expr:
    return terms[0].ops.stack(list(terms)).logsumexp(axis=[0])


def _paths(
    arcs: Sequence[Expr], lengths: Expr, is_final: Expr, shares: bool
) -> tuple[Expr, list[Expr]]:
    """The log-probability of all paths from state 0 to a final one, and perhaps each arc's share.

    `arcs[k][step, sequence, state]` is the log-probability of arriving there from `k` states back.
    """
    count, lengths = arcs[0].size(0), lengths[:, None]

    def forward(step: Size, before: Expr) -> State:
        after = _log_sum([_shifted(before, k) + arc[step] for k, arc in enumerate(arcs)])
        return [(lengths > step).where(after, before), before]

    def backward(done: Expr, after: Expr) -> State:
        step = count - 1 - done
        before = _log_sum([_shifted(after + arc[step], -k) for k, arc in enumerate(arcs)])
        return [(lengths > step).where(before, after), after]

    nothing = is_final.full_like(_NEVER, dtype=arcs[0].dtype)
    start, end = is_final.positions(1).equal(0).where(0, nothing), is_final.where(0, nothing)
    if not shares:
        (last,) = repeat(count, lambda step, before: forward(step, before)[:1], start)
        return (last + end).logsumexp(axis=[1]), []
    last, heads = _recorded(count, forward, start)
    total = (last + end).logsumexp(axis=[1])
    tails = _recorded(count, backward, end)[1].flip(axis=[0]) - total[:, None]
    counts = (arcs[0].positions(0) < lengths) & (total[:, None] > _NEVER / 2)
    joint = (_shifted(heads, k) + arc + tails for k, arc in enumerate(arcs))
    return total, [counts.where(each.exp(), 0) for each in joint]


def _lengths(lengths: Expr, limit: Size) -> Expr:
    """They are looked up in a table, so that every engine stops at one past the padded size."""
    return lengths.ops.iota(limit + 1).gather(lengths.ravel(), 0)


def _labels(label: Expr, lengths: Expr, blank: int) -> Expr:
    """The labels, with a blank in place of their padding and one more at the end."""
    label = padded(label.astype("int64"), {1: (0, 1)})
    return (label.positions(1) < lengths[:, None]).where(label, blank)


@decomposition(pd_op.WarpctcOp)
def warpctc(
    logits: Expr, label: Expr, *lengths: Expr, blank: int, wanted: Sequence[bool]
) -> tuple[Expr, Expr | None]:
    """The states are the labels, with a blank before, between and after them."""
    frames, words = map(_lengths, lengths, (logits.size(0), label.size(1)))
    states = logits.ops.iota(2 * label.size(1) + 1)
    classes = (
        (states % 2).equal(0).where(blank, _labels(label, words, blank).gather(states // 2, 1))
    )
    may_skip = (states % 2).equal(1) & classes.not_equal(classes.gather((states - 2).maximum(0), 1))
    scores = logits.log_softmax(axis=2)
    classes = classes.expand([logits.size(0), *classes.sizes()])
    emitted = scores.take_along_axis(classes, axis=2).maximum(_NEVER)
    last = 2 * words[:, None]
    arcs = [emitted, emitted, may_skip.where(emitted, _NEVER)]
    total, shares = _paths(arcs, frames, states.equal(last) | states.equal(last - 1), wanted[1])
    fits = (total > _NEVER / 2)[:, None]
    loss = fits.where(-total[:, None], total[:, None] * 0)  # a NaN stays one
    if not shares:
        return loss, None
    visits = shares[0] + shares[1] + shares[2]
    expected = scores.full_like(0).put_along_axis(classes, visits, axis=2, reduce="add")
    counts = (visits.positions(0) < frames[:, None]) & ~(total[:, None] <= _NEVER / 2)
    return loss, counts.where(scores.exp() - expected, 0)


@decomposition(pd_op.WarprnntOp)
def warprnnt(
    input: Expr, label: Expr, *lengths: Expr, op: pd_op.WarprnntOp, wanted: Sequence[bool]
) -> tuple[Expr, Expr | None]:
    """The states count the labels so far. A step emits a blank or a label: time + state."""
    frames, words = map(_lengths, lengths, (input.size(1), label.size(1)))
    ops, (batch, time, width, _) = input.ops, input.sizes()
    scores, states = input.permute(1, 0, 2, 3), ops.iota(width)
    classes = _labels(label, words, op.blank)[..., None].expand([time, batch, width, 1])
    times = (ops.iota(time + width - 1)[:, None] - states)[:, None, :]
    happens = (times >= 0) & (times < frames[:, None])
    times = times.maximum(0).minimum(time - 1).expand(happens.sizes())

    def by_step(by_time: Expr) -> Expr:
        return happens.where(by_time.take_along_axis(times, axis=0).maximum(_NEVER), _NEVER)

    blanks, labels = scores[..., op.blank], scores.take_along_axis(classes, axis=3)[..., 0]
    arcs = [by_step(blanks), _shifted(by_step(labels), 1)]
    total, shares = _paths(arcs, frames + words, states.equal(words[:, None]), wanted[1])
    if not shares:
        return -total, None
    steps = (blanks.positions(0) + states).expand(blanks.sizes())
    leaving = shares[0], padded(shares[1], {2: (0, 1)})[..., 1:] * (1 + op.fastemit_lambda)
    blanks, labels = (each.take_along_axis(steps, axis=0)[..., None] for each in leaving)
    every = scores.positions(3)
    expected = every.equal(op.blank).where(blanks, 0) + every.equal(classes).where(labels, 0)
    return -total, -expected.permute(1, 0, 2, 3)


@decomposition(pd_op.ViterbiDecodeOp)
def viterbi_decode(
    potentials: Expr, transitions: Expr, lengths: Expr, *, include_bos_eos_tag: bool
) -> tuple[Expr, Expr]:
    lengths = _lengths(lengths, potentials.size(1))[:, None]
    longest = largest(lengths, [], 0)
    count, start = longest.maximum(1), potentials[:, 0]

    def forward(step: Expr, best: Expr) -> State:
        """The best score that ends in each tag, and the tag before it."""
        candidates, moves = best[:, :, None] + transitions, (step > 0) & (lengths > step)
        following = candidates.max([1]) + potentials.gather(step[None], 1)[:, 0]
        return [moves.where(following, best), moves.where(candidates.argmax(1), best.positions(1))]

    def backward(done: Expr, tags: Expr) -> State:
        return [origins[count - 1 - done].take_along_axis(tags, axis=1), tags]

    best, origins = _recorded(
        count, forward, start + transitions[-1] if include_bos_eos_tag else start
    )
    if include_bos_eos_tag:
        best = (lengths > 0).where(best + transitions[-2], best)
    path = _recorded(count, backward, best.argmax(1, keepdims=True))[1]
    path = path[..., 0].flip(axis=[0]).permute(1, 0)[:, :longest]
    return best.max([1]), (path.positions(1) < lengths).where(path, 0)
