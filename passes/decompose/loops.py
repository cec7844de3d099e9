"""Loops for decompositions: unrolled where their length is static, and else a `while`."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, OpBuilder, Ops, Size
from xpir.dialects.core.types import Type, to_ir, type_of
from xpir.dialects.pd_op.control_flow import join, yielded_types

State: TypeAlias = Sequence[Expr]
Step: TypeAlias = Callable[..., State]
"""The next state, from the loop's counter if it has one, and each tensor of the state."""

_MOST_UNROLLED = 16


def repeat(count: Size, step: Step, *state: Expr) -> State:
    """Takes a step for each of 0, 1, ... up to `count`."""
    if isinstance(count, Expr) or count > _MOST_UNROLLED:
        return _while_below(count, 0, lambda counter: counter + 1, step, state)
    return reduce(lambda now, index: step(index, *now), range(count), state)


def doubling(limit: Size, step: Step, *state: Expr) -> State:
    """Takes a step for each of 1, 2, 4, ... below `limit`."""
    if isinstance(limit, Expr):
        return _while_below(limit, 1, lambda counter: counter * 2, step, state)
    powers = range(max(limit - 1, 0).bit_length())
    return reduce(lambda now, power: step(2**power, *now), powers, state)


def scan(combine: Callable[[Expr, Expr], Expr], x: Expr, axis: int) -> Expr:
    """The running results of an associative `combine(earlier, later)`, in log2(size) steps."""
    positions, places = x.ops.iota(x.size(axis)), x.positions(axis)

    def step(distance: Size, totals: Expr) -> State:
        earlier = totals.gather((positions - distance).maximum(0), axis)
        return [(places >= distance).where(combine(earlier, totals), totals)]

    return doubling(x.size(axis), step, x)[0]


def _while_below(
    limit: Size, start: int, advance: Callable[[Expr], Expr], step: Step, state: State
) -> State:
    def body(counter: Expr, *now: Expr) -> State:
        return [advance(counter), *step(counter, *now)]

    first = state[0].ops.tensor(start)
    return while_loop(lambda counter, *_: counter < limit, body, first, *state)[1:]


def while_loop(holds: Callable[..., Expr], body: Step, *state: Expr) -> State:
    """Replaces the state by `body(*state)` while `holds(*state)`. Sizes may change on the way."""

    def iteration(*now: Expr) -> State:
        following = body(*now)
        return [holds(*following), *following]

    ops, carried = state[0].ops, [each.ir for each in state]
    types = [type_of(value) for value in carried]
    while True:
        region = _region(ops, iteration, types)
        if (joined := list(map(join, types, yielded_types(region)[1:]))) == types:
            return ops.op(pd_op.WhileOp, holds(*state), carried, regions=[region])
        region.drop_all_references()
        types = joined


def cond(condition: Expr, then: Callable[[], State], otherwise: Callable[[], State]) -> State:
    """The results of the one branch that runs."""
    regions = [_region(condition.ops, branch, ()) for branch in (then, otherwise)]
    return condition.ops.op(pd_op.IfOp, condition, regions=regions)


def _region(ops: OpBuilder, function: Step, types: Sequence[Type]) -> Region:
    """The function may use outer tensors too, so the builder that all of them share moves."""
    assert isinstance(ops, Ops)
    block, builder = Block(arg_types=map(to_ir, types)), ops.emit.builder
    outside, builder.insertion_point = builder.insertion_point, InsertPoint.at_end(block)
    try:
        ops.op(pd_op.YieldOp, function(*map(ops.wrap, block.args)))
    finally:
        builder.insertion_point = outside
    return Region(block)
