from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.export import Export, exports, exports_expanded, exports_with
from xpir.lowering.paddle.expansions import concat

exports_expanded(pd_op.ConcatOp, concat)
exports_with(pd_op.SplitOp, num=0)
exports_with(pd_op.SplitWithNumOp, sections=())


@exports(pd_op.ReshapeOp, pd_op.FlattenOp, pd_op.SqueezeOp, pd_op.UnsqueezeOp, pd_op.TransposeOp)
def with_old_shape(op: pd_op.ReshapingOp | pd_op.TransposeOp, out: Export) -> None:
    """Their second output is an empty tensor whose sizes are those of `X`, for the gradient."""
    x = tensor_of(op.x)
    out.draft(op).writes_results(op, XShape=out.temporary(x.with_shape((0, *x.shape))))


@exports(pd_op.Shape64Op)
def shape64(op: pd_op.Shape64Op, out: Export) -> SSAValue:
    return out.cast(out(pd_op.ShapeOp, op.input), "int64")
