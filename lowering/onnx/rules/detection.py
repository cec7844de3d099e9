"""Choosing among boxes. Every class of every image is a group, and all groups go at once.

`pixel` is 1 where corners number pixels, so that a box includes its far edge, and otherwise 0.
"""

import math
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size, larger, smaller
from xpir.dialects.core.types import DYNAMIC, Tensor, widened
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.onnx.graph import Graph, rule
from xpir.lowering.onnx.rules.resize import image_of_rows
from xpir.passes.decompose.loops import cond, repeat, while_loop

_LARGEST_STRETCH = math.log(1000 / 16)


def _sides(boxes: Expr) -> Expr:
    return boxes[..., 2:] - boxes[..., :2]


def _areas(boxes: Expr, pixel: int) -> Expr:
    """Zero for a box that is inside out."""
    sides = _sides(boxes)
    return (sides < 0).any(axis=[-1]).where(0, (sides + pixel).prod([-1]))


def _overlaps(box: Expr, boxes: Expr, areas: Expr, pixel: int) -> Expr:
    """The intersection over the union of each group's one `box` with all of its `boxes`."""
    low, high = box[..., :2], box[..., 2:]
    shared = (high.minimum(boxes[..., 2:]) - low.maximum(boxes[..., :2]) + pixel).prod([-1])
    apart = ((boxes[..., :2] > high) | (boxes[..., 2:] < low)).any(axis=[-1])
    return apart.where(0, shared / (_areas(box, pixel) + areas - shared))


def _rows(boxes: Expr, places: Expr) -> Expr:
    """From boxes [groups, count, 4], those at `places`, which are [groups, chosen]."""
    return boxes.take_along_axis(places[..., None].expand([-1, -1, 4]), axis=1)


def _suppress(
    g: Graph, boxes: Expr, alive: Expr, threshold: float, pixel: int, eta: float = 1, most: int = 0
) -> Expr:
    """Which boxes stay, of groups [groups, count, 4] that are in order, best first.

    NonMaxSuppression differs from Paddle on boxes that are inside out or next to no size. Where a
    run has one, or the threshold adapts, a loop takes one box of each group at a time.
    """

    def by_loop() -> list[Expr]:
        return [_suppress_by_loop(g, boxes, alive, threshold, pixel, eta, most)]

    if eta < 1 or not 0 < threshold <= 1 or boxes.dtype != "float32":
        return by_loop()[0]

    def by_operator() -> list[Expr]:
        count = boxes.size(1)
        ranks = alive.where(g.tensor(count, "float32") - g.iota(count, "float32"), 0)[:, None]
        grown = boxes + g.array(np.array([0, 0, pixel, pixel], np.float32))
        limits = g.ints([most if most > 0 else count]), g.literal([threshold], "float32")
        rows = Tensor((DYNAMIC, 3), "int64")
        chosen = g.NonMaxSuppression(
            grown, ranks, *limits, g.literal([0.5], "float32"), result=rows
        )
        zeros, ones = ranks.full_like(0), chosen[:, 0].full_like(1, dtype="float32")
        return [g.ScatterND(zeros, chosen, ones, result=ranks.type).squeeze([1]) > 0]

    # For Paddle, boxes less than a pixel apart do not overlap. Above this size that is moot.
    least = (1 / threshold - 1) / 2 if pixel else 0
    is_odd = (alive & ~(_sides(boxes).min([-1]) > least)).any()
    return cond(is_odd, by_loop, by_operator)[0]


def _suppress_by_loop(
    g: Graph, boxes: Expr, alive: Expr, threshold: float, pixel: int, eta: float, most: int
) -> Expr:
    areas, positions = _areas(boxes, pixel), g.iota(boxes.size(1))

    def goes_on(count: Expr, alive: Expr, *_: Expr) -> Expr:
        return alive.any() & (count < most) if most > 0 else alive.any()

    def keep_best(count: Expr, alive: Expr, kept: Expr, worst: Expr, limit: Expr) -> list[Expr]:
        best = alive.astype("int32").argmax(1, keepdims=True)
        chosen = positions.equal(best) & alive
        overlaps = _overlaps(_rows(boxes, best), boxes, areas, pixel)
        worst = overlaps.isnan().where(math.inf, overlaps.maximum(worst))
        limit = (limit > 0.5).where(limit * eta, limit) if eta < 1 else limit
        return [count + 1, alive & ~chosen & (worst <= limit), kept | chosen, worst, limit]

    limit = g.number(float(np.float32(threshold)), boxes.dtype)
    start = [g.tensor(0), alive, alive.full_like(0), areas.full_like(-math.inf), limit]
    return while_loop(goes_on, keep_best, *start)[2]


@rule(pd_op.NmsOp)
def nms(g: Graph, boxes: Expr, *, threshold: float) -> Expr:
    boxes = boxes.astype(widened(boxes.dtype))[None]
    lone = _areas(boxes, 0).equal(0)  # these overlap nothing
    return (lone | _suppress(g, boxes, ~lone, threshold, 0))[0].nonzero()[:, 0]


