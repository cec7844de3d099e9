from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, workaround


@spells(pd_op.ReshapeOp, pd_op.FlattenOp, pd_op.SqueezeOp, pd_op.UnsqueezeOp, pd_op.TransposeOp)
def with_old_shape(op: pd_op.ReshapingOp | pd_op.TransposeOp) -> Draft:
    """Their second output is an empty tensor whose sizes are those of `X`, for the gradient."""
    draft, x = mapped(op), tensor_of(op.x)
    draft.by_products["XShape"] = x.with_shape((0, *x.shape))
    return draft


@workaround(pd_op.Shape64Op)
def shape64(op: pd_op.Shape64Op, emit: Emitter) -> SSAValue:
    return emit.cast(emit(pd_op.ShapeOp, op.input), "int64")


@workaround(pd_op.FlattenOp)
def flatten_bools(op: pd_op.FlattenOp, emit: Emitter) -> SSAValue | None:
    """Paddle 2.6's flatten has no kernel for them."""
    if tensor_of(op.x).dtype != "bool":
        return None
    flat = emit(pd_op.FlattenOp, emit.cast(op.x, "int32"), **op.attribute_values())
    return emit.cast(flat, "bool")
