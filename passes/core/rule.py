"""Declarative patterns: the ops to find, what must hold of them, and what they become."""

from __future__ import annotations

import copy
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, ClassVar, TypeVar

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, InvalidOp, compatible, type_of
from xpir.errors import XpirError
from xpir.passes.core import match_log
from xpir.passes.core.base import Pattern, Rewriter
from xpir.passes.core.mistakes import mistake
from xpir.passes.core.roots import Roots, RootSearch
from xpir.passes.core.terms import Search, Term

CheckT = TypeVar("CheckT", bound=Callable[[Any], object])


def constraint(check: CheckT) -> CheckT:
    """Marks a method of a `Rule` that must return true. A near miss is reported by its name."""
    vars(check)["is_constraint"] = True
    return check


class Rule(Pattern[PdOp]):
    """A pattern whose fields are terms. It replaces its roots: the ops that no other term uses."""

    matched_ops: Sequence[PdOp] = ()
    """Every op of the match, named or not."""

    _roots: ClassVar[Roots | None] = None
    _constraints: ClassVar[list[str]] = []
    _unmatched: ClassVar[dict[str, None]] = {}
    _emit: Rewriter

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        members = {
            name: item for base in reversed(cls.__mro__) for name, item in vars(base).items()
        }
        for name, item in members.items():
            if isinstance(item, Term) and name in ("root", "result", "rewrite"):
                raise XpirError(f"{cls.__name__}: a rule keeps '{name}' for itself; rename it")
        cls._constraints = [n for n, item in members.items() if hasattr(item, "is_constraint")]
        try:
            roots = Roots([item for item in vars(cls).values() if isinstance(item, Term)])
        except XpirError as error:
            raise XpirError(f"{cls.__name__}: {error}") from None
        if roots.terms:
            cls._roots, cls.root = roots, reduce(operator.or_, roots.terms[0].op_classes)
            cls._unmatched = {t.name: None for inner in roots.inner.values() for t in inner}

    @abstractmethod
    def result(self, emit: Rewriter) -> SSAValue | Sequence[SSAValue]:
        """Returns what replaces the first result of each root, in the order of their fields."""

    def constant(self, value: SSAValue) -> Array | None:
        """`emit.constant`, for constraints."""
        return self._emit.constant(value)

    def rewrite(self, op: PdOp, emit: Rewriter) -> SSAValue | None:
        if self._roots is None:
            raise XpirError("it needs a field that is an Op(...)")
        if not op.results:
            return None
        search = Search(emit)
        finder = RootSearch(self._roots, op, search)
        for match, roots in finder.matches():
            matched = copy.copy(self)
            matched._emit, matched.matched_ops = emit, match.ops
            vars(matched).update(self._unmatched)
            vars(matched).update({term.name: read for term, (_, read) in match.bound.items()})
            if failed := next((n for n in self._constraints if not getattr(matched, n)()), None):
                search.fail(match, f"the constraint {failed} does not hold")
            else:
                return matched._replace_roots(op, roots, finder)
        match_log.note_miss(self, op, search.reason)
        return None

    def _replace_roots(
        self, op: Operation, roots: Sequence[Operation], finder: RootSearch
    ) -> SSAValue | None:
        """Replaces all but `op`, whose new value it returns."""
        emit, earliest = self._emit, finder.earliest(roots)
        emit.xdsl.insertion_point = InsertPoint.before(earliest)
        returned: Any = self.result(emit)
        if returned is None and not emit.added:
            return None
        values = self._checked(returned, roots)
        if len(roots) > 1:
            finder.hoist(values, emit.added, earliest)
        for root, value in zip(roots, values, strict=True):
            self._check_users(root.results[0], value)
            if root is not op:
                if value.owner in emit.added and len(value.owner.results) == 1:
                    value.owner.location = root.location
                emit.xdsl.replace(root, [], [value, *[None] * (len(root.results) - 1)])
        return values[roots.index(op)]

    def _checked(self, returned: Any, roots: Sequence[Operation]) -> list[Any]:
        if isinstance(returned, Operation):
            returned = (returned if returned.parent else self._emit.insert(returned)).results
        given = list(returned) if isinstance(returned, Sequence) else [returned]
        values = [self._emit.value_of(each) for each in given]
        if len(roots) == 1 and len(values) <= len(roots[0].results):
            values = values[:1]  # the other results have no uses
        for value in values:
            if not isinstance(value, SSAValue):
                raise self._wrong(f"it returns {type(value).__name__}, not a value of the program")
            if value.owner in roots:
                raise self._wrong("it returns the value that it is to replace")
        if len(values) != len(roots):
            assert self._roots is not None
            names = ", ".join(term.name for term in self._roots.terms)
            raise self._wrong(f"it must return one value for each of {names}, not {len(values)}")
        if any(value.owner in roots for op in self._emit.added for value in op.operands):
            raise self._wrong("a new op reads the value that it is to replace")
        return values

    def _check_users(self, old: SSAValue, new: SSAValue) -> None:
        if compatible(type_of(old), type_of(new)):
            return
        users = [use.operation for use in old.uses]
        self._emit.xdsl.replace_all_uses_with(old, new)
        for user in users:
            try:
                user.verify_()
            except InvalidOp:
                change = f"it returns {new.type} for {old.type}"
                raise self._wrong(f"{change}, which does not suit {describe(user)}") from None

    def _wrong(self, message: str) -> XpirError:
        return mistake(type(self), f"result(): {message}", "result")
