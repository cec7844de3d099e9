"""A recording as a flat list of calls, on arrays that stay where they are."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.copying import copy
from xpir.interp.replay.places import Place, mapped, twin
from xpir.interp.routine import Loop, Routine

if TYPE_CHECKING:
    from xpir.interp.native.batches import Batches, CompiledCall


class Diverged(Exception):
    """A step does not behave in the same way whenever its operands have the same shapes."""

    step = 0
    """Its position among the steps that were recorded."""


class Entry(NamedTuple):
    function: Callable[..., object] | CompiledCall
    """A compiled call takes the arguments as its arrays."""
    arguments: Sequence[Any]
    step: int


@dataclass
class Recording:
    """In all of these, places stand for the arrays that vary."""

    inputs: list[Any] = field(default_factory=list[Any])
    entries: list[Entry] = field(default_factory=list[Entry])
    outputs: list[Any] = field(default_factory=list[Any])
    passes: Counter[Routine] = field(default_factory=Counter[Routine])
    iterations: Counter[Loop] = field(default_factory=Counter[Loop])
    doubts: dict[int, Array] = field(default_factory=dict[int, Array])
    """The flags by which compiled kernels say that numpy has to compute their results."""
    is_random: bool = False
    steps: int = 0
    """How many the interpreter would have run."""
    copied: int = 0
    """The bytes that a replay copies, and the interpreter would not."""
    fixed: int = 0
    """The bytes of the arrays that were computed once, and are kept."""


class Tape:
    """It keeps nothing in its arena from one run to the next, so an interrupt does no harm."""

    def __init__(self, recording: Recording, arena: Array, batches: Batches) -> None:
        @cache
        def array_at(place: Place) -> Array:
            start = place.block.offset + place.start
            return np.ndarray(place.shape, place.dtype, arena, start, place.strides)

        def resolved(value: Any) -> Any:
            return mapped(lambda leaf: array_at(leaf) if isinstance(leaf, Place) else leaf, value)

        self.is_random, self.has_regions = recording.is_random, bool(recording.passes)
        self._inputs: list[Array] = resolved(recording.inputs)
        self._outputs = [_copier(value) for value in resolved(recording.outputs)]
        self._doubts = list(recording.doubts.values())
        self._passes = list(recording.passes.items())
        self._iterations = list(recording.iterations.items())
        self._calls: list[Callable[[], object]] = []
        self._steps: list[int] = []
        """The step from which each call comes."""
        self._kept: list[Sequence[Any]] = []
        """The arrays of compiled calls, whose tables hold only their addresses."""
        waiting: list[CompiledCall] = []
        for function, symbols, step in recording.entries:
            arguments = resolved(symbols)
            if function is copy and _is_same(*symbols):
                continue
            if function is copy and not (function := batches.copy(*arguments)):
                function, arguments = operator.setitem, (arguments[0], ..., arguments[1])
            if callable(function):
                self._extend([*batches.joined(waiting), _bound(function, arguments)], step)
                waiting.clear()
            else:
                waiting.append(function._replace(arrays=arguments))
                self._kept.append(arguments)
        self._extend(batches.joined(waiting), 0)

    def _extend(self, calls: list[Callable[[], object]], step: int) -> None:
        self._calls += calls
        self._steps += [step] * len(calls)

    def play(self, inputs: Sequence[Array]) -> list[Any]:
        """The outputs are new arrays."""
        for place, array in zip(self._inputs, inputs):  # noqa: B905
            place[...] = array
        calls = iter(self._calls)
        try:
            for call in calls:
                call()
        except Diverged as diverged:
            diverged.step = self._steps[-1 - operator.length_hint(calls)]
            raise
        finally:
            if is_doubted := any(self._doubts):
                for doubt in self._doubts:
                    doubt[0] = 0
        if is_doubted:
            raise FloatingPointError
        return list(map(operator.call, self._outputs))

    def count(self) -> None:
        """Counts the kernels and iterations of the branches and loops that a play stands for."""
        for routine, passes in self._passes:
            routine.passes += passes
        for loop, iterations in self._iterations:
            loop.count(iterations)


def _bound(function: Callable[..., object], arguments: Sequence[Any]) -> Callable[[], object]:
    if isinstance(function, np.ufunc):
        return partial(function, *arguments[:-1], out=arguments[-1])
    return partial(function, *arguments)


def _is_same(to: Any, source: Any) -> bool:
    """Whether a block has taken the place of the one that it was to copy."""
    return (
        isinstance(to, Place)
        and isinstance(source, Place)
        and to.block.original is source.block
        and to.block.offset == source.block.offset
    )


def _copier(value: Any) -> Callable[[], Any]:
    if isinstance(value, np.ndarray) and _is_dense(value):
        return partial(operator.methodcaller("copy", "K"), value)
    return partial(mapped, twin, value)


def _is_dense(array: Array) -> bool:
    return array.transpose(np.argsort(array.strides)).flags.f_contiguous