def _best(g: Graph, scores: Expr, passing: Expr, limit: int) -> tuple[Expr, Expr, Expr]:
    """Along the last axis, best first: the scores that pass, their positions, and which are real.

    The result is as long as the most that pass in any row, since that bounds the later work.
    """
    counts = passing.astype("int64").sum([-1], keepdim=True)
    length = larger(counts.max([]), 1)
    length = smaller(length, smaller(scores.size(-1), limit) if limit >= 0 else scores.size(-1))
    best, positions = g.op("topk", passing.where(scores, -math.inf), length)
    return best, positions, g.iota(length) < counts


def _candidates(g: Graph, scores: Expr, allowed: Expr | None, op: Any) -> tuple[Expr, Expr, Expr]:
    """`_best` of scores [images, classes, boxes], as groups."""
    passing = (scores > op.score_threshold) & g.iota(scores.size(1)).not_equal(op.background_label)[
        :, None
    ]
    passing = passing if allowed is None else passing & allowed
    return _best(g, scores.flatten(start_axis=0), passing.flatten(start_axis=0), op.nms_top_k)


def _detections(
    g: Graph, boxes: Expr, labels: Expr, scores: Expr, places: Expr, kept: Expr
) -> tuple[Expr, Expr, Expr]:
    """The results of a selection. All but `boxes` are [images, candidates], in the final order."""
    where = kept.nonzero()
    labels, scores, places = (each.gather_nd(where) for each in (labels, scores, places))
    columns = [labels.astype(boxes.dtype)[:, None], scores[:, None], boxes.gather(places, 0)]
    return g.concat(columns, 1), places[:, None], kept.astype("int32").sum([1])


def _by_image(g: Graph, scores: Expr, *groups: Expr) -> list[Expr]:
    """The class of each candidate, then `groups`, each with a row for each image."""
    images, classes, length = scores.size(0), scores.size(1), groups[0].size(1)
    labels = g.iota(classes)[:, None].expand([images, classes, length])
    return [each.reshape([images, classes * length]) for each in (labels, *groups)]


@rule(pd_op.MulticlassNms3Op)
def multiclass_nms(
    g: Graph, bboxes: Expr, scores: Expr, rois_num: Expr | None, *, op: pd_op.MulticlassNms3Op
) -> tuple[Expr, ...]:
    if bboxes.shape[-1] > 4:
        raise IllegalOp("it has no way to intersect polygons")
    dtype = widened(bboxes.dtype)
    boxes, scores, shared = (
        bboxes.astype(dtype).reshape([-1, 4]),
        scores.astype(dtype),
        scores.rank == 3,
    )
    allowed = None
    if not shared:  # each class has boxes of its own, and each image some of the rows
        images = 1 if rois_num is None else rois_num.size(0)
        allowed = image_of_rows(g, rois_num, scores.size(0)).equal(g.iota(images)[:, None, None])
        scores = scores.transpose(perm=[1, 0])[None].expand([images, -1, -1])
    best, positions, alive = _candidates(g, scores, allowed, op)
    groups, classes = g.iota(best.size(0))[:, None], scores.size(1)
    if shared:
        places = groups // classes * scores.size(2) + positions
    else:
        places = positions * classes + groups % classes
    chosen = boxes.gather_nd(places[..., None])
    pixel = int(not op.normalized)
    kept = _suppress(g, chosen, alive, op.nms_threshold, pixel, op.nms_eta, op.keep_top_k)
    labels, best, places, kept = _by_image(g, scores, best, places, kept)
    if op.keep_top_k >= 0:
        _, top, is_real = _best(g, best, kept, op.keep_top_k)
        kept = kept.full_like(0).put_along_axis(top, is_real, axis=1)
    if not shared:  # Paddle then lists a class's boxes in their given order
        _, order = g.op("argsort", labels * boxes.size(0) + places)
        labels, best, places, kept = (
            each.take_along_axis(order, axis=1) for each in (labels, best, places, kept)
        )
    return _detections(g, boxes, labels, best, places, kept)


@rule(pd_op.MatrixNmsOp)
def matrix_nms(g: Graph, bboxes: Expr, scores: Expr, *, op: pd_op.MatrixNmsOp) -> tuple[Expr, ...]:
    """It goes a box at a time, since the matrices of all groups would not fit in memory."""
    dtype, pixel = widened(bboxes.dtype), int(not op.normalized)
    boxes, scores = bboxes.astype(dtype).reshape([-1, 4]), scores.astype(dtype)
    best, positions, alive = _candidates(g, scores, None, op)
    places = g.iota(best.size(0))[:, None] // scores.size(1) * scores.size(2) + positions
    chosen, ranks = boxes.gather_nd(places[..., None]), g.iota(best.size(1))
    areas = _areas(chosen, pixel)

    def lower_the_rest(index: Size, worst: Expr, factor: Expr) -> list[Expr]:
        overlap = _overlaps(chosen.gather(g.ints([index]), 1), chosen, areas, pixel)
        own = worst.gather(g.ints([index]), 1)
        if op.use_gaussian:
            decay = ((own * own - overlap * overlap) * op.gaussian_sigma).exp()
        else:
            decay = (1 - overlap) / (1 - own)
        later = ranks > index  # the comparisons pass over NaN, as Paddle's do
        worst = (later & (overlap > worst)).where(overlap, worst)
        return [worst, (later & (decay < factor)).where(decay, factor)]

    _, factor = repeat(best.size(1), lower_the_rest, best.full_like(0), best.full_like(1))
    kept = alive & (best * factor > op.post_threshold)
    labels, best, places, kept = _by_image(g, scores, best * factor, places, kept)
    best, top, kept = _best(g, best, kept, op.keep_top_k)
    labels, places = (each.take_along_axis(top, axis=1) for each in (labels, places))
    return _detections(g, boxes, labels, best, places, kept)


