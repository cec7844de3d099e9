"""Loops for decompositions: unrolled where their length is static, and else a `while`."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops, Size

State: TypeAlias = Sequence[Expr]
Step: TypeAlias = Callable[..., State]
"""The next state, from the loop's counter and each tensor of the state. Their types must last."""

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
    ops = state[0].ops
    assert isinstance(ops, Ops)
    first = ops.tensor(start)
    carried = [each.ir for each in (first, *state)]
    body = Block(arg_types=[value.type for value in carried])
    # The step also uses outer tensors, whose ops must go into the body as well.
    builder = ops.emit.builder
    outside, builder.insertion_point = builder.insertion_point, InsertPoint.at_end(body)
    counter, *now = map(ops.wrap, body.args)
    following = advance(counter)
    yielded = (following < limit, following, *step(counter, *now))
    ops.emit.op(pd_op.YieldOp, [each.ir for each in yielded])
    builder.insertion_point = outside
    loop = ops.emit.op(pd_op.WhileOp, (first < limit).ir, carried, regions=[Region(body)])
    return [ops.wrap(result) for result in loop.results[1:]]
