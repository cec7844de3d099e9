"""Scales the backward pass up, so that small gradients survive in float16.

The backward pass is linear in the gradients that enter it, so those are scaled and not the loss.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import parameter_ops
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import Location, describe
from xpir.dialects.core.types import DType, Tensor, TensorArrayType, VecType, holds_floats
from xpir.errors import XpirError
from xpir.passes.amp.master_weights import with_fields
from xpir.passes.autodiff import Backward
from xpir.passes.autodiff.loops import repeat
from xpir.passes.training.phases import OUTPUTS, Phases, data_operands
from xpir.passes.training.state import State

Slot = tuple[Operation, int]
"""One operand of one op."""

_ADDITIVE = builtin.CombineOp | pd_op.AddOp | pd_op.SubtractOp | pd_op.WhereOp | pd_op.ArrayWriteOp
_PRODUCTS = pd_op.MultiplyOp | pd_op.DivideOp | pd_op.MatmulOp


@dataclass(frozen=True)
class LossScaling:
    initial: float
    schedule: dict[str, Any] | None
    """The attributes of `update_loss_scaling_`, unless the scale is fixed."""

    def insert(
        self,
        module: ModuleOp,
        phases: Phases,
        state: State,
        dtype_of: Callable[[SSAValue, list[Slot]], DType],
    ) -> tuple[SSAValue, dict[Operation, DType]]:
        """Returns whether a step overflowed, and the type that each new op is to check.

        `dtype_of` picks that type for a gradient, given its uses.
        """
        scale = state.add("loss_scaling", Tensor((1,), "float32"), self.initial)
        scaled = _scale_entries(module, phases.backward, scale.out)
        block = module.body.block
        for op in [op for op in block.ops if op in phases.after]:
            block.add_op(block.detach_op(op))
        first = next((op for op in block.ops if op in phases.after), None)
        if first is None:
            raise XpirError("nothing uses the gradients; put append-optimizer before this pass")
        emit = Emitter.before(first)
        emit.location = Location(scope="/loss_scaling/").location()

        groups: dict[DType, dict[SSAValue, list[Slot]]] = {}
        for gradient, uses in _exits(module, phases, scaled).items():
            groups.setdefault(dtype_of(gradient, uses), {})[gradient] = uses
        if not groups:  # what the optimizer gets went through no gradient op, so it is not scaled
            return emit.scalar(False, "bool"), {}
        checks = [emit.op(pd_op.CheckFiniteAndUnscaleOp, [*g], scale.out) for g in groups.values()]
        overflowed = any_overflow(checks)
        last: Sequence[Operation] = checks
        if self.schedule is not None:
            last = _update_scale(emit, state, scale, checks, overflowed, self.schedule)
        for op, group in zip(last, groups.values(), strict=True):
            for unscaled, uses in zip(emit.elements(op.results[0]), group.values(), strict=True):
                for user, position in uses:
                    user.operands[position] = unscaled
        return overflowed, dict(zip([*checks, *last], [*groups, *groups], strict=True))


def any_overflow(checks: list[pd_op.CheckFiniteAndUnscaleOp]) -> SSAValue:
    emit = Emitter.after(checks[-1])
    flags: list[SSAValue] = [check.found_infinite for check in checks]
    return reduce(partial(emit, pd_op.LogicalOrOp), flags)


def _update_scale(
    emit: Emitter,
    state: State,
    scale: builtin.ParameterOp,
    checks: list[pd_op.CheckFiniteAndUnscaleOp],
    overflowed: SSAValue,
    schedule: dict[str, Any],
) -> list[Operation]:
    """Paddle's op takes gradients of one type, so there is one for each; the first one counts."""
    counts = [state.add(f"num_{kind}_steps", Tensor((1,), "int32"), 0) for kind in ("good", "bad")]
    held, updates = [op.out for op in (scale, *counts)], list[Operation]()
    for check in checks:
        stop = emit.scalar(bool(updates), "bool")
        update = emit.op(pd_op.UpdateLossScalingOp, check.out, overflowed, *held, stop, **schedule)
        updates.append(update)
        held = update.results[1:]
    for stored, value in zip((scale, *counts), held, strict=True):
        state.store(stored, value)
    return updates


def _slots_that_agree(op: Operation) -> Iterator[tuple[list[Slot], Sequence[SSAValue]]]:
    """Operands that must all be scaled if one is, with the values that are then scaled too."""
    ends: list[Any] = [region.block.last_op for region in op.regions]
    match op:
        case pd_op.IfOp():
            for index, result in enumerate(op.results):
                yield [(end, index) for end in ends], [result]
        case pd_op.WhileOp():
            for index, pair in enumerate(zip(op.body.block.args, op.results, strict=True), 1):
                yield [(op, index), (ends[0], index)], pair
        case pd_op.GradOp():
            fields = enumerate(op.operand_fields())
            yield [(op, i) for i, f in fields if op.sources[f.name].is_gradient], op.results
        case _ if isinstance(op, _ADDITIVE):
            yield [(op, position) for position in data_operands(op)], op.results
        case _:
            yield from (([(op, position)], op.results) for position in data_operands(op))


