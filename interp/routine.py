"""Blocks that are ready to run: steps that read and write the slots of one list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.ir import Operation

from xpir.dialects.core.locations import describe
from xpir.dialects.core.types import Array
from xpir.dialects.pd_kernel import KernelOp
from xpir.errors import XpirError
from xpir.interp.binding import Binding, Call, explain
from xpir.interp.stats import OpStats

KERNEL_FAULTS = (ArithmeticError, LookupError, MemoryError, TypeError, ValueError, XpirError)


class RunError(XpirError):
    """An op cannot run on the values that it was given."""


class Step(NamedTuple):
    call: Call
    inputs: list[int]
    """The op's operands, and then whatever its regions read from outside."""
    outputs: int | list[int]
    """One slot, or a slot for each item that `call` returns."""
    dead: list[int]
    op: Operation
    parts: "Binding | Routine | None" = None
    """What `call` is made of: a numpy kernel, or the members of a fused kernel."""

    def output_slots(self) -> list[int]:
        return [self.outputs] if isinstance(self.outputs, int) else self.outputs


def execute(step: Step, slots: list[Any]) -> None:
    call, inputs, outputs, dead, op, _ = step
    try:
        result = call(*[slots[slot] for slot in inputs])
    except KERNEL_FAULTS as error:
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


@dataclass(eq=False)
class Routine:
    arguments: list[int]
    steps: list[Step] = field(default_factory=list[Step])
    results: list[int] = field(default_factory=list[int])
    kernels: OpStats = field(default_factory=OpStats)
    """What one pass through it executes, its constants included."""
    passes: int = 0
    shortcut: Callable[[list[Any]], None] | None = None
    """It has the effect of all the steps, and takes less time."""

    def run(self, slots: list[Any], arguments: Sequence[Any] = ()) -> list[Any]:
        for slot, argument in zip(self.arguments, arguments):  # noqa: B905  (`strict` is slow)
            slots[slot] = argument
        self.passes += 1
        if self.shortcut:
            self.shortcut(slots)
        else:
            for step in self.steps:
                execute(step, slots)
        return list(map(slots.__getitem__, self.results))


@dataclass(eq=False)
class Branch:
    """The call of an `if`."""

    then: Routine
    otherwise: Routine
    slots: list[Any]

    def __call__(self, cond: Array, *_: Any) -> list[Any]:
        return (self.then if cond.item() else self.otherwise).run(self.slots)


@dataclass(eq=False)
class Loop:
    """The call of a `while`."""

    prelude: Routine
    """The steps of the body whose results are the same in every iteration."""
    body: Routine
    slots: list[Any]
    count: Callable[[int], None]
    """It is told of iterations, and raises if they are too many."""

    def __call__(self, *operands: Any) -> Sequence[Any]:
        state: Sequence[Any] = operands[: 1 + len(self.body.arguments)]
        if self.prelude.steps and state[0].item():
            self.prelude.run(self.slots)
        while state[0].item():
            self.count(1)
            state = self.body.run(self.slots, state[1:])
        return state[1:]
