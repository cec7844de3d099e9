"""The base class of Paddle's ops: construction, type inference and verification."""

from __future__ import annotations

import math
from abc import ABCMeta
from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar

from xdsl.ir import Attribute, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.irdl import IRDLOperation, OpDef, traits_def
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure, get_effects

from xpir.dialects.core import syntax
from xpir.dialects.core.arguments import Argument, pack_arguments, verify_fields
from xpir.dialects.core.attributes import I32S, SCALARS
from xpir.dialects.core.definition import SEGMENT_SIZES, irdl_definition
from xpir.dialects.core.fields import REQUIRED, Form, LazySignature, Operand, Signature
from xpir.dialects.core.limits import MAX_VECTOR, past
from xpir.dialects.core.locations import describe
from xpir.dialects.core.modules import complete, ops_in, outline
from xpir.dialects.core.traits import RANDOM_NUMBERS, Random
from xpir.dialects.core.types import (
    DYNAMIC,
    LOW_FLOATS,
    SPELLING,
    DType,
    InvalidOp,
    Tensor,
    TensorArray,
    Type,
    compatible,
    format_type,
    is_static,
    tensors_in,
    to_ir,
    type_of,
    view_of,
)

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

OpT = TypeVar("OpT", bound="PdOp")
Numbers: TypeAlias = tuple[Any, ...]

OPS: dict[str, type[PdOp]] = {}
"""Every op class, by name."""

MAX_FOLDED_SIZE = 64
_MAX_FOLD_DEPTH = 12
_FOLDED = ContextVar[dict[tuple[SSAValue, int], Numbers | None] | None]("folded", default=None)
"""What one call of `constant_value` has found: the paths to a value can be exponentially many."""

_MOST_INFERRED = 4096
_INFERRED: dict[Hashable, tuple[tuple[Attribute, ...], object]] = {}
"""The result types of valid ops, by all that they depend on. Programs repeat few such cases.

Attributes and types are told apart by identity: equal ones are mostly shared, and hashing them
would cost as much as inferring. An entry keeps them alive, so that no other takes their `id`.
"""


class UnknownRank(InvalidOp):
    """A result's rank depends on values at run time, so its type must be stated."""


def require(condition: object, rule: str) -> None:
    """Rejects an op from `infer`. The op, its place and its operand types are added to `rule`."""
    if not condition:
        raise InvalidOp(rule)


class OpClass(ABCMeta):
    """`isinstance` by inheritance alone. ABCMeta's would ask each of hundreds of subclasses."""

    __instancecheck__ = type.__instancecheck__  # pyright: ignore[reportAssignmentType]
    __subclasscheck__ = type.__subclasscheck__  # pyright: ignore[reportAssignmentType]


