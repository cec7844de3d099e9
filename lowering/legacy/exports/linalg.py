from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.lowering.legacy.export import Export, exports
from xpir.lowering.paddle.expansions import linear

exports(pd_op.LinearV2Op)(linear)


@exports(pd_op.BaddbmmOp)
def baddbmm(op: pd_op.BaddbmmOp, out: Export) -> SSAValue:
    product = out(pd_op.ScaleOp, out(pd_op.BmmOp, op.x, op.y), op.alpha)
    return out(pd_op.AddOp, out(pd_op.ScaleOp, op.input, op.beta), product)


@exports(pd_op.EinsumOp)
def einsum(op: pd_op.EinsumOp, out: Export) -> None:
    out.draft(op).writes(Out=op.out, InnerCache=op.inner_cache, XShape=op.xshape)