@rule(pd_op.GenerateProposalsOp, pd_op.LegacyGenerateProposalsOp)
def generate_proposals(g: Graph, *operands: Expr, op: Any) -> tuple[Expr, ...]:
    scores, deltas, im_shape, anchors, variances = (x.astype(widened(x.dtype)) for x in operands)
    current = isinstance(op, pd_op.GenerateProposalsOp)
    pixel = int(op.pixel_offset) if current else 1
    scores = scores.transpose(perm=[0, 2, 3, 1]).flatten(stop_axis=3)
    count = scores.size(1)
    scores, best = g.op(
        "topk", scores, smaller(count, op.pre_nms_top_n) if op.pre_nms_top_n > 0 else count
    )
    priors, spread = (x.reshape([-1, 4]).gather_nd(best[..., None]) for x in (anchors, variances))
    offsets = _rows(deltas.transpose(perm=[0, 2, 3, 1]).reshape([0, -1, 4]), best) * spread
    lengths = _sides(priors) + pixel
    centres = offsets[..., :2] * lengths + (priors[..., :2] + lengths / 2)
    halves = offsets[..., 2:].minimum(_LARGEST_STRETCH).exp() * lengths / 2
    boxes = g.concat([centres - halves, centres + halves - pixel], 2)
    extent = im_shape[:, None, :2].flip(axis=[2]).tile([1, 1, 2])
    boxes = boxes.minimum(extent - pixel).relu()
    sides = (_sides(boxes) if current else _sides(boxes) / im_shape[:, None, 2:3]) + pixel
    kept = (sides >= max(op.min_size, 1)).all(axis=[2])
    # An image without proposals gets one of zeros.
    none = ~kept.any(axis=[1], keepdim=True)
    if op.nms_thresh > 0:
        kept = _suppress(g, boxes, kept, op.nms_thresh, pixel, op.eta, op.post_nms_top_n)
    kept = kept | (none & g.iota(scores.size(1)).equal(0))
    boxes, scores, where = none[..., None].where(0, boxes), none.where(0, scores), kept.nonzero()
    return boxes.gather_nd(where), scores.gather_nd(where)[:, None], kept.astype("int32").sum([1])


def _counts(g: Graph, images: Expr, count: Size) -> Expr:
    return images.equal(g.iota(count)[:, None]).astype("int32").sum([1])


@rule(pd_op.DistributeFpnProposalsOp)
def distribute_fpn_proposals(g: Graph, rois: Expr, rois_num: Expr | None, *, op: Any) -> Any:
    areas = _areas(rois.astype(widened(rois.dtype)), int(op.pixel_offset))
    octaves = (areas.sqrt() / op.refer_scale + 1e-6).log2()
    levels = (octaves + op.refer_level).floor().clip(op.min_level, op.max_level).astype("int64")
    members = [levels.equal(n).nonzero()[:, 0] for n in range(op.min_level, op.max_level + 1)]
    images = image_of_rows(g, rois_num, rois.size(0))
    count = 1 if rois_num is None else rois_num.size(0)
    restore = g.iota(rois.size(0))
    restore = restore.put_along_axis(g.concat(members, 0), restore, axis=0)
    return (
        [rois.gather(rows, 0) for rows in members],
        [_counts(g, images.gather(rows, 0), count) for rows in members],
        restore[:, None],
    )


@rule(pd_op.CollectFpnProposalsOp)
def collect_fpn_proposals(
    g: Graph, rois: list[Expr], scores: list[Expr], counts: list[Expr] | None, *, post_nms_topn: int
) -> tuple[Expr, Expr]:
    pairs = zip(counts or [None] * len(rois), rois, strict=True)
    images = g.concat([image_of_rows(g, count, level.size(0)) for count, level in pairs], 0)
    flat = g.concat([level.reshape([-1]) for level in scores], 0)
    total = flat.size(0)
    _, best = g.op("topk", flat, smaller(total, post_nms_topn) if post_nms_topn >= 0 else total)
    images, order = g.op("argsort", images.gather(best, 0))
    chosen = g.concat(rois, 0).gather(best.gather(order, 0), 0)
    return chosen, _counts(g, images, counts[0].size(0) if counts else 1)
