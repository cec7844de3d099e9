"""Predicts the output error of any set of low ops, and finds the best set for a given error.

A value is rounded on its way from one op to the next if either op is low. Small roundings are
nearly independent, so the squared output error is a sum with a term for each rounded edge. Each
edge brings a first guess at its term, and every trial run corrects them. Weighing that sum and
the casts against the compute that goes low is a minimum cut.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from xpir.dialects.core.types import Array

_CAST = 0.4
"""What a cast costs, against running low an elementwise op of its size."""
_FIT_ROUNDS = 40
_LEAST_ERROR = 1e-7
"""About float32's own."""
_CAPACITY = 2**28


class Edge(NamedTuple):
    """A value that is rounded if either of its ends is low. `None` is an end that never is."""

    producer: Operation | None
    consumer: Operation | None
    squared_error: float
    """A first guess at what that adds to the outputs' squared error."""
    cast_elements: float | None
    """`None` where no cast would be needed."""
    is_exact: bool = False
    """Whether the producer only moves or selects values, and so has nothing to round if low."""


class ErrorModel:
    """Sets of low ops are masks over `ops`."""

    def __init__(
        self, loads: Mapping[Operation, float], edges: Iterable[Edge], per_op: float = 0.5
    ) -> None:
        """`loads` has the ops, in program order, and the compute of each, in elements written.

        All ops that have a load share `per_op` of the worth equally; the rest goes by the loads.
        """
        self.ops = list(loads)
        count = len(loads)
        index: dict[Operation | None, int] = {op: position for position, op in enumerate(loads)}
        edges = list(edges)
        # Whatever is always float32 is one more node, after the ops.
        self._from = np.array([index.get(e.producer, count) for e in edges], int)
        self._to = np.array([index.get(e.consumer, count) for e in edges], int)
        self._from_exact = np.array([e.is_exact for e in edges], bool)
        self._guess = self._terms = np.array([e.squared_error for e in edges], float)
        self._trials: list[tuple[Array, float]] = []

        each, per_load = per_op / max(count, 1), (1 - per_op) / max(sum(loads.values()), 1)
        self._gains = np.array([each + per_load * x if x else 0.0 for x in loads.values()])
        sizes = np.array([e.cast_elements for e in edges], float)
        self._casts = np.nan_to_num(_CAST * (each + per_load * sizes))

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

    def assume(self, terms: Sequence[float]) -> None:
        """Takes a better first guess at the squared error of each edge."""
        self._guess = self._terms = np.array(terms, float)

    def learn(self, mask: Array, error: float) -> None:
        self._trials.append((self._rounded(*self._ends(mask)), min(error, 10.0) ** 2))

    def fit(self) -> None:
        """Scales the guessed terms to the trials. Their noise is relative, and so is the loss."""
        if not self._trials:
            return
        rounded = np.array([edges for edges, _ in self._trials], float)
        measured = np.maximum([square for _, square in self._trials], _LEAST_ERROR**2)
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
        error = max(error, 1e-30)
        best, cheap, dear = np.zeros_like(best), -12.0, 12.0
        for _ in range(12):  # bisects on the logarithm of the price of error
            middle = (cheap + dear) / 2
            if self.error(mask := self._cut(math.exp(middle) / error**2, allowed)) <= error:
                best, dear = mask, middle
            else:
                cheap = middle
        return self.filled(best, error, allowed)

    def filled(self, mask: Array, error: float, allowed: Array) -> Array:
        """Cuts move whole stretches at once; this spends the error that they leave over."""
        mask, room = mask.copy(), error**2 - self.error(mask) ** 2
        while True:
            errors, worths = self.additions(mask)
            fits = allowed & ~mask & (worths > 0) & (errors <= room)
            if not fits.any():
                return mask
            choice = np.argmin(np.where(fits, errors / np.maximum(worths, 1e-30), np.inf))
            mask[choice], room = True, room - errors[choice]

    def least(self, allowed: Array) -> Array:
        """The set that is worth having at the least error, if there is one."""
        error = _LEAST_ERROR
        while not (mask := self.best(error, allowed)).any() and error < 10:
            error *= 1.5
        return mask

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
        from scipy.sparse import csgraph, csr_array  # slow to import, and no diagnosis needs it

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
        residual = graph - csgraph.maximum_flow(graph, low, wide).flow
        reached = csgraph.breadth_first_order(residual > 0, low, return_predecessors=False)
        return np.isin(ops, reached)
