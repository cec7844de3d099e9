"""Decides which runs of a routine's steps are recorded, and falls back where a tape does not hold.

A tape gives the bits that its steps do, so nothing here can change a result.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from xpir.interp.native.hot import HotKernel
from xpir.interp.native.policy import Jit
from xpir.interp.replay.places import aligned_bytes
from xpir.interp.replay.recorder import TooEarly, record
from xpir.interp.replay.tape import Diverged, Tape
from xpir.interp.routine import KERNEL_FAULTS, Loop, Step, execute

if TYPE_CHECKING:
    from xpir.interp.native.batches import Batches
    from xpir.interp.native.chains import Chain

_RECORDED_AT = 4
"""A recording costs what the interpreter adds to several runs, so it waits for shapes to recur."""
_MOST_SHAPES, _MOST_SHAPES_IN_A_LOOP = 8, 1024
"""Shapes are counted until so many have been seen. A loop over a growing cache has many."""
_BYTES_PER_STEP = 1 << 15
"""Copying this many takes about as long as the interpreter needs for a step."""
_BYTES_PER_ENTRY = 512
_MOST_BYTES = 32 << 20
"""For the arena of a plan's tapes, and again for all else that they hold."""

_layout = attrgetter("shape", "strides")


class Studio:
    """What the tapes of one plan share. No two of them ever play at once."""

    def __init__(self, jit: Jit, rng: np.random.Generator, constants: Collection[int]) -> None:
        self.rng, self.constants = rng, constants
        self._jit, self._next_try = jit, 0
        self._batches: Batches | None = None
        self._arena, self._room = np.empty(0, np.uint8), _MOST_BYTES

    def tape(
        self, steps: Sequence[Step], slots: list[Any], inputs: list[int], outputs: list[int]
    ) -> Tape | None:
        """None if it would not pay, or takes too much memory."""
        if self._jit.runs < self._next_try:
            raise TooEarly
        # Large tensors gain little, and a tape would be a second home for them.
        loops = any(isinstance(step.call, Loop) for step in steps)
        room = _MOST_BYTES if loops else min(_BYTES_PER_STEP * (64 + 2 * len(steps)), _MOST_BYTES)
        if self._room <= 0 or sum(slots[slot].nbytes for slot in inputs) > room // 4:
            return None
        state = self.rng.bit_generator.state
        try:
            if (batches := self._load_batches()) is None:
                raise TooEarly
            recording, extent = record(steps, slots, inputs, outputs, room)
            if recording.copied > _BYTES_PER_STEP * recording.steps or extent > room:
                return None
            if extent > self._arena.size:  # older tapes keep theirs, so it grows in few steps
                self._arena = aligned_bytes(min(max(extent, 2 * self._arena.size), _MOST_BYTES))
            self._room -= recording.fixed + _BYTES_PER_ENTRY * (4 + len(recording.entries))
            return Tape(recording, self._arena, batches)
        except TooEarly:
            self._next_try = self._jit.runs + 1
            raise
        except MemoryError:
            return None
        finally:
            self.rng.bit_generator.state = state

    def chained(self, steps: Sequence[Step]) -> Sequence[Step | Chain] | None:
        """None until their kernels are compiled."""
        from xpir.interp.native.chains import chained

        kernels = [step.call for step in steps if isinstance(step.call, HotKernel)]
        if len(kernels) < 2:
            return steps
        is_ready = all(kernel.is_settled for kernel in kernels)
        return chained(steps, batches) if is_ready and (batches := self._load_batches()) else None

    def _load_batches(self) -> Batches | None:
        from xpir.interp.native.batches import Batches

        self._batches = self._batches or self._jit.load(partial(Batches, self._jit.team), ())
        return self._batches


