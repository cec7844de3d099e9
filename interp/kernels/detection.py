import math
from collections.abc import Callable, Sequence

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.boxes import (
    areas,
    best_first,
    clipped,
    decoded,
    image_slices,
    overlaps,
    sides,
    suppress,
)
from xpir.interp.registry import kernel

_LARGEST_STRETCH = math.log(1000 / 16)
_OVERLAPS_AT_ONCE = 1 << 16

Suppress = Callable[..., Array]
"""`suppress`, or a compiled form of it."""
Survivors = Callable[[Array, Array], tuple[Array, Array]]
"""From one class's boxes and scores, best first: the indices that stay, and their new scores."""


@kernel(pd_op.NmsOp, fresh=True)
def nms(boxes: Array, *, threshold: float, compiled: Suppress | None = None) -> Array:
    kept = areas(boxes, 0) == 0  # these overlap nothing
    rivals = np.flatnonzero(~kept)
    kept[rivals[(compiled or suppress)(boxes[rivals], threshold, 0)]] = True
    return np.flatnonzero(kept).astype(np.int64)


def _survivors_by_class(
    op: pd_op.SelectionOp, boxes: Array, scores: Array, places: Array, survivors: Survivors
) -> tuple[Array, Array, Array]:
    """The classes, the places in `boxes` and the scores of what stays in one image."""
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, scores.dtype))]
    passing = scores > op.score_threshold
    for label in np.flatnonzero(passing.any(1)):
        if label != op.background_label:
            numbers = np.flatnonzero(passing[label])
            numbers = numbers[best_first(scores[label, numbers], op.nms_top_k)]
            kept, new_scores = survivors(boxes[places[label, numbers]], scores[label, numbers])
            found.append((np.full(len(kept), label), places[label, numbers[kept]], new_scores))
    labels, places, scores = map(np.concatenate, zip(*found, strict=True))
    return labels, places, scores


def _shared_boxes(bboxes: Array, scores: Array) -> list[tuple[Array, Array]]:
    """For each image, its scores [classes, boxes] and the place of the box that each is for."""
    places = np.arange(math.prod(bboxes.shape[:2])).reshape(len(bboxes), 1, bboxes.shape[1])
    return list(zip(scores, np.broadcast_to(places, scores.shape), strict=True))


def _detections(boxes: Array, images: Sequence[Sequence[Array]]) -> tuple[Array, Array, Array]:
    """The results of a selection, from each image's classes, places and scores."""
    labels, places, scores = (
        np.concatenate([np.empty(0, np.intp), *(image[field] for image in images)])
        for field in range(3)
    )
    rows = np.column_stack([labels, scores, boxes[places]]).astype(boxes.dtype)
    counts = np.array([len(image[0]) for image in images], np.int32)
    return rows, places.astype(np.int32)[:, None], counts


@kernel(pd_op.MulticlassNms3Op, fresh=True)
def multiclass_nms3(
    bboxes: Array,
    scores: Array,
    rois_num: Array | None,
    *,
    op: pd_op.MulticlassNms3Op,
    compiled: Suppress | None = None,
) -> tuple[Array, Array, Array]:
    def survivors(boxes: Array, scores: Array) -> tuple[Array, Array]:
        kept = (compiled or suppress)(
            boxes, op.nms_threshold, not op.normalized, op.nms_eta, op.keep_top_k
        )
        return kept, scores[kept]

    def select(image_scores: Array, image_places: Array) -> list[Array]:
        found = _survivors_by_class(op, boxes, image_scores, image_places, survivors)
        kept = np.sort(best_first(found[2], op.keep_top_k))
        if scores.ndim == 2:  # then Paddle lists a class's boxes in their given order
            kept = kept[np.lexsort((found[1][kept], found[0][kept]))]
        return [field[kept] for field in found]

    boxes = bboxes.reshape(-1, bboxes.shape[-1])
    if scores.ndim == 3:
        images = _shared_boxes(bboxes, scores)
    else:
        places = np.arange(len(boxes)).reshape(scores.shape)
        images = [(scores[rows].T, places[rows].T) for rows in image_slices(rois_num, len(scores))]
    return _detections(boxes, [select(*image) for image in images])


