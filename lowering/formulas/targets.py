"""The ops that match anchors or proposals with the true boxes, to make a detector's targets.

The true boxes of a batch are sequences, one for each image. Where a sample is drawn at random, it
is listed in order and not as it was drawn.
"""

import math
from collections.abc import Sequence

import numpy as np

from xpir.dialects.core.expression import Expr
from xpir.errors import XpirError
from xpir.lowering.formulas.batches import (
    as_batch,
    as_sequences,
    at_most,
    count,
    greedy_matches,
    lowest,
    pick,
)
from xpir.lowering.formulas.boxes import encoded, overlaps
from xpir.lowering.formulas.registry import float32_formula
from xpir.passes.decompose.ragged import Ragged, offsets_of

_TIE = 1e-5
"""Overlaps that differ by less count as equal."""


@float32_formula(
    "bipartite_match",
    "bipartite_match: DistMat DistMat.lod0? -> ColToRowMatchIndices ColToRowMatchDist",
)
def bipartite_match(
    scores: Expr,
    offsets: Expr | None = None,
    *,
    match_type: str = "bipartite",
    dist_threshold: float = 0.5,
) -> tuple[Expr, Expr]:
    """For each image and column, the row that it is matched with, or -1; and their score."""
    whole = offsets or offsets_of(scores.ops.tensor(scores.size(0))[None])
    _, scores = as_batch(whole, scores.share_data())
    allowed = scores >= 1e-6
    matches = greedy_matches(scores, allowed)
    if match_type == "per_prediction":
        is_left = ~matches.any(axis=[1], keepdim=True)
        matches = matches | (is_left & allowed & (scores >= dist_threshold))
    scores = matches.where(scores, 0)
    return matches.any(axis=[1]).where(scores.argmax(1), -1).astype("int32"), scores.max([1])


@float32_formula(
    "",
    "mine_hard_examples: ClsLoss LocLoss MatchIndices MatchDist"
    " -> NegIndices NegIndices.lod0 UpdatedMatchIndices",
)
def mine_hard_examples(
    loss: Expr,
    location_loss: Expr | None,
    matches: Expr,
    scores: Expr,
    *,
    neg_pos_ratio: float = 1.0,
    neg_dist_threshold: float = 0.5,
    sample_size: int = 0,
    mining_type: str = "max_negative",
) -> tuple[Expr, ...]:
    """The priors without a match that have the highest losses."""
    is_negative = matches < 0
    if mining_type == "max_negative":
        most = count(~is_negative, keepdim=True).astype("float32") * neg_pos_ratio
        chosen = lowest(is_negative & (scores < neg_dist_threshold), -loss, most.astype("int64"))
    elif mining_type == "hard_example":
        loss = loss + location_loss if location_loss else loss
        chosen = lowest(is_negative.full_like(True), -loss, sample_size)
        matches = chosen.where(matches, -1)
    else:
        raise XpirError(f"'mining_type' must be max_negative or hard_example, not {mining_type}")
    _, priors, offsets = as_sequences(chosen & is_negative)
    return priors.astype("int32")[:, None], offsets, matches


@float32_formula(
    "", "target_assign: X X.lod0 MatchIndices NegIndices? NegIndices.lod0 -> Out OutWeight"
)
def target_assign(
    x: Expr,
    offsets: Expr,
    matches: Expr,
    negatives: Expr | None,
    negative_offsets: Expr | None,
    *,
    mismatch_value: int = 0,
) -> tuple[Expr, Expr]:
    """For each prior the row of `x` that it is matched with, and whether it has a loss."""
    is_matched = has_loss = matches >= 0
    if negatives and negative_offsets:
        images = Ragged(negative_offsets, negatives.size(0)).owners
        places = x.ops.stack([images, negatives.ravel().astype("int64")], axis=1)
        is_negative = (
            matches.full_like(0).scatter_nd_add(places, negatives.ravel().full_like(1)) > 0
        )
        is_matched, has_loss = is_matched & ~is_negative, has_loss | is_negative
    _, x = as_batch(offsets, x.share_data())
    rows = matches.positions(0) * x.size(1) + matches.maximum(0).astype("int64")
    targets = x.merge_axes(0, 3).take(rows * x.size(2) + matches.positions(1) % x.size(2), 0)
    weights = has_loss[..., None].astype("float32")
    return is_matched[..., None].where(targets, mismatch_value), weights


