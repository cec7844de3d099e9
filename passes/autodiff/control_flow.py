"""A region keeps nothing for the backward pass, which therefore computes it again."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, Region, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import is_random
from xpir.dialects.core.types import Tensor, TensorArray, holds_floats, tensor_of, to_ir, type_of
from xpir.errors import XpirError
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule
from xpir.passes.autodiff.loops import finish, inside, repeat, typed_like


def _captured(back: Backward, op: Operation) -> list[SSAValue]:
    """The outer values that the op's regions use and that need a gradient."""
    inner = [each for region in op.regions for each in region.walk()]
    for each in inner:
        if is_random(each):
            raise XpirError(
                f"{describe(op)} has no gradient, because {describe(each)} would draw other "
                "numbers when it is computed again; move that op out of the region"
            )
    return list(dict.fromkeys(v for each in inner for v in each.operands if back.wants(v)))


def _replay(
    back: Backward,
    body: Region,
    arguments: Sequence[SSAValue],
    copies: dict[SSAValue, SSAValue] | None = None,
) -> list[SSAValue]:
    """Emits a copy of a region, and returns what it yields. `copies` gets each value's copy."""
    copies = {} if copies is None else copies
    copies.update(zip(body.block.args, arguments, strict=True))
    *ops, last = body.block.ops
    for op in ops:
        back.insert(op.clone(copies))
    return [copies.get(value, value) for value in last.operands]


@gradient_rule(pd_op.IfOp)
def branch(back: Backward, op: pd_op.IfOp) -> Gradients:
    captured, seeds = _captured(back, op), [back.gradient(value) for value in op.outputs]
    regions: list[Region] = []
    for region in op.regions:
        inner = inside(back, block := Block())
        results = _replay(inner, region, ())
        inner.run(inner.emitted[:], zip(results, seeds, strict=True), captured)
        regions.append(finish(inner, block, [inner.dense(value) for value in captured]))
    return zip(captured, back.op(pd_op.IfOp, op.cond, regions=regions).outputs, strict=True)


class _Recording(NamedTuple):
    trips: SSAValue
    """The loop's trips."""
    tapes: dict[SSAValue, SSAValue]
    """For a value of the body, an array of what it was in each trip; for an array, its length."""


def _worth_recording(body: Block) -> list[SSAValue]:
    """The carried tensors, and what the body learns from arrays that change between trips."""
    values: list[SSAValue] = [a for a in body.args if isinstance(type_of(a), Tensor)]
    for op in body.ops:
        if isinstance(op, pd_op.ArrayReadOp | pd_op.SliceArrayDenseOp | pd_op.ArrayLengthOp):
            array = op.operands[0]
            if body in (array.owner, array.owner.parent):
                if not isinstance(op, pd_op.ArrayLengthOp):
                    values.append(op.out)
                if not isinstance(op, pd_op.ArrayReadOp):  # a slice may count from the end
                    values.append(array)
    return list(dict.fromkeys(values))


def _is_array(value: SSAValue) -> bool:
    return isinstance(type_of(value), TensorArray)


def _record(back: Backward, op: pd_op.WhileOp) -> _Recording:
    """Runs the loop again."""
    values = _worth_recording(op.body.block)
    types = [Tensor((1,), "int64") if _is_array(value) else tensor_of(value) for value in values]
    count = back.scalar(0, "int64")
    tapes = [back(pd_op.CreateArrayOp, dtype=type.dtype) for type in types]
    tape_types = [to_ir(TensorArray.of(type)) for type in types]
    block = Block(arg_types=[count.type, *tape_types, *op.body.block.arg_types])
    step, *state = block.args
    inner, copies = inside(back, block), dict[SSAValue, SSAValue]()
    cond, *following = _replay(inner, op.body, state[len(tapes) :], copies)
    items = [inner(pd_op.ArrayLengthOp, copies[v]) if _is_array(v) else copies[v] for v in values]
    written = [
        inner(pd_op.ArrayWriteOp, tape, item, step)
        for tape, item in zip(state, items, strict=False)
    ]
    body = finish(inner, block, [cond, inner(pd_op.IncrementOp, step), *written, *following])
    loop = back.op(pd_op.WhileOp, op.cond, [count, *tapes, *op.inputs], regions=[body])
    return _Recording(loop.outputs[0], dict(zip(values, loop.outputs[1:], strict=False)))


def _carried_at(
    back: Backward, op: pd_op.WhileOp, recorded: dict[SSAValue, SSAValue], step: SSAValue
) -> list[SSAValue]:
    """No array holds arrays, so those come from the loop run up to `step`, if they are needed."""
    arguments = op.body.block.args

    def advance(inner: Backward, _: SSAValue, *state: SSAValue) -> list[SSAValue]:
        return _replay(inner, op.body, state)[1:]

    has_arrays = any(map(_is_array, arguments))
    again = repeat(back, step, advance, op.inputs, op.body.block.arg_types) if has_arrays else ()
    return [again[a.index] if _is_array(a) else recorded[a] for a in arguments]


def _use_recorded(recorded: dict[SSAValue, SSAValue], copies: dict[SSAValue, SSAValue]) -> None:
    """Most steps back then need no array, which saves running the loop from its start for each."""
    for value, item in recorded.items():
        if _is_array(value):
            for use in copies[value].uses:
                if isinstance(use.operation, pd_op.ArrayLengthOp):
                    use.operation.out.replace_all_uses_with(item)
        elif copies[value] is not item:
            copies[value].replace_all_uses_with(item)


@gradient_rule(pd_op.WhileOp)
def loop(back: Backward, op: pd_op.WhileOp) -> Gradients:
    """Goes through the recorded steps from the last, adding up the outer values' gradients."""
    captured = _captured(back, op)
    if not all(isinstance(type_of(v), Tensor | TensorArray) for v in (*op.outputs, *captured)):
        raise XpirError(f"{describe(op)} has a gradient only if it carries and uses no vector")
    floats = [index for index, value in enumerate(op.outputs) if holds_floats(value)]
    count, tapes = _record(back, op)
    last = back(pd_op.SubtractOp, count, back.scalar(1, "int64"))

    def undo(inner: Backward, steps_undone: SSAValue, *state: SSAValue) -> list[SSAValue]:
        step = inner(pd_op.SubtractOp, last, steps_undone)
        recorded = {value: inner(pd_op.ArrayReadOp, tape, step) for value, tape in tapes.items()}
        carried = _carried_at(inner, op, recorded, step)
        start, copies = len(inner.emitted), dict[SSAValue, SSAValue]()
        _, *following = _replay(inner, op.body, carried, copies)
        wrt = [carried[index] for index in floats] + captured
        seeds = [*zip([*(following[index] for index in floats), *captured], state, strict=True)]
        inner.run(inner.emitted[start:], seeds, wrt)
        gradients = [typed_like(inner, value, inner.dense(value)) for value in wrt]
        _use_recorded(recorded, copies)
        return gradients

    ends = [op.outputs[index] for index in floats]
    initial = [typed_like(back, value, back.dense(value)) for value in ends]
    initial += map(back.zeros_like, captured)
    results = repeat(back, count, undo, initial, [value.type for value in (*ends, *captured)])
    return zip([*(op.inputs[index] for index in floats), *captured], results, strict=True)
