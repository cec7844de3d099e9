"""Detection ops whose boxes are grouped into images by a LoD, where newer files give counts."""

from dataclasses import replace

from xdsl.ir import SSAValue

from xpir.dialects.core.expression import Ops
from xpir.lowering.legacy.translation import LOD_RULES, RULES, Translation
from xpir.passes.decompose.common import round_away
from xpir.passes.decompose.ragged import lengths_of, offsets_of

_COUNTED_BY = {
    **dict.fromkeys(("roi_align", "roi_pool", "psroi_pool"), ("ROIs", "RoisNum")),
    **dict.fromkeys(
        ("multiclass_nms", "multiclass_nms2", "multiclass_nms3"), ("BBoxes", "RoisNum")
    ),
    "distribute_fpn_proposals": ("FpnRois", "RoisNum"),
    "collect_fpn_proposals": ("MultiLevelRois", "MultiLevelRoIsNum"),
}
"""The input that holds boxes, and the one that may count them."""
_COUNTS = {
    **dict.fromkeys(("multiclass_nms", "multiclass_nms2", "multiclass_nms3"), "nms_rois_num"),
    **dict.fromkeys(("generate_proposals", "generate_proposals_v2"), "rpn_rois_num"),
    "matrix_nms": "roisnum",
    "distribute_fpn_proposals": "multi_level_rois_num",
    "collect_fpn_proposals": "rois_num",
}
"""The result that counts the boxes in an op's outputs."""
_BOX_OUTPUTS = ("Out", "RpnRois", "RpnRoiProbs", "MultiFpnRois", "FpnRois")


def _count_inputs(op: Translation, boxes: str, counts: str) -> None:
    """Gives the op the counts that a newer file would."""
    values, lods, ops = op.inputs(boxes), op.names.lods, Ops(op)
    if op.source.inputs.get(counts) or not all(value in lods for value in values):
        return
    names = [f"{name}@COUNTS" for name in op.source.inputs[boxes]]
    for name, value in zip(names, values, strict=True):
        op.names.write(name, lengths_of(ops.wrap(lods.needed(value))).astype("int32").ir)
    op.source = replace(op.source, inputs=op.source.inputs | {counts: names})


def _divide_outputs(op: Translation, result: str) -> None:
    ops = Ops(op)
    counts: SSAValue = next(getattr(new, result) for new in op.emitted if hasattr(new, result))
    before = len(op.emitted)
    levels = ops.wrap(counts)
    for slot in _BOX_OUTPUTS:
        names = op.source.outputs.get(slot, ())
        for name, level in zip(
            names, levels if isinstance(levels, list) else [levels], strict=False
        ):
            offsets = offsets_of(level.astype("int64"))
            if op.source.type == "multiclass_nms":  # it returns one row if it finds nothing
                offsets = ops.concat([offsets[:-1], offsets[-1:].maximum(1)], 0)
            op.names.lods.give(op.bound[name], offsets.ir, op.emitted[before:])
            before = len(op.emitted)


def with_counts(op: Translation) -> None:
    type = op.source.type
    is_batched = "nms" in type and Ops(op).wrap(op.input("Scores")).rank == 3
    if type in _COUNTED_BY and not is_batched:
        _count_inputs(op, *_COUNTED_BY[type])
    RULES[type](op)
    if type in _COUNTS:
        _divide_outputs(op, _COUNTS[type])


def box_clip(op: Translation) -> None:
    """`pd_op.box_clip` takes one image."""
    if op.input("Input") not in op.names.lods:
        RULES["box_clip"](op)
        return
    ops = Ops(op)
    boxes, info = ops.wrap(op.input("Input")), ops.wrap(op.input("ImInfo"))
    last = round_away(info[:, :2] / info[:, 2:]).flip(axis=[1]).tile([1, 2]) - 1
    limits = last.sequence_expand_as(ops.wrap(op.offsets("Input")))
    op.bind(boxes.minimum(limits[:, None] if boxes.rank == 3 else limits).maximum(0).ir, "Output")


LOD_RULES.update(dict.fromkeys(_COUNTED_BY | _COUNTS, with_counts), box_clip=box_clip)
