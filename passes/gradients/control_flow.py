"""A region keeps nothing for the backward pass, which therefore computes it again."""

from collections.abc import Sequence

from xdsl.builder import Builder
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import pd_op
from xpir.dialects.base import is_random
from xpir.dialects.origin import describe
from xpir.dialects.types import Tensor, TensorArray, holds_floats, tensor_of, to_ir, type_of
from xpir.errors import XpirError
from xpir.passes.gradients.engine import Backward, Gradients, gradient_rule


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


def _inside(back: Backward, block: Block) -> Backward:
    return back.nested(Builder(InsertPoint.at_end(block)))


def _replay(back: Backward, body: Region, arguments: Sequence[SSAValue]) -> list[SSAValue]:
    """Emits a copy of a region, and returns what it yields."""
    copies = dict[SSAValue, SSAValue](zip(body.block.args, arguments, strict=True))
    *ops, last = body.block.ops
    for op in ops:
        back.insert(op.clone(copies))
    return [copies.get(value, value) for value in last.operands]


def _typed_like(back: Backward, value: SSAValue, gradient: SSAValue) -> SSAValue:
    """A loop carries exact types, and the two may differ in which sizes they leave dynamic."""
    return gradient if gradient.type == value.type else back(pd_op.ReshapeGradOp, value, gradient)


def _finish(back: Backward, block: Block, values: Sequence[SSAValue]) -> Region:
    back.prune(values)
    back.op(pd_op.YieldOp, values)
    return Region(block)


@gradient_rule(pd_op.IfOp)
def branch(back: Backward, op: pd_op.IfOp) -> Gradients:
    captured, seeds = _captured(back, op), [back.gradient(value) for value in op.outputs]
    regions: list[Region] = []
    for region in op.regions:
        inner = _inside(back, block := Block())
        results = _replay(inner, region, ())
        inner.run(inner.emitted[:], zip(results, seeds, strict=True), captured)
        regions.append(_finish(inner, block, [inner.dense(value) for value in captured]))
    return zip(captured, back.op(pd_op.IfOp, op.cond, regions=regions).outputs, strict=True)


def _record(back: Backward, op: pd_op.WhileOp) -> Sequence[SSAValue]:
    """Runs the loop again. Returns its trip count, and an array for each value that it carries."""
    types = [tensor_of(argument) for argument in op.body.block.args]
    count = back.scalar(0, "int64")
    tapes = [back(pd_op.CreateArrayOp, dtype=type.dtype) for type in types]
    block = Block(arg_types=map(to_ir, [tensor_of(count), *map(TensorArray.of, types), *types]))
    step, *state = block.args
    inner, carried = _inside(back, block), state[len(types) :]
    written = [inner(pd_op.ArrayWriteOp, *pair, step) for pair in zip(state, carried, strict=False)]
    cond, *following = _replay(inner, op.body, carried)
    body = _finish(inner, block, [cond, inner(pd_op.IncrementOp, step), *written, *following])
    loop = back.op(pd_op.WhileOp, op.cond, [count, *tapes, *op.inputs], regions=[body])
    return loop.outputs[: 1 + len(types)]


@gradient_rule(pd_op.WhileOp)
def loop(back: Backward, op: pd_op.WhileOp) -> Gradients:
    """Goes through the recorded steps from the last, adding up the outer values' gradients."""
    captured = _captured(back, op)
    if not all(isinstance(type_of(value), Tensor) for value in (*op.outputs, *captured)):
        raise XpirError(f"{describe(op)} has a gradient only if it carries and uses plain tensors")
    floats = [index for index, value in enumerate(op.outputs) if holds_floats(value)]
    count, *tapes = _record(back, op)
    zero = back.scalar(0, "int64")
    initial = [_typed_like(back, op.outputs[i], back.dense(op.outputs[i])) for i in floats]
    initial += map(back.zeros_like, captured)

    block = Block(arg_types=[value.type for value in (count, *initial)])
    inner, (left, *state) = _inside(back, block), block.args
    step = inner(pd_op.IncrementOp, left, value=-1)
    carried = [inner(pd_op.ArrayReadOp, tape, step) for tape in tapes]
    start = len(inner.emitted)
    _, *following = _replay(inner, op.body, carried)
    wrt = [carried[index] for index in floats] + captured
    seeds = [*zip([*(following[index] for index in floats), *captured], state, strict=True)]
    inner.run(inner.emitted[start:], seeds, wrt)
    gradients = [_typed_like(inner, value, inner.dense(value)) for value in wrt]
    body = _finish(inner, block, [inner(pd_op.GreaterThanOp, step, zero), step, *gradients])

    cond = back(pd_op.GreaterThanOp, count, zero)
    _, *results = back.op(pd_op.WhileOp, cond, [count, *initial], regions=[body]).outputs
    return zip([*(op.inputs[index] for index in floats), *captured], results, strict=True)
