"""What an export rule is given, and the registry of rules.

An op that has no rule is written by reading its `maps` declaration backwards.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from xdsl.builder import Builder
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import builtin, pd_op
from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.emitter import Emitter, OpT
from xpir.dialects.core.fields import Attr, Form, Operand
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.types import Type, VecType, is_static, tensor_of, to_ir, type_of
from xpir.formats import proto
from xpir.formats.pir_encoding import is_stateful
from xpir.formats.program_desc import LegacyOp, VariableNames
from xpir.formats.refusal import Inexpressible, fits_float32, narrowed
from xpir.lowering.legacy import attribute_types
from xpir.lowering.legacy.defaults import STATED_DEFAULTS
from xpir.lowering.legacy.mapping import MAPPINGS, Ints, Mapping, Scalar, Spec
from xpir.lowering.paddle.expansions import Expansion

_LIMIT = 2**31 - 1

Values: TypeAlias = SSAValue | Sequence[SSAValue] | None


class Variables(Protocol):
    """The legacy program as it is being written."""

    def names(self, value: SSAValue) -> list[str]: ...
    def define(self, value: SSAValue) -> list[str]: ...
    def alias(self, value: SSAValue, names: list[str]) -> None: ...
    def retype(self, value: SSAValue, type: Type) -> None: ...
    def append(self, written: LegacyOp, source: Operation) -> None: ...
    def export(self, op: Operation) -> None: ...
    def copy(self, sources: Sequence[str], targets: Sequence[str]) -> None: ...
    def sub_block(
        self, draft: Draft, body: Region, scopes: str
    ) -> AbstractContextManager[list[str]]: ...


class Export(Emitter):
    """Writes one op. Each `pd_op` op that a rule emits is exported in turn."""

    def __init__(
        self, source: Operation, variables: Variables, scratch: Block, is_expanded: bool
    ) -> None:
        super().__init__(Builder(InsertPoint.at_end(scratch)), source.location)
        self.source = source
        self.variables = variables
        self.is_expanded = is_expanded
        """Whether the rule for another op of the same kind emitted this one."""
        self._scratch = scratch

    def insert(self, op: OpT) -> OpT:
        op.attributes = self.source.attributes | op.attributes
        self.variables.export(super().insert(op))
        return op

    def temporary(self, type: Type) -> SSAValue:
        """A value for a legacy op to write, where no result of the op stands for it."""
        return self._scratch.insert_arg(to_ir(type), len(self._scratch.args))

    def legacy(self, legacy_type: str, /, **inputs: Values) -> Draft:
        return Draft(self, legacy_type).reads(**inputs)

    def draft(
        self, op: PdOp, skip: Collection[str] = (), by: Mapping | None = None, **instead: SSAValue
    ) -> Draft:
        """The op's fields as its mapping places them: not those in `skip`, and some `instead`."""
        mapping = by or MAPPINGS[op.name]
        draft = Draft(self, mapping.legacy_type, mapping)
        for field in op.signature.attributes:
            if field.name not in skip:
                _write_attribute(draft, op, field, mapping)
        for field, argument in zip(op.signature.operands, op.arguments(), strict=True):
            if field.name not in skip and argument is not None:
                _write_operand(
                    draft, field, mapping.operand_spec(field), instead.get(field.name, argument)
                )
        return draft

    def mapped(self, op: PdOp, /, *skip: str, **attributes: Any) -> None:
        """Writes the op by its mapping, with further attributes."""
        self.draft(op, skip).set(**attributes).writes_results(op)


