"""Turns variables, which Paddle's files write many times, into immutable values.

An importer reads and writes variables as it goes through a file. Those that a branch or a loop
writes become the results of the `pd_op.if`, or the carried values of the `pd_op.while`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Region, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.limits import MAX_NESTING, past
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import (
    DYNAMIC,
    INDICES,
    INEXACT,
    InvalidOp,
    Tensor,
    TensorArray,
    Type,
    compatible_shapes,
    format_type,
    is_static,
    tensor_of,
    to_ir,
    type_of,
)
from xpir.dialects.pd_op.control_flow import join
from xpir.errors import XpirError

Key: TypeAlias = Hashable
Body: TypeAlias = Callable[[], object]
"""Emits a region's ops. That of a loop is called again until the carried types settle."""

_MAX_ROUNDS = 50

CONSTANTS = (pd_op.AssignValueOp, pd_op.FullOp)
_NO_VALUE = 1.77113e27


class _Held(NamedTuple):
    """What is known of a variable's value."""

    type: Type
    is_placeholder: bool = False


@dataclass
class _Scope:
    block: Block
    values: dict[Key, SSAValue] = field(default_factory=dict[Key, SSAValue])
    local: set[Key] = field(default_factory=set[Key])

    def outward(self) -> dict[Key, SSAValue]:
        return {key: value for key, value in self.values.items() if key not in self.local}


