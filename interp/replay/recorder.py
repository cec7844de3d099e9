"""Runs steps once, and notes the work that depends on the elements of their operands.

Whatever follows from shapes and constants alone is computed here and kept, and a view is only a
place in memory. Branches, loops and decompositions are followed into, so they leave no trace but a
check of each condition that could turn out otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.traits import is_pure, is_removable
from xpir.dialects.core.types import Array
from xpir.garbage import rarely_collected
from xpir.interp.binding import Binding, Call
from xpir.interp.buffers import aligned_empty
from xpir.interp.copying import Copy, copy, with_copies
from xpir.interp.native.hot import HotKernel
from xpir.interp.replay.direct import direct_calls
from xpir.interp.replay.places import Place, Places, lay_out, leaves, mapped, owner, twin
from xpir.interp.replay.tape import Diverged, Entry, Recording
from xpir.interp.routine import Branch, Loop, Routine, Step
from xpir.interp.tensor_array import Tensors

if TYPE_CHECKING:
    from xpir.interp.native.launch import Launch

_MOST_STEPS = 1 << 15
"""A longer loop is not unrolled, so that recording it takes about a second at most."""

_READ_SHAPES = (
    *(pd_op.ShapeOp, pd_op.Shape64Op, pd_op.NumelOp, pd_op.IsEmptyOp, pd_op.FullLikeOp),
    *(pd_op.FullBatchSizeLikeOp, pd_op.ArrayLengthOp),
)
"""These read no element of a tensor."""
_PASS_ON = (
    *(pd_op.ArrayReadOp, pd_op.ArrayWriteOp, pd_op.ArrayPopOp, pd_op.AssignArrayOp),
    *(pd_op.SliceArrayOp, pd_op.SliceArrayDenseOp),
)
"""These only hand on the tensors that they are given."""
_MAY_VIEW = (
    *(pd_op.ReshapeOp, pd_op.SqueezeOp, pd_op.UnsqueezeOp, pd_op.FlattenOp, pd_op.TransposeOp),
    *(pd_op.SliceOp, pd_op.StridedSliceOp, pd_op.SplitOp, pd_op.SplitWithNumOp, pd_op.UnbindOp),
    *(pd_op.UnstackOp, pd_op.FlipOp, pd_op.ReverseOp, pd_op.AssignOp, pd_op.ShareDataOp),
    *(pd_op.MemcpyOp, pd_op.MemcpyD2hOp, pd_op.MemcpyH2dOp, pd_op.DropoutOp),
)
"""If one of these returns views, they lie where they do whatever the elements are."""


class TooEarly(Exception):
    """A kernel is yet to be compiled."""


@rarely_collected()
def record(
    steps: Sequence[Step], slots: list[Any], inputs: list[int], outputs: list[int], room: int
) -> tuple[Recording, int]:
    """The recording, and the bytes of its arena. It leaves the slots and their arrays as they are.

    Besides the faults of kernels it raises `Diverged`, `TooEarly`, and `MemoryError` past `room`.
    """
    places = Places(room)
    try:
        return _Recorder(places).record(steps, list(slots), inputs, outputs), lay_out(places.blocks)
    finally:
        places.close()


class _Recorder:
    def __init__(self, places: Places) -> None:
        self._places, self._varies = places, places.varies
        self._recording = Recording()
        self._step = 0
        self._is_pure: Callable[[Operation], bool] = cache(is_pure)

    def record(
        self, steps: Sequence[Step], slots: list[Any], inputs: list[int], outputs: list[int]
    ) -> Recording:
        recording = self._recording
        for slot in inputs:
            slots[slot] = self._varying(slots[slot])
        recording.inputs = self._located([slots[slot] for slot in inputs])
        recording.copied += _bytes([slots[slot] for slot in inputs])
        try:
            for self._step, step in enumerate(steps):
                self._execute(step, slots)
        except Diverged as diverged:
            diverged.step = self._step
            raise
        results = [slots[slot] for slot in outputs]
        recording.outputs = self._located(results)
        recording.copied += _bytes(results)
        slots.clear()
        del results
        recording.fixed = self._places.held
        return recording

    @property
    def _time(self) -> int:
        """The position of the next entry."""
        return len(self._recording.entries)

    def _located(self, value: Any) -> Any:
        return mapped(partial(self._places.locate, self._time), value)

    def _note(self, function: Any, *arguments: Any) -> None:
        located, time = self._located(arguments), self._time
        self._recording.entries.append(Entry(function, located, self._step))
        if function is copy and all(isinstance(each, Place) for each in located):
            to, source = located
            is_alike = source._replace(block=to.block) == to and to.block.size <= source.block.size
            if is_alike and to.block.first == time:
                to.block.original = source.block

    def _varying(self, array: Array) -> Array:
        """A copy in a block of its own, which the next entry may write."""
        return self._places.add(twin(array), self._time)

    def _run(self, routine: Routine, slots: list[Any], arguments: Sequence[Any] = ()) -> list[Any]:
        for slot, argument in zip(routine.arguments, arguments, strict=True):
            slots[slot] = argument
        for step in routine.steps:
            self._execute(step, slots)
        return [slots[slot] for slot in routine.results]

    def _execute(self, step: Step, slots: list[Any]) -> None:
        self._recording.steps += 1
        result = self._result(step, [slots[slot] for slot in step.inputs], slots)
        results = [result] if isinstance(step.outputs, int) else result
        for slot, item in zip(step.output_slots(), results, strict=True):
            slots[slot] = item
        for slot in step.dead:
            slots[slot] = None

    def _result(self, step: Step, operands: list[Any], slots: list[Any]) -> Any:
        call, parts = step.call, step.parts
        if isinstance(parts, Binding):
            return self._kernel(parts, step.op, operands)
        if isinstance(call, HotKernel) and isinstance(parts, Routine):
            if not call.is_settled:
                raise TooEarly
            result = call.launch and self._launch(call.launch, operands)
            return self._run(parts, slots)[0] if result is None else result
        if isinstance(call, Branch):
            taken = call.then if self._holds(operands[0]) else call.otherwise
            self._recording.passes[taken] += 1
            return self._run(taken, slots)
        if isinstance(call, Loop):
            return self._loop(call, operands[: 1 + len(call.body.arguments)], slots)
        return call(*operands)  # it makes a constant, or packs or unpacks a list

    def _holds(self, condition: Array) -> bool:
        holds = bool(condition.item())
        if self._varies(condition):
            self._note(_expect, condition, holds)
        return holds

    def _loop(self, loop: Loop, state: list[Any], slots: list[Any]) -> list[Any]:
        if loop.prelude.steps and self._holds(state[0]):
            self._run(loop.prelude, slots)
        while self._holds(state[0]):
            self._recording.steps += 1
            if self._recording.steps > _MOST_STEPS:
                raise Diverged
            self._recording.passes[loop.body] += 1
            self._recording.iterations[loop] += 1
            state = self._run(loop.body, slots, state[1:])
        return state[1:]

    def _launch(self, launch: Launch, operands: list[Array]) -> Array | None:
        """None if the operands do not fit."""
        from xpir.interp.native.batches import CompiledCall

        (arrays, fitted), copies = with_copies(launch.fit, operands)
        if fitted is None:
            return None
        result = _trusted(launch.run(arrays, fitted, aligned_empty))
        if not self._varies(operands):
            return self._places.add(result, None)
        self._note_copies(copies)
        would_go_stale = any(
            self._varies(origin) and array.flags.writeable and not self._varies(array)
            for array, origin in zip(arrays, launch.origins(operands), strict=True)
        )
        if would_go_stale or self._varies([operands[n] for n in launch.computes_from]):
            self._note_computed(launch, _trusted, [operands], out := self._varying(result))
            return out
        self._places.add(result, self._time)
        call = CompiledCall(launch.address, (), fitted.numbers, fitted.is_shared)
        self._note(call, result, *arrays)
        if launch.doubt is not None:
            self._recording.doubts[id(launch)] = launch.doubt
        return result

    def _note_copies(self, copies: list[Copy]) -> None:
        """An array that is filled in part from one that varies is filled anew in each replay."""
        filled: set[int] = set()
        for to, source in copies:
            if any(self._varies(each) or id(owner(each)) in filled for each in leaves(source)):
                filled.add(id(owner(to)))
        for to, source in copies:
            varies = id(owner(to)) in filled
            self._places.add(to, self._time if varies else None)
            if varies:
                self._note(copy, to, source)

    def _kernel(self, binding: Binding, op: Operation, operands: list[Any]) -> Any:
        source, is_pure = binding.op, self._is_pure(op)
        can_repeat = is_pure or is_removable(op) or isinstance(source, pd_op.AssertOp)
        if not can_repeat or source.name.startswith("pd_dist."):
            raise Diverged  # steps that start again would print, or send, a second time
        self._recording.is_random |= not is_pure
        if self._varies([operands[n] for n in binding.attribute_operands]):
            out = self._all_varying(_called(binding, operands))
            self._note_computed(binding.arranging, binding.finish, operands, out)
            return out
        if is_pure and (isinstance(source, _READ_SHAPES) or not self._varies(operands)):
            result = _called(binding, operands)
            for array in () if isinstance(source, _MAY_VIEW) else leaves(result):
                self._places.add(array, None)
            return result
        if binding.kernel.is_composite:
            return self._composite(binding, binding.arguments(operands))
        result = _called(binding, operands)
        if isinstance(source, _PASS_ON):
            return result
        if is_pure and isinstance(source, _MAY_VIEW) and all(map(self._varies, leaves(result))):
            return result
        return self._computed(binding, binding.arguments(operands), result)

    def _computed(self, binding: Binding, arguments: list[Any], result: Any) -> Any:
        """Notes how to compute it again, and returns a copy that lies where replays put it."""
        out = self._all_varying(result)
        is_plain = isinstance(out, np.ndarray) and out.size and not binding.rounds
        if is_plain and (calls := direct_calls(binding.op, out, arguments)):
            for call in calls:
                self._note(*call)
        else:
            self._note_computed(binding.function, binding.finish, arguments, out)
        return out

    def _all_varying(self, result: Any) -> Any:
        items: list[Any] = result if isinstance(result, list) else [result]
        if any(isinstance(item, Tensors) for item in items):  # its length may vary
            raise Diverged
        return mapped(self._varying, result)

    def _note_computed(self, function: Any, finish: Any, arguments: list[Any], out: Any) -> None:
        self._recording.copied += _bytes(out)
        if isinstance(out, np.ndarray):
            self._note(_compute_one, function, finish, arguments, out)
        else:
            self._note(_compute_all, function, finish, arguments, list(leaves(out)))

    def _composite(self, binding: Binding, arguments: list[Any]) -> Any:
        parts = binding.function(*arguments, compiled=self._run)
        result = binding.finish(parts)
        kept = {id(array) for array in leaves(parts)}
        if all(id(array) in kept for array in leaves(result)):
            return result
        self._note_computed(_identity, binding.finish, [parts], out := self._all_varying(result))
        return out


def _bytes(value: Any) -> int:
    return sum(array.nbytes for array in leaves(value))


def _called(binding: Binding, operands: list[Any]) -> Any:
    """The kernel gets a copy to overwrite, since an entry may hold the operand itself."""
    if (spare := binding.spare) is not None:
        operands = [*operands[:spare], twin(operands[spare]), *operands[spare + 1 :]]
    return binding.call(*operands)


def _compute_one(function: Call, finish: Call, arguments: list[Any], out: Array) -> None:
    result = finish(function(*arguments))
    if result.shape != out.shape:
        raise Diverged
    out[...] = result


def _compute_all(function: Call, finish: Call, arguments: list[Any], outs: list[Array]) -> None:
    for result, out in zip(leaves(finish(function(*arguments))), outs, strict=True):
        if result.shape != out.shape:
            raise Diverged
        out[...] = result


def _expect(condition: Array, holds: bool) -> None:
    if bool(condition) != holds:
        raise Diverged


def _trusted(result: Array | None) -> Array:
    """Without a result, the steps run again in the interpreter, which turns to numpy."""
    if result is None:
        raise FloatingPointError
    return result


def _identity(value: Any) -> Any:
    return value
