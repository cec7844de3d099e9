"""The ops with which Paddle's first detectors compare, decode, pool and choose among boxes.

A box is (x1, y1, x2, y2). Unless it is normalized, its corners number pixels, so that it includes
its far edge.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, smaller
from xpir.lowering.formulas.batches import order_within, pick
from xpir.lowering.formulas.registry import float32_formula, refuse_unless
from xpir.passes.decompose.common import owners, round_away
from xpir.passes.decompose.loops import State
from xpir.passes.decompose.ragged import Ragged, history, offsets_of, with_spare_row
from xpir.passes.decompose.sampling import Pixels


@float32_formula("", "iou_similarity: X Y -> Out")
def overlaps(x: Expr, y: Expr, *, box_normalized: bool = True) -> Expr:
    """The intersection over the union of each box of `x` with each of `y`, in batches too."""
    x, y, pixel = x[..., None, :], y[..., None, :, :], 0 if box_normalized else 1
    own, other = ((box[..., 2:] - box[..., :2] + pixel).prod([-1]) for box in (x, y))
    width, height = (
        (x[..., i + 2].minimum(y[..., i + 2]) - x[..., i].maximum(y[..., i]) + pixel).relu()
        for i in (0, 1)
    )
    shared = width * height
    return shared / (own + other - shared + 1e-10)


def _centres_and_sides(boxes: Expr) -> tuple[Expr, Expr]:
    sides = boxes[..., 2:] - boxes[..., :2] + 1
    return boxes[..., :2] + sides * 0.5, sides


def encoded(priors: Expr, boxes: Expr) -> Expr:
    """The moves and stretches that take each prior to its box."""
    (origins, units), (centres, sides) = map(_centres_and_sides, (priors, boxes))
    return priors.ops.concat([(centres - origins) / units, (sides / units).log()], -1)


def _decoded(priors: Expr, moves: Expr, stretches: Expr) -> Expr:
    origins, units = _centres_and_sides(priors)
    centres, halves = origins + moves * units, stretches.exp() * units * 0.5
    return priors.ops.concat([centres - halves, centres + halves - 1], -1)


@float32_formula(
    "",
    "box_decoder_and_assign: PriorBox PriorBoxVar TargetBox BoxScore -> DecodeBox OutputAssignBox",
)
def box_decoder_and_assign(
    priors: Expr, variances: Expr | None, deltas: Expr, scores: Expr, *, box_clip: float = 4.135
) -> tuple[Expr, Expr]:
    """A box for each class, and that of the best class after the background."""
    deltas = deltas.unflatten(1, [scores.size(1), 4])
    deltas = deltas * variances.ravel()[:4] if variances else deltas
    boxes = _decoded(priors[:, None], deltas[..., :2], deltas[..., 2:].minimum(box_clip))
    # The prior stays unless a score is above -1.
    best = scores.positions(1).equal(0).where(-1, scores).argmax(1)
    choices = priors.ops.concat([priors[:, None], boxes[:, 1:]], 1)
    return boxes.merge_axes(1, 3), pick(choices, best.positions(0), best)


def _suppressed(boxes: Expr, scores: Expr, **fields: Any) -> tuple[Expr, Expr]:
    """The detections, and their number in each image."""
    rows, _, counts = boxes.ops.op(pd_op.MulticlassNms3Op, boxes, scores, **fields)
    return rows, counts.astype("int64")


@float32_formula(
    "", "retinanet_detection_output: BBoxes[] Scores[] Anchors[] ImInfo -> Out Out.lod0"
)
def retinanet_detection_output(
    deltas: list[Expr],
    scores: list[Expr],
    anchors: list[Expr],
    im_info: Expr,
    *,
    score_threshold: float,
    nms_top_k: int,
    nms_threshold: float,
    nms_eta: float,
    keep_top_k: int,
) -> tuple[Expr, Expr]:
    """Suppression among the best pairs of an anchor and a class on each level of the pyramid."""
    ops, floor = im_info.ops, min(score_threshold, 0.0)
    thresholds = [*[score_threshold] * (len(scores) - 1), 0.0]
    all_boxes, all_scores = list[Expr](), list[Expr]()
    for moves, level, priors, threshold in zip(deltas, scores, anchors, thresholds, strict=True):
        pairs, classes = level.size(1, 2), level.size(2)
        most = pairs if nms_top_k < 0 else smaller(nms_top_k, pairs)
        best, places = ops.op(pd_op.TopkOp, level.merge_axes(1, 3), most)
        rows = places // classes
        moves = moves.merge_axes(0, 2).take(rows.positions(0) * moves.size(1) + rows, 0)
        priors = priors.reshape([-1, 4]).take(rows, 0)
        all_boxes.append(_decoded(priors, moves[..., :2], moves[..., 2:]))
        is_own = ops.iota(classes)[:, None].equal((places % classes)[:, None])
        all_scores.append((is_own & (best > threshold)[:, None]).where(best[:, None], floor - 1))
    scale = im_info[:, None, 2:]
    last = round_away(im_info[:, None, :2] / scale).flip(axis=[2]).tile([1, 1, 2]) - 1
    rows, counts = _suppressed(
        (ops.concat(all_boxes, 1) / scale).minimum(last).relu(),
        ops.concat(all_scores, 2),
        score_threshold=floor,
        nms_top_k=-1,
        keep_top_k=keep_top_k,
        nms_threshold=nms_threshold,
        nms_eta=nms_eta,
        normalized=False,
        background_label=-1,
    )
    rows = rows.gather(order_within(owners(counts, rows.size(0)), -rows[:, 1]), 0)
    return rows + ops.literal([1, 0, 0, 0, 0, 0], rows.dtype), offsets_of(counts)


def _merged_runs(boxes: Expr, scores: Expr, **overlap: Any) -> tuple[Expr, Expr, Expr]:
    """Merges each box with those before it while they overlap, weighted by the scores.

    Returns the boxes and the sums of the scores so far, and where a run ends.
    """
    ops, count = boxes.ops, scores.size(1)
    rows = with_spare_row(ops.concat([scores[..., None], boxes], 2).moveaxis(1, 0))
    ranking = ops.literal([[[2, 1]]], scores.dtype).expand([scores.size(0), 1, 2])
    keeps_all = {"score_threshold": 0.0, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1}

    def step(index: Expr, run: Expr, _: Expr) -> State:
        row = rows.gather(index, 0)
        # Suppression is the one op that tells whether two polygons overlap.
        pair = ops.stack([run[:, 1:], row[:, 1:]], axis=1)
        is_new = (_suppressed(pair, ranking, **keeps_all, **overlap)[1] > 1) | index.equal(0)
        total = run[:, :1] + row[:, :1]
        mean = (run[:, 1:] * run[:, :1] + row[:, 1:] * row[:, :1]) / total
        return [is_new[:, None].where(row, ops.concat([total, mean], 1)), is_new.astype("int32")]

    runs, starts = history(count, step, rows[0], rows[0, :, 0].full_like(1, dtype="int32"), kept=2)
    runs = runs[1:].moveaxis(0, 1)
    ends = ops.concat([starts[1:], starts[:1]], 0)[1:].permute(1, 0) > 0
    return runs[..., 1:], runs[..., 0], ends


@float32_formula("", "locality_aware_nms: BBoxes Scores -> Out Out.lod0")
def locality_aware_nms(
    boxes: Expr,
    scores: Expr,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    background_label: int = -1,
    nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
    normalized: bool = True,
) -> tuple[Expr, Expr]:
    """Suppression among merged boxes or polygons. If none stays, one sequence holds [-1]."""
    refuse_unless(scores.shape[1] in (1, -1), "Paddle's own layer allows one class alone")
    overlap = {"nms_threshold": nms_threshold, "normalized": normalized}
    scores = scores.reshape([scores.size(0), scores.size(2)])
    boxes, scores, ends = _merged_runs(boxes, scores, **overlap)
    rows, counts = _suppressed(
        boxes,
        ends.where(scores, score_threshold - 1)[:, None],
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_eta=nms_eta,
        background_label=background_label,
        **overlap,
    )
    ops, offsets, width = rows.ops, offsets_of(counts), rows.size(1)
    marked = ops.concat([rows, ops.filled([1, width], -1, rows.dtype)], 0)
    total = offsets[-1]
    out = marked[: total.maximum(1), : (total * width + 1).minimum(width)]
    images = (total > 0).where(counts.size(0), total + 1)
    return out, ops.concat([offsets[:images], offsets[-1:].maximum(1)], 0)


def _cells(bins: int, cells: int) -> list[int]:
    """The cell of a coarser grid in which each bin starts."""
    return (np.arange(bins) * cells // bins).tolist()


@float32_formula("", "deformable_psroi_pooling: Input ROIs ROIs.lod0 Trans -> Output TopCount")
def deformable_psroi_pooling(
    x: Expr,
    rois: Expr,
    offsets: Expr,
    shifts: Expr,
    *,
    no_trans: bool,
    spatial_scale: float,
    output_dim: int,
    group_size: Sequence[int],
    pooled_height: int,
    pooled_width: int,
    part_size: Sequence[int],
    sample_per_part: int,
    trans_std: float,
) -> tuple[Expr, ...]:
    """The mean of the samples in each bin that lie in the image, and their number.

    The channels of one class share their shifts. The samples' axes are the RoI, the class, the
    bin's row and column, the sample, and the channel.
    """
    ops, bins, groups = x.ops, (pooled_height, pooled_width), math.prod(group_size)
    classes = 1 if no_trans else shifts.size(1) // 2
    corners = round_away(rois.share_data())[:, :, None, None, None, None] * spatial_scale
    if not no_trans:
        shifts = shifts.unflatten(1, [classes, 2])
        for axis, (size, parts) in enumerate(zip(bins, part_size, strict=True), 3):
            shifts = shifts.gather(ops.literal(_cells(size, parts), "int64"), axis)
    within = np.indices([sample_per_part] * 2).reshape(2, -1) / sample_per_part
    points, inside = list[Expr](), list[Expr]()
    for axis, size in enumerate(bins):
        start = corners[:, 1 - axis] - 0.5
        side = (corners[:, 3 - axis] + (spatial_scale - 0.5) - start).maximum(0.1)
        shares = (np.arange(size)[:, None] + within[axis]) / size
        spread = ops.literal(np.expand_dims(shares, 1 - axis), x.dtype)
        if not no_trans:
            spread = spread + shifts[:, :, 1 - axis, :, :, None] * trans_std
        point, last = start + spread * side, x.like(x.size(2 + axis) - 1)
        inside.append((point >= -0.5) & (point <= last + 0.5))
        points.append(point.relu().minimum(last))

    # Each image, class and group of bins has a stack of channels of its own.
    stacks = x[:, : output_dim * groups].unflatten(1, [classes, output_dim // classes, groups])
    rows, columns = (np.array(_cells(*pair)) for pair in zip(bins, group_size, strict=True))
    own = Ragged(offsets, rois.size(0)).owners[:, None] * classes + ops.iota(classes)
    group = ops.literal((rows[:, None] * group_size[1] + columns)[..., None], "int64")
    pixels = Pixels(stacks.moveaxis(3, 2).merge_axes(0, 3))
    samples = pixels.linear(own[..., None, None, None] * groups + group, points)
    weights = (inside[0] & inside[1]).astype(x.dtype)[..., None]
    counts = weights.sum([4])
    means = (samples * weights).sum([4]) / counts.maximum(1)
    results = means, counts.expand(means.sizes())
    return tuple(each.moveaxis(4, 2).merge_axes(1, 3) for each in results)
