"""Metrics that Paddle's old static graph API computes inside the program."""

from collections.abc import Sequence

from xpir.dialects.core.expression import Expr
from xpir.errors import XpirError
from xpir.lowering.formulas.batches import (
    as_batch,
    count,
    indices_of,
    order,
    order_within,
    pick,
    ranks,
)
from xpir.lowering.formulas.boxes import overlaps
from xpir.lowering.formulas.registry import float32_formula, refuse_unless
from xpir.passes.decompose.graph import arrivals
from xpir.passes.decompose.ragged import Ragged, offsets_of

_SCHEMES = {"IOB": "BI", "IOE": "IE", "IOBES": "BIES", "plain": "I"}
"""The tags of each type of chunk: for its beginning, inside and end, and for a single word."""


def _ratio(part: Expr, whole: Expr, otherwise: float) -> Expr:
    return (whole > 0).where(part / whole, otherwise)


def _f1(precision: Expr, recall: Expr) -> Expr:
    return _ratio(precision * recall * 2, precision + recall, 0)


@float32_formula(
    "auc", "auc: Predict Label StatPos StatNeg InsTagWeight -> AUC StatPosOut StatNegOut"
)
def auc(
    predict: Expr,
    label: Expr,
    positives: Expr,
    negatives: Expr,
    tag_weight: Expr | None,
    *,
    num_thresholds: int = 8191,
    slide_steps: int = 1,
) -> tuple[Expr, ...]:
    """A statistic holds a histogram for each step of the window, their sum, and a step count."""
    ops, width, label = predict.ops, num_thresholds + 1, label.ravel()
    bins = (predict[:, -1] * num_thresholds).astype("int64")[:, None]
    counts = tag_weight.ravel()[0].not_equal(0).astype("int64") if tag_weight else 1

    def updated(old: Expr, members: Expr) -> tuple[Expr, Expr]:
        batch = ops.filled([width], 0, "int64").scatter_nd_add(bins, members.astype("int64"))
        flat = old.ravel()
        if not slide_steps:
            total = flat + batch * counts
            return total, total.reshape_to(old.sizes())
        window = flat[: slide_steps * width].reshape([slide_steps, width])
        step = flat[(slide_steps + 1) * width :]
        is_current = window.positions(0).equal(step % slide_steps)
        total = flat[slide_steps * width : -1] - is_current.where(window, 0).sum([0])
        total = total + batch * counts
        parts = [is_current.where(batch, window).ravel(), total, step + 1]
        return total, ops.concat(parts, 0)

    hits, positives = updated(positives, label > 0)
    misses, negatives = updated(negatives, label.equal(0))
    hits, misses = hits.astype("float64"), misses.astype("float64")
    pairs = hits.sum([]) * misses.sum([])
    ordered = (hits * (misses.cumsum(0) - misses / 2)).sum([])
    return ordered / pairs.maximum(1), positives, negatives


def _is_among(x: Expr, numbers: Sequence[int]) -> Expr:
    found = x.full_like(False, dtype="bool")
    for number in numbers:
        found = found | x.equal(number)
    return found


def _chunks(labels: Expr, is_first: Expr, tags: str) -> tuple[Expr, Expr]:
    """The type of each word, and whether a chunk or a stretch outside of all begins there."""
    types, own = labels // len(tags), labels % len(tags)
    opens, closes = (
        _is_among(own, [tags.index(tag) for tag in kind if tag in tags]) for kind in ("BS", "ES")
    )
    before = (labels.positions(0) - 1).maximum(0)
    changes = types.not_equal(types.gather(before, 0))
    return types, is_first | opens | changes | (closes.astype("int32").gather(before, 0) > 0)


