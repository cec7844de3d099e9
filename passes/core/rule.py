"""Declarative patterns: the ops to find, what must hold of them, and what they become."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, get_args, overload

import numpy as np
from xdsl.ir import OpResult, SSAValue

from xpir.dialects.builtin import combined_values
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, suggestion
from xpir.passes.core import match_log
from xpir.passes.core.base import Pattern, Rewriter

T = TypeVar("T")
PdOpT = TypeVar("PdOpT", bound=PdOp)
CheckT = TypeVar("CheckT", bound=Callable[[Any], object])

_Bound: TypeAlias = dict["_Term[Any]", tuple[SSAValue, Any]]
"""For each term so far, the value that it matched and what the rule reads for it."""


class _Search:
    """Of the ways in which a match failed, it keeps the one that got furthest."""

    def __init__(self, emit: Rewriter) -> None:
        self.emit = emit
        self.reason = ""
        self._progress = -1

    def fail(self, bound: _Bound, reason: str) -> None:
        if len(bound) > self._progress:
            self._progress, self.reason = len(bound), reason

    def all(self, pairs: Sequence[tuple[Any, Any, str]], bound: _Bound) -> Iterator[_Bound]:
        """Each way to match terms to operands, which come with their names for messages."""
        if not pairs:
            yield bound
            return
        for more in self.one(*pairs[0], bound):
            yield from self.all(pairs[1:], more)

    def one(self, term: Any, given: Any, place: str, bound: _Bound) -> Iterator[_Bound]:
        if term is None or given is None:
            if term is given:
                yield bound
            else:
                self.fail(bound, f"{place} is {'left out' if given is None else 'given'}")
        elif isinstance(term, list):
            values = combined_values(given) if isinstance(given, SSAValue) else given
            if values is not None and len(values) == len(term):
                places = [f"{place}[{index}]" for index in range(len(term))]
                yield from self.all(list(zip(term, values, places, strict=True)), bound)
            else:
                self.fail(bound, f"{place} is not a list of {len(term)} values")
        elif term not in bound:
            yield from term.match(given, place, bound, self)
        elif bound[term][0] is given:
            yield bound
        else:
            self.fail(bound, f"{place} is not the same value as '{term.name}'")


class _Term(Generic[T]):
    """A field of a rule. Once the rule has matched, it reads as what it stands for."""

    name = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, rule: None, owner: type) -> Self: ...
    @overload
    def __get__(self, rule: Rule, owner: type) -> T: ...
    def __get__(self, rule: Rule | None, owner: type) -> Self | T:
        if rule is not None:  # a match hides the field behind an attribute of the instance
            raise XpirError(f"{owner.__name__}: '{self.name}' is not an operand of any of its ops")
        return self

    def match(
        self, value: SSAValue, place: str, bound: _Bound, search: _Search
    ) -> Iterator[_Bound]:
        raise NotImplementedError


class Value(_Term[SSAValue]):
    """Any value; the same one wherever it appears."""

    def match(
        self, value: SSAValue, place: str, bound: _Bound, search: _Search
    ) -> Iterator[_Bound]:
        yield bound | {self: (value, value)}


class Constant(_Term[Array]):
    """A value that is known before the run, read as an array. `equals` is one number or all."""

    def __init__(self, equals: float | Sequence[float] | None = None) -> None:
        self._equals = equals

    def match(
        self, value: SSAValue, place: str, bound: _Bound, search: _Search
    ) -> Iterator[_Bound]:
        if (array := search.emit.constant(value)) is None:
            why = search.emit._constants.why_unknown(value)  # pyright: ignore[reportPrivateUsage]
            search.fail(bound, f"{place} {why}")
        elif self._equals is not None and not self._fits(array):
            search.fail(bound, f"{place} is not {self._equals}")
        else:
            yield bound | {self: (value, array)}

    def _fits(self, array: Array) -> bool:
        wanted = np.asarray(self._equals)
        if array.dtype.kind not in "biu":
            wanted = wanted.astype(array.dtype)
        return wanted.shape in ((), array.shape) and bool(np.all(array == wanted))


class Op(_Term[PdOpT]):
    """The first result of an op of a class, or of a union of classes.

    Operands go by position or name: a term, a list of terms, or `None` for one that is left out.
    Attributes must equal the values given. What is not mentioned may be anything.
    """

    def __init__(
        self, op_class: type[PdOpT], /, *operands: Any, either_order: bool = False, **fields: Any
    ) -> None:
        self.op_class = op_class
        self._operands, self._fields, self._either_order = operands, fields, either_order
        for each in get_args(op_class) or [op_class]:
            self._check_against(each)

    def _check_against(self, op_class: type[PdOp]) -> None:
        signature, name = op_class.signature, op_class.__name__
        operands = [field.name for field in signature.operands]
        names = operands + [field.name for field in signature.attributes]
        if len(self._operands) > len(operands):
            raise XpirError(f"{name} takes the operands {', '.join(operands) or 'none'}, no more")
        if self._either_order and len(self._operands) < 2:
            raise XpirError(f"{name}: either_order needs two operands given by position")
        for key in self._fields.keys() - set(names):
            raise XpirError(f"{name} has no '{key}'{suggestion(key, names)}")
        for term in (*self._operands, *(self._fields.get(key) for key in operands)):
            if not (term is None or isinstance(term, _Term | list)):
                raise XpirError(f"{name}: {term!r} is no operand; write Constant({term!r})")

    def match(
        self, value: SSAValue, place: str, bound: _Bound, search: _Search
    ) -> Iterator[_Bound]:
        if not isinstance(value, OpResult):
            search.fail(bound, f"{place} is a block argument, not {self._wanted()}")
        elif not isinstance(op := value.op, self.op_class):
            search.fail(bound, f"{place} comes from {op.name}, not {self._wanted()}")
        elif value.index:
            search.fail(bound, f"{place} is not the first result of its op")
        else:
            yield from self._match_fields(op, bound | {self: (value, op)}, search)

    def _match_fields(self, op: PdOp, bound: _Bound, search: _Search) -> Iterator[_Bound]:
        label = self.name or op.name
        for field in op.signature.attributes:
            if field.name in self._fields:
                got, wanted = field.read(op), field.kind.coerce(self._fields[field.name])
                if got != wanted:
                    return search.fail(bound, f"{label}.{field.name} is {got!r}, not {wanted!r}")
        names = [field.name for field in op.signature.operands]
        orders = [self._operands]
        if self._either_order:
            orders.append((self._operands[1], self._operands[0], *self._operands[2:]))
        for order in orders:
            terms = dict(zip(names, order, strict=False)) | self._fields
            pairs = [(terms[n], getattr(op, n), f"{label}.{n}") for n in names if n in terms]
            yield from search.all(pairs, bound)
        return None

    def _wanted(self) -> str:
        return " or ".join(name for name, op in OPS.items() if issubclass(op, self.op_class))


def constraint(check: CheckT) -> CheckT:
    """Marks a method of a `Rule` that must return true. A near miss is reported by its name."""
    vars(check)["is_constraint"] = True
    return check


class Rule(Pattern[PdOp]):
    """A pattern whose fields are terms. The last `Op` among them is the op that it replaces."""

    _source: ClassVar[Op[Any] | None] = None
    _constraints: ClassVar[list[str]] = []

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        members = {
            name: item for base in reversed(cls.__mro__) for name, item in vars(base).items()
        }
        for name, item in members.items():
            if isinstance(item, _Term) and name in ("root", "result", "rewrite"):
                raise XpirError(f"{cls.__name__}: a rule keeps '{name}' for itself; rename it")
        cls._constraints = [n for n, item in members.items() if hasattr(item, "is_constraint")]
        if ops := [item for item in vars(cls).values() if isinstance(item, Op)]:
            cls._source, cls.root = ops[-1], ops[-1].op_class

    @abstractmethod
    def result(self, emit: Rewriter) -> SSAValue:
        """Returns what replaces the first result of the last op."""

    def rewrite(self, op: PdOp, emit: Rewriter) -> SSAValue | None:
        if (source := type(self)._source) is None:
            raise XpirError(f"{type(self).__name__} needs a field that is an Op(...)")
        if not op.results:
            return None
        search = _Search(emit)
        for bound in search.one(source, op.results[0], "the op", {}):
            matched = copy.copy(self)
            vars(matched).update({term.name: read for term, (_, read) in bound.items()})
            if failed := next((n for n in self._constraints if not getattr(matched, n)()), None):
                search.fail(bound, f"the constraint {failed} does not hold")
            elif any(result.uses for result in op.results[1:]):
                search.fail(bound, "a result other than its first is used")
            else:
                return matched.result(emit)
        match_log.note_miss(self, op, search.reason)
        return None
