"""Decompositions of the ops that lay out and decode boxes, whose last axis is (x1, y1, x2, y2)."""

import math
from collections.abc import Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.types import DType
from xpir.passes.decompose.common import affine, round_away, shape_of
from xpir.passes.decompose.registry import decomposition


def _cells(feature_map: Expr) -> Expr:
    """[height, width, 2]: the (x, y) of each pixel."""
    ops = feature_map.ops
    lines = [ops.iota(size, feature_map.dtype) for size in feature_map.sizes()[2:]]
    return ops.stack(ops.meshgrid(lines)[::-1], axis=-1)


def _extent(image: Expr, dtype: DType) -> Expr:
    """Its width and height."""
    width, height = image.size(3), image.size(2)
    return image.ops.stack([image.ops.tensor(width, dtype), image.ops.tensor(height, dtype)])


def _corners(centres: Expr, sides: Expr, normalized: bool = True) -> Expr:
    """Where corners number pixels, a box includes its far edge."""
    half = sides * 0.5
    far = centres + half if normalized else centres + half - 1
    return centres.ops.concat([centres - half, far], -1)


def _with_variances(anchors: Expr, variances: Sequence[float]) -> tuple[Expr, Expr]:
    return anchors, anchors.ops.literal(variances, anchors.dtype).expand(shape_of(anchors))


@decomposition(pd_op.PriorBoxOp)
def prior_box(input: Expr, image: Expr, *, op: pd_op.PriorBoxOp, ops: Ops) -> tuple[Expr, Expr]:
    shapes: list[tuple[float, ...]] = []
    for index, size in enumerate(op.min_sizes):
        square, *oblongs = [(size * r**0.5, size / r**0.5) for r in op.distinct_ratios()]
        wider = [(math.sqrt(size * most),) * 2 for most in op.max_sizes[index : index + 1]]
        shapes += [
            square,
            *(wider + oblongs if op.min_max_aspect_ratios_order else oblongs + wider),
        ]
    extent = _extent(image, input.dtype)
    if op.step_w and op.step_h:
        steps = ops.literal([op.step_w, op.step_h], input.dtype)
    else:
        steps = extent / _extent(input, input.dtype)
    centres = (_cells(input)[:, :, None] + op.offset) * steps
    boxes = _corners(centres, ops.literal(shapes, input.dtype)) / extent.tile([2])
    return _with_variances(boxes.clip(0.0, 1.0) if op.clip else boxes, op.variances)


@decomposition(pd_op.AnchorGeneratorOp)
def anchor_generator(input: Expr, *, op: pd_op.AnchorGeneratorOp, ops: Ops) -> tuple[Expr, Expr]:
    stride, ratios, sizes = (
        ops.literal(numbers, input.dtype)
        for numbers in (op.stride, op.aspect_ratios, op.anchor_sizes)
    )
    widths = round_away((math.prod(op.stride) / ratios).sqrt())
    shapes = ops.stack([widths, round_away(widths * ratios)], axis=-1)[:, None]
    sides = (shapes * (sizes[:, None] / stride)).merge_axes(0, 2) - 1
    centres = _cells(input)[:, :, None] * stride + (stride - 1) * op.offset
    return _with_variances(_corners(centres, sides), op.variances)


def _sides(boxes: Expr, normalized: bool) -> Expr:
    sides = boxes[..., 2:] - boxes[..., :2]
    return sides if normalized else sides + 1


@decomposition(pd_op.BoxCoderOp)
def box_coder(priors: Expr, variances: Expr | None, targets: Expr, *, op: pd_op.BoxCoderOp) -> Expr:
    decodes = op.code_type == "decode_center_size"
    if decodes and op.axis == 1:
        priors, variances = priors[:, None], variances and variances[:, None]
    if op.variance:
        variances = priors.ops.literal(op.variance, priors.dtype)
    sides = _sides(priors, op.box_normalized)
    centres = priors[..., :2] + sides * 0.5
    if decodes:
        offsets = targets if variances is None else targets * variances
        moved, stretched = offsets[..., :2] * sides + centres, offsets[..., 2:].exp() * sides
        return _corners(moved, stretched, op.box_normalized)
    targets = targets[:, None]
    moves = ((targets[..., :2] + targets[..., 2:]) * 0.5 - centres) / sides
    stretches = (_sides(targets, op.box_normalized) / sides).abs().log()
    offsets = priors.ops.concat([moves, stretches], -1)
    return offsets if variances is None else offsets / variances


@decomposition(pd_op.BoxClipOp)
def box_clip(input: Expr, im_info: Expr) -> Expr:
    extent = round_away(im_info[0, :2] / im_info[0, 2]).flip(axis=[0])
    return input.minimum(extent.tile([2]) - 1).relu()


@decomposition(pd_op.YoloBoxOp)
def yolo_box(x: Expr, img_size: Expr, *, op: pd_op.YoloBoxOp, ops: Ops) -> tuple[Expr, Expr]:
    count = len(op.anchors) // 2
    anchors = ops.assign_value(shape=[count, 1, 1, 2], values=op.anchors, dtype=x.dtype)
    head = (x[:, count:] if op.iou_aware else x).unflatten(1, [count, 5 + op.class_num])
    centres, stretches, objectness, classes = head.moveaxis(2, -1).split([2, 2, 1, op.class_num], 4)
    confidence = objectness.sigmoid()
    if op.iou_aware:
        overlap = x[:, :count, ..., None].sigmoid()
        confidence = confidence ** (1 - op.iou_aware_factor) * overlap**op.iou_aware_factor
    extent = img_size.astype(x.dtype).flip(axis=[1])[:, None, None, None]
    grid = _extent(x, x.dtype)
    within = affine(centres.sigmoid(), op.scale_x_y, (1 - op.scale_x_y) / 2)
    centres = (_cells(x) + within) * extent / grid
    half = stretches.exp() * anchors * extent / (grid * (2 * op.downsample_ratio))
    near, far = centres - half, centres + half
    if op.clip_bbox:
        near, far = near.relu(), far.minimum(extent - 1)
    faint = confidence < op.conf_thresh
    boxes, scores = ops.concat([near, far], -1), confidence * classes.sigmoid()
    return faint.where(0, boxes).merge_axes(1, 4), faint.where(0, scores).merge_axes(1, 4)