class Draft:
    """A legacy op, which joins the program when it is told what it writes."""

    def __init__(self, export: Export, legacy_type: str, mapping: Mapping | None = None) -> None:
        self.emit, self.mapping = export, mapping
        self.op = LegacyOp(legacy_type, {}, {}, {})
        self.set(**STATED_DEFAULTS.get(legacy_type, {}))

    def reads(self, **slots: Values) -> Self:
        for slot, values in slots.items():
            if values is not None:
                self.op.inputs[slot] = _names(self.emit.variables.names, values)
        return self

    def set(self, **attributes: Any) -> Self:
        for name, value in attributes.items():
            self.put(name, value)
        return self

    def put(self, name: str, value: Any, empty: str = "INTS") -> Self:
        """`empty` is the type to give a list that has no item to tell it by."""
        type = attribute_types.type_for(self.op.type, name, value, empty)
        self.op.attribute_types[name] = type
        self.op.attributes[name] = attribute_types.held(self.emit.source, name, type, value)
        return self

    def ints(self, spec: Ints, value: SSAValue) -> Self:
        """Constants go to the attribute, and computed integers to a slot."""
        if spec.attribute in ("starts", "ends"):
            value = _saturated(self.emit, value)
        numbers = constants(value)
        has_slot = bool(spec.tensor or spec.tensors)
        if numbers is not None and spec.attribute:
            try:
                return self.put(spec.attribute, numbers)
            except Inexpressible:
                if not has_slot:
                    raise
        if not has_slot:
            return self._computed(spec.attribute, value)
        if spec.attribute and (partly := constant_value(value)):
            self.put(spec.attribute, [n if abs(n) < 2**31 else -1 for n in partly])
        if spec.tensors and (isinstance(value.type, VecType) or not spec.tensor):
            return self.reads(**{spec.tensors: as_items(self.emit, value)})
        return self.reads(**{spec.tensor: as_tensor(self.emit, value)})

    def scalar(self, spec: Scalar, value: SSAValue) -> Self:
        number = constant(value)
        if number is not None and spec.attribute:
            if attribute_types.is_count(spec.attribute):
                return self.put(spec.attribute, int(number))
            if fits_float32(self.emit.source, number):
                return self.put(spec.attribute, float(number))
            if not (spec.tensor or attribute_types.may_be_computed(self.op.type, spec.attribute)):
                raise Inexpressible(f"it holds '{spec.attribute}' as f32, which changes {number}")
        if not spec.tensor:
            return self._computed(spec.attribute, value)
        return self.reads(**{spec.tensor: value})

    def _computed(self, attribute: str, value: SSAValue) -> Self:
        if not attribute_types.may_be_computed(self.op.type, attribute):
            raise Inexpressible(f"its '{attribute}' must be a constant")
        is_list = isinstance(value.type, VecType)
        names = tuple(self.emit.variables.names(value))
        self.op.attributes[attribute] = VariableNames(names, is_list)
        self.op.attribute_types[attribute] = "VARS" if is_list else "VAR"
        return self

    def writes(self, **slots: Values) -> None:
        for slot, values in slots.items():
            if values is not None and (names := _names(self.emit.variables.define, values)):
                self.op.outputs[slot] = names
        self.emit.variables.append(self.op, self.emit.source)

    def writes_results(self, op: PdOp, **more: Values) -> None:
        mapping, slots = self.mapping or MAPPINGS[op.name], dict[str, Values]()
        for field, value in zip(op.signature.results, op.results, strict=True):
            slot = mapping.slot(field.name)
            if slot is None and value.uses and value not in more.values():
                raise Inexpressible(f"it has no result '{field.name}'")
            if field.updates and is_stateful(op):
                updated = getattr(op, field.updates)
                if updated is None:
                    continue
                self.emit.variables.alias(value, self.emit.variables.names(updated))
            if slot and type_of(value) is not None:
                slots[slot] = value
        self.writes(**slots | more)


def _names(lookup: Callable[[SSAValue], list[str]], values: Values) -> list[str]:
    listed = [values] if isinstance(values, SSAValue) else values or ()
    return [name for value in listed for name in lookup(value)]


def _write_attribute(draft: Draft, op: PdOp, field: Attr[Any], mapping: Mapping) -> None:
    value, kind = field.read(op), field.kind
    if (spec := mapping.attribute_spec(field)) is None:
        if kind is not kinds.PLACE and value != field.default:
            raise Inexpressible(f"it has no '{field.ir_name}'")
    elif kind in (kinds.DTYPE, kinds.OPTIONAL_DTYPE):
        draft.put(spec.attribute, proto.DTYPE_CODES.get(value, -1))
    elif kind is kinds.SCALAR:
        draft.put(spec.attribute, narrowed(op, field.ir_name, kinds.F32, value))
    else:
        draft.put(spec.attribute, value, attribute_types.LIST_TYPES.get(kind, "INTS"))