class Variables:
    """`unwritten` gives the value, if any, of a variable that nothing has written yet."""

    def __init__(self, unwritten: Callable[[Key], SSAValue | None] = lambda _: None) -> None:
        self.top = Block()
        self._scopes = [_Scope(self.top)]
        self._unwritten = unwritten
        self._placeholders: dict[SSAValue, Type] = {}
        self._settled: dict[Hashable, dict[Key, _Held]] = {}
        """Each loop's last answer. Starting from it keeps nested loops from costing 2**depth."""

    @property
    def block(self) -> Block:
        """Where ops go now."""
        return self._scopes[-1].block

    def get(self, key: Key) -> SSAValue | None:
        return self.written(key) or self._unwritten(key)

    def written(self, key: Key) -> SSAValue | None:
        for scope in reversed(self._scopes):
            if (value := scope.values.get(key)) is not None:
                return value
        return None

    def set(self, key: Key, value: SSAValue) -> None:
        self._scopes[-1].values[key] = value

    def declare(self, keys: Iterable[Key]) -> None:
        """Makes variables end with the current region."""
        if len(self._scopes) > 1:
            self._scopes[-1].local.update(keys)

    def mark_placeholder(self, value: SSAValue, expected: Type) -> None:
        """Says that a value only stands in for one of another type, probably `expected`."""
        self._placeholders[value] = expected

    def note_constant(self, value: SSAValue, declared: Type) -> None:
        """Paddle's exporters give a variable with no value yet a magic number, or a scalar."""
        if (number := _constant(value)) is None:
            return
        is_too_small = isinstance(declared, Tensor) and declared.shape not in ((), (1,))
        if math.isclose(number, _NO_VALUE, rel_tol=1e-6) or (
            is_too_small and not tensor_of(value).rank
        ):
            self.mark_placeholder(value, declared)

    def region(self, types: Iterable[Type], body: Body) -> Region:
        """A region that changes no outer variable."""
        block = Block(arg_types=map(to_ir, types))
        if self._enter(_Scope(block), body).outward():
            raise XpirError("its region changes an outer value in place")
        return Region(block)

    def inline(self, body: Body) -> None:
        """Emits a body that has variables of its own, and no region."""
        self._scopes[-1].values.update(self._enter(_Scope(self.block), body).outward())

    def branch(self, cond: SSAValue, then: Body, otherwise: Body, location: LocationAttr) -> None:
        scopes = [self._enter(_Scope(Block()), body) for body in (then, otherwise)]
        writes = [scope.outward() for scope in scopes]
        keys = list(writes[0] | writes[1])
        choices = [[written.get(key) or self.get(key) for key in keys] for written in writes]
        held = [
            self._after_branch(key, [value for value in pair if value])
            for key, *pair in zip(keys, *choices, strict=True)
        ]
        for scope, values in zip(scopes, choices, strict=True):
            emit = Emitter.at_end(scope.block, location)
            emit.op(pd_op.YieldOp, self._as_types(emit, values, held))
        regions = [Region(scope.block) for scope in scopes]
        op = Emitter.at_end(self.block, location).op(pd_op.IfOp, cond, regions=regions)
        self._bind(keys, op.results, held)

    def select_input(
        self, mask: SSAValue, choices: Sequence[Key], out: Key, location: LocationAttr
    ) -> None:
        """`out = choices[mask]`. The choices that are not taken need have no value."""

        def choose(index: int) -> None:
            if value := self.get(choices[index]):
                self.set(out, value)

        choose(0)
        for index in range(1, len(choices)):
            self.branch(self._is(mask, index, location), partial(choose, index), list, location)

    def select_output(
        self, mask: SSAValue, value: SSAValue, outs: Sequence[Key], location: LocationAttr
    ) -> None:
        """`outs[mask] = value`."""
        for index, out in enumerate(outs):
            write = partial(self.set, out, value)
            self.branch(self._is(mask, index, location), write, list, location)

    def _is(self, mask: SSAValue, index: int, location: LocationAttr) -> SSAValue:
        emit, cast = Emitter.at_end(self.block, location), mask.owner
        if index < 2 and isinstance(cast, pd_op.CastOp) and tensor_of(cast.x).dtype == "bool":
            return cast.x if index else emit(pd_op.LogicalNotOp, cast.x)
        return emit(pd_op.EqualOp, mask, emit.scalar(index, tensor_of(mask).dtype))

    def loop(
        self, name: Hashable, cond: Key, writes: Iterable[Key], body: Body, location: LocationAttr
    ) -> None:
        """`name` tells this loop from the file's others. The body may write more than `writes`."""
        carried = self._first_guess(name, [cond, *writes])
        for _ in range(_MAX_ROUNDS):
            self._settled[name] = carried
            scope = _Scope(Block(arg_types=[to_ir(held.type) for held in carried.values()]))
            try:
                self._run_body(scope, carried, body)
            except XpirError:
                # A branch that only later iterations take may not fit the first one's sizes.
                wider = {key: _without_sizes(held) for key, held in carried.items()}
                if wider == carried:
                    raise
            else:
                wider = {
                    key: self._after_iteration(key, carried.get(key), value)
                    for key, value in scope.outward().items()
                }
                if wider == carried:
                    return self._emit_loop(cond, carried, scope, location)
            scope.block.drop_all_references()
            carried = wider
        raise XpirError("the types of the variables that it carries never settle")

    def _after_branch(self, key: Key, values: list[SSAValue]) -> _Held:
        held = [self._held(value) for value in values]
        if not _common(held[0], held[-1]) and all(_is_index(side.type) for side in held):
            # Paddle 2 exports a Python integer as int64, even beside an int32 size.
            held = [self._held(v) for v in values if not _is_small_constant(v)] or held
        return _either(key, *held)

    def _first_guess(self, name: Hashable, keys: list[Key]) -> dict[Key, _Held]:
        carried = {key: self._held(value) for key in keys if (value := self.get(key))}
        for key, last in self._settled.get(name, {}).items():
            if key in carried and not last.is_placeholder:
                carried[key] = _common(carried[key], last) or carried[key]
        return carried

    def _run_body(self, scope: _Scope, carried: dict[Key, _Held], body: Body) -> None:
        def iteration() -> None:
            self._bind(carried, scope.block.args, carried.values())
            body()

        self._enter(scope, iteration)

    def _after_iteration(self, key: Key, before: _Held | None, value: SSAValue) -> _Held:
        after, initial = self._held(value), self.get(key)
        if before is None:
            return _either(key, self._held(initial), after) if initial else after
        # `total = 0` takes the type of what the loop adds to it.
        is_seed = initial and before == self._held(initial) and _fits(initial, after.type)
        return _common(before, after) or (after if is_seed else _either(key, before, after))

    def _emit_loop(
        self, cond: Key, carried: dict[Key, _Held], scope: _Scope, location: LocationAttr
    ) -> None:
        emit, held = Emitter.at_end(scope.block, location), list(carried.values())
        yielded = self._as_types(emit, [scope.values[key] for key in carried], held)
        emit.op(pd_op.YieldOp, [scope.values[cond], *yielded])
        emit = Emitter.at_end(self.block, location)
        initial = self._as_types(emit, map(self.get, carried), held)
        op = emit.op(pd_op.WhileOp, self.get(cond), initial, regions=[Region(scope.block)])
        self._bind(carried, op.results, held)

    def _enter(self, scope: _Scope, body: Body) -> _Scope:
        if len(self._scopes) > MAX_NESTING:
            raise XpirError(f"it is nested {past(MAX_NESTING, 'deep')}")
        self._scopes.append(scope)
        try:
            body()
        finally:
            self._scopes.pop()
        return scope

    def _bind(self, keys: Iterable[Key], values: Iterable[SSAValue], held: Iterable[_Held]) -> None:
        for key, value, (type, is_placeholder) in zip(keys, values, held, strict=True):
            self.set(key, value)
            if is_placeholder:
                self.mark_placeholder(value, type)

    def _held(self, value: SSAValue) -> _Held:
        original = value
        while original not in self._placeholders and isinstance(original.owner, pd_op.AssignOp):
            original = original.owner.x
        if original in self._placeholders:
            return _Held(self._placeholders[original], is_placeholder=True)
        return _Held(type_of(value))

    def _as_types(
        self, emit: Emitter, values: Iterable[SSAValue | None], held: Iterable[_Held]
    ) -> list[SSAValue]:
        return [_as_type(emit, v, h.type) for v, h in zip(values, held, strict=True)]


