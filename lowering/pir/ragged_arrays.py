"""Paddle 3 joins a tensor array only if its items have one shape. Paddle 2 and xpir need less."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import TensorArray, is_static, type_of
from xpir.passes.decompose.loops import State, repeat
from xpir.passes.decompose.rewriting import replace


def pad_ragged_arrays(module: ModuleOp) -> None:
    """It runs before any decomposition, since their own arrays are never ragged."""
    for op in ops_in(module):
        if isinstance(op, pd_op.ArrayToTensorOp) and _may_be_ragged(op):
            replace(op, _join_padded)


def _may_be_ragged(op: pd_op.ArrayToTensorOp) -> bool:
    array = type_of(op.x)
    item = array.element if isinstance(array, TensorArray) else None
    return not (op.use_stack or item is None or is_static(item.shape[op.axis]))


def _join_padded(op: pd_op.ArrayToTensorOp, emit: Emitter) -> list[SSAValue]:
    """Pads each item to the longest, joins them, and leaves the padding out again."""
    ops = Ops(emit)
    array = ops.wrap(op.x)
    count, first = ops.array_length(array)[0], ops.array_read(array, 0)
    axis = axis_of(op.axis, first.rank)

    def measure(index: Expr, longest: Expr) -> State:
        return [longest.maximum(ops.array_read(array, index).size(axis))]

    (longest,) = repeat(count, measure, ops.tensor(1))

    def pad(index: Expr, items: Expr, lengths: Expr) -> State:
        item = ops.array_read(array, index)
        sizes, length = item.sizes(), ops.tensor(item.size(axis))
        sizes[axis] = longest - length
        padded = ops.concat([item, ops.filled(sizes, 0, item.dtype)], axis)
        return [
            ops.array_write_(items, padded, index[None]),
            ops.array_write_(lengths, length[None], index[None]),
        ]

    empty = [ops.create_array(dtype=dtype) for dtype in (first.dtype, "int64")]
    items, lengths = repeat(count, pad, *empty)
    lengths = ops.array_to_tensor(lengths)
    kept = (ops.iota(longest)[None] < lengths[:, None]).ravel().nonzero().ravel()
    joined = ops.array_to_tensor(items, axis=axis).gather(kept, axis)
    return [joined.ir, lengths.astype("int32").ir]
