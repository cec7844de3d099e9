"""A region keeps nothing for the backward pass, which therefore computes it again."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, Region, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import is_random
from xpir.dialects.core.types import Tensor, TensorArray, holds_floats, to_ir, type_of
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


def _replay(back: Backward, body: Region, arguments: Sequence[SSAValue]) -> list[SSAValue]:
    """Emits a copy of a region, and returns what it yields."""
    copies = dict[SSAValue, SSAValue](zip(body.block.args, arguments, strict=True))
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


def _record(back: Backward, op: pd_op.WhileOp) -> tuple[SSAValue, dict[int, SSAValue]]:
    """Runs the loop again. Returns its trip count, and by position each carried tensor's values."""
    arguments = op.body.block.args
    types = {a.index: type for a in arguments if isinstance(type := type_of(a), Tensor)}
    count = back.scalar(0, "int64")
    tapes = [back(pd_op.CreateArrayOp, dtype=type.dtype) for type in types.values()]
    tape_types = [to_ir(TensorArray.of(type)) for type in types.values()]
    block = Block(arg_types=[count.type, *tape_types, *(a.type for a in arguments)])
    step, *state = block.args
    inner, carried = inside(back, block), state[len(tapes) :]
    written = [
        inner(pd_op.ArrayWriteOp, tape, carried[index], step)
        for tape, index in zip(state, types, strict=False)
    ]
    cond, *following = _replay(inner, op.body, carried)
    body = finish(inner, block, [cond, inner(pd_op.IncrementOp, step), *written, *following])
    loop = back.op(pd_op.WhileOp, op.cond, [count, *tapes, *op.inputs], regions=[body])
    return loop.outputs[0], dict(zip(types, loop.outputs[1:], strict=False))


def _carried_at(
    back: Backward, op: pd_op.WhileOp, tapes: dict[int, SSAValue], step: SSAValue
) -> list[SSAValue]:
    """No array holds arrays, so those come from the loop run up to `step`, if they are needed."""
    types = [argument.type for argument in op.body.block.args]

    def advance(inner: Backward, _: SSAValue, *state: SSAValue) -> list[SSAValue]:
        return _replay(inner, op.body, state)[1:]

    again = repeat(back, step, advance, op.inputs, types) if len(tapes) < len(types) else ()
    return [
        back(pd_op.ArrayReadOp, tapes[index], step) if index in tapes else again[index]
        for index in range(len(types))
    ]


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
        carried = _carried_at(inner, op, tapes, inner(pd_op.SubtractOp, last, steps_undone))
        start = len(inner.emitted)
        _, *following = _replay(inner, op.body, carried)
        wrt = [carried[index] for index in floats] + captured
        seeds = [*zip([*(following[index] for index in floats), *captured], state, strict=True)]
        inner.run(inner.emitted[start:], seeds, wrt)
        return [typed_like(inner, value, inner.dense(value)) for value in wrt]

    ends = [op.outputs[index] for index in floats]
    initial = [typed_like(back, value, back.dense(value)) for value in ends]
    initial += map(back.zeros_like, captured)
    results = repeat(back, count, undo, initial, [value.type for value in (*ends, *captured)])
    return zip([*(op.inputs[index] for index in floats), *captured], results, strict=True)
