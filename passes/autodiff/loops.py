"""Writes the loops that a backward pass needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from xdsl.builder import Builder
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import pd_op
from xpir.dialects.core.types import TensorArrayType

if TYPE_CHECKING:
    from xpir.passes.autodiff.engine import Backward


def inside(back: Backward, block: Block) -> Backward:
    return back.nested(Builder(InsertPoint.at_end(block)))


def finish(back: Backward, block: Block, values: Sequence[SSAValue]) -> Region:
    back.prune(values)
    back.op(pd_op.YieldOp, values)
    return Region(block)


def typed_like(back: Backward, value: SSAValue, gradient: SSAValue) -> SSAValue:
    """A loop carries exact types, and the two may differ in which sizes they leave dynamic."""
    fits = gradient.type == value.type or isinstance(value.type, TensorArrayType)
    return gradient if fits else back(pd_op.ReshapeGradOp, value, gradient)


def repeat(
    back: Backward,
    count: SSAValue,
    body: Callable[..., Sequence[SSAValue]],
    state: Sequence[SSAValue],
    types: Sequence[Attribute] = (),
) -> Sequence[SSAValue]:
    """Emits `for index in range(count): state = body(inner, index, *state)`.

    The state keeps its `types`, which by default are those that it starts with.
    """
    zero = back.scalar(0, "int64")
    block = Block(arg_types=[zero.type, *(types or (value.type for value in state))])
    inner = inside(back, block)
    following = body(inner, *block.args)
    step = inner(pd_op.IncrementOp, block.args[0])
    region = finish(inner, block, [inner(pd_op.LessThanOp, step, count), step, *following])
    cond = back(pd_op.LessThanOp, zero, count)
    return back.op(pd_op.WhileOp, cond, [zero, *state], regions=[region]).outputs[1:]


def add_item(back: Backward, array: SSAValue, item: SSAValue, index: SSAValue) -> SSAValue:
    """`array[index] += item`."""
    old = back(pd_op.ArrayReadOp, array, index)
    total = typed_like(back, old, back(pd_op.AddOp, old, item))
    return back(pd_op.ArrayWriteOp, array, total, index)


def add_arrays(back: Backward, first: SSAValue, second: SSAValue) -> SSAValue:
    """Of two gradients. Where one is the longer, it holds only zeros."""

    def add(inner: Backward, index: SSAValue, total: SSAValue) -> list[SSAValue]:
        return [add_item(inner, total, inner(pd_op.ArrayReadOp, second, index), index)]

    lengths = (back(pd_op.ArrayLengthOp, array) for array in (first, second))
    return repeat(back, back(pd_op.MinimumOp, *lengths), add, [first])[0]