def _matrix_decay(boxes: Array, op: pd_op.MatrixNmsOp) -> Array:
    """The factor for each box's score. The matrix of overlaps is held a few rows at a time."""
    worst, decay = np.zeros((2, len(boxes)), boxes.dtype)
    height = max(1, _OVERLAPS_AT_ONCE // max(len(boxes), 1))
    for start in range(0, len(boxes), height):
        end = min(start + height, len(boxes))
        overlap = overlaps(boxes[start:end], boxes[:end], not op.normalized)
        better = np.tri(end - start, end, start - 1, dtype=bool)
        worst[start:end] = np.fmax.reduce(overlap, 1, initial=0, where=better)
        if op.use_gaussian:
            factors = np.exp((worst[:end] ** 2 - overlap**2) * op.gaussian_sigma)
        else:
            factors = (1 - overlap) / (1 - worst[:end])
        decay[start:end] = np.fmin.reduce(factors, 1, initial=1, where=better)
    return decay


@kernel(pd_op.MatrixNmsOp, fresh=True)
def matrix_nms(bboxes: Array, scores: Array, *, op: pd_op.MatrixNmsOp) -> tuple[Array, ...]:
    def survivors(boxes: Array, scores: Array) -> tuple[Array, Array]:
        scores = scores * _matrix_decay(boxes, op)
        kept = np.flatnonzero(scores > op.post_threshold)
        return kept, scores[kept]

    def select(image_scores: Array, image_places: Array) -> list[Array]:
        found = _survivors_by_class(op, boxes, image_scores, image_places, survivors)
        kept = best_first(found[2], op.keep_top_k)
        return [field[kept] for field in found]

    boxes = bboxes.reshape(-1, 4)
    return _detections(boxes, [select(*image) for image in _shared_boxes(bboxes, scores)])


@kernel(pd_op.GenerateProposalsOp, pd_op.LegacyGenerateProposalsOp, fresh=True)
def generate_proposals(
    scores: Array,
    deltas: Array,
    im_shape: Array,
    anchors: Array,
    variances: Array,
    *,
    op: pd_op.ProposalsOp,
    compiled: Suppress | None = None,
) -> tuple[Array, Array, Array]:
    current = isinstance(op, pd_op.GenerateProposalsOp)
    pixel = op.pixel_offset if current else True
    anchors, variances = anchors.reshape(-1, 4), variances.reshape(-1, 4)

    def propose(scores: Array, deltas: Array, image: Array) -> tuple[Array, Array]:
        scores = scores.transpose(1, 2, 0).reshape(len(anchors))
        best = best_first(scores, op.pre_nms_top_n or -1)
        offsets = deltas.transpose(1, 2, 0).reshape(anchors.shape)[best] * variances[best]
        offsets[:, 2:] = np.minimum(offsets[:, 2:], _LARGEST_STRETCH)
        boxes = clipped(decoded(anchors[best], offsets, pixel), image[:2], pixel)
        lengths = sides(boxes, 0) / (1 if current else image[2]) + pixel
        kept = np.flatnonzero((lengths >= max(op.min_size, 1)).all(1))
        if not kept.size:
            return np.zeros((1, 4), boxes.dtype), np.zeros(1, scores.dtype)
        if op.nms_thresh > 0:
            settings = op.nms_thresh, pixel, op.eta, op.post_nms_top_n
            kept = kept[(compiled or suppress)(boxes[kept], *settings)]
        return boxes[kept], scores[best[kept]]

    found = [propose(*image) for image in zip(scores, deltas, im_shape, strict=True)]
    return (
        np.concatenate([anchors[:0], *(boxes for boxes, _ in found)]),
        np.concatenate([np.empty(0, scores.dtype), *(best for _, best in found)])[:, None],
        np.array([len(boxes) for boxes, _ in found], np.int32),
    )


@kernel(pd_op.DistributeFpnProposalsOp, exact=True, fresh=True)
def distribute_fpn_proposals(
    rois: Array, rois_num: Array | None, *, op: pd_op.DistributeFpnProposalsOp
) -> tuple[list[Array], list[Array], Array]:
    octaves = np.log2(np.sqrt(areas(rois, op.pixel_offset)) / op.refer_scale + 1e-6)
    levels = np.fmin(np.fmax(np.floor(octaves + op.refer_level), op.min_level), op.max_level)
    members = [levels == level for level in range(op.min_level, op.max_level + 1)]
    images = image_slices(rois_num, len(rois))
    return (
        [rois[member] for member in members],
        [np.array([member[rows].sum() for rows in images], np.int32) for member in members],
        levels.argsort(kind="stable").argsort().astype(np.int32)[:, None],
    )


@kernel(pd_op.CollectFpnProposalsOp, exact=True, fresh=True)
def collect_fpn_proposals(
    rois: list[Array], scores: list[Array], counts: list[Array] | None, *, post_nms_topn: int
) -> tuple[Array, Array]:
    counts = counts or [np.array([len(level)]) for level in rois]
    if [count.sum() for count in counts] != [len(level) for level in rois]:
        raise ValueError("the counts do not add up to the boxes of each level")
    images = np.concatenate([np.arange(len(count)).repeat(count) for count in counts])
    best = best_first(np.concatenate(scores).ravel(), post_nms_topn)
    best = best[images[best].argsort(kind="stable")]
    per_image = np.bincount(images[best], minlength=len(counts[0]))
    return np.concatenate(rois)[best], per_image.astype(np.int32)
