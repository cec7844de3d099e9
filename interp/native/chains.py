"""Consecutive compiled kernels as one native call, whatever the sizes of their operands.

A kernel evicts the interpreter from the processor's cache, so Python is slow between two of them.
A chain works out all sizes first, from integers alone, and makes no array for its inner values.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpir.dialects.core.types import Array, Ints, InvalidOp, Shape
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.batches import Batches
from xpir.interp.native.heads.selection import Unsupported, in_order
from xpir.interp.native.hot import HotKernel
from xpir.interp.native.launch import Link, picker
from xpir.interp.native.thread_pool import WORTH_SHARING
from xpir.interp.routine import Step

_LONGEST = 32
"""Ctrl-C has to wait for a chain to end."""
_FLOAT32 = np.dtype(np.float32)


def chained(steps: Sequence[Step], batches: Batches) -> list[Step | Chain]:
    """The steps, with a chain in place of each run of kernels that can form one."""
    runs: list[list[tuple[Step, Link | None]]] = []
    orders: dict[int, Ints] = {}
    """How the results of the last run lie in memory, by their slots."""
    for step in steps:
        launch = step.call.launch if isinstance(step.call, HotKernel) else None
        link = launch.link() if launch else None
        if not (link and 0 < len(orders) < _LONGEST and _reads_in_place(step, link, orders)):
            runs.append([])
            orders = {}
        runs[-1].append((step, link))
        orders = orders | {step.output_slots()[0]: link.order} if link else {}
    return [
        Chain([(step, link) for step, link in run if link], batches) if run[1:] else run[0][0]
        for run in runs
    ]


def _reads_in_place(step: Step, link: Link, orders: dict[int, Ints]) -> bool:
    return all(orders.get(step.inputs[n], link.order) == link.order for n in link.ranks)


class _Input(NamedTuple):
    slot: int
    order: Ints
    rank: int

    def laid_out(self, slots: list[Any]) -> Array:
        """With its axes as they lie in memory."""
        array = slots[self.slot]
        if array.ndim != self.rank or array.dtype != _FLOAT32 or not array.size:
            raise Unsupported
        if missing := len(self.order) - self.rank:
            array = array[(None,) * missing]
        view = array.transpose(self.order)
        return view if view.flags.c_contiguous else in_order(array, self.order)


class Chain:
    """Its values are numbered: the inputs, and then the result of each kernel."""

    def __init__(self, members: Sequence[tuple[Step, Link]], batches: Batches) -> None:
        self.steps = [step for step, _ in members]
        results = [step.output_slots()[0] for step in self.steps]
        read = [
            {n: _Input(step.inputs[n], link.order, rank) for n, rank in link.ranks.items()}
            for step, link in members
        ]
        wanted = dict.fromkeys(each for operands in read for each in operands.values())
        self._inputs = [each for each in wanted if each.slot not in results]
        numbers = {each: n for n, each in enumerate(self._inputs)}
        made = {slot: n for n, slot in enumerate(results, len(numbers))}
        numbers |= {each: made[each.slot] for each in wanted if each.slot in made}

        self._prepared: list[Array] = []
        self._rules: list[tuple[Any, ...]] = []
        calls: list[tuple[int, list[int], int]] = []
        for (_, link), operands, result in zip(members, read, made.values(), strict=True):
            arrays = [result]
            for each in link.arrays:
                if isinstance(each, int):
                    arrays.append(numbers[operands[each]])
                else:
                    arrays.append(len(self._inputs) + len(results) + len(self._prepared))
                    self._prepared.append(each)
            calls.append((link.address, arrays, link.number_count))
            checks = [(numbers[operands[n]], _spread(varies)) for n, varies in link.broadcasts]
            fixed = picker(list(link.fixed)), tuple(link.fixed.values())
            subject = numbers[operands[link.subject]]
            self._rules.append((link.measure, subject, checks, *fixed, link.buffer, link.steps))
        self._call = batches.varying(calls)
        self._buffers = [link.buffer for _, link in members]
        self._dead = [slot for step in self.steps for slot in step.dead]
        self._outputs = [
            (slot, made[slot], tuple(np.argsort(link.order).tolist()))
            for slot, (_, link) in zip(results, members, strict=True)
            if slot not in self._dead
        ]

    def run(self, slots: list[Any]) -> bool:
        """Whether it has had the effect of the steps. If not, it has had none."""
        try:
            arrays = [each.laid_out(slots) for each in self._inputs]
            shapes = [array.shape for array in arrays]
            numbers, are_shared = self._measure(shapes)
            arrays += [
                buffer.memory if buffer else aligned_empty(shape)
                for buffer, shape in zip(self._buffers, shapes[len(arrays) :], strict=True)
            ]
        except (ValueError, InvalidOp, MemoryError):  # the steps explain their own faults
            return False
        self._call([*arrays, *self._prepared], numbers, are_shared)
        for slot, number, axes in self._outputs:
            slots[slot] = np.ndarray(shapes[number], _FLOAT32, arrays[number]).transpose(axes)
        for slot in self._dead:
            slots[slot] = None
        return True

    def _measure(self, shapes: list[Shape]) -> tuple[list[int], list[bool]]:
        """Adds the results' shapes, and makes room for them. Returns what the kernels are told."""
        numbers: list[int] = []
        are_shared: list[bool] = []
        for measure, subject, checks, pick_fixed, fixed, buffer, steps in self._rules:
            sizes, more, depth = measure(shapes[subject])
            if pick_fixed(sizes) != fixed:
                raise Unsupported
            for number, spread in checks:
                if shapes[number] != spread((*sizes, 1)):
                    raise Unsupported
            count = math.prod(sizes)
            if buffer and count > buffer.memory.size:
                buffer.grow(count)
            shapes.append(sizes)
            numbers += sizes
            numbers += more
            are_shared.append(count * (depth + steps) >= WORTH_SHARING)
        return numbers, are_shared


def _spread(varies: Sequence[bool]) -> Any:
    """From the result's sizes, followed by a 1, to the shape of an operand that is broadcast."""
    return picker([axis if moves else len(varies) for axis, moves in enumerate(varies)])