@float32_formula(
    "chunk_eval",
    "chunk_eval: Inference Label SeqLength Label.lod0?"
    " -> Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks",
)
def chunk_eval(
    guesses: Expr,
    labels: Expr,
    lengths: Expr | None,
    offsets: Expr | None = None,
    *,
    num_chunk_types: int,
    chunk_scheme: str = "IOB",
    excluded_chunk_types: Sequence[int] = (),
) -> tuple[Expr, ...]:
    """A guessed chunk is right if a true one has its type, its beginning and its end."""
    if (tags := _SCHEMES.get(chunk_scheme)) is None:
        raise XpirError(f"'chunk_scheme' must be one of {', '.join(_SCHEMES)}, not {chunk_scheme}")
    ops, outside = labels.ops, num_chunk_types * len(tags)
    if offsets:
        steps = Ragged(offsets, labels.size(0)).steps
    else:
        refuse_unless(lengths, "it needs the lengths of its sequences")
        assert lengths
        guesses, labels = (x.merge_axes(1, x.rank) for x in (guesses, labels))
        is_word = labels.positions(1) < lengths.ravel().astype("int64")[:, None]
        steps = is_word.where(labels.positions(1), 0).ravel()
        guesses, labels = is_word.where(guesses, outside), is_word.where(labels, outside)

    def closed(x: Expr, last: int) -> Expr:
        return ops.concat([x.ravel(), ops.filled([1], last, x.dtype)], 0)

    def counted(types: Expr) -> Expr:
        return ~_is_among(types, [num_chunk_types, *excluded_chunk_types])

    is_first = closed(steps, 0).equal(0)
    guessed_types, guessed_begins = _chunks(closed(guesses, outside), is_first, tags)
    types, begins = _chunks(closed(labels, outside), is_first, tags)
    # What the true labels say at each guessed boundary, and at the next one.
    bounds, marks = indices_of(guessed_begins), begins.astype("int64")
    is_bound, so_far = marks.gather(bounds, 0) > 0, marks.cumsum(0).gather(bounds, 0)
    own, true = (each.gather(bounds[:-1], 0) for each in (guessed_types, types))
    is_whole = is_bound[:-1] & is_bound[1:] & (so_far[1:] - so_far[:-1]).equal(1)
    masks = counted(own), begins & counted(types), counted(own) & own.equal(true) & is_whole
    counts = [count(mask, keepdim=True) for mask in masks]
    guessed, labelled, right = (each.astype("float32") for each in counts)
    precision, recall = _ratio(right, guessed, 0), _ratio(right, labelled, 0)
    return precision, recall, _f1(precision, recall), *counts


def _precision_and_recall(states: Expr) -> Expr:
    """Precision, recall and F1: first of the classes' means, then of all samples together."""
    metrics: list[Expr] = []
    for counts in (states, states.sum([0], keepdim=True)):
        hits = counts[:, 0]
        precision, recall = (_ratio(hits, hits + counts[:, i], 1).mean([]) for i in (1, 3))
        metrics += [precision, recall, _f1(precision, recall)]
    return states.ops.stack(metrics).astype("float64")


@float32_formula(
    "",
    "precision_recall: MaxProbs Indices Labels Weights StatesInfo"
    " -> BatchMetrics AccumMetrics AccumStatesInfo",
)
def precision_recall(
    probabilities: Expr,
    guesses: Expr,
    labels: Expr,
    given_weights: Expr | None,
    earlier: Expr | None,
    *,
    class_number: int,
) -> tuple[Expr, ...]:
    """A class's state holds its true and false positives, then its true and false negatives."""
    guesses, labels = guesses.reshape([-1, 1]), labels.reshape([-1, 1])
    weights: Expr = (given_weights or labels.full_like(1, dtype=probabilities.dtype)).ravel()
    zeros = weights.ops.filled([class_number], 0, weights.dtype)
    right = guesses.equal(labels).ravel().where(weights, 0)
    hits = zeros.scatter_nd_add(labels, right)
    alarms, misses = (zeros.scatter_nd_add(each, weights - right) for each in (guesses, labels))
    rest = weights.sum([]) - hits - alarms - misses
    states = weights.ops.stack([hits, alarms, rest, misses], axis=1)
    total = states + earlier if earlier else states
    return _precision_and_recall(states), _precision_and_recall(total), total


@float32_formula(
    "",
    "positive_negative_pair: Score Label QueryID Weight AccumulatePositivePair"
    " AccumulateNegativePair AccumulateNeutralPair -> PositivePair NegativePair NeutralPair",
)
def positive_negative_pair(
    scores: Expr,
    labels: Expr,
    queries: Expr,
    weights: Expr | None,
    *earlier: Expr | None,
    column: int = 0,
) -> tuple[Expr, ...]:
    """The pairs of a query's results that are ranked as their labels are, otherwise, and equal."""
    sorting = order(queries.ravel())
    queries = queries.ravel().gather(sorting, 0)
    later = queries.searchsorted(queries, right=True) - queries.positions(0) - 1
    pairs = Ragged.of_lengths(later)
    sides = [sorting.gather(i, 0) for i in (pairs.owners, pairs.owners + pairs.steps + 1)]

    def both(x: Expr) -> list[Expr]:
        return [x.ravel().gather(side, 0) for side in sides]

    (score, other_score), (label, other_label) = both(scores[:, column]), both(labels)
    weight = scores.ops.add_n(both(weights)) * 0.5 if weights else score.full_like(1)
    weight = label.equal(other_label).where(0, weight)
    agree = (score - other_score) * (label - other_label) > 0
    kinds = agree, ~agree, score.equal(other_score)
    sums = [kind.where(weight, 0).sum([0], keepdim=True) for kind in kinds]
    if all(earlier):
        sums = [new + old.ravel() for new, old in zip(sums, earlier, strict=True) if old]
    return tuple(sums)


