"""Tells a training program's forward pass, backward pass and update apart, by data flow alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import is_lowered
from xpir.dialects.backward import forward_ops
from xpir.dialects.core.op import PdOp, values_read
from xpir.dialects.core.types import TensorArrayType, holds_floats
from xpir.errors import XpirError

UPDATES = pd_op.OptimizerOp | pd_op.CheckFiniteAndUnscaleOp | pd_op.UpdateLossScalingOp
OUTPUTS = pd_op.FetchOp | builtin.ShadowOutputOp | builtin.SetParameterOp


@dataclass(frozen=True)
class Phases:
    """Where a loss is made from gradients, the backward pass that gives those counts as forward."""

    forward_of: dict[pd_op.GradOp, PdOp]
    backward: set[Operation]
    """The gradient ops, what feeds gradients to them, and what sums up their results."""
    after: set[Operation]
    """What uses the finished gradients: clipping, decay, the optimizer and outputs."""
    update: set[Operation]
    """Those, and what serves only the optimizer, such as a learning rate's schedule."""

    @staticmethod
    def of(module: ModuleOp) -> Phases:
        ops = list(module.walk())
        if is_lowered(module):
            raise XpirError("the program is lowered; put this pass before lower-to-kernel")
        forward_of = forward_ops(module)
        gradient_ops = [op for op in ops if isinstance(op, pd_op.GradOp)]
        saved = (value for op in gradient_ops for value in _saved_values(op))
        forward = ancestors([*forward_of.values(), *_owners(saved)])
        if not (last_pass := [op for op in gradient_ops if op not in forward]):
            raise XpirError("the program has no backward pass; put append-backward before this")
        backward = ancestors(last_pass) - forward
        for op in module.ops:
            # A gradient that is still in a tensor array is not finished.
            arrays = (v for v in values_read(op) if isinstance(v.type, TensorArrayType))
            inside = op.walk() if op.regions else ()
            if not backward.isdisjoint([*inside, *_owners(arrays)]):
                backward.update(ancestors([op]) - forward)
        after = _follow_gradients(module, backward)
        backward -= forward  # a loop's or branch's gradient holds a copy of its forward ops
        serving = ancestors(op for op in ops if isinstance(op, UPDATES))
        return Phases(forward_of, backward, after, after | (serving - forward - backward))


def data_operands(op: Operation) -> list[int]:
    """The positions of the float operands that do not stand for attributes."""
    fields = op.operand_fields() if isinstance(op, PdOp) else None
    return [
        position
        for position, value in enumerate(op.operands)
        if holds_floats(value) and not (fields and fields[position].stands_for_attribute)
    ]


def ancestors(
    ops: Iterable[Operation], through: Callable[[Operation], bool] = lambda op: True
) -> set[Operation]:
    """The ops, the ops inside them, and every op that they depend on by way of `through`."""
    found: set[Operation] = set()
    pending = list(ops)
    while pending:
        if (op := pending.pop()) not in found and through(op):
            found.add(op)
            pending += _owners(op.operands)
            pending += (inner for region in op.regions for inner in region.ops)
    return found


def _owners(values: Iterable[SSAValue]) -> list[Operation]:
    return [value.op for value in values if isinstance(value, OpResult)]


def _saved_values(op: pd_op.GradOp) -> list[SSAValue]:
    """What it keeps from the forward pass."""
    return [
        value
        for field, value in zip(op.operand_fields(), op.operands, strict=True)
        if not op.sources[field.name].is_gradient
    ]


def _follow_gradients(module: ModuleOp, backward: set[Operation]) -> set[Operation]:
    """Adds to `backward` the ops that finish a gradient, and returns the later users."""
    gradients: set[SSAValue] = set()
    after: set[Operation] = set()
    for op in module.ops:
        inside, used = list(op.walk()), values_read(op)
        if not after.isdisjoint(_owners(used)):
            after.update(inside)
        elif not gradients.isdisjoint(used):
            floats = (op.operands[position] for position in data_operands(op))
            finishes = _passes_gradients_on(op) and gradients.issuperset(floats)
            (backward if op in backward or finishes else after).update(inside)
        if op in backward and (
            not gradients.isdisjoint(used) or any(isinstance(i, pd_op.GradOp) for i in inside)
        ):
            gradients.update(filter(holds_floats, op.results))
    return after


def _passes_gradients_on(op: Operation) -> bool:
    if isinstance(op, builtin.CombineOp):
        return all(isinstance(use.operation, pd_op.AddNOp) for use in op.out.uses)
    moves = pd_op.CastOp | pd_op.AssignOp | pd_op.ReshapingOp | builtin.SplitOp | builtin.SliceOp
    return isinstance(op, pd_op.AddNOp | pd_op.AddOp | moves)
