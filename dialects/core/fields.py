"""The fields that declare an op: its operands, attributes and results."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from xdsl.ir import OpResult, Region, SSAValue
from xdsl.irdl import IRDLOperation

from xpir.dialects.core.attributes import Kind
from xpir.dialects.core.types import INDICES, REALS, DType

if TYPE_CHECKING:
    from xpir.dialects.core.op import PdOp

T = TypeVar("T")

REQUIRED: Any = object()

_XDSL_BASES = frozenset(IRDLOperation.__mro__)
"""Their many members hold no field."""


class Form(Enum):
    """What an operand holds, which is also what `infer` and the kernel are given for it."""

    TENSOR = auto()
    VECTOR = auto()
    """A `!pd_builtin.vec`, given as a list."""
    ARRAY = auto()
    """A `!pd_op.array`. A kernel is given a tuple, with `None` where nothing was written."""
    INTS = auto()
    """A tensor, or a vector of one-element tensors, given as a tuple of integers."""
    SCALAR = auto()
    """A one-element tensor, given as a number."""
    VARIADIC = auto()
    """Any number of values, given as a list."""


@dataclass(eq=False)
class Field(Generic[T]):
    name: str = field(init=False, default="")

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: PdOp, owner: type) -> T: ...
    def __get__(self, op: PdOp | None, owner: type) -> Self | T:
        return self if op is None else self.read(op)

    def read(self, op: PdOp) -> T:
        raise NotImplementedError


@dataclass(eq=False)
class Operand(Field[T]):
    form: Form
    dtypes: Collection[DType] = REALS
    optional: bool = False
    promotes: bool = True
    """Whether a float32 value here makes auto-cast run the op in float32."""
    narrows: bool = True
    """Whether auto-cast may cast it to a low type."""

    def __post_init__(self) -> None:
        self.stands_for_attribute = self.form in (Form.INTS, Form.SCALAR)
        self.is_variadic = self.form is Form.VARIADIC

    def read(self, op: PdOp) -> Any:
        return tuple(op.arguments())[op.signature.operands.index(self)]


@dataclass(eq=False)
class Attr(Field[T]):
    kind: Kind[T]
    default: Any = REQUIRED
    choices: Collection[T] = ()
    paddle_name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.ir_name = name, self.paddle_name or name

    def read(self, op: PdOp) -> T:
        return self.kind.read(op.properties[self.ir_name])

    def __set__(self, op: PdOp, value: T) -> None:
        op.properties[self.ir_name] = self.kind.encode(value)


@dataclass(eq=False)
class Result(Field[T]):
    variadic: bool = False
    updates: str | None = None

    def read(self, op: PdOp) -> Any:
        return op.results if self.variadic else tuple(op.results)[op.signature.results.index(self)]


@dataclass(eq=False)
class Body(Field[Region]):
    def read(self, op: PdOp) -> Region:
        return op.regions[op.signature.regions.index(self)]


def operand(dtypes: Collection[DType] = REALS, **casting: bool) -> Operand[SSAValue]:
    return Operand(Form.TENSOR, dtypes, **casting)


def vector_operand(dtypes: Collection[DType] = REALS, **casting: bool) -> Operand[SSAValue]:
    return Operand(Form.VECTOR, dtypes, **casting)


def array_operand() -> Operand[SSAValue]:
    return Operand(Form.ARRAY)


def ints_operand() -> Operand[SSAValue]:
    """Paddle's `IntArray` where it may be computed: a shape, axes, bounds."""
    return Operand(Form.INTS, INDICES)


def scalar_operand() -> Operand[SSAValue]:
    """Paddle's `Scalar` where it may be computed: a factor, an axis, a bound."""
    return Operand(Form.SCALAR)


def optional(required: Operand[SSAValue]) -> Operand[SSAValue | None]:
    """The same operand, which may be left out: `optional(operand(FLOATS))`."""
    return Operand(required.form, required.dtypes, True, required.promotes, required.narrows)


def variadic_operand() -> Operand[tuple[SSAValue, ...]]:
    """The op's remaining operands."""
    return Operand(Form.VARIADIC)


def attribute(
    kind: Kind[T], default: Any = REQUIRED, *, choices: Collection[T] = (), name: str = ""
) -> Attr[T]:
    """`name` is Paddle's, where Python or xDSL keeps that word for itself.

    Saved text leaves out attributes that have their default, so a released default never changes.
    """
    return Attr(kind, default if default is REQUIRED else kind.coerce(default), choices, name)


def result(*, updates: str | None = None) -> Result[OpResult]:
    """`updates` names the operand that Paddle's in-place form of the op overwrites with it."""
    return Result(updates=updates)


def variadic_result() -> Result[tuple[OpResult, ...]]:
    return Result(variadic=True)


def region() -> Body:
    return Body()


@dataclass(frozen=True)
class Signature:
    operands: tuple[Operand[Any], ...]
    attributes: tuple[Attr[Any], ...]
    results: tuple[Result[Any], ...]
    regions: tuple[Body, ...]
    has_optional: bool
    has_variadic: bool
    first_numbers: int | None
    """The earliest position that an operand which stands for an attribute can have."""

    @staticmethod
    def of(op_class: type) -> Signature:
        """Base classes' fields come first, and a redefined field keeps its place."""
        members: dict[str, object] = {}
        for ancestor in reversed(op_class.__mro__):
            if ancestor not in _XDSL_BASES:
                members.update(vars(ancestor))
        declared = [member for member in members.values() if isinstance(member, Field)]

        def fields(kind: type[T]) -> tuple[T, ...]:
            return tuple([member for member in declared if isinstance(member, kind)])

        operands = fields(Operand)
        required = accumulate((not field.optional for field in operands), initial=0)
        numbers = (n for n, f in zip(required, operands, strict=False) if f.stands_for_attribute)
        return Signature(
            operands,
            fields(Attr),
            fields(Result),
            fields(Body),
            any(operand.optional for operand in operands),
            any(operand.is_variadic for operand in operands),
            next(numbers, None),
        )


class LazySignature:
    """Gives way to a class's signature on first use, since a program has few kinds of op."""

    def __get__(self, op: object, op_class: Any) -> Signature:
        signature = op_class.signature = Signature.of(op_class)
        return signature