def _judged(
    found: Expr, found_offsets: Expr, truths: Expr, offsets: Expr, counts: Expr, threshold: float
) -> tuple[Expr, Expr]:
    """The class of each detection, and its score and whether it is true, listed as Paddle does.

    One that matches a true box which does not count is left out.
    """
    ops, size = found.ops, found.size(0)
    images = Ragged(found_offsets, size).owners
    batch = as_batch(offsets, truths, counts.astype("int32"))
    is_box, truths, counts = (each.astype(truths.dtype).gather(images, 0) for each in batch)
    is_rival = (is_box > 0) & truths[..., 0].equal(found[:, :1])
    scores = overlaps(found[:, None, 2:].clip(0.0, 1.0), truths[..., -4:])[:, 0]
    scores = is_rival.where(scores, -1)
    nearest, is_near, rows = scores.argmax(1), scores.max([1]) > threshold, ops.iota(size)
    # A true box goes to the detection with the highest score that is near it.
    places = ranks(-found[:, 1])
    claims = is_near.where(offsets.gather(images, 0) + nearest, offsets[-1])
    first = ops.filled([offsets[-1] + 1], size, "int64")
    first = first.put_along_axis(claims, places, axis=0, reduce="amin")
    is_true = is_near & first.gather(claims, 0).equal(places)

    listing = order(images * size + is_rival.any(axis=[1]).where(places, rows))
    is_kept = ~is_near | (pick(counts, rows, nearest) > 0)
    listing = listing.masked_select(is_kept.astype("int32").gather(listing, 0) > 0)
    judged = ops.stack([found[:, 1], found.like(is_true)], axis=1)
    return found[:, 0].astype("int64").gather(listing, 0), judged.gather(listing, 0)


def _average_precisions(classes: Ragged, judged: Expr, positives: Expr, ap_type: str) -> Expr:
    ops, owners = judged.ops, classes.owners
    is_true = judged[:, 1].gather(order_within(owners, -judged[:, 0]), 0)
    running = offsets_of(is_true.astype("int64"))
    hits = judged.like(running[1:] - classes.spread(running.gather(classes.starts, 0)))
    precision, positives = hits / judged.like(classes.steps + 1), judged.like(positives.maximum(1))
    if ap_type == "integral":
        return classes.sums(precision * is_true) / positives
    if ap_type != "11point":
        raise XpirError(f"'ap_type' must be integral or 11point, not {ap_type}")
    recall = (hits / classes.spread(positives)).astype("float64")[:, None]
    reached = (recall >= ops.iota(11, "float64") / 10).where(precision[:, None], 0)
    best = ops.filled([classes.count, 11], 0, judged.dtype)
    return best.put_along_axis(owners[:, None].tile([1, 11]), reached, axis=0, reduce="amax").mean(
        [1]
    )


@float32_formula(
    "",
    "detection_map: DetectRes DetectRes.lod0 Label Label.lod0 HasState PosCount TruePos"
    " TruePos.lod0 FalsePos -> MAP AccumPosCount AccumTruePos AccumFalsePos"
    " AccumTruePos,AccumFalsePos.lod0",
)
def detection_map(
    found: Expr,
    found_offsets: Expr,
    truths: Expr,
    offsets: Expr,
    has_state: Expr | None,
    old_positives: Expr | None,
    old_judged: Expr | None,
    old_offsets: Expr | None,
    _: Expr | None,
    *,
    class_num: int,
    background_label: int = 0,
    overlap_threshold: float = 0.5,
    evaluate_difficult: bool = True,
    ap_type: str = "integral",
) -> tuple[Expr, ...]:
    """The mean average precision. A true box is (class, perhaps whether it is difficult, box).

    As in Paddle, `background_label` leaves out the classes that have that *number* of true boxes.
    """
    ops, counts = found.ops, truths[:, 0].full_like(True, dtype="bool")
    if not evaluate_difficult:
        counts = (truths[:, 1].abs() < 1e-6) | ops.tensor(truths.size(1)).equal(5)
    positives = arrivals(truths[:, 0].astype("int64").masked_select(counts), class_num)
    owners, judged = _judged(found, found_offsets, truths, offsets, counts, overlap_threshold)
    is_present = positives > 0
    if has_state and old_positives and old_judged and old_offsets:
        goes_on = has_state.ravel()[0].not_equal(0)
        positives = positives + goes_on.where(old_positives.ravel(), 0)
        is_present, kept = is_present | goes_on, goes_on.where(old_offsets[-1], 0)
        owners = ops.concat([Ragged(old_offsets, old_judged.size(0)).owners[:kept], owners], 0)
        judged = ops.concat([old_judged[:kept], judged], 0)
    judged = judged.gather(order(owners * owners.size(0) + owners.positions(0)), 0)
    classes = Ragged(offsets_of(arrivals(owners, class_num).astype("int64")), judged.size(0))
    is_present = is_present & positives.not_equal(background_label)
    total = is_present.where(_average_precisions(classes, judged, positives, ap_type), 0)
    mean = total.sum([0], keepdim=True) / total.like(count(is_present).maximum(1))
    false = ops.concat([judged[:, :1], 1 - judged[:, 1:]], 1)
    return mean, positives[:, None], judged, false, classes.offsets
