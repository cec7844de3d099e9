import math
from collections.abc import Callable, Sequence

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.types import Array
from xpir.interp.boxes import best_first, corners, image_slices, suppress
from xpir.interp.registry import kernel

Floats = tuple[float, ...]
Survivors = Callable[[Array, Array], tuple[Array, Array]]
"""From one class's boxes and scores, best first: the indices that stay, and their new scores."""


def _cells(feature_map: Array) -> Array:
    """[height, width, 1, 2]: the (x, y) of each pixel."""
    return np.indices(feature_map.shape[2:], feature_map.dtype)[::-1].transpose(1, 2, 0)[:, :, None]


def _with_variances(anchors: Array, variances: Floats) -> tuple[Array, Array]:
    return anchors, np.full(anchors.shape, variances, anchors.dtype)


@kernel(pd_op.PriorBoxOp, fresh=True)
def prior_box(input: Array, image: Array, *, op: pd_op.PriorBoxOp) -> tuple[Array, Array]:
    sides: list[tuple[float, float]] = []
    for index, size in enumerate(op.min_sizes):
        square, *oblongs = [(size * r**0.5, size / r**0.5) for r in op.distinct_ratios()]
        larger = [(math.sqrt(size * most),) * 2 for most in op.max_sizes[index : index + 1]]
        sides += [
            square,
            *(larger + oblongs if op.min_max_aspect_ratios_order else oblongs + larger),
        ]
    extent = np.array(image.shape[:1:-1], input.dtype)
    steps = (op.step_w, op.step_h) if op.step_w and op.step_h else extent / input.shape[:1:-1]
    centres = (_cells(input) + op.offset) * np.array(steps, input.dtype)
    boxes = corners(centres, np.array(sides, input.dtype)) / np.tile(extent, 2)
    return _with_variances(boxes.clip(0, 1) if op.clip else boxes, op.variances)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@kernel(pd_op.YoloBoxOp, fresh=True)
def yolo_box(x: Array, img_size: Array, *, op: pd_op.YoloBoxOp) -> tuple[Array, Array]:
    anchors = np.array(op.anchors, x.dtype).reshape(-1, 1, 1, 2)
    (batch, _, height, width), count = x.shape, len(anchors)
    head = x[:, count * op.iou_aware :].reshape(batch, count, 5 + op.class_num, height, width)
    head = np.moveaxis(head, 2, -1)
    confidence = _sigmoid(head[..., 4:5])
    if op.iou_aware:
        overlap = _sigmoid(x[:, :count, ..., None])
        confidence = confidence ** (1 - op.iou_aware_factor) * overlap**op.iou_aware_factor
    extent = img_size[:, None, None, None, ::-1].astype(x.dtype)
    grid = np.array([width, height], x.dtype)
    within = _sigmoid(head[..., :2]) * op.scale_x_y - (op.scale_x_y - 1) / 2
    centres = (_cells(x)[:, :, 0] + within) * extent / grid
    boxes = corners(
        centres, np.exp(head[..., 2:4]) * anchors * extent / (grid * op.downsample_ratio)
    )
    if op.clip_bbox:
        boxes[..., :2] = np.maximum(boxes[..., :2], 0)
        boxes[..., 2:] = np.minimum(boxes[..., 2:], extent - 1)
    faint, rows = confidence < op.conf_thresh, (batch, count * height * width)
    scores = np.where(faint, 0, confidence * _sigmoid(head[..., 5:]))
    return np.where(faint, 0, boxes).reshape(*rows, 4), scores.reshape(*rows, op.class_num)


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
    bboxes: Array, scores: Array, rois_num: Array | None, *, op: pd_op.MulticlassNms3Op
) -> tuple[Array, Array, Array]:
    def survivors(boxes: Array, scores: Array) -> tuple[Array, Array]:
        kept = suppress(boxes, op.nms_threshold, not op.normalized, op.nms_eta)
        return kept, scores[kept]

    def select(image_scores: Array, image_places: Array) -> list[Array]:
        found = _survivors_by_class(op, boxes, image_scores, image_places, survivors)
        kept = np.sort(best_first(found[2], op.keep_top_k))
        if scores.ndim == 2:  # then Paddle lists a class's boxes in their given order
            kept = kept[np.lexsort((found[1][kept], found[0][kept]))]
        return [field[kept] for field in found]

    boxes = bboxes.reshape(-1, 4)
    if scores.ndim == 3:
        images = _shared_boxes(bboxes, scores)
    else:
        places = np.arange(len(boxes)).reshape(scores.shape)
        images = [(scores[rows].T, places[rows].T) for rows in image_slices(rois_num, len(scores))]
    return _detections(boxes, [select(*image) for image in images])
