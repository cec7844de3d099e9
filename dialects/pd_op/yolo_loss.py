"""The training loss of YOLOv3."""

from xpir.dialects.core.attributes import BOOL, F32, I32, I32S
from xpir.dialects.core.fields import attribute, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import require_rank, same_dtype, same_shape
from xpir.dialects.core.types import FLOATS, INDICES, Tensor


class YoloLossOp(PdOp):
    """Each image's loss for one level of YOLOv3, whose anchors `anchor_mask` picks.

    `objectness_mask` holds each prediction's target, or -1 where it is ignored. `gt_match_mask`
    holds each box's anchor on this level, or -1.
    """

    name = "pd_op.yolo_loss"
    legacy_names = ("yolov3_loss",)
    low_kernels = frozenset()
    x = operand(FLOATS)
    gt_box = operand(FLOATS)
    gt_label = operand(INDICES)
    gt_score = optional(operand(FLOATS))
    anchors = attribute(I32S)
    anchor_mask = attribute(I32S)
    class_num = attribute(I32, 1)
    ignore_thresh = attribute(F32, 0.7)
    downsample_ratio = attribute(I32, 32)
    use_label_smooth = attribute(BOOL, True)
    scale_x_y = attribute(F32, 1.0)
    loss = result()
    objectness_mask = result()
    gt_match_mask = result()

    def infer(
        self, x: Tensor, box: Tensor, label: Tensor, score: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        require_rank(x, 4)
        count, odd = divmod(len(self.anchors), 2)
        require(
            self.anchor_mask and not odd and all(0 <= each < count for each in self.anchor_mask),
            "'anchor_mask' must pick among the pairs in 'anchors'",
        )
        require(self.class_num > 0, "'class_num' must be positive")
        channels = len(self.anchor_mask) * (5 + self.class_num)
        same_shape(x.shape[1:2], (channels,), rule=f"'x' must have {channels} channels")
        rule = "each image needs boxes of 4 numbers, and a label and a score for each"
        boxes = same_shape(label.shape, (score or label).shape, rule=rule)
        boxes = same_shape(box.shape, (*boxes, 4), (x.shape[0], *box.shape[1:2], 4), rule=rule)[:2]
        cells = x.with_shape((boxes[0], len(self.anchor_mask), *x.shape[2:]))
        return Tensor(boxes[:1], same_dtype(x, box, score)), cells, Tensor(boxes, "int32")
