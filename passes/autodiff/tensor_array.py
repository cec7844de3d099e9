"""The gradient of a tensor array is an array of its items' gradients, and then perhaps zeros.

Leaving those zeros in place spares a loop that only appends from knowing its earlier arrays.
"""

from collections.abc import Callable

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import VecType, tensor_of
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule
from xpir.passes.autodiff.loops import add_item, repeat


def _taken(back: Backward, array: SSAValue) -> SSAValue:
    """The gradient so far, for a rule to add to and return: that is cheaper than a sum."""
    gradient = back.dense(array)
    back.terms[array].clear()
    return gradient


def _position(back: Backward, array: SSAValue, start: SSAValue) -> SSAValue:
    """A negative one counts from the end, and stops at the first item."""
    if isinstance(start.type, VecType):
        (start,) = back.elements(start)
    start, zero = back(pd_op.ReshapeOp, back.cast(start, "int64"), [1]), back.scalar(0, "int64")
    wrapped = back(
        pd_op.MaximumOp, back(pd_op.AddOp, start, back(pd_op.ArrayLengthOp, array)), zero
    )
    return back(pd_op.WhereOp, back(pd_op.LessThanOp, start, zero), wrapped, start)


@gradient_rule(pd_op.ArrayReadOp)
def read(back: Backward, op: pd_op.ArrayReadOp) -> Gradients:
    return {"array": add_item(back, _taken(back, op.array), back.dense(op.out), op.i)}


@gradient_rule(pd_op.SliceArrayDenseOp)
def item(back: Backward, op: pd_op.SliceArrayDenseOp) -> Gradients:
    position = _position(back, op.input, op.starts)
    return {"input": add_item(back, _taken(back, op.input), back.dense(op.out), position)}


@gradient_rule(pd_op.ArrayWriteOp)
def write(back: Backward, op: pd_op.ArrayWriteOp) -> Gradients:
    gradient = back.dense(op.out)
    own = back(pd_op.ReshapeGradOp, op.x, back(pd_op.ArrayReadOp, gradient, op.i))
    return {"x": own, "array": back(pd_op.ArrayWriteOp, gradient, back.zeros_like(op.x), op.i)}


def _put_back(
    back: Backward,
    array: SSAValue,
    part: SSAValue,
    position: Callable[[Backward, SSAValue], SSAValue],
) -> SSAValue:
    """The gradient of `array`, with that of `part`, whose items came from these positions."""
    gradient = back.dense(part)

    def move(inner: Backward, index: SSAValue, total: SSAValue) -> list[SSAValue]:
        item = inner(pd_op.ArrayReadOp, gradient, index)
        return [add_item(inner, total, item, position(inner, index))]

    return repeat(back, back(pd_op.ArrayLengthOp, part), move, [_taken(back, array)])[0]


@gradient_rule(pd_op.SliceArrayOp)
def sliced(back: Backward, op: pd_op.SliceArrayOp) -> Gradients:
    start = _position(back, op.input, op.starts)
    return {
        "input": _put_back(back, op.input, op.out, lambda inner, i: inner(pd_op.AddOp, i, start))
    }


@gradient_rule(pd_op.ArrayPopOp)
def pop(back: Backward, op: pd_op.ArrayPopOp) -> Gradients:
    gap = _position(back, op.input, back.scalar(op.index))

    def position(inner: Backward, index: SSAValue) -> SSAValue:
        is_past = inner(pd_op.GreaterEqualOp, index, gap)
        return inner(pd_op.AddOp, index, inner.cast(is_past, "int64"))

    others = _put_back(back, op.input, op.array_out, position)
    return {"input": add_item(back, others, back.dense(op.out), gap)}


@gradient_rule(pd_op.ArrayToTensorOp)
def to_tensor(back: Backward, op: pd_op.ArrayToTensorOp) -> Gradients:
    gradient, axis = back.dense(op.out), axis_of(op.axis, tensor_of(op.out).rank)

    def cut(inner: Backward, index: SSAValue, start: SSAValue, total: SSAValue) -> list[SSAValue]:
        item = inner(pd_op.ArrayReadOp, op.x, index)
        size = 1 if op.use_stack else inner.size(item, axis)
        size = inner.scalar(size, "int64") if isinstance(size, int) else inner.cast(size, "int64")
        end = inner(pd_op.AddOp, start, size)
        piece = inner(pd_op.SliceOp, gradient, start, end, axes=[axis])
        return [end, add_item(inner, total, inner(pd_op.ReshapeGradOp, item, piece), index)]

    state = [back.scalar(0, "int64"), _taken(back, op.x)]
    return {"x": repeat(back, back(pd_op.ArrayLengthOp, op.x), cut, state)[1]}
