from dataclasses import replace
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import image_layout
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells
from xpir.lowering.legacy.mapping import MAPPINGS
from xpir.lowering.legacy.onednn import first_generation_sizes


@spells(pd_op.GroupNormOp, pd_op.GroupNormGradOp, pd_op.BatchNormGradOp, pd_op.SyncBatchNormGradOp)
@spells(pd_op.NearestInterpGradOp, pd_op.BilinearInterpGradOp)
@spells(pd_op.LinearInterpOp, pd_op.LinearInterpGradOp)
@spells(pd_op.TrilinearInterpOp, pd_op.TrilinearInterpGradOp)
@spells(pd_op.BicubicInterpOp, pd_op.BicubicInterpGradOp)
def with_image_layout(op: Any, *skip: str) -> Draft:
    """They name their layout as for an image, whatever the rank."""
    return mapped(op, skip).set(data_layout=image_layout(op.data_format))


@spells(pd_op.NearestInterpOp, pd_op.BilinearInterpOp)
def resize(op: pd_op.InterpolateOp) -> Draft:
    if (sizes := first_generation_sizes(op)) is None:
        return with_image_layout(op)
    mapping = replace(MAPPINGS[op.name], legacy_type=op.legacy_names[-1])
    draft = Draft.of(op, mapping, skip=["scale"])
    return draft.set(data_layout=image_layout(op.data_format), **sizes)


@spells(pd_op.BatchNormOp, pd_op.SyncBatchNormOp)
def batch_norm(op: pd_op.BatchNormOp) -> Draft:
    draft = with_image_layout(op, "reserve_space")
    if op.is_test and not (op.uses_batch_statistics or op.reserve_space.uses):
        return draft
    return draft.writes(ReserveSpace=op.reserve_space)


@spells(pd_op.Pool2dOp, pd_op.Pool2dGradOp, pd_op.Pool3dOp, pd_op.Pool3dGradOp)
def pool(op: Any) -> Draft:
    """Paddle's API asks for cuDNN, which has no adaptive pooling. The op's own default does not."""
    return mapped(op).set(use_cudnn=not op.adaptive)


@spells(pd_op.DeformableConvOp)
def deformable_conv(op: pd_op.DeformableConvOp) -> Draft:
    """Only the first generation goes without a mask."""
    if op.mask is not None:
        return mapped(op)
    return Draft.of(op, replace(MAPPINGS[op.name], legacy_type="deformable_conv_v1"))
