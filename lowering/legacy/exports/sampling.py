from dataclasses import replace

from xpir.dialects import pd_op
from xpir.lowering.legacy.export import Export, exports, exports_expanded
from xpir.lowering.legacy.mapping import MAPPINGS
from xpir.lowering.paddle.expansions import grid_sample


@exports(pd_op.DeformableConvOp)
def deformable_conv(op: pd_op.DeformableConvOp, out: Export) -> None:
    """Only the first generation goes without a mask."""
    mapping = MAPPINGS[op.name]
    if op.mask is None:
        mapping = replace(mapping, legacy_type="deformable_conv_v1")
    out.draft(op, by=mapping).writes_results(op)


exports_expanded(pd_op.GridSampleOp, grid_sample)
