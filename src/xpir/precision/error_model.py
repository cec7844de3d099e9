"""Predicts the output error of any set of low ops, and finds the best set for a given error.

A value is rounded on its way from one op to the next if either op is low. Small roundings are
nearly independent, so the squared output error is a sum with a term for each rounded edge. The
survey gives a first guess at the terms, and every trial run corrects them. Weighing that sum and
the casts against the compute that goes low is a minimum cut.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from xdsl.ir import Operation

from xpir.dialects import builtin
from xpir.dialects.core.types import Array
from xpir.interp.registry import KERNELS
from xpir.precision.emulator import Emulator
from xpir.precision.instrumented import producers
from xpir.precision.limits import limits_of
from xpir.precision.survey import Survey, is_constant

_PER_OP = 0.5
"""The part of the worth that all ops share equally; the rest goes by their compute."""
_CAST = 0.4
"""What a cast costs, against running low an elementwise op of its size."""
_MULTIPLY_ADD = 1 / 16
"""What a multiply-add costs, against writing an element."""
_FIT_ROUNDS = 40
_CAPACITY = 2**28


class _Edge(NamedTuple):
    producer: Operation | None
    consumer: Operation | None
    squared_error: float
    cast_elements: float | None
    """`None` where no cast would be needed."""


class ErrorModel:
    """Sets of low ops are masks over `ops`."""

    def __init__(self, ops: Sequence[Operation], emulator: Emulator, survey: Survey) -> None:
        self.ops = list(ops)
        count, rounds = len(ops), emulator.rounds_result
        index: dict[Operation | None, int] = {op: position for position, op in enumerate(ops)}
        edges = [e for e in _edges(emulator, survey) if e.producer in index or e.consumer in index]
        # Whatever is always float32 is one more node, after the ops.
        sources = (index.get(e.producer, count) if e.producer in rounds else count for e in edges)
        self._from = np.fromiter(sources, int)
        self._to = np.array([index.get(e.consumer, count) for e in edges], int)
        self._from_exact = np.array([_is_exact(e.producer) for e in edges], bool)
        self._guess = self._terms = np.array([e.squared_error for e in edges], float)
        self._trials: list[tuple[Array, float]] = []

        loads = [survey.elements[op] + survey.multiply_adds[op] * _MULTIPLY_ADD for op in ops]
        per_op, per_load = _PER_OP / max(count, 1), (1 - _PER_OP) / max(sum(loads), 1)
        self._gains = np.array(
            [(per_op + per_load * x) * (op in rounds) for op, x in zip(ops, loads, strict=True)]
        )
        sizes = np.array([e.cast_elements for e in edges], float)
        self._casts = np.nan_to_num(_CAST * (per_op + per_load * sizes))

    def mask(self, low: Collection[Operation]) -> Array:
        return np.array([op in low for op in self.ops], bool)

    def members(self, mask: Array) -> frozenset[Operation]:
        return frozenset(op for op, is_low in zip(self.ops, mask, strict=True) if is_low)

    def error(self, mask: Array) -> float:
        return math.sqrt(self._terms @ self._rounded(*self._ends(mask)))

    def worth(self, mask: Array) -> float:
        """The compute that runs low, less the casts; about 1 at most."""
        producer, consumer = self._ends(mask)
        return float(self._gains @ mask - self._casts @ (producer != consumer))

    def learn(self, mask: Array, error: float) -> None:
        self._trials.append((self._rounded(*self._ends(mask)), min(error, 10.0) ** 2))

    def fit(self, least_error: float) -> None:
        """Scales the guessed terms to the trials. Their noise is relative, and so is the loss."""
        rounded = np.array([edges for edges, _ in self._trials], float)
        measured = np.maximum([square for _, square in self._trials], least_error**2)
        terms = self._guess
        for _ in range(_FIT_ROUNDS):
            predicted = np.maximum(rounded @ terms, 1e-100)
            up, down = (measured / predicted**2) @ rounded, (1 / predicted) @ rounded
            terms = terms * np.sqrt(np.divide(up, down, np.ones_like(up), where=down > 0))
        self._terms = terms

    def best(self, error: float, allowed: Array) -> Array:
        """A set of great worth, among the allowed ops, that is predicted to stay within `error`."""
        best = self._cut(0.0, allowed)
        if self.error(best) <= error:
            return best
        best, cheap, dear = np.zeros_like(best), -12.0, 12.0
        for _ in range(12):  # bisects on the logarithm of the price of error
            middle = (cheap + dear) / 2
            if self.error(mask := self._cut(math.exp(middle) / error**2, allowed)) <= error:
                best, dear = mask, middle
            else:
                cheap = middle
        return self._filled(best, error, allowed)

    def additions(self, mask: Array) -> tuple[Array, Array]:
        """For each op that is not low, the squared error and the worth that it would add."""
        producer, consumer = self._ends(mask)
        count, now = len(mask) + 1, self._rounded(producer, consumer).astype(float)
        errors, casts = np.zeros(count), np.zeros(count)
        low = np.ones_like(producer)
        for nodes, ends in ((self._from, (low, consumer)), (self._to, (producer, low))):
            cast = (ends[0] != ends[1]).astype(float) - (producer != consumer)
            errors += np.bincount(nodes, self._terms * (self._rounded(*ends) - now), count)
            casts += np.bincount(nodes, self._casts * cast, count)
        return errors[:-1], self._gains - casts[:-1]

    def _ends(self, mask: Array) -> tuple[Array, Array]:
        nodes = np.append(mask, False)
        return nodes[self._from], nodes[self._to]

    def _rounded(self, producer: Array, consumer: Array) -> Array:
        """An op that only moves or selects low values has nothing left to round."""
        return np.where(self._from_exact, consumer & ~producer, consumer | producer)

    def _cut(self, price: float, allowed: Array) -> Array:
        """Maximises the worth less `price` times the squared error.

        An arc from a low op to a float32 one is cut, so each arc holds what that pair costs.
        """
        count = len(self.ops)
        wide, low, ops = count, count + 1, np.arange(count)
        errors = price * self._terms
        arcs = [
            (np.full(count, low), ops, self._gains),
            (ops, np.full(count, wide), np.where(allowed, 0.0, 2.0)),
            (self._from, np.full_like(self._from, wide), errors * ~self._from_exact),
            (self._to, self._from, errors + self._casts),
            (self._from, self._to, self._casts),
        ]
        tails, heads, costs = map(np.concatenate, zip(*arcs, strict=True))
        ends = tails.astype(np.int32), heads.astype(np.int32)  # scipy before 1.15 needs int32
        graph = csr_array((costs * (tails != wide), ends), shape=(count + 2, count + 2))
        graph.data = (np.minimum(graph.data, 2.0) * _CAPACITY).astype(np.int32)
        residual = graph - maximum_flow(graph, low, wide).flow
        return np.isin(ops, breadth_first_order(residual > 0, low, return_predecessors=False))

    def _filled(self, mask: Array, error: float, allowed: Array) -> Array:
        """Cuts move whole stretches at once; this spends the error that they leave over."""
        mask, room = mask.copy(), error**2 - self.error(mask) ** 2
        while True:
            errors, worths = self.additions(mask)
            fits = allowed & ~mask & (worths > 0) & (errors <= room)
            if not fits.any():
                return mask
            choice = np.argmin(np.where(fits, errors / np.maximum(worths, 1e-30), np.inf))
            mask[choice], room = True, room - errors[choice]


def _is_exact(op: Operation | None) -> bool:
    return op is not None and KERNELS[op.name].exact


def _edges(emulator: Emulator, survey: Survey) -> Iterator[_Edge]:
    """Goes backwards, guessing by the chain rule how much an error in each op's result matters."""
    typical = (0.4 * limits_of(emulator.dtype).roundoff) ** 2
    matters = defaultdict[Operation | None, float](float)
    for op in reversed(emulator.ops):
        if leaving := sum(_leaves(op)):
            matters[op] += 1.0
            yield _Edge(op, None, typical, survey.elements[op] * leaving)
        weight = min(max(matters[op], 1e-6), 1e12)
        for position, value in enumerate(op.operands):
            effect, sources = survey.effects.get((op, position)), producers(value) or [None]
            passes_on = effect.error / effect.rounding if effect and effect.rounding else 1.0
            for source in sources:
                matters[source] += weight * min(passes_on, 1e12) / len(sources)
                if effect:
                    error = weight * max(effect.error, typical * 1e-4) / len(sources)
                    elements = effect.elements / len(sources) / value.uses.get_length()
                    yield _Edge(source, op, error, None if is_constant(value) else elements)


def _leaves(op: Operation) -> Iterator[bool]:
    """For each use of the op's results, whether it is as an output or a region's result."""
    for use in (use for result in op.results for use in result.uses):
        user = use.operation
        if isinstance(user, builtin.CombineOp | builtin.SplitOp | builtin.SliceOp):
            yield from _leaves(user)
        else:
            yield not getattr(user, "has_kernel", False)