class _AnchorMatches:
    """Which anchors of each image overlap a true box well, and which overlap all of them badly."""

    def __init__(
        self, anchors: Expr, boxes: Expr, counts: Expr, limits: tuple[float, float]
    ) -> None:
        """`counts` says which pairs of [images, anchors, true boxes] may match at all."""
        self.anchors, self.boxes = anchors.share_data(), boxes.share_data()
        scores = counts.where(overlaps(self.anchors, self.boxes, box_normalized=False), -1)
        best, self.nearest = scores.max([2]), scores.argmax(2)
        is_best_for_a_box = counts & (scores.max([1], keepdim=True) - scores < _TIE)
        self.positive = is_best_for_a_box.any(axis=[2]) | (best >= limits[1])
        self.negative = best < limits[0]

    def targets(self, positive: Expr, negative: Expr, labels: Expr) -> tuple[Expr, ...]:
        """An anchor that is both counts as negative, and leaves a location without a weight."""
        ops, size = positive.ops, self.anchors.size(0)
        both, only = positive & negative, positive & ~negative
        images, slots, location_offsets = as_sequences(ops.concat([both, only], 1))
        first = positive.astype("int32").argmax(1).gather(images, 0)
        anchors = (slots < size).where(first, slots - size)
        boxes = pick(self.boxes, images, pick(self.nearest, images, anchors))
        deltas = encoded(self.anchors.gather(anchors, 0), boxes)
        weights = deltas.like(slots >= size)[:, None].tile([1, 4])
        locations = (images * size + anchors).astype("int32")

        images, slots, score_offsets = as_sequences(ops.concat([only, negative], 1))
        anchors = slots % size
        own = pick(labels, images, pick(self.nearest, images, anchors))
        scored, classes = (images * size + anchors).astype("int32"), (slots < size).where(own, 0)
        return locations, deltas, weights, location_offsets, scored, classes[:, None], score_offsets


_ANCHOR_TARGETS = (
    "LocationIndex TargetBBox BBoxInsideWeight LocationIndex,TargetBBox,BBoxInsideWeight.lod0"
    " ScoreIndex TargetLabel ScoreIndex,TargetLabel.lod0"
)


@float32_formula(
    "", f"rpn_target_assign: Anchor GtBoxes GtBoxes.lod0 IsCrowd ImInfo -> {_ANCHOR_TARGETS}"
)
def rpn_target_assign(
    anchors: Expr,
    boxes: Expr,
    offsets: Expr,
    is_crowd: Expr,
    im_info: Expr,
    *,
    rpn_straddle_thresh: float,
    rpn_batch_size_per_im: int = 256,
    rpn_positive_overlap: float = 0.7,
    rpn_negative_overlap: float = 0.3,
    rpn_fg_fraction: float = 0.25,
    use_random: bool = True,
) -> tuple[Expr, ...]:
    is_used, boxes, is_crowd = as_batch(offsets, boxes, is_crowd.ravel().astype("int32"))
    margin = rpn_straddle_thresh if rpn_straddle_thresh >= 0 else math.inf
    extent = im_info[:, None, :2].flip(axis=[2])
    is_inside = ((anchors[:, :2] >= -margin) & (anchors[:, 2:] < extent + margin)).all(axis=[2])
    counts = is_inside[..., None] & (is_used & is_crowd.equal(0))[:, None]
    limits = rpn_negative_overlap, rpn_positive_overlap
    matches = _AnchorMatches(anchors, boxes * im_info[:, None, 2:], counts, limits)
    positive, negative = matches.positive, matches.negative & is_inside
    if rpn_fg_fraction > 0 and rpn_batch_size_per_im > 0:
        most = _share(rpn_batch_size_per_im, rpn_fg_fraction)
        positive, negative = _sampled(positive, negative, most, rpn_batch_size_per_im, use_random)
    return matches.targets(positive, negative, is_crowd.full_like(1))


def _share(total: int, fraction: float) -> int:
    """Paddle multiplies in float32, where 10 times 0.7 is 7."""
    return int(np.float32(total) * np.float32(fraction))


def _sampled(
    positive: Expr, negative: Expr, most_positive: int, total: int, at_random: bool
) -> tuple[Expr, Expr]:
    positive = at_most(positive, most_positive, at_random=at_random)
    return positive, at_most(negative, total - count(positive, keepdim=True), at_random=at_random)


