"""Integers that are known as formulas. Two with the same formula are equal in every run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

_MAX_TERMS, _MAX_DEGREE = 16, 8
_serials = count()


@dataclass(frozen=True, eq=False)
class Symbol:
    """An integer that is not known, or whose formula is no polynomial."""

    least: int | None
    """A lower bound, which is never negative. `None` for a number that comes from data."""
    serial: int


Product: TypeAlias = tuple[Symbol, ...]


@dataclass(frozen=True)
class Polynomial:
    """A sum of products of symbols, each with its coefficient. It is never a plain number."""

    terms: frozenset[tuple[Product, int]]


Size: TypeAlias = int | Polynomial


def _terms(size: Size) -> Mapping[Product, int]:
    if isinstance(size, Polynomial):
        return dict(size.terms)
    return {(): size} if size else {}


def _from_terms(terms: Mapping[Product, int]) -> Size:
    kept = {product: factor for product, factor in terms.items() if factor}
    return Polynomial(frozenset(kept.items())) if any(kept) else kept.get((), 0)


def _sorted(symbols: Iterable[Symbol]) -> Product:
    return tuple(sorted(symbols, key=lambda symbol: symbol.serial))


def least(size: Size) -> int | None:
    """A lower bound, if the formula shows one."""
    total = 0
    for product, factor in _terms(size).items():
        if product and factor < 0:
            return None
        for symbol in product:
            if symbol.least is None:
                return None
            factor *= symbol.least
        total += factor
    return total


def is_at_least(size: Size, bound: int) -> bool:
    return (found := least(size)) is not None and found >= bound


def is_from_data(size: Size) -> bool:
    """Such a number may be anything, so arithmetic on it may overflow."""
    return any(symbol.least is None for product in _terms(size) for symbol in product)


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """The formula that gives `dividend` when multiplied by `divisor`, if one is easily seen."""
    if divisor and dividend == divisor:
        return 1
    if len(by := _terms(divisor)) != 1:
        return None
    ((symbols, number),) = by.items()
    quotient: dict[Product, int] = {}
    for product, factor in _terms(dividend).items():
        if factor % number or not Counter(symbols) <= Counter(product):
            return None
        quotient[_sorted((Counter(product) - Counter(symbols)).elements())] = factor // number
    return _from_terms(quotient)


class Algebra:
    """Makes formulas. One that grows too long becomes a symbol, so each step's cost is bounded."""

    def __init__(self) -> None:
        self._symbols: dict[Hashable, Polynomial] = {}

    def fresh(self, least: int | None = 0) -> Polynomial:
        """A number that is equal to no other."""
        return Polynomial(frozenset({((Symbol(least, next(_serials)),), 1)}))

    def named(self, *formula: Hashable, least: int | None = 0) -> Polynomial:
        """The value of a function, given by its name and arguments."""
        if (formula, least) not in self._symbols:
            self._symbols[formula, least] = self.fresh(least)
        return self._symbols[formula, least]

    def sum(self, *sizes: Size) -> Size:
        terms = Counter[Product]()
        for size in sizes:
            terms.update(_terms(size))
        return self._bounded(terms)

    def difference(self, a: Size, b: Size) -> Size:
        return self.sum(a, self.product(-1, b))

    def product(self, *sizes: Size) -> Size:
        total: Size = 1
        for size in sizes:
            terms = Counter[Product]()
            for left, a in _terms(total).items():
                for right, b in _terms(size).items():
                    terms[_sorted(left + right)] += a * b
            total = self._bounded(terms)
        return total

    def quotient(self, dividend: Size, divisor: Size) -> Size:
        """Rounded down, for a dividend that is not negative and a divisor that is positive."""
        if isinstance(dividend, int) and isinstance(divisor, int) and divisor:
            return dividend // divisor
        exact = exact_quotient(dividend, divisor)
        return self.named("quotient", dividend, divisor) if exact is None else exact

    def _bounded(self, terms: Mapping[Product, int]) -> Size:
        size = _from_terms(terms)
        is_large = any(abs(factor) >= 2**63 for factor in terms.values())
        if is_large or len(terms) > _MAX_TERMS or any(len(each) > _MAX_DEGREE for each in terms):
            return self.named("polynomial", size, least=0 if is_at_least(size, 0) else None)
        return size
