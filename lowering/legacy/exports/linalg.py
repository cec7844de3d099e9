from xpir.dialects import pd_op
from xpir.lowering.legacy.export import Export, exports


@exports(pd_op.EinsumOp)
def einsum(op: pd_op.EinsumOp, out: Export) -> None:
    out.draft(op).writes(Out=op.out, InnerCache=op.inner_cache, XShape=op.xshape)
