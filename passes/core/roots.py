"""Finds the several roots of a rule, and makes room for the ops that replace them together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from xdsl.ir import Operation, SSAValue

from xpir.dialects.core.op import values_read
from xpir.dialects.core.traits import is_pure
from xpir.errors import XpirError
from xpir.passes.core.terms import Match, Search, Term


class Roots:
    """The terms that a rule replaces: those of its fields that hold ops and that no other uses."""

    def __init__(self, fields: Sequence[Term[Any]]) -> None:
        used = {term for each in fields for part in each.parts for term in part.walk()}
        self.terms = [each for each in dict.fromkeys(fields) if each.height and each not in used]
        self.inner = {term: term.walk() for term in self.terms}
        for term in self.terms:
            if not term.op_classes:
                raise XpirError(f"'{term.name}' is to be replaced, so it must always match an op")
        self.search_order, known = self.terms[:1], set[Term[Any]]()
        for term in self.search_order:  # it grows by the roots that share a term with those in it
            known |= self.inner[term]
            rest = [each for each in self.terms if each not in self.search_order]
            self.search_order += [each for each in rest if self.inner[each] & known]
        for term in self.terms:
            if term not in self.search_order:
                raise XpirError(f"'{term.name}' shares no value with '{self.terms[0].name}'")


class RootSearch:
    """Matches a rule's first root to one op, and its others to ops of the same block."""

    def __init__(self, roots: Roots, op: Operation, search: Search) -> None:
        self._roots, self._op, self._search = roots, op, search

    def matches(self) -> Iterator[tuple[Match, list[Operation]]]:
        """Each match, with the op of each root."""
        first, *others = self._roots.search_order
        for start in self._search.one(first, self._op.results[0], "the op", Match()):
            for match in self._extend(start, others, [self._op]):
                ops: list[Any] = [match.bound[term][0].owner for term in self._roots.terms]
                if any(result.uses for op in ops for result in op.results[1:]):
                    self._search.fail(match, "a result other than its first is used")
                elif any(op.attributes != self._op.attributes for op in ops):
                    self._search.fail(match, "its roots differ in marks such as stop_gradient")
                elif others and not self._can_run_together(ops):
                    self._search.fail(match, "a root needs another, or an op that cannot move")
                else:
                    yield match, ops

    def earliest(self, ops: Sequence[Operation]) -> Operation:
        return ops[0] if len(ops) == 1 else min(ops, key=self._positions.__getitem__)

    def hoist(self, values: list[SSAValue], added: list[Operation], earliest: Operation) -> None:
        """The new ops stand before the earliest root, so what they need moves up before them."""
        block, read = earliest.parent, [value for op in added for value in values_read(op)]
        assert block is not None
        needed = self._needed_from(earliest, values + read)
        for op in sorted(needed, key=self._positions.__getitem__):
            op.detach()
            block.insert_op_before(op, added[0] if added else earliest)

    def _extend(
        self, match: Match, terms: Sequence[Term[Any]], taken: list[Operation]
    ) -> Iterator[Match]:
        if not terms:
            yield match
            return
        candidates = self._candidates(terms[0], match) - set(taken)
        if not candidates:
            self._search.fail(match, f"there is no other op for '{terms[0].name}'")
        for op in sorted(candidates, key=lambda op: self._positions[op]):
            for more in self._search.one(terms[0], op.results[0], terms[0].name, match):
                yield from self._extend(more, terms[1:], [*taken, op])

    def _candidates(self, term: Term[Any], match: Match) -> set[Operation]:
        """The ops close enough below a value that the term shares with what is matched."""
        values = [
            value for each, (value, _) in match.bound.items() if each in self._roots.inner[term]
        ]
        found = set[Operation]()
        for _ in range(2 * term.height):  # a vector operand takes a `combine` too
            users = {use.operation for value in values for use in value.uses} - found
            found |= users
            values = [result for op in users for result in op.results]
        block = self._op.parent
        return {
            op
            for op in found
            if isinstance(op, term.op_classes) and op.parent is block and op.results
        }

    def _can_run_together(self, ops: Sequence[Operation]) -> bool:
        needed = self._needed_from(self.earliest(ops), [v for op in ops for v in values_read(op)])
        return needed.isdisjoint(ops) and all(map(is_pure, needed))

    def _needed_from(self, start: Operation, values: Iterable[SSAValue]) -> set[Operation]:
        """The ops from `start` on that the values need, directly or not."""
        needed, pending = set[Operation](), list(values)
        while pending:
            op = pending.pop().owner
            is_late = self._positions.get(op, -1) >= self._positions[start]
            if is_late and isinstance(op, Operation) and op not in needed:
                needed.add(op)
                pending += values_read(op)
        return needed

    @cached_property
    def _positions(self) -> dict[object, int]:
        assert self._op.parent is not None
        return {op: index for index, op in enumerate(self._op.parent.ops)}