@float32_formula(
    "",
    "retinanet_target_assign: Anchor GtBoxes GtBoxes.lod0 GtLabels IsCrowd ImInfo"
    f" -> {_ANCHOR_TARGETS} ForegroundNumber",
)
def retinanet_target_assign(
    anchors: Expr,
    boxes: Expr,
    offsets: Expr,
    labels: Expr,
    is_crowd: Expr,
    im_info: Expr,
    *,
    positive_overlap: float = 0.5,
    negative_overlap: float = 0.4,
) -> tuple[Expr, ...]:
    is_used, boxes, labels, is_crowd = as_batch(offsets, boxes, labels.ravel(), is_crowd.ravel())
    counts, limits = (is_used & is_crowd.equal(0))[:, None], (negative_overlap, positive_overlap)
    matches = _AnchorMatches(anchors, boxes * im_info[:, None, 2:], counts, limits)
    positives = (count(matches.positive, keepdim=True) + 1).astype("int32")
    return *matches.targets(matches.positive, matches.negative, labels), positives


_ROI_TARGETS = "Rois LabelsInt32 BboxTargets BboxInsideWeights BboxOutsideWeights MaxOverlapWithGT"


@float32_formula(
    "",
    "generate_proposal_labels: RpnRois RpnRois.lod0 GtBoxes GtBoxes.lod0 GtClasses IsCrowd ImInfo"
    f" MaxOverlap -> {_ROI_TARGETS} {_ROI_TARGETS.replace(' ', ',')}.lod0",
)
def generate_proposal_labels(
    rois: Expr,
    roi_offsets: Expr,
    boxes: Expr,
    offsets: Expr,
    labels: Expr,
    is_crowd: Expr,
    im_info: Expr,
    earlier_overlaps: Expr | None,
    *,
    batch_size_per_im: int,
    fg_fraction: float,
    fg_thresh: float,
    bg_thresh_hi: float,
    bg_thresh_lo: float,
    bbox_reg_weights: Sequence[float],
    class_nums: int,
    use_random: bool = True,
    is_cascade_rcnn: bool = False,
    is_cls_agnostic: bool = False,
) -> tuple[Expr, ...]:
    """Samples each image's true boxes and proposals: first those on objects, then the others."""
    ops, scale = rois.ops, im_info[:, None, 2:]
    is_box, boxes, labels, is_crowd = as_batch(offsets, boxes, labels.ravel(), is_crowd.ravel())
    is_roi, rois = as_batch(roi_offsets, rois.share_data())
    has_rois, rois = is_roi[:, :1], rois / scale
    if is_cascade_rcnn:
        if earlier_overlaps is None:
            raise XpirError("a later stage of a cascade needs the input 'MaxOverlap'")
        is_roi, rois = _without_true_boxes(rois, *as_batch(roi_offsets, earlier_overlaps.ravel()))
    rois = ops.concat([boxes, rois], 1)
    is_used = ops.concat([is_box & is_crowd.equal(0), is_roi], 1) & has_rois
    scores = is_box[:, None].where(overlaps(rois, boxes, box_normalized=False), 0)
    best = scores.max([2])
    nearest = (best[..., None] - scores < _TIE).astype("int32").argmax(2)
    positive = is_used & (best >= fg_thresh)
    negative = is_used & ~positive & (best >= bg_thresh_lo) & (best < bg_thresh_hi)
    if not is_cascade_rcnn:
        most = _share(batch_size_per_im, fg_fraction)
        positive, negative = _sampled(positive, negative, most, batch_size_per_im, use_random)

    images, slots, out_offsets = as_sequences(ops.concat([positive, negative], 1))
    chosen = images, slots % rois.size(1)
    matched = images, pick(nearest, *chosen)
    labels = (slots < rois.size(1)).where(pick(labels, *matched), 0)[:, None]
    deltas = encoded(pick(rois, *chosen), pick(boxes, *matched))
    deltas = (deltas / ops.literal(bbox_reg_weights, deltas.dtype)).tile([1, class_nums])
    column_classes = ops.iota(4 * class_nums, "int32") // 4
    is_own = (labels > 0) & column_classes.equal(1 if is_cls_agnostic else labels)
    weights = deltas.like(is_own)
    targets = is_own.where(deltas, 0), weights, weights.assign()
    return pick(rois * scale, *chosen), labels, *targets, pick(best, *chosen), out_offsets


def _without_true_boxes(rois: Expr, is_roi: Expr, overlaps: Expr) -> tuple[Expr, Expr]:
    """Drops what the last stage added, and empty boxes. If nothing stays, one box of zeros does."""
    is_roi = is_roi & (overlaps < 1) & (rois[..., 2:] - rois[..., :2] + 1 > 0).all(axis=[2])
    is_stand_in = ~is_roi.any(axis=[1], keepdim=True) & is_roi.positions(1).equal(0)
    return is_roi | is_stand_in, is_roi[..., None].where(rois, 0)
