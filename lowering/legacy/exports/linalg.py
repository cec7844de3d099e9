from xpir.dialects import pd_op
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells


@spells(pd_op.EinsumOp)
def einsum(op: pd_op.EinsumOp) -> Draft:
    return mapped(op, ["inner_cache", "xshape"]).writes(InnerCache=op.inner_cache, XShape=op.xshape)
