from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.bounds import legacy_ends
from xpir.lowering.legacy.export import Export, exports
from xpir.lowering.paddle.expansions import masked_fill

exports(pd_op.MaskedFillOp)(masked_fill)


@exports(pd_op.SetValueOp)
def set_constants(op: pd_op.SetValueOp, out: Export) -> SSAValue:
    """The attribute that lists them changed in Paddle 2.5, so they go in a tensor."""
    values = out(pd_op.AssignValueOp, shape=op.shape, values=op.values, dtype=tensor_of(op.x).dtype)
    axes = {"axes": op.axes, "decrease_axes": op.decrease_axes, "none_axes": op.none_axes}
    return out(pd_op.SetValueWithTensorOp, op.x, values, op.starts, op.ends, op.steps, **axes)


@exports(pd_op.SetValueWithTensorOp)
def set_value(op: pd_op.SetValueWithTensorOp, out: Export) -> None:
    ends = legacy_ends(out, op.x, op.axes, op.starts, op.ends, op.steps)
    draft = out.draft(op, ends=ends).set(dtype=DTYPE_CODES[tensor_of(op.x).dtype])
    draft.writes_results(op)