def _common(a: _Held, b: _Held) -> _Held | None:
    """What covers both, if anything does."""
    if a.is_placeholder or b.is_placeholder:
        return a if b.is_placeholder else b
    try:
        return _Held(join(a.type, b.type))
    except InvalidOp:
        return a if _is_scalar_of(b.type, a.type) else b if _is_scalar_of(a.type, b.type) else None


def _is_scalar_of(scalar: Type, vector: Type) -> bool:
    """Paddle 2 mixes 0-d tensors with vectors of one element."""
    return isinstance(scalar, Tensor) and not scalar.rank and scalar.with_shape([1]) == vector


def _is_index(type: Type) -> bool:
    return isinstance(type, Tensor) and type.dtype in INDICES and type.shape in ((), (1,))


def _either(key: Key, first: _Held, *others: _Held) -> _Held:
    for other in others:
        if (common := _common(first, other)) is None:
            subject = f"'{key}'" if isinstance(key, str) else "a value"
            raise XpirError(
                f"{subject} is {format_type(first.type)} or {format_type(other.type)}, "
                "depending on the path "
                "taken; give it one rank and element type"
            )
        first = common
    return first


def _without_sizes(held: _Held) -> _Held:
    if isinstance(held.type, Tensor):
        return held._replace(type=held.type.with_shape([DYNAMIC] * held.type.rank))
    return held


def _constant(value: SSAValue) -> float | None:
    numbers = constant_value(value)
    return numbers[0] if numbers and len(numbers) == 1 and is_static(*numbers) else None


def _fits(value: SSAValue, type: Type) -> bool:
    """Whether the value is a constant that keeps its worth in that type."""
    if (number := _constant(value)) is None:
        return False
    if not isinstance(type, Tensor) or type.dtype in INEXACT:
        return True
    if type.dtype == "bool":
        return number in (0, 1)
    limits = np.iinfo(type.dtype)
    return limits.min <= number <= limits.max and number % 1 == 0


def _is_small_constant(value: SSAValue) -> bool:
    number = _constant(value)
    return number is not None and abs(number) < 2**31


def _as_type(emit: Emitter, value: SSAValue | None, type: Type) -> SSAValue:
    """`value` where `type` covers it; else a scalar respelled, or a placeholder of that type."""
    vector = type if isinstance(type, Tensor) and compatible_shapes(type.shape, (1,)) else None
    if value and vector and type_of(value) == vector.with_shape([]):
        return emit(pd_op.ReshapeOp, value, [1])
    if value and _common(_Held(type), _Held(type_of(value))) == _Held(type):
        return value
    if isinstance(type, TensorArray):
        return emit(pd_op.CreateArrayOp, dtype=type.dtype)
    if not isinstance(type, Tensor):
        raise XpirError(f"a value of the type {format_type(type)} is written on only some paths")
    number = _constant(value) if value else None
    shape = [size if is_static(size) else 1 for size in type.shape]
    if number is None or (abs(number) >= 2**63 and type.dtype not in ("float32", "float64")):
        number = 0
    return emit(pd_op.FullOp, shape=shape, value=number, dtype=type.dtype)