class PdOp(IRDLOperation, metaclass=OpClass):
    """An op with Paddle's name and signature, on immutable values.

    A subclass declares its fields and an `infer` method; one that has a `name` joins its dialect.
    The IRDL definition is derived from the fields, which is many times faster at import than
    `irdl_op_definition`. Attributes read as plain Python values.
    """

    signature: ClassVar[Signature] = LazySignature()  # pyright: ignore[reportAssignmentType]
    traits = traits_def(Pure())

    legacy_names: ClassVar[tuple[str, ...]] = ()
    """The legacy ops that this one stands for, if they are named differently; newest first."""
    low_kernels: ClassVar[frozenset[DType]] = LOW_FLOATS
    """The low types in which Paddle has a GPU kernel for the op."""
    auto_casts: ClassVar[bool] = True
    """If not, auto-cast hands the op its operands in the types that they had."""
    has_kernel: ClassVar[bool] = True
    """If not, the op is part of the program's structure, and lowering leaves it alone."""
    infers_locally: ClassVar[bool] = True
    """Whether a built-in op's `infer` reads only attributes, operands' types and constants."""

    __hash__ = object.__hash__  # by identity like xDSL's, which is written in Python

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.signature = LazySignature()  # pyright: ignore[reportAttributeAccessIssue]
        if "is_random" in vars(cls) and not cls.has_trait(Random):
            raise TypeError(f"{cls.__name__} has is_random, so its traits must include Random()")
        if "name" in vars(cls):
            OPS[cls.name] = cls

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Attribute]:
        """Like the IRDL definition they are built on first use, since a program has few ops."""
        fields = (field for field in cls.signature.attributes if field.default is not REQUIRED)
        return {field.ir_name: field.kind.encode(field.default) for field in fields}

    def __init__(
        self,
        *operands: Argument,
        result_types: Sequence[Type] | None = None,
        regions: Sequence[Region] = (),
        **fields: Any,
    ) -> None:
        """Takes operands by position or name, and attributes by name; infers the result types."""
        outline(self, *self.pack(operands, fields))
        self.regions = tuple(regions)
        complete(self, self.ir_types() if result_types is None else list(map(to_ir, result_types)))
        self.regions = ()
        for region in regions:  # only now, so that an op which is refused leaves them free
            self.add_region(region)

    def __post_init__(self) -> None:
        self.properties = self._defaults() | self.properties

    # What each op says about itself.

    def infer(self, *operands: Any, **_: Any) -> Type | tuple[Type, ...]:
        """The result types, from each operand as its `Form` gives it; `None` if left out."""
        raise NotImplementedError(self.name)

    def fold_elements(self, depth: int) -> Numbers | None:
        """The elements of a small result as far as they are known, for ops that compute shapes."""
        return None

    def kernel_dtype(self) -> DType:
        """The element type by which Paddle picks the op's kernel."""
        values = (*self._operands, *self.results)
        return next(tensor.dtype for value in values for tensor in tensors_in(type_of(value)))

    def kernel_layout(self) -> str:
        return getattr(self, "data_format", "any")

    @property
    def is_random(self) -> bool:
        """Whether two runs on the same operands may differ. Only a `Random` op may override it."""
        return self.has_trait(Random)

    def overwrites(self) -> list[tuple[SSAValue, SSAValue]]:
        """Each operand that Paddle's in-place form overwrites, with the result that it becomes."""
        pairs = [
            (getattr(self, field.updates), field.read(self))
            for field in self.signature.results
            if field.updates
        ] or [(self.operands[0], self.results[0])]
        return [(old, new) for old, new in pairs if old and type_of(new) is not None]

    # Operands and attributes by field.

    def arguments(self) -> Sequence[Any]:
        """An entry for each operand field: a value, `None`, or a variadic field's values."""
        operands, signature = self._operands, self.signature
        if signature.has_optional:
            remaining = iter(operands)
            sizes = I32S.read(self.properties[SEGMENT_SIZES])
            return [next(remaining) if size else None for size in sizes]
        if signature.has_variadic:
            fixed = len(signature.operands) - 1
            return [*operands[:fixed], operands[fixed:]]
        return operands

    def operand_fields(self) -> Sequence[Operand[Any]]:
        """The field that each operand belongs to."""
        if not (self.signature.has_optional or self.signature.has_variadic):
            return self.signature.operands
        fields: list[Operand[Any]] = []
        for field, argument in zip(self.signature.operands, self.arguments(), strict=True):
            count = len(argument) if field.is_variadic else argument is not None
            fields += [field] * count
        return fields

    def attribute_values(self) -> dict[str, Any]:
        return {field.name: field.read(self) for field in self.signature.attributes}

    @classmethod
    def pack(
        cls, operands: Sequence[Argument], named: Mapping[str, Any]
    ) -> tuple[list[SSAValue], dict[str, Attribute]]:
        """Turns a constructor's arguments into xDSL's operands and properties."""
        flat, properties = pack_arguments(cls, operands, named)
        return flat, cls._defaults() | properties

    @classmethod
    def adaptor(
        cls,
        operands: Sequence[SSAValue],
        properties: dict[str, Attribute],
        results: Sequence[OpResult] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        """A stand-in that answers questions about such an op, and is no user of its operands."""
        op = cls.__new__(cls)
        outline(op, operands, properties)
        op.results, op.regions = SSAValues(results), tuple(regions)
        return op

    # Types.

    def infer_types(self) -> tuple[Type, ...]:
        try:
            for field in self.signature.attributes:
                if field.choices and (value := field.read(self)) not in field.choices:
                    choices = ", ".join(map(field.kind.format, field.choices))
                    got = field.kind.format(value)
                    raise InvalidOp(f"'{field.ir_name}' must be one of {choices}, not {got}")
            inferred = self.infer(*map(_view, self.signature.operands, self.arguments()))
        except UnknownRank as error:
            # Mostly caught, and `describe` may count the ops of the whole block.
            raise UnknownRank(f"{self.name}: {error}") from None
        except InvalidOp as error:
            raise type(error)(self._quote_operands(str(error))) from None
        return inferred if isinstance(inferred, tuple) else (inferred,)

    def ir_types(self) -> tuple[Attribute, ...]:
        """`infer_types` as xDSL's types, once for all the ops that are alike."""
        if (case := self._case()) is None:
            return self._infer_ir_types()
        if (known := _INFERRED.get(case)) is None:
            self._verify_fields()  # so that the verifier need not check a known case
            known = self._infer_ir_types(), (*self.properties.values(), *self.operand_types)
            if len(_INFERRED) >= _MOST_INFERRED:
                _INFERRED.clear()
            _INFERRED[case] = known
        return known[0]

    def _infer_ir_types(self) -> tuple[Attribute, ...]:
        inferred = self.infer_types()
        try:
            return tuple(map(to_ir, inferred))
        except InvalidOp as error:
            raise InvalidOp(self._quote_operands(str(error))) from None

    def _case(self) -> Hashable:
        """All that `infer` can see of the op, or `None` if that is not known."""
        if not self._remembers_types():
            return None
        properties, operands = self.properties, self._operands
        case: list[Hashable] = [type(self), *properties, *map(id, properties.values())]
        for value in operands:
            case.append(id(value._type))
        if (first := self.signature.first_numbers) is not None:
            case += map(constant_value, islice(operands, first, None))
        return tuple(case)

    @classmethod
    @cache
    def _remembers_types(cls) -> bool:
        """Not for a user's op, whose `infer` may read anything, nor one that holds data."""
        signature = cls.signature
        holds_data = any(field.kind is SCALARS for field in signature.attributes)
        is_built_in = cls.__module__.startswith("xpir.dialects.")
        return is_built_in and cls.infers_locally and not (signature.regions or holds_data)

    def refresh_types(self) -> None:
        """Infers the result types again, after an operand has changed."""
        try:
            types = self.ir_types()
        except UnknownRank:
            types = [to_ir(self._follow_first_operand(type_of(value))) for value in self.results]
        for result, type in zip(self.results, types, strict=True):
            stated = result.type
            if stated is not type and view_of(stated) not in (None, view_of(type)):
                Rewriter.replace_value_with_new_type(result, type)

    def _follow_first_operand(self, stated: Type) -> Type:
        dtype = self.kernel_dtype()
        if isinstance(stated, Tensor) and {stated.dtype, dtype} <= LOW_FLOATS | {"float32"}:
            return stated.with_dtype(dtype)
        return stated

    def verify_(self) -> None:
        if not self._remembers_types():
            self._verify_fields()
        try:
            self.verify_regions()
            stated = tuple(map(type_of, self.results))
        except InvalidOp as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None
        try:
            inferred = tuple(map(view_of, self.ir_types()))
        except UnknownRank:
            return
        if stated == inferred:
            return
        if len(stated) != len(inferred) or not all(
            compatible(ours, theirs) or (ours is None and not result.uses)
            for result, ours, theirs in zip(self.results, stated, inferred, strict=False)
        ):
            want, got = (
                ", ".join(map(format_type, types)) or "nothing" for types in (inferred, stated)
            )
            raise InvalidOp(self._quote_operands(f"it returns {want}, not {got}"))

    def _verify_fields(self) -> None:
        try:
            verify_fields(self)
        except InvalidOp as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None

    def verify_regions(self) -> None:
        regions, count = self.regions, len(self.signature.regions)
        if len(regions) != count or (count and any(len(each.blocks) != 1 for each in regions)):
            raise InvalidOp(f"it takes {count} regions of one block each")

    def _quote_operands(self, rule: str) -> str:
        types = ", ".join(str(operand.type) for operand in self._operands)
        return f"{describe(self)}: {rule}" + (f"; its operands are ({types})" if types else "")

    # xDSL's interface.

    @classmethod
    def get_irdl_definition(cls) -> OpDef:
        return irdl_definition(cls)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return syntax.parse_op(cls, parser)

    def print(self, printer: Printer) -> None:
        syntax.print_op(self, printer)


def family(*bases: type[OpT]) -> list[type[OpT]]:
    """The ops defined so far that derive from any of `bases`, however indirectly."""
    return [op for op in OPS.values() if issubclass(op, bases)]


def operand_position(op: PdOp, name: str) -> int:
    """Where a field's operand stands among those that are given."""
    return [field.name for field in op.operand_fields()].index(name)


def values_read(op: Operation) -> Sequence[SSAValue]:
    """Its operands, and those of the ops that it holds."""
    if not op.regions:
        return op._operands
    return [value for each in (op, *ops_in(op)) for value in each._operands]


def is_random(op: Operation) -> bool:
    """Whether it, or an op that it holds, is known to draw random numbers."""
    return any(effect.resource is RANDOM_NUMBERS for effect in get_effects(op) or ())


def constant_value(value: SSAValue, depth: int = _MAX_FOLD_DEPTH) -> Numbers | None:
    """The elements of a small tensor or vector, each a number or `DYNAMIC`.

    `None` if their count is unknown or too large to be worth following.
    """
    if isinstance(value, OpResult) and not value.op._operands:  # a literal, as most are
        return _fold(value, depth)
    if depth == _MAX_FOLD_DEPTH or (found := _FOLDED.get()) is None:
        token = _FOLDED.set({})
        try:
            return _fold(value, depth)
        finally:
            _FOLDED.reset(token)
    if (value, depth) not in found:
        found[value, depth] = _fold(value, depth)
    return found[value, depth]


def _fold(value: SSAValue, depth: int) -> Numbers | None:
    count = 0
    for tensor in tensors_in(type_of(value)):
        count += math.prod(tensor.shape)
    if not is_static(count) or count > MAX_FOLDED_SIZE:
        return None
    fold = getattr(value.op, "fold_elements", None) if isinstance(value, OpResult) else None
    numbers = fold(depth - 1) if fold and depth else None
    return numbers if numbers is not None and len(numbers) == count else (DYNAMIC,) * count


def _view(field: Operand[Any], argument: Any) -> Any:
    """What `infer` is given for an operand."""
    if argument is None:
        return None
    if field.form is Form.VARIADIC:
        return [type_of(value) for value in argument]
    type = type_of(argument)
    if field.form is Form.TENSOR and isinstance(type, Tensor) and type.dtype in field.dtypes:
        return type
    if field.form is Form.ARRAY:
        require(isinstance(type, TensorArray), f"'{field.name}' must be a tensor array")
    elif field.form is Form.VECTOR:
        if not isinstance(type, list):
            raise InvalidOp(f"'{field.name}' must be a vector of tensors")
    elif not (isinstance(type, Tensor) or (isinstance(type, list) and field.form is Form.INTS)):
        raise InvalidOp(f"'{field.name}' must be a tensor")
    for tensor in tensors_in(type):
        if tensor.dtype not in field.dtypes:
            allowed = ", ".join(name for dtype, name in SPELLING.items() if dtype in field.dtypes)
            raise InvalidOp(f"'{field.name}' must hold one of {allowed}")
    if not field.stands_for_attribute:
        return type
    numbers = constant_value(argument)
    if field.form is Form.SCALAR:
        count = math.prod(tensors_in(type)[0].shape)
        if is_static(count) and count != 1:
            raise InvalidOp(f"'{field.name}' must hold one number")
        return numbers[0] if numbers else DYNAMIC
    if numbers is None:
        sizes = [math.prod(tensor.shape) for tensor in tensors_in(type)]
        count = len(sizes) if isinstance(type, list) else sizes[0]
        if not is_static(count):
            raise UnknownRank(f"the length of '{field.name}' is dynamic; state the result type")
        require(count <= MAX_VECTOR, f"'{field.name}' holds {past(MAX_VECTOR, 'numbers')}")
        return (DYNAMIC,) * count
    return numbers