def _scale_entries(module: ModuleOp, backward: set[Operation], scale: SSAValue) -> set[SSAValue]:
    """Scales each gradient where it first meets a scaled one or a gradient op."""
    ops = [op for op in module.walk() if op in backward]
    rules = [(op, *rule) for op in ops for rule in _slots_that_agree(op)]
    scaled: set[SSAValue] = set()
    entries: dict[Slot, None] = {}
    count = -1
    while count < len(scaled):  # a loop carries gradients back to its own start
        count = len(scaled)
        for op, slots, results in rules:
            if isinstance(op, pd_op.GradOp) or any(o.operands[i] in scaled for o, i in slots):
                scaled.update(filter(holds_floats, results))
                entries.update(dict.fromkeys(slots))
    for op in ops:
        if isinstance(op, _PRODUCTS) and scaled.issuperset(op.operands):
            raise XpirError(
                f"{describe(op)} combines two gradients on the way to a third, so they cannot be "
                "scaled; use loss_scale=1 dynamic=false"
            )
    for user, position in entries:
        if (value := user.operands[position]) not in scaled and holds_floats(value):
            emit = Backward(Builder(InsertPoint.before(user)), location=user.location)
            user.operands[position] = _times(emit, value, scale)
            backward.update(inner for op in emit.emitted for inner in op.walk())
    return scaled


def _times(emit: Backward, value: SSAValue, scale: SSAValue) -> SSAValue:
    def scale_item(inner: Backward, index: SSAValue, array: SSAValue) -> list[SSAValue]:
        item = inner(pd_op.ScaleOp, inner(pd_op.ArrayReadOp, array, index), scale)
        return [inner(pd_op.ArrayWriteOp, array, item, index)]

    if isinstance(value.type, VecType):
        return emit(builtin.CombineOp, [_times(emit, part, scale) for part in emit.elements(value)])
    if isinstance(value.owner, pd_op.CreateArrayLikeOp) and not value.owner.val:
        return value
    if isinstance(value.type, TensorArrayType):
        return repeat(emit, emit(pd_op.ArrayLengthOp, value), scale_item, [value])[0]
    return emit(pd_op.ScaleOp, value, scale)


def _exits(module: ModuleOp, phases: Phases, scaled: set[SSAValue]) -> dict[SSAValue, list[Slot]]:
    """The scaled tensors that are used after the backward pass, each with those uses."""
    exits: dict[SSAValue, list[Slot]] = {}
    for op in [op for op in module.walk() if op in phases.after]:
        for position, value in enumerate(op.operands):
            if value in scaled and isinstance(value.type, VecType):
                assert isinstance(value.owner, Operation) and value.owner.next_op
                parts = Emitter.before(value.owner.next_op).elements(value)
                combine = Emitter.before(op).op(builtin.CombineOp, parts)
                op.operands[position] = combine.out
                for index, part in enumerate(parts):
                    exits.setdefault(part, []).append((combine, index))
            elif value in scaled:
                exits.setdefault(value, []).append((op, position))
    return exits


def skip_step_if(module: ModuleOp, overflowed: SSAValue) -> None:
    """Makes a step that overflowed store the floats that it began with, except for the scale."""
    block = module.body.block
    for op in list(block.ops):
        if isinstance(op, pd_op.SingleAdamOp) and op.skip_update is None:
            with_fields(op, skip_update=overflowed)
    initial = {op.parameter_name: op.out for op in parameter_ops(module) if op.parent is block}
    pairs = {
        op.value: initial[op.parameter_name]
        for op in block.ops
        if isinstance(op, builtin.SetParameterOp)
        and op.parameter_name in initial
        and holds_floats(op.value)
        and not _minds_overflow(op.value.owner, overflowed)
    }
    if not pairs:
        return
    branches = [Block([pd_op.YieldOp([*values])]) for values in (pairs.values(), pairs)]
    choice = pd_op.IfOp(overflowed, regions=[Region(branch) for branch in branches])
    outputs = [
        op for op in block.ops if isinstance(op, OUTPUTS) and not any(r.uses for r in op.results)
    ]
    Emitter.at_end(block, Location(scope="/loss_scaling/").location()).insert(choice)
    chosen = dict(zip(pairs, choice.results, strict=True))
    for op in outputs:
        block.add_op(block.detach_op(op))
        (value,) = op.operands
        if isinstance(op, builtin.SetParameterOp) or isinstance(value.owner, pd_op.OptimizerOp):
            op.operands[0] = chosen.get(value, value)


def _minds_overflow(op: object, overflowed: SSAValue) -> bool:
    skips = isinstance(op, pd_op.SingleAdamOp) and op.skip_update is overflowed
    return skips or isinstance(op, pd_op.UpdateLossScalingOp)
