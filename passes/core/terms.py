"""The terms that a rule is made of. Each finds every way in which it matches a value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import UnionType
from typing import Any, Generic, Self, TypeVar, get_args, overload

import numpy as np
from xdsl.ir import OpResult, SSAValue
from xdsl.traits import Commutative

from xpir.dialects.builtin import combined_values
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, suggestion
from xpir.passes.core.base import Rewriter

T = TypeVar("T")
PdOpT = TypeVar("PdOpT", bound=PdOp)

MAX_REPEATS = 8


@dataclass(frozen=True)
class Match:
    """What is matched so far: for each term its value and what a rule reads for it, and the ops."""

    bound: dict[Term[Any], tuple[SSAValue, Any]] = field(default_factory=lambda: {})
    ops: tuple[PdOp, ...] = ()

    def bind(self, term: Term[T], value: SSAValue, read: T, *ops: PdOp) -> Match:
        return Match(self.bound | {term: (value, read)}, self.ops + ops)


class Search:
    """Of the ways in which a match failed, it keeps the one that got furthest."""

    def __init__(self, emit: Rewriter) -> None:
        self.emit = emit
        self.reason = ""
        self._progress = -1

    def fail(self, match: Match, reason: str) -> None:
        if len(match.bound) > self._progress:
            self._progress, self.reason = len(match.bound), reason

    def all(self, pairs: Sequence[tuple[Any, Any, str]], match: Match) -> Iterator[Match]:
        """Each way to match terms to operands, which come with their names for messages."""
        if not pairs:
            yield match
            return
        for more in self.one(*pairs[0], match):
            yield from self.all(pairs[1:], more)

    def one(self, term: Any, given: Any, place: str, match: Match) -> Iterator[Match]:
        if term is None or given is None:
            if term is given:
                yield match
            else:
                self.fail(match, f"{place} is {'left out' if given is None else 'given'}")
        elif isinstance(term, list):
            values = combined_values(given) if isinstance(given, SSAValue) else given
            if values is not None and len(values) == len(term):
                places = [f"{place}[{index}]" for index in range(len(term))]
                yield from self.all(list(zip(term, values, places, strict=True)), match)
            else:
                self.fail(match, f"{place} is not a list of {len(term)} values")
        elif term not in match.bound:
            yield from term.match(given, place, match, self)
        elif match.bound[term][0] is given:
            yield match
        else:
            self.fail(match, f"{place} is not the same value as '{term.name}'")


class Term(Generic[T]):
    """A field of a rule. Once the rule has matched, it reads as what it stands for."""

    name = ""
    parts: Sequence[Term[Any]] = ()
    """The terms that it is made of."""
    height = 0
    """The most ops that lie between its value and that of a part, however deep."""
    op_classes: tuple[type[PdOp], ...] = ()
    """Those that its value may come from. There are none if it need not come from an op."""
    _where: Callable[[Any], object] | None = None

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, rule: None, owner: type) -> Self: ...
    @overload
    def __get__(self, rule: object, owner: type) -> T: ...
    def __get__(self, rule: object, owner: type) -> Self | T:
        if rule is not None:  # a match hides the field behind an attribute of the instance
            raise XpirError(f"'{self.name}' is not an operand of any of its ops")
        return self

    def match(self, value: SSAValue, place: str, match: Match, search: Search) -> Iterator[Match]:
        raise NotImplementedError

    def walk(self) -> set[Term[Any]]:
        """The term and all that it is made of."""
        found: set[Term[Any]] = set()
        pending: list[Term[Any]] = [self]
        while pending:
            if (term := pending.pop()) not in found:
                found.add(term)
                pending += term.parts
        return found

    def _passes(self, read: T, place: str, match: Match, search: Search) -> bool:
        if self._where is None or self._where(read):
            return True
        search.fail(match, f"{place} fails {getattr(self._where, '__name__', 'its test')}")
        return False


class Value(Term[SSAValue]):
    """Any value; the same one wherever it appears."""

    def __init__(self, *, where: Callable[[SSAValue], object] | None = None) -> None:
        self._where = where

    def match(self, value: SSAValue, place: str, match: Match, search: Search) -> Iterator[Match]:
        if self._passes(value, place, match, search):
            yield match.bind(self, value, value)


class Constant(Term[Array]):
    """A value that is known before the run, read as an array. `equals` is one number or all."""

    def __init__(
        self,
        equals: float | Sequence[float] | None = None,
        *,
        where: Callable[[Array], object] | None = None,
    ) -> None:
        self._equals, self._where = equals, where

    def match(self, value: SSAValue, place: str, match: Match, search: Search) -> Iterator[Match]:
        if (array := search.emit.constant(value)) is None:
            why = search.emit._constants.why_unknown(value)  # pyright: ignore[reportPrivateUsage]
            search.fail(match, f"{place} {why}")
        elif self._equals is not None and not self._fits(array):
            search.fail(match, f"{place} is not {self._equals}")
        elif self._passes(array, place, match, search):
            yield match.bind(self, value, array)

    def _fits(self, array: Array) -> bool:
        wanted = np.asarray(self._equals)
        if array.dtype.kind not in "biu":
            wanted = wanted.astype(array.dtype)
        return wanted.shape in ((), array.shape) and bool(np.all(array == wanted))


class Op(Term[PdOpT]):
    """The first result of an op of a class, or of a union of classes.

    Operands go by position or name: a term, a list of terms, or `None` for one that is left out.
    Attributes must equal the values given. What is not mentioned may be anything.
    """

    def __init__(
        self,
        op_class: type[PdOpT] | UnionType,
        /,
        *operands: Any,
        either_order: bool = False,
        where: Callable[[PdOpT], object] | None = None,
        **fields: Any,
    ) -> None:
        classes: Any = get_args(op_class) or (op_class,)
        self.op_classes, self.parts = classes, []
        self._operands, self._fields = operands, fields
        self._either_order, self._where = either_order, where
        for each in self.op_classes:
            self.parts += self._checked_operands(each)
        self.height = 1 + max((part.height for part in self.parts), default=0)

    def _checked_operands(self, op_class: Any) -> list[Term[Any]]:
        if not (isinstance(op_class, type) and issubclass(op_class, PdOp)):
            raise XpirError(f"{op_class!r} is no op class; write one such as pd_op.AddOp")
        signature, name = op_class.signature, op_class.__name__
        operands = [field.name for field in signature.operands]
        names = operands + [field.name for field in signature.attributes]
        if len(self._operands) > len(operands):
            raise XpirError(f"{name} takes the operands {', '.join(operands) or 'none'}, no more")
        if self._either_order and len(self._operands) < 2:
            raise XpirError(f"{name}: either_order needs two operands given by position")
        for key in self._fields.keys() - set(names):
            raise XpirError(f"{name} has no '{key}'{suggestion(key, names)}")
        for each in signature.attributes:
            try:
                if each.name in self._fields:
                    each.kind.coerce(self._fields[each.name])
            except (TypeError, ValueError, OverflowError):
                raise XpirError(f"{name}: '{each.name}' must be {each.kind.name}") from None
        given = [*self._operands, *(self._fields.get(key) for key in operands)]
        flat = [item for each in given for item in (each if isinstance(each, list) else [each])]
        return [_require_term(name, item) for item in flat if item is not None]

    def match(self, value: SSAValue, place: str, match: Match, search: Search) -> Iterator[Match]:
        if not isinstance(value, OpResult):
            search.fail(match, f"{place} is a block argument, not {self._wanted}")
        elif not isinstance(value.op, self.op_classes):
            search.fail(match, f"{place} comes from {value.op.name}, not {self._wanted}")
        elif value.index:
            search.fail(match, f"{place} is not the first result of its op")
        else:
            op: Any = value.op
            yield from self._match_fields(op, match.bind(self, value, op, op), search)

    def _match_fields(self, op: PdOpT, match: Match, search: Search) -> Iterator[Match]:
        label = self.name or op.name
        for each in op.signature.attributes:
            if each.name in self._fields:
                got, wanted = each.read(op), each.kind.coerce(self._fields[each.name])
                if got != wanted:
                    search.fail(match, f"{label}.{each.name} is {got!r}, not {wanted!r}")
                    return
        if not self._passes(op, label, match, search):
            return
        names = [each.name for each in op.signature.operands]
        terms = dict(zip(names, self._operands, strict=False)) | self._fields
        orders = [names]
        if self._either_order or op.has_trait(Commutative):
            orders.append([names[1], names[0], *names[2:]])
        for order in orders:
            pairs = zip(names, order, strict=True)
            yield from search.all(
                [(terms[n], getattr(op, at), f"{label}.{at}") for n, at in pairs if n in terms],
                match,
            )

    @cached_property
    def _wanted(self) -> str:
        return " or ".join(name for name, op in OPS.items() if issubclass(op, self.op_classes))


class OneOf(Term[SSAValue]):
    """What any of the terms matches, in their order. The terms of the others read as `None`."""

    def __init__(self, *alternatives: Term[Any]) -> None:
        if not alternatives:
            raise XpirError("OneOf needs the terms to choose from")
        self.parts = [_require_term("OneOf", each) for each in alternatives]
        self.height = max(part.height for part in self.parts)
        self.op_classes = _classes_of(self.parts)

    def match(self, value: SSAValue, place: str, match: Match, search: Search) -> Iterator[Match]:
        for part in self.parts:
            yield from search.one(part, value, place, match.bind(self, value, value))


class Maybe(Term[PdOpT | None]):
    """As `Op`, or where that op is not there, its first operand. It then reads as `None`."""

    def __init__(
        self, op_class: type[PdOpT] | UnionType, x: Term[Any], /, *rest: Any, **fields: Any
    ) -> None:
        self.parts = [Op(op_class, x, *rest, **fields), _require_term("Maybe", x)]
        self.height, self.op_classes = self.parts[0].height, _classes_of(self.parts)

    def match(self, value: SSAValue, place: str, match: Match, search: Search) -> Iterator[Match]:
        op: Any = value.owner
        for part, read in zip(self.parts, (op, None), strict=True):
            yield from search.one(part, value, place, match.bind(self, value, read))


class Repeated(Term[list[SSAValue]]):
    """`x` after `step` is applied to it up to eight times, or not at all; the most come first.

    `step` makes a term of a term. It reads as the list of `x` and the value after each step.
    """

    def __init__(self, step: Callable[[Term[Any]], Term[Any]], x: Term[Any]) -> None:
        self._x, self._before = _require_term("Repeated", x), Value()
        self._step = _require_term("Repeated", step(self._before))
        if self._before not in self._step.walk() or not self._step.op_classes:
            raise XpirError("Repeated: the step must apply an op to the term that it is given")
        self.parts = [x]
        self.height = x.height + MAX_REPEATS * self._step.height
        self.op_classes = _classes_of([self._step, x])

    def match(self, value: SSAValue, place: str, match: Match, search: Search) -> Iterator[Match]:
        return self._extend([value], place, match, search)

    def _extend(
        self, chain: list[SSAValue], place: str, match: Match, search: Search
    ) -> Iterator[Match]:
        if len(chain) <= MAX_REPEATS and isinstance(chain[0].owner, self._step.op_classes):
            for step in search.one(self._step, chain[0], place, Match()):  # its terms are its own
                longer = [step.bound[self._before][0], *chain]
                yield from self._extend(
                    longer, place, Match(match.bound, match.ops + step.ops), search
                )
        yield from search.one(self._x, chain[0], place, match.bind(self, chain[-1], chain))


def _require_term(user: str, given: Any) -> Term[Any]:
    if isinstance(given, Term):
        return given
    if isinstance(given, type) and issubclass(given, Term):
        raise XpirError(f"{user}: write {given.__name__}(), not {given.__name__}")
    raise XpirError(f"{user}: {given!r} is no operand; write Constant({given!r})")


def _classes_of(alternatives: Sequence[Term[Any]]) -> tuple[type[PdOp], ...]:
    if not all(each.op_classes for each in alternatives):
        return ()
    return tuple(dict.fromkeys(op for each in alternatives for op in each.op_classes))
