from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells


@spells(pd_op.RepeatInterleaveOp, pd_op.RepeatInterleaveWithTensorIndexOp)
def repeat_interleave(op: pd_op.RepeatInterleaveOp) -> Draft:
    """The legacy kernel never ends for a negative axis. `output_size` is only a hint."""
    return mapped(op, ["output_size"]).set(dim=op.axis % max(tensor_of(op.x).rank, 1))
