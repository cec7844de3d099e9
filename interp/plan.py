"""Prepares a lowered program once, so that running it is a short loop over steps.

Every value has a slot in one list. Ops on constants are evaluated here, buffers are dropped at
their last use, and an elementwise kernel may overwrite an operand that nothing else can see.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, OpResult, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.invariants import loop_invariants
from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.core.locations import describe
from xpir.dialects.core.modules import ops_of
from xpir.dialects.core.op import PdOp, values_read
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import Array, DType, is_static, tensor_of, tensors_in, type_of
from xpir.dialects.pd_kernel import FusedOp, KernelOp
from xpir.errors import XpirError
from xpir.interp import kernels  # noqa: F401  (importing them registers them)
from xpir.interp.binding import Binding, Call
from xpir.interp.buffers import Buffer, is_fresh, plan_buffers
from xpir.interp.inner_loops import inner_loops
from xpir.interp.native.hot import HotKernel
from xpir.interp.native.policy import Jit
from xpir.interp.registry import KERNELS, Memo
from xpir.interp.replay.segments import Segments, Studio
from xpir.interp.rounding import rounded
from xpir.interp.routine import Branch, Loop, Routine, RunError, Step, execute
from xpir.interp.stats import OpStats
from xpir.interp.tensor_array import Tensors

_SMALL_CONSTANT = 1 << 12

Instrument = Callable[[KernelOp | FusedOp, Call], Call]
"""Given an op and its bound kernel, returns what to call instead."""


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
            self._main, _ = self._routine(block, given, wanted)
        for value in self._constants - self._read_at_run_time:
            self._slots[self._slot(value)] = None
        if self._jit:
            studio = Studio(self._jit, rng, set(map(self._slot, self._constants)))
            for routine in self._routines:
                if len(routine.steps) > 2 or routine is self._main:
                    routine.shortcut = Segments(routine.steps, studio, routine is not self._main)
        self._initial = list(self._slots)
        self._counted = list[int](), OpStats()
        """How often the latest run passed through each routine, and its stats."""

    def run(self, arguments: Sequence[Array]) -> tuple[list[Array], OpStats]:
        """The caller has numpy ignore float errors. Runs with equal stats may share the object."""
        if self._counted[0] == [1]:  # with no branch or loop, each run executes the same kernels
            return self.evaluate(arguments), self._counted[1]
        for routine in self._routines:
            routine.passes = 0
        results = self.evaluate(arguments)
        passes = [routine.passes for routine in self._routines]
        if passes != self._counted[0]:
            stats = OpStats()
            for routine in self._routines:
                if routine.passes:
                    stats.add(routine.kernels, routine.passes)
            self._counted = passes, stats
        return results, self._counted[1]

    def evaluate(
        self, arguments: Sequence[Array], run: Callable[..., list[Any]] = Routine.run
    ) -> list[Array]:
        """The results alone, for a kernel that is itself part of a run."""
        self._iterations = 0
        try:
            return run(self._main, self._slots, arguments)
        finally:
            self._slots[:] = self._initial

    def close(self) -> None:
        """Frees its constants and packed weights now, though cycles may keep the plan itself."""
        for held in (self._slots, self._initial, *(routine.steps for routine in self._routines)):
            held.clear()
        for routine in self._routines:
            routine.shortcut = None

    def _slot(self, value: SSAValue) -> int:
        if (slot := self._slot_of.get(value)) is None:
            slot = self._slot_of[value] = len(self._slots)
            self._slots.append(None)
        return slot

    def _routine(
        self, block: Block, arguments: Sequence[SSAValue], results: Sequence[SSAValue]
    ) -> tuple[Routine, Routine]:
        """The block, and apart from it those of its ops that a loop need run only once."""
        routine, prelude = Routine([self._slot(value) for value in arguments]), Routine([])
        self._read_at_run_time.update(results)
        invariants = loop_invariants(block) if self._jit else set[Operation]()
        kept = [*results, *(value for op in invariants for value in op.results)]
        dying = _last_uses(block, kept)
        buffers = plan_buffers(block, kept) if self._jit else {}
        counts = Counter[tuple[str, DType]]()
        for op in ops_of(block):
            dead = [value for value in dying.get(op, ()) if value not in self._constants]
            fused = isinstance(op, FusedOp)
            step = self._fused(op, buffers.get(op)) if fused else self._unfused(op, dead)
            if step is None:
                continue
            for kernel in op.kernels() if fused else [op] if isinstance(op, KernelOp) else []:
                counts[kernel.op_name.data, kernel.key.dtype] += 1
            if not self._evaluate_now(step):
                self._read_at_run_time.update(op.operands)
                step.dead.extend(map(self._slot, dead))
                (prelude if op in invariants else routine).steps.append(step)
        for (name, dtype), count in counts.items():
            routine.kernels.setdefault(name, Counter())[dtype] = count
        self._routines += [routine, prelude] if prelude.steps else [routine]
        routine.results = [self._slot(value) for value in results]
        return routine, prelude

    def _step(self, op: Operation, call: Call, parts: Binding | Routine | None = None) -> Step:
        read = op.captured() if isinstance(op, FusedOp) else [*op.operands, *_captured(op)]
        outputs, inputs = [*map(self._slot, op.results)], [*map(self._slot, read)]
        single = len(outputs) == 1 and type(op) not in _RETURN_LISTS
        return Step(call, inputs, outputs[0] if single else outputs, [], op, parts)

    def _fused(self, op: FusedOp, buffer: Buffer | None) -> Step:
        slots, group = self._slots, op.kernels()
        slot = self._slot(result := group[-1].results[0])
        members = Routine([], results=[slot])
        dying, memos = _last_uses(op.body.block, [result]), [Memo() for _ in group]
        for kernel, memo in zip(group, memos, strict=True):
            dead = dying.get(kernel, [])
            members.steps.append(step := self._kernel(kernel, dead, memo))
            step.dead.extend(map(self._slot, dead))
        self._read_at_run_time.update(op.captured())

        def reference(*_: Any) -> Array:
            for step in members.steps:
                execute(step, slots)
            array, slots[slot] = slots[slot], None
            return array

        call: Call = reference
        if self._instrument:
            call = self._instrument(op, reference)
        elif self._jit:
            call = HotKernel(op, reference, memos, self._constants, buffer, self._jit)
        return self._step(op, call, members)

    def _kernel(self, op: KernelOp, dead: Collection[SSAValue], memo: Memo) -> Step:
        kernel, source = KERNELS[op.op_name.data], op.source
        self.is_random |= "rng" in kernel.keywords and not is_pure(op)
        if self._instrument:  # it may keep operands, so none is overwritten
            call = Binding(source, kernel, self._rng, None, memo).call
            return self._step(op, self._instrument(op, call))
        spare = _spare_operand(source, dead) if dead and "out" in kernel.keywords else None
        # A group's members run only while it is not compiled, and BLAS is best at large matrices.
        is_product = isinstance(source, pd_op.MatmulOp | pd_op.LinearV2Op)
        jit = None if is_product or isinstance(op.parent_op(), FusedOp) else self._jit
        is_fixed = isinstance(source, pd_op.RnnOp) and source.weight_list in self._constants
        compiled = inner_loops(source, kernel, jit, is_fixed)
        binding = Binding(source, kernel, self._rng, spare, memo, compiled)
        return self._step(op, binding.call, binding)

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

    def _unfused(self, op: Operation, dead: Collection[SSAValue]) -> Step | None:
        if isinstance(op, KernelOp):
            printed = self._printed if op.op_name.data == pd_op.PrintOp.name else None
            return self._kernel(op, dead, next(printed) if printed else Memo())
        call = self._call(op)
        return call and self._step(op, call)

    def _call(self, op: Operation) -> Call | None:
        match op:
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
                then, otherwise = (self._body(region.block)[0] for region in op.regions)
                return Branch(then, otherwise, self._slots)
            case pd_op.WhileOp():
                body, prelude = self._body(op.body.block)
                return Loop(prelude, body, self._slots, partial(self._count_iterations, op))
            case _ if isinstance(op, _BOUNDARY):
                return None
            case _:
                raise XpirError(f"{describe(op)} cannot be run; lower it with lower-to-kernel")

    def _count_iterations(self, loop: Operation, count: int) -> None:
        self._iterations += count
        if self._max_iterations is not None and self._iterations > self._max_iterations:
            raise RunError(
                f"{describe(loop)}: it has not ended after {self._max_iterations} iterations; "
                "check its condition, or raise max_iterations (--max-iterations)"
            )

    def _body(self, block: Block) -> tuple[Routine, Routine]:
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


def _captured(op: Operation) -> list[SSAValue]:
    """What its regions read from outside."""
    if not op.regions:
        return []
    read = (value for region in op.regions for inner in region.walk() for value in inner.operands)
    return [value for value in dict.fromkeys(read) if not op.is_ancestor(value.owner)]


def _element_count(values: Sequence[SSAValue]) -> float:
    count = sum(math.prod(t.shape) for value in values for t in tensors_in(type_of(value)))
    return count if is_static(count) else math.inf


def _last_uses(block: Block, kept: Collection[SSAValue]) -> dict[Operation, list[SSAValue]]:
    """For each op, the block's values that nothing needs after it."""
    last: dict[SSAValue, Operation] = {}
    for op in ops_of(block):
        for value in values_read(op):
            if value in last:
                last[value] = op
        for value in op.results:
            last[value] = op
    dying: dict[Operation, list[SSAValue]] = {}
    kept = set(kept)
    for value, op in last.items():
        if value not in kept:
            dying.setdefault(op, []).append(value)
    return dying


def _spare_operand(op: PdOp, dead: Collection[SSAValue]) -> int | None:
    """An operand that dies here, and of which no kernel can have made a view."""
    result = tensor_of(op.results[0])
    fields = op.operand_fields()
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
