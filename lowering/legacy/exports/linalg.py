from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, workaround


@spells(pd_op.EinsumOp)
def einsum(op: pd_op.EinsumOp) -> Draft:
    return mapped(op, ["inner_cache", "xshape"]).writes(InnerCache=op.inner_cache, XShape=op.xshape)


@workaround(pd_op.LuOp)
def lone_matrix(op: pd_op.LuOp, emit: Emitter) -> list[SSAValue] | None:
    """Paddle 2 gives its `Infos` the shape [1]."""
    if tensor_of(op.x).rank > 2 or not op.infos.uses:
        return None
    batch = emit.op(pd_op.LuOp, emit(pd_op.UnsqueezeOp, op.x, [0]), pivot=op.pivot)
    return [emit(pd_op.SqueezeOp, each, [0]) for each in batch.results]
