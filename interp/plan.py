"""Prepares a lowered program once, so that running it is a short loop over steps.

Every value has a slot in one list. Ops on constants are evaluated here, buffers are dropped at
their last use, and an elementwise kernel may overwrite an operand that nothing else can see.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block, Operation, OpResult, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import values_read
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import Array, is_static, tensor_of, tensors_in, type_of
from xpir.dialects.pd_kernel import FusedOp, KernelOp
from xpir.errors import XpirError
from xpir.interp import kernels  # noqa: F401  (importing them registers them)
from xpir.interp.binding import Call, bind, explain
from xpir.interp.buffers import Buffer, is_fresh, plan_buffers
from xpir.interp.native.policy import HotKernel, HotSteps, Jit
from xpir.interp.registry import KERNELS, Memo
from xpir.interp.rounding import rounded
from xpir.interp.stats import OpStats
from xpir.interp.tensor_array import Tensors
from xpir.interp.views import VIEW_OPS, replaying

_SMALL_CONSTANT = 1 << 12
_KERNEL_FAULTS = (ArithmeticError, LookupError, MemoryError, TypeError, ValueError, XpirError)

Instrument = Callable[[KernelOp | FusedOp, Call], Call]
"""Given an op and its bound kernel, returns what to call instead."""


class RunError(XpirError):
    """An op cannot run on the values that it was given."""


class Step(NamedTuple):
    call: Call
    inputs: list[int]
    outputs: int | list[int]
    """One slot, or a slot for each item that `call` returns."""
    dead: list[int]
    op: Operation


@dataclass
class Routine:
    """A block, ready to run."""

    arguments: list[int]
    steps: list[Step] = field(default_factory=list[Step])
    results: list[int] = field(default_factory=list[int])
    kernels: OpStats = field(default_factory=OpStats)
    """What one pass through it executes, its constants included."""
    passes: int = 0

    def run(self, slots: list[Any], arguments: Sequence[Any] = ()) -> list[Any]:
        for slot, argument in zip(self.arguments, arguments, strict=True):
            slots[slot] = argument
        self.passes += 1
        for step in self.steps:
            execute(step, slots)
        return [slots[slot] for slot in self.results]


def execute(step: Step, slots: list[Any]) -> None:
    call, inputs, outputs, dead, op = step
    try:
        result = call(*[slots[slot] for slot in inputs])
    except _KERNEL_FAULTS as error:
        if isinstance(error, RunError):
            raise
        if isinstance(op, KernelOp):
            raise RunError(explain(op.source, [slots[slot] for slot in inputs], error)) from error
        raise RunError(f"{describe(op)}: {error}") from error
    if isinstance(outputs, int):
        slots[outputs] = result
    else:
        for slot, item in zip(outputs, result, strict=True):
            slots[slot] = item
    for slot in dead:
        slots[slot] = None


class Plan:
    """A block as a function from the values `given` to the values `wanted`."""

    def __init__(
        self,
        block: Block,
        given: Sequence[SSAValue],
        wanted: Sequence[SSAValue],
        constants: Mapping[SSAValue, Array],
        rng: np.random.Generator,
        instrument: Instrument | None = None,
        jit: Jit | None = None,
        max_iterations: int | None = None,
        printed: Iterator[Memo] | None = None,
    ) -> None:
        """Without `jit`, or with `instrument`, a fused kernel runs op by op on numpy.

        `printed` gives each print op the memo in which it counts, which may outlive this plan.
        """
        require_supported(block, "run the program")
        self._rng, self._printed = rng, printed
        self.is_random = False
        """Whether a run may draw from `rng`."""
        self._max_iterations, self._iterations = max_iterations, 0
        self._instrument = instrument
        self._jit = None if instrument else jit
        self._slots: list[Any] = []
        self._slot_of: dict[SSAValue, int] = {}
        self._routines: list[Routine] = []
        self._constants = set(constants)
        self._read_at_run_time = set(wanted)
        for value, array in constants.items():
            self._slots[self._slot(value)] = array
        with np.errstate(all="ignore"):
            self._main = self._routine(block, given, wanted)
        for value in self._constants - self._read_at_run_time:
            self._slots[self._slot(value)] = None
        self._initial = list(self._slots)
        self._counted = list[int](), OpStats()
        """How often the latest run passed through each routine, and its stats."""

    def run(self, arguments: Sequence[Array]) -> tuple[list[Array], OpStats]:
        for routine in self._routines:
            routine.passes = 0
        with np.errstate(all="ignore"):
            results = self.evaluate(arguments)
        passes = [routine.passes for routine in self._routines]
        if passes != self._counted[0]:
            stats = OpStats()
            for routine in self._routines:
                if routine.passes:
                    stats.add(routine.kernels, routine.passes)
            self._counted = passes, stats
        return results, self._counted[1]

    def evaluate(self, arguments: Sequence[Array]) -> list[Array]:
        """The results alone, for a kernel that is itself part of a run."""
        self._iterations = 0
        try:
            return self._main.run(self._slots, arguments)
        finally:
            self._slots[:] = self._initial

    def close(self) -> None:
        """Frees its constants and packed weights now, though cycles may keep the plan itself."""
        for held in (self._slots, self._initial, *(routine.steps for routine in self._routines)):
            held.clear()

    def _slot(self, value: SSAValue) -> int:
        if value not in self._slot_of:
            self._slot_of[value] = len(self._slots)
            self._slots.append(None)
        return self._slot_of[value]

    def _routine(
        self, block: Block, arguments: Sequence[SSAValue], results: Sequence[SSAValue]
    ) -> Routine:
        routine = Routine([self._slot(value) for value in arguments])
        self._routines.append(routine)
        self._read_at_run_time.update(results)
        dying = _last_uses(block, results)
        buffers = plan_buffers(block, results) if self._jit else {}
        for op in block.ops:
            dead = [value for value in dying.get(op, ()) if value not in self._constants]
            fused = isinstance(op, FusedOp)
            call = self._fused(op, buffers.get(op)) if fused else self._call(op, dead)
            if call is None:
                continue
            for kernel in op.kernels() if fused else [op] if isinstance(op, KernelOp) else []:
                routine.kernels.setdefault(kernel.op_name.data, Counter())[kernel.key.dtype] += 1
            step = self._step(op, call)
            if not self._evaluate_now(step):
                self._read_at_run_time.update(op.operands)
                step.dead.extend(map(self._slot, dead))
                routine.steps.append(step)
        routine.results = [self._slot(value) for value in results]
        return routine

    def _step(self, op: Operation, call: Call) -> Step:
        operands = op.captured() if isinstance(op, FusedOp) else op.operands
        outputs = [self._slot(value) for value in op.results]
        single = len(outputs) == 1 and not isinstance(op, _RETURN_LISTS)
        return Step(
            call, list(map(self._slot, operands)), outputs[0] if single else outputs, [], op
        )

    def _fused(self, op: FusedOp, buffer: Buffer | None) -> Call:
        slots, members, steps = self._slots, op.kernels(), list[Step]()
        result = members[-1].results[0]
        dying, memos = _last_uses(op.body.block, [result]), [Memo() for _ in members]
        for kernel, memo in zip(members, memos, strict=True):
            dead = dying.get(kernel, [])
            steps.append(self._step(kernel, self._bind(kernel, dead, memo)))
            steps[-1].dead.extend(map(self._slot, dead))
        self._read_at_run_time.update(op.captured())
        slot = self._slot(result)

        def reference(*_: Any) -> Array:
            for step in steps:
                execute(step, slots)
            array, slots[slot] = slots[slot], None
            return array

        if self._instrument:
            return self._instrument(op, reference)
        if not self._jit:
            return reference
        return HotKernel(op, reference, memos, self._constants, buffer, self._jit)

    def _bind(self, op: KernelOp, dead: Collection[SSAValue], memo: Memo) -> Call:
        kernel = KERNELS[op.op_name.data]
        self.is_random |= "rng" in kernel.keywords and not is_pure(op)
        if self._instrument:  # it may keep operands, so none is overwritten
            return self._instrument(op, bind(op.source, kernel, self._rng, None, memo))
        spare = _spare_operand(op, dead) if "out" in kernel.keywords else None
        source, steps = op.source, None
        if self._jit and isinstance(source, pd_op.RnnOp):
            steps = HotSteps(self._jit, source.weight_list in self._constants)
        call = bind(source, kernel, self._rng, spare, memo, steps)
        looks = op.op_name.data in VIEW_OPS and len(op.results) == 1
        if self._jit and looks and self._constants.issuperset(op.operands[1:]):
            return replaying(call)
        return call

    def _evaluate_now(self, step: Step) -> bool:
        """Runs an op on constants, unless keeping its results would cost memory."""
        if self._instrument:  # it must see every op, on every run
            return False
        op = step.op
        if op.regions or not self._constants.issuperset(op.operands):
            return False
        if _element_count(op.results) > _element_count(op.operands) + _SMALL_CONSTANT:
            return False
        if not is_pure(op):
            return False
        try:
            execute(step, self._slots)
        except RunError:
            return False  # it may lie in a branch that is never taken
        for result in op.results:
            held = self._slots[self._slot(result)]
            for array in held if isinstance(held, list | Tensors) else [held]:
                if array is not None:
                    array.flags.writeable = False
        self._constants.update(op.results)
        return True

    def _call(self, op: Operation, dead: Collection[SSAValue]) -> Call | None:
        slots = self._slots
        match op:
            case KernelOp() if self._printed and op.op_name.data == pd_op.PrintOp.name:
                return self._bind(op, dead, next(self._printed))
            case KernelOp():
                return self._bind(op, dead, Memo())
            case builtin.ConstantOp():
                values, shape, dtype = op.values, op.shape, op.dtype
                return lambda: rounded(np.array(values).reshape(shape), dtype)
            case builtin.CombineOp():
                return lambda *tensors: list(tensors)
            case builtin.SplitOp():
                return lambda vector: vector
            case builtin.SliceOp():
                index = op.index
                return lambda vector: vector[index]
            case pd_op.FetchOp() if op.out.uses:
                return lambda x: x
            case pd_op.IfOp():
                then, otherwise = (self._body(region.block) for region in op.regions)
                return lambda cond: (then if cond.item() else otherwise).run(slots)
            case pd_op.WhileOp():
                body = self._body(op.body.block)

                def loop(cond: Array, *carried: Any) -> Sequence[Any]:
                    state: Sequence[Any] = (cond, *carried)
                    while state[0].item():
                        self._count_iteration(op)
                        state = body.run(slots, state[1:])
                    return state[1:]

                return loop
            case _ if isinstance(op, _BOUNDARY):
                return None
            case _:
                raise XpirError(f"{describe(op)} cannot be run; lower it with lower-to-kernel")

    def _count_iteration(self, loop: Operation) -> None:
        self._iterations += 1
        if self._max_iterations is not None and self._iterations > self._max_iterations:
            raise RunError(
                f"{describe(loop)}: it has not ended after {self._max_iterations} iterations; "
                "check its condition, or raise max_iterations (--max-iterations)"
            )

    def _body(self, block: Block) -> Routine:
        assert block.last_op is not None
        return self._routine(block, block.args, block.last_op.operands)


_RETURN_LISTS = (builtin.SplitOp, pd_op.IfOp, pd_op.WhileOp)
_BOUNDARY = (
    builtin.ParameterOp,
    builtin.SetParameterOp,
    builtin.ShadowOutputOp,
    pd_op.DataOp,
    pd_op.FetchOp,
    pd_op.YieldOp,
)


def _element_count(values: Sequence[SSAValue]) -> float:
    count = sum(math.prod(t.shape) for value in values for t in tensors_in(type_of(value)))
    return count if is_static(count) else math.inf


def _last_uses(block: Block, kept: Collection[SSAValue]) -> dict[Operation, list[SSAValue]]:
    """For each op, the block's values that nothing needs after it."""
    last: dict[SSAValue, Operation] = {}
    for op in block.ops:
        last.update((value, op) for value in values_read(op) if value in last)
        last.update((value, op) for value in op.results)
    dying: dict[Operation, list[SSAValue]] = {}
    kept = set(kept)
    for value, op in last.items():
        if value not in kept:
            dying.setdefault(op, []).append(value)
    return dying


def _spare_operand(op: KernelOp, dead: Collection[SSAValue]) -> int | None:
    """An operand that dies here, and of which no kernel can have made a view."""
    result = tensor_of(op.results[0])
    fields = op.source.operand_fields()
    for position, value in enumerate(op.operands):
        if (
            value in dead
            and not fields[position].stands_for_attribute
            and isinstance(value, OpResult)
            and is_fresh(value.op)
            and all(is_fresh(use.operation) for use in value.uses)
            and type_of(value) == result
        ):
            return position
    return None
