"""Object detection: laying out anchors, decoding boxes, and choosing among them.

A box is (x1, y1, x2, y2). The boxes of a batch share one axis, and a `rois_num` tensor says how
many belong to each image; without one there is a single image.
"""

import math
from typing import ClassVar

from xpir.dialects.core.attributes import BOOL, F32, F32S, I32, I32S, STR
from xpir.dialects.core.fields import attribute, operand, optional, result, vector_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import require_rank, same_dtype, same_shape
from xpir.dialects.core.types import DYNAMIC, FLOATS, INDICES, Tensor, Type


class DetectionOp(PdOp):
    low_kernels = frozenset()


def _require_boxes(boxes: Tensor, *ranks: int, name: str) -> None:
    require_rank(boxes, *ranks, name=name)
    same_shape(boxes.shape[-1:], (4,), rule=f"'{name}' must have four coordinates for each box")


def _images(rois_num: Tensor | None) -> int:
    if rois_num is None:
        return 1
    require_rank(rois_num, 1, name="rois_num")
    return rois_num.shape[0]


def _anchors(input: Tensor, count: int, variances: tuple[float, ...]) -> tuple[Tensor, Tensor]:
    require_rank(input, 4, name="input")
    require(len(variances) == 4, "'variances' must have four numbers")
    anchors = input.with_shape((*input.shape[2:], count, 4))
    return anchors, anchors


