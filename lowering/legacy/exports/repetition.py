from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.export import Export, exports


@exports(pd_op.RepeatInterleaveOp, pd_op.RepeatInterleaveWithTensorIndexOp)
def repeat_interleave(op: pd_op.RepeatInterleaveOp, out: Export) -> None:
    """The legacy kernel never ends for a negative axis. `output_size` is only a hint."""
    out.mapped(op, "output_size", dim=op.axis % max(tensor_of(op.x).rank, 1))
