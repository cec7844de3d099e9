"""The decomposition of YOLOv3's loss. Boxes are centres and sizes, as shares of the image."""

from collections.abc import Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand
from xpir.passes.decompose.common import largest, log1p_exp, padded
from xpir.passes.decompose.registry import decomposition

_LEAST_SIZE = 1e-6
"""A smaller box is padding."""
_LEAST_SCORE = 1e-5
"""A box with no higher score counts as background."""


def _cross_entropy(logits: Expr, target: Operand) -> Expr:
    return log1p_exp(logits) - logits * target


def _iou(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    def overlap(axis: int) -> Expr:
        end = (a[axis] + a[axis + 2] / 2).minimum(b[axis] + b[axis + 2] / 2)
        return (end - (a[axis] - a[axis + 2] / 2).maximum(b[axis] - b[axis + 2] / 2)).relu()

    shared = overlap(0) * overlap(1)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def _predicted_boxes(cells: Expr, anchors: Expr, stretch: float) -> list[Expr]:
    """Paddle divides both coordinates by the grid's height."""
    offsets = cells[..., :2].sigmoid() * stretch - (stretch - 1) / 2
    height, sizes = cells.like(cells.size(2)), cells[..., 2:4].exp() * anchors[:, None, None]
    x = (offsets[..., 0] + sizes[..., 0].positions(3, cells.dtype)) / height
    y = (offsets[..., 1] + sizes[..., 0].positions(2, cells.dtype)) / height
    return [x, y, sizes[..., 0], sizes[..., 1]]


@decomposition(pd_op.YoloLossOp)
def yolo_loss(
    x: Expr, gt_box: Expr, gt_label: Expr, gt_score: Expr | None, *, op: pd_op.YoloLossOp
) -> tuple[Expr, Expr, Expr]:
    ops, mask, (_, _, height, width) = x.ops, op.anchor_mask, x.sizes()
    cells = x.unflatten(1, [len(mask), 5 + op.class_num]).moveaxis(2, 4)
    anchors = ops.literal(op.anchors, "int64").reshape([-1, 2]).astype(x.dtype)
    anchors = anchors / x.like(height * op.downsample_ratio)
    is_box = (gt_box[..., 2] >= _LEAST_SIZE) & (gt_box[..., 3] >= _LEAST_SIZE)
    boxes = is_box[..., None].where(gt_box, 0.5)
    truth = [boxes[..., field] for field in range(4)]
    score = gt_score or truth[0].full_like(1)

    # A prediction that is near some box is not taught that it is background.
    guesses = _predicted_boxes(cells, anchors.gather(ops.literal(mask, "int64"), 0), op.scale_x_y)
    ious = _iou([g.merge_axes(1, 4)[..., None] for g in guesses], [t[:, None] for t in truth])
    is_near = largest((is_box[:, None] & (ious > 0)).where(ious, 0), [2], 0) > op.ignore_thresh

    # Each box belongs to the anchor of the most similar size, in the cell of its centre.
    centre = [x.like(0)] * 2
    sizes = [*centre, truth[2][..., None], truth[3][..., None]]
    anchor = _iou(sizes, [*centre, anchors[:, 0], anchors[:, 1]]).astype("float32").argmax(2)
    levels = [mask.index(each) if each in mask else -1 for each in range(len(op.anchors) // 2)]
    match = is_box.where(ops.literal(levels, "int64").take(anchor, 0), -1)
    column = (truth[0] * x.like(width)).astype("int64").minimum(width - 1)
    row = (truth[1] * x.like(height)).astype("int64").minimum(height - 1)
    places, flat = (match * height + row) * width + column, cells.merge_axes(1, 4)
    index = (match >= 0).where(places, 0)[..., None].expand([*places.sizes(), flat.size(2)])
    own = flat.take_along_axis(index, axis=1)

    corner = ops.stack([column, row], axis=2).astype(x.dtype)
    box_loss = _cross_entropy(own[..., :2], boxes[..., :2] * x.like(height) - corner)
    box_loss += (own[..., 2:4] - (boxes[..., 2:] / anchors.take(anchor, 0)).log()).abs()
    smoothing = min(1 / op.class_num, 1 / 40) if op.use_label_smooth else 0
    is_label = gt_label.astype("int64")[..., None].equal(ops.iota(op.class_num))
    class_loss = _cross_entropy(own[..., 5:], is_label.where(x.like(1 - smoothing), smoothing))
    losses = (box_loss.sum([2]) * (2 - truth[2] * truth[3]) + class_loss.sum([2])) * score

    # The boxes of other levels are put in a spare cell at the end.
    targets = padded(-is_near.astype(x.dtype), {1: (0, 1)})
    targets = targets.put_along_axis((match >= 0).where(places, flat.size(1)), score, axis=1)[
        :, :-1
    ]
    background = (targets > -0.5).where(_cross_entropy(flat[..., 4], 0), 0)
    objectness = (targets > _LEAST_SCORE).where(
        _cross_entropy(flat[..., 4], 1) * targets, background
    )
    loss = (match >= 0).where(losses, 0).sum([1]) + objectness.sum([1])
    return loss, targets.reshape_to(cells.sizes()[:4]), match