def _write_operand(draft: Draft, field: Operand[Any], spec: Spec, argument: Any) -> None:
    match spec:
        case Ints():
            draft.ints(spec, argument)
        case Scalar():
            draft.scalar(spec, argument)
        case str():
            draft.reads(**{spec: argument})
        case _ if field.form is Form.INTS and constants(argument) == ():
            pass
        case _:
            raise Inexpressible(f"it has no operand '{field.name}'")


def constants(value: SSAValue) -> tuple[Any, ...] | None:
    """The elements of a small tensor or vector, if all are known."""
    numbers = constant_value(value)
    return numbers if numbers is not None and is_static(*numbers) else None


def constant(value: SSAValue) -> Any:
    return numbers[0] if (numbers := constants(value)) else None


def with_rank_one(emit: Emitter, value: SSAValue) -> SSAValue:
    return value if tensor_of(value).rank == 1 else emit(pd_op.ReshapeOp, value, [-1])


def as_items(emit: Emitter, ints: SSAValue) -> list[SSAValue]:
    """Computed integers as older runtimes want a list of them: each an int32 tensor of size 1."""
    if isinstance(ints.type, VecType):
        items = emit.elements(ints)
    elif not is_static(count := tensor_of(ints := with_rank_one(emit, ints)).shape[0]):
        raise Inexpressible("the number of its computed integers must be known")
    else:
        items = [emit(pd_op.SliceOp, ints, [n], [n + 1], axes=[0]) for n in range(count)]
    return [_as_int32(emit, with_rank_one(emit, item)) for item in items]


def as_tensor(emit: Emitter, ints: SSAValue) -> SSAValue:
    if isinstance(ints.type, VecType):
        return emit(pd_op.ConcatOp, as_items(emit, ints), 0)
    return _as_int32(emit, with_rank_one(emit, ints))


def _as_int32(emit: Emitter, value: SSAValue) -> SSAValue:
    if (numbers := constants(value)) is None or tensor_of(value).dtype == "int32":
        return emit.cast(value, "int32")
    if max(map(abs, numbers), default=0) > _LIMIT:
        raise Inexpressible(f"it holds integers as int32, which would change {list(numbers)}")
    return emit(pd_op.FullIntArrayOp, value=numbers, dtype="int32")


def _saturated(emit: Emitter, bounds: SSAValue) -> SSAValue:
    """Bounds that int32 holds. The largest int64 is the usual way to say "to the end"."""
    if (numbers := constants(bounds)) is not None:
        return emit.ints([min(max(number, -_LIMIT), _LIMIT) for number in numbers])
    if isinstance(bounds.type, VecType):
        return emit(builtin.CombineOp, [_saturated(emit, item) for item in emit.elements(bounds)])
    if tensor_of(bounds).dtype == "int32":
        return bounds
    low, high = (emit.scalar(bound, "int64") for bound in (-_LIMIT, _LIMIT))
    return emit(pd_op.MinimumOp, emit(pd_op.MaximumOp, bounds, low), high)


Replacement: TypeAlias = SSAValue | Sequence[SSAValue] | None
ExportRule: TypeAlias = Callable[[Any, Export], Replacement]
"""Writes the op's results itself, or returns the values that stand for them."""
RuleT = TypeVar("RuleT", bound=ExportRule)

EXPORTS: dict[type[Operation], ExportRule] = {}


def exports(*op_classes: type[Operation]) -> Callable[[RuleT], RuleT]:
    def register(rule: RuleT) -> RuleT:
        EXPORTS.update(dict.fromkeys(op_classes, rule))
        return rule

    return register


def exports_expanded(
    op_class: type[PdOp], expand: Expansion, write: ExportRule | None = None
) -> None:
    """The op's expansion. Where it needs none, `write` or else its mapping."""

    def rule(op: PdOp, out: Export) -> Replacement:
        expanded = None if out.is_expanded else expand(op, out)
        return expanded or (write(op, out) if write else out.mapped(op))

    EXPORTS[op_class] = rule


def exports_with(op_class: type[PdOp], /, **attributes: Any) -> None:
    """The op's mapping, with attributes of the legacy op that the op implies."""
    EXPORTS[op_class] = lambda op, out: out.mapped(op, **attributes)