class Segments:
    """Runs a routine's steps: in segments that can be replayed, and alone where they cannot."""

    def __init__(self, steps: Sequence[Step], studio: Studio, is_in_loop: bool) -> None:
        self._pieces: list[Segment | Step] = [Segment(steps, studio, is_in_loop)]

    def __call__(self, slots: list[Any]) -> None:
        for piece in self._pieces:
            if not isinstance(piece, Segment):
                execute(piece, slots)
            elif not piece.replay(slots):
                piece.interpret(slots)
                if new := piece.pieces:
                    at = next(n for n, old in enumerate(self._pieces) if old is piece)
                    self._pieces = [*self._pieces[:at], *new, *self._pieces[at + 1 :]]


class Segment:
    """Consecutive steps, with a tape for each layout of their operands that recurs."""

    def __init__(self, steps: Sequence[Step], studio: Studio, is_in_loop: bool) -> None:
        self.steps, self._studio, self._is_in_loop = steps, studio, is_in_loop
        self._sightings: dict[tuple[Any, ...], int] = {}
        self._tapes: dict[tuple[Any, ...], Tape | None] = {}
        self._chained: Sequence[Step | Chain] | None = None
        self._interpreted = 0
        self.pieces: list[Segment | Step] | None = None
        """What is to take its place: a step that has diverged, between two shorter segments."""
        written = {slot for step in steps for slot in step.output_slots()}
        read = {slot for step in steps for slot in step.inputs}
        dead = {slot for step in steps for slot in step.dead}
        self._inputs = sorted(slot for slot in read - written if slot not in studio.constants)
        self._outputs = sorted(written - dead)
        self._dead = sorted(dead.intersection(self._inputs))

    def interpret(self, slots: list[Any]) -> None:
        """Steps that keep coming back with new shapes, or with large tensors, are chained."""
        self._interpreted += 1
        if self._chained is None and self._interpreted >= _RECORDED_AT:
            self._chained = self._studio.chained(self.steps)
        for each in self._chained or self.steps:
            if isinstance(each, Step):
                execute(each, slots)
            elif not each.run(slots):
                for step in each.steps:
                    execute(step, slots)

    def replay(self, slots: list[Any]) -> bool:
        """Whether it has had the effect of the steps. If not, it has had none."""
        inputs = list(map(slots.__getitem__, self._inputs))
        try:
            signature = tuple(map(_layout, inputs))
        except AttributeError:  # a list of tensors has no place on a tape
            return False
        state = None
        try:
            if not (tape := self._tapes.get(signature) or self._record(signature, slots)):
                return False
            state = self._studio.rng.bit_generator.state if tape.is_random else None
            outputs = tape.play(inputs)
        except (Diverged, TooEarly, *KERNEL_FAULTS) as error:  # the steps explain their own faults
            if state:
                self._studio.rng.bit_generator.state = state
            if isinstance(error, Diverged):
                self._split(error.step)
            return False
        if tape.has_regions:
            tape.count()
        for slot, output in zip(self._outputs, outputs):  # noqa: B905
            slots[slot] = output
        for slot in self._dead:
            slots[slot] = None
        return True

    def _record(self, signature: tuple[Any, ...], slots: list[Any]) -> Tape | None:
        if signature in self._tapes:
            return None
        sightings = self._sightings.pop(signature, 0) + 1
        if sightings < _RECORDED_AT:
            most = _MOST_SHAPES_IN_A_LOOP if self._is_in_loop else _MOST_SHAPES
            if len(self._sightings) >= most:
                self._sightings.clear()
            self._sightings[signature] = sightings
            return None
        tape = self._studio.tape(self.steps, slots, self._inputs, self._outputs)
        if tape or len(self._tapes) < _MOST_SHAPES_IN_A_LOOP:
            self._tapes[signature] = tape
        return tape

    def _split(self, position: int) -> None:
        def run_of(steps: Sequence[Step]) -> Sequence[Segment | Step]:
            return [Segment(steps, self._studio, self._is_in_loop)] if len(steps) > 2 else steps

        before, (step, *after) = self.steps[:position], self.steps[position:]
        self.pieces = [*run_of(before), step, *run_of(after)]
