import itertools
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.PriorBoxOp, out="Boxes", var="Variances")
maps(pd_op.AnchorGeneratorOp, variances_out="Variances")
maps(pd_op.BoxCoderOp)
maps(pd_op.BoxClipOp)
maps(pd_op.YoloBoxOp)
maps(pd_op.NmsOp, x="Boxes", threshold="iou_threshold", out="KeepBoxesIdxs")
maps(pd_op.MulticlassNms3Op, bboxes="BBoxes")
_NMS = maps(pd_op.MulticlassNms3Op, "multiclass_nms2", bboxes="BBoxes")
maps(pd_op.MatrixNmsOp, bboxes="BBoxes", roisnum="RoisNum")
_TOP_N = {"pre_nms_top_n": "pre_nms_topN", "post_nms_top_n": "post_nms_topN"}
maps(pd_op.GenerateProposalsOp, **_TOP_N)
maps(pd_op.LegacyGenerateProposalsOp, im_shape="ImInfo", **_TOP_N)
maps(
    pd_op.CollectFpnProposalsOp,
    multi_level_rois_num="MultiLevelRoIsNum",
    post_nms_topn="post_nms_topN",
)
_DISTRIBUTE = maps(pd_op.DistributeFpnProposalsOp, multi_level_rois_num="MultiLevelRoIsNum")


@translates("distribute_fpn_proposals")
def distribute_fpn_proposals(op: Translation) -> None:
    counted = op.source.outputs.get("MultiLevelRoIsNum")
    mapping = (
        _DISTRIBUTE if counted else replace(_DISTRIBUTE, stated={"multi_level_rois_num": None})
    )
    mapping.translate(op)


@translates("multiclass_nms")
def multiclass_nms(op: Translation) -> None:
    """Where later generations return no rows, this one returns [[-1]]."""
    found = op(pd_op.MulticlassNms3Op, **_NMS.fields(op))
    width = tensor_of(found).shape[1]
    marker = op(pd_op.FullOp, shape=[1, width], value=-1, dtype=tensor_of(found).dtype)
    count = op.size(found, 0)
    assert isinstance(count, SSAValue)
    dtype = tensor_of(count).dtype
    rows = op(pd_op.MaximumOp, count, op.scalar(1, dtype))
    grown = op(pd_op.ScaleOp, count, width - 1.0, bias=1)
    columns = op(pd_op.MinimumOp, grown, op.scalar(width, dtype))
    marked = op(pd_op.ConcatOp, [found, marker], 0)
    op.bind(op(pd_op.SliceOp, marked, [0, 0], [rows, columns], axes=[0, 1]))


@translates("density_prior_box")
def density_prior_box(op: Translation) -> None:
    """Paddle 3 dropped this op. Its boxes are `prior_box`'s of size 1, grown and shifted."""
    feature_map, image = op.input("Input"), op.input("Image")
    dtype = tensor_of(feature_map).dtype

    def constant(values: ArrayLike) -> SSAValue:
        array = np.asarray(values, float)
        return op(pd_op.AssignValueOp, values=array.ravel(), shape=array.shape, dtype=dtype)

    def extent(tensor: SSAValue) -> SSAValue:
        """(width, height, width, height)."""
        sizes = op.cast(op(pd_op.ShapeOp, tensor), dtype)
        pair = [op(pd_op.SliceOp, sizes, [axis], [axis + 1], axes=[0]) for axis in (3, 2)]
        return op(pd_op.ConcatOp, pair * 2, 0)

    steps = {name: op.attribute(name, 0.0) for name in ("step_w", "step_h")}
    units, variances = op.op(
        pd_op.PriorBoxOp,
        feature_map,
        image,
        min_sizes=[1],
        variances=op.attribute("variances"),
        clip=False,
        offset=op.attribute("offset", 0.5),
        **steps,
    ).results
    priors = [
        (density, (x + 0.5, y + 0.5) * 2, (size * ratio**0.5, size / ratio**0.5))
        for size, density in zip(
            op.attribute("fixed_sizes"), op.attribute("densities"), strict=True
        )
        for ratio in op.attribute("fixed_ratios")
        for y, x in itertools.product(range(density), repeat=2)
    ]
    densities, places, sides = map(np.array, zip(*priors, strict=True))
    growth = np.hstack([1 - sides, sides - 1]) / 2

    # Each pixel owns a square cell, whose side and subdivisions are whole numbers.
    pixels = extent(image)
    if all(steps.values()):
        cell = constant([sum(steps.values()) // 2])
    else:
        step = op(pd_op.DivideOp, pixels, extent(feature_map))
        both = op(pd_op.AddOp, *(op(pd_op.SliceOp, step, [i], [i + 1], axes=[0]) for i in (0, 1)))
        cell = op(pd_op.FloorOp, op(pd_op.ScaleOp, both, 0.5))
    spacing = op(pd_op.FloorOp, op(pd_op.DivideOp, cell, constant(densities[:, None])))
    within = op(pd_op.MultiplyOp, spacing, constant(places))
    shifts = op(pd_op.AddOp, within, op(pd_op.ScaleOp, cell, -0.5))
    moves = op(pd_op.DivideOp, op(pd_op.AddOp, shifts, constant(growth)), pixels)

    # Even without `clip`, no box starts before the image or ends after it.
    largest = float(np.finfo(np.float32).max)
    low, high = (0, 1) if op.attribute("clip", True) else (-largest, largest)
    boxes = op(pd_op.MaximumOp, op(pd_op.AddOp, units, moves), constant([0, 0, low, low]))
    boxes = op(pd_op.MinimumOp, boxes, constant([high, high, 1, 1]))
    variances = op(pd_op.AddOp, variances, constant(np.zeros_like(growth)))
    for slot, value in (("Boxes", boxes), ("Variances", variances)):
        op.bind(op.reshape(value, [-1, 4]) if op.attribute("flatten_to_2d", False) else value, slot)
