from xpir.dialects import pd_op
from xpir.lowering.legacy.export import Export, constants, exports


@exports(pd_op.SliceOp, pd_op.StridedSliceOp)
def sliced(op: pd_op.SliceOp | pd_op.StridedSliceOp, out: Export) -> None:
    """`infer_flags` tells shape inference which bounds in the attributes are not the real ones."""
    static = all(constants(bounds) is not None for bounds in op.operands[1:])
    stated = op.infer_flags if isinstance(op, pd_op.SliceOp) and static else ()
    out.mapped(op, infer_flags=stated or [1 if static else -1] * len(op.axes))
