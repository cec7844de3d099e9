"""Object detection: laying out anchors, decoding boxes, and choosing among them.

A box is (x1, y1, x2, y2). The boxes of a batch share one axis, and a `rois_num` tensor says how
many belong to each image; without one there is a single image.
"""

from xpir.dialects.attributes import BOOL, F32, F32S, I32, I32S
from xpir.dialects.base import PdOp, require
from xpir.dialects.fields import attribute, operand, optional, result
from xpir.dialects.rules import require_rank, same_dtype, same_shape
from xpir.dialects.types import DYNAMIC, FLOATS, INDICES, Tensor


class DetectionOp(PdOp):
    low_kernels = frozenset()


def _require_boxes(boxes: Tensor, *ranks: int, name: str) -> None:
    require_rank(boxes, *ranks, name=name)
    same_shape(boxes.shape[-1:], (4,), rule=f"'{name}' must have four coordinates for each box")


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

    def detections(self, bboxes: Tensor, scores: Tensor, images: int) -> tuple[Tensor, ...]:
        _require_boxes(bboxes, 3, name="bboxes")
        rule = "'scores' must have a score for each box and class"
        same_shape(bboxes.shape[:2], (scores.shape[0], scores.shape[-1]), rule=rule)
        out = Tensor((DYNAMIC, 6), same_dtype(bboxes, scores))
        return out, Tensor((DYNAMIC, 1), "int32"), Tensor((images,), "int32")


class MulticlassNms3Op(SelectionOp):
    """Non-maximum suppression by class, of scores [batch, classes, boxes] or [boxes, classes]."""

    name = "pd_op.multiclass_nms3"
    rois_num = optional(operand(INDICES))
    nms_threshold = attribute(F32, 0.3)
    nms_eta = attribute(F32, 1.0)
    nms_rois_num = result()

    def infer(self, bboxes: Tensor, scores: Tensor, rois_num: Tensor | None) -> tuple[Tensor, ...]:
        require_rank(scores, 2, 3, name="scores")
        images = scores.shape[0] if scores.rank == 3 else _images(rois_num)
        return self.detections(bboxes, scores, images)


def _images(rois_num: Tensor | None) -> int:
    if rois_num is None:
        return 1
    require_rank(rois_num, 1, name="rois_num")
    return rois_num.shape[0]