class PriorBoxOp(DetectionOp):
    """SSD's default boxes around each pixel of `input`, as fractions of the size of `image`."""

    name = "pd_op.prior_box"
    input = operand(FLOATS)
    image = operand()
    min_sizes = attribute(F32S)
    max_sizes = attribute(F32S, ())
    aspect_ratios = attribute(F32S, ())
    variances = attribute(F32S)
    flip = attribute(BOOL, True)
    clip = attribute(BOOL, True)
    step_w = attribute(F32, 0.0)
    step_h = attribute(F32, 0.0)
    offset = attribute(F32, 0.5)
    min_max_aspect_ratios_order = attribute(BOOL, False)
    out = result()
    var = result()

    def distinct_ratios(self) -> list[float]:
        """1, then each new aspect ratio, followed by its inverse if `flip` is set."""
        ratios = [1.0]
        for ratio in self.aspect_ratios:
            if all(abs(ratio - other) >= 1e-6 for other in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        return ratios

    def infer(self, input: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        require_rank(image, 4, name="image")
        require(
            self.min_sizes and len(self.max_sizes) in (0, len(self.min_sizes)),
            "it needs 'min_sizes', and as many 'max_sizes' or none",
        )
        require(
            min(self.min_sizes + self.max_sizes + self.aspect_ratios) > 0,
            "sizes and aspect ratios must be positive",
        )
        count = len(self.min_sizes) * len(self.distinct_ratios()) + len(self.max_sizes)
        return _anchors(input, count, self.variances)


class AnchorGeneratorOp(DetectionOp):
    """Faster R-CNN's anchors around each pixel of `input`, for each aspect ratio and size."""

    name = "pd_op.anchor_generator"
    input = operand(FLOATS)
    anchor_sizes = attribute(F32S)
    aspect_ratios = attribute(F32S)
    variances = attribute(F32S)
    stride = attribute(F32S, (16.0, 16.0))
    offset = attribute(F32, 0.5)
    anchors = result()
    variances_out = result()

    def infer(self, input: Tensor) -> tuple[Tensor, Tensor]:
        require(len(self.stride) == 2, "'stride' must be [width, height]")
        require(
            min(self.anchor_sizes + self.aspect_ratios + self.stride) > 0,
            "sizes, aspect ratios and strides must be positive",
        )
        return _anchors(input, len(self.anchor_sizes) * len(self.aspect_ratios), self.variances)


class BoxCoderOp(DetectionOp):
    """Encodes each box as offsets from each prior, or decodes offsets [rows, columns, 4]."""

    name = "pd_op.box_coder"
    prior_box = operand(FLOATS)
    prior_box_var = optional(operand(FLOATS))
    target_box = operand(FLOATS)
    code_type = attribute(
        STR, "encode_center_size", choices=("encode_center_size", "decode_center_size")
    )
    box_normalized = attribute(BOOL, True)
    axis = attribute(I32, 0, choices=(0, 1))
    variance = attribute(F32S, ())
    output_box = result()

    def infer(self, priors: Tensor, variances: Tensor | None, targets: Tensor) -> Tensor:
        same_dtype(priors, variances, targets)
        _require_boxes(priors, 2, name="prior_box")
        require(len(self.variance) in (0, 4), "'variance' must be empty or have four numbers")
        if variances:
            require(not self.variance, "it takes 'prior_box_var' or 'variance', not both")
            same_shape(variances.shape, priors.shape, rule="each prior needs four variances")
        if self.code_type == "encode_center_size":
            _require_boxes(targets, 2, name="target_box")
            return targets.with_shape((targets.shape[0], priors.shape[0], 4))
        _require_boxes(targets, 3, name="target_box")
        rule = "it needs a prior for each column of 'target_box', or with 'axis' 1 for each row"
        same_shape(priors.shape[:1], (targets.shape[1 - self.axis],), rule=rule)
        return targets


class BoxClipOp(DetectionOp):
    """Clips boxes to one image, as it was before it was resized to (height, width, scale)."""

    name = "pd_op.box_clip"
    input = operand(FLOATS)
    im_info = operand(FLOATS)
    output = result()

    def infer(self, input: Tensor, im_info: Tensor) -> Tensor:
        _require_boxes(input, 2, 3, name="input")
        same_shape(im_info.shape, (1, 3), rule="'im_info' must be [1, 3]: it takes one image")
        return input.with_dtype(same_dtype(input, im_info))


class YoloBoxOp(DetectionOp):
    """Decodes a YOLOv3 head into boxes and class scores, both zero below `conf_thresh`."""

    name = "pd_op.yolo_box"
    x = operand(FLOATS)
    img_size = operand(INDICES)
    anchors = attribute(I32S)
    class_num = attribute(I32, 1)
    conf_thresh = attribute(F32, 0.01)
    downsample_ratio = attribute(I32, 32)
    clip_bbox = attribute(BOOL, True)
    scale_x_y = attribute(F32, 1.0)
    iou_aware = attribute(BOOL, False)
    iou_aware_factor = attribute(F32, 0.5)
    boxes = result()
    scores = result()

    def infer(self, x: Tensor, img_size: Tensor) -> tuple[Tensor, Tensor]:
        require_rank(x, 4)
        require(self.anchors and len(self.anchors) % 2 == 0, "'anchors' must be pairs of sizes")
        require(self.class_num > 0, "'class_num' must be positive")
        (batch, channels, height, width), anchors = x.shape, len(self.anchors) // 2
        rule = "'x' needs 5 + 'class_num' channels for each anchor, and one more if 'iou_aware'"
        same_shape((channels,), (anchors * (5 + self.class_num + self.iou_aware),), rule=rule)
        same_shape(img_size.shape, (batch, 2), rule="'img_size' must be [batch, 2]")
        count = anchors * height * width
        return x.with_shape((batch, count, 4)), x.with_shape((batch, count, self.class_num))


class NmsOp(DetectionOp):
    """The indices of the boxes that no earlier kept box overlaps by more than `threshold`."""

    name = "pd_op.nms"
    x = operand(FLOATS)
    threshold = attribute(F32, 1.0)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        _require_boxes(x, 2, name="x")
        require(0 <= self.threshold <= 1, "'threshold' must be between 0 and 1")
        return Tensor((DYNAMIC,), "int64")


class SelectionOp(DetectionOp):
    """`out` has a row (class, score, box) for each detection, and `index` says which box it is."""

    bboxes = operand(FLOATS)
    scores = operand(FLOATS)
    score_threshold = attribute(F32)
    nms_top_k = attribute(I32)
    keep_top_k = attribute(I32)
    normalized = attribute(BOOL, True)
    background_label = attribute(I32, 0)
    out = result()
    index = result()

    polygon_sizes: ClassVar[tuple[int, ...]] = ()
    """The numbers of coordinates with which a box is a polygon."""

    def detections(self, bboxes: Tensor, scores: Tensor, images: int) -> tuple[Tensor, ...]:
        is_polygon = bboxes.rank == scores.rank == 3 and bboxes.shape[2] in self.polygon_sizes
        if not is_polygon:
            _require_boxes(bboxes, 3, name="bboxes")
        rule = "'scores' must have a score for each box and class"
        same_shape(bboxes.shape[:2], (scores.shape[0], scores.shape[-1]), rule=rule)
        coordinates = bboxes.shape[2] if is_polygon else 4
        out = Tensor((DYNAMIC, 2 + coordinates), same_dtype(bboxes, scores))
        return out, Tensor((DYNAMIC, 1), "int32"), Tensor((images,), "int32")


class MulticlassNms3Op(SelectionOp):
    """Non-maximum suppression by class, of scores [batch, classes, boxes] or [boxes, classes].

    With the former, a box may be a simple polygon of 4, 8, 12 or 16 corners.
    """

    name = "pd_op.multiclass_nms3"
    legacy_names = ("multiclass_nms3", "multiclass_nms2", "multiclass_nms")
    polygon_sizes = (8, 16, 24, 32)
    rois_num = optional(operand(INDICES))
    nms_threshold = attribute(F32, 0.3)
    nms_eta = attribute(F32, 1.0)
    nms_rois_num = result()

    def infer(self, bboxes: Tensor, scores: Tensor, rois_num: Tensor | None) -> tuple[Tensor, ...]:
        require_rank(scores, 2, 3, name="scores")
        images = scores.shape[0] if scores.rank == 3 else _images(rois_num)
        return self.detections(bboxes, scores, images)


class MatrixNmsOp(SelectionOp):
    """Lowers each score by the box's overlap with better ones of its class, and keeps the best."""

    name = "pd_op.matrix_nms"
    post_threshold = attribute(F32, 0.0)
    use_gaussian = attribute(BOOL, False)
    gaussian_sigma = attribute(F32, 2.0)
    roisnum = result()

    def infer(self, bboxes: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
        require_rank(scores, 3, name="scores")
        return self.detections(bboxes, scores, scores.shape[0])


class ProposalsOp(DetectionOp):
    image_fields: ClassVar[int]
    scores = operand(FLOATS)
    bbox_deltas = operand(FLOATS)
    im_shape = operand(FLOATS)
    anchors = operand(FLOATS)
    variances = operand(FLOATS)
    pre_nms_top_n = attribute(I32)
    post_nms_top_n = attribute(I32)
    nms_thresh = attribute(F32)
    min_size = attribute(F32)
    eta = attribute(F32, 1.0)
    rpn_rois = result()
    rpn_roi_probs = result()
    rpn_rois_num = result()

    def infer(
        self, scores: Tensor, deltas: Tensor, im_shape: Tensor, *per_anchor: Tensor
    ) -> tuple[Tensor, ...]:
        dtype = same_dtype(scores, deltas, im_shape, *per_anchor)
        require_rank(scores, 4, name="scores")
        batch, count, height, width = scores.shape
        rule = "'bbox_deltas', 'anchors' and 'variances' need four numbers for each score"
        same_shape(deltas.shape, (batch, 4 * count, height, width), rule=rule)
        totals = [(math.prod(tensor.shape),) for tensor in per_anchor]
        same_shape((4 * count * height * width,), *totals, rule=rule)
        same_shape(im_shape.shape[:1], (batch,), rule="'im_shape' needs a row for each image")
        require(
            im_shape.rank == 2 and not 0 <= im_shape.shape[1] < self.image_fields,
            f"'im_shape' needs {self.image_fields} numbers for each image",
        )
        return Tensor((DYNAMIC, 4), dtype), Tensor((DYNAMIC, 1), dtype), Tensor((batch,), "int32")


class GenerateProposalsOp(ProposalsOp):
    """Decodes the best anchors of each image, clips them, and drops small or overlapping ones."""

    name = "pd_op.generate_proposals"
    legacy_names = ("generate_proposals_v2",)
    image_fields = 2
    pixel_offset = attribute(BOOL, True)


class LegacyGenerateProposalsOp(ProposalsOp):
    """`generate_proposals` whose `min_size` holds before scaling by `im_shape`'s third column."""

    name = "pd_op.legacy_generate_proposals"
    legacy_names = ("generate_proposals",)
    image_fields = 3


class DistributeFpnProposalsOp(DetectionOp):
    """Sorts boxes into pyramid levels by size; `restore_index` finds each in all levels joined."""

    name = "pd_op.distribute_fpn_proposals"
    fpn_rois = operand(FLOATS)
    rois_num = optional(operand(INDICES))
    min_level = attribute(I32)
    max_level = attribute(I32)
    refer_level = attribute(I32)
    refer_scale = attribute(I32)
    pixel_offset = attribute(BOOL, True)
    multi_fpn_rois = result()
    multi_level_rois_num = result()
    restore_index = result()

    def infer(self, rois: Tensor, rois_num: Tensor | None) -> tuple[Type, ...]:
        _require_boxes(rois, 2, name="fpn_rois")
        levels = self.max_level - self.min_level + 1
        require(0 < levels <= 64, "'min_level' to 'max_level' must be 1 to 64 levels")
        require(self.refer_scale > 0, "'refer_scale' must be positive")
        return (
            [rois.with_shape((DYNAMIC, 4))] * levels,
            [Tensor((_images(rois_num),), "int32")] * levels,
            Tensor((rois.shape[0], 1), "int32"),
        )


class CollectFpnProposalsOp(DetectionOp):
    """The `post_nms_topn` best boxes over all pyramid levels and images, grouped by image."""

    name = "pd_op.collect_fpn_proposals"
    multi_level_rois = vector_operand(FLOATS)
    multi_level_scores = vector_operand(FLOATS)
    multi_level_rois_num = optional(vector_operand(INDICES))
    post_nms_topn = attribute(I32)
    fpn_rois = result()
    rois_num = result()

    def infer(
        self, rois: list[Tensor], scores: list[Tensor], counts: list[Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        require(len(rois) == len(scores) == len(counts or rois), "each level needs all operands")
        require(self.post_nms_topn >= 0, "'post_nms_topn' must not be negative")
        for boxes, level in zip(rois, scores, strict=True):
            _require_boxes(boxes, 2, name="multi_level_rois")
            same_shape(level.shape, (boxes.shape[0], 1), rule="each box needs one score")
        images = _images(counts[0] if counts else None)
        return Tensor((DYNAMIC, 4), same_dtype(*rois, *scores)), Tensor((images,), "int32")
