"""A legacy op on values, before its variables have names."""

from collections.abc import Collection, Sequence
from typing import Any, Self, TypeAlias

from xdsl.ir import Operation, SSAValue

from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.attributes import Kind
from xpir.dialects.core.fields import Attr, Form, Operand
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.types import Tensor, VecType, is_static, type_of
from xpir.formats import proto
from xpir.lowering.legacy.mapping import Ints, Mapping, Scalar, Spec
from xpir.lowering.legacy.op_protos import op_proto
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle.narrowing import fits_float32, narrowed

INT32_MAX = 2**31 - 1
BOUNDS = ("starts", "ends")
"""In these attributes every number past an axis's size means the same."""

Values: TypeAlias = SSAValue | Sequence[SSAValue] | None

_NARROW: dict[str, Kind[Any]] = {
    "INT": kinds.I32,
    "INTS": kinds.I32S,
    "FLOAT": kinds.F32,
    "FLOATS": kinds.F32S,
}
_TYPES = {bool: "BOOLEAN", int: "INT", float: "FLOAT", str: "STRING"}


class Draft:
    """Raises `IllegalOp` as soon as it is given what the legacy op cannot hold."""

    def __init__(self, source: Operation, legacy_type: str, *, is_gradient: bool = False) -> None:
        """A gradient op is given its forward op's type, whose attributes it shares."""
        self.source = source
        self.type = f"{legacy_type}_grad" if is_gradient else legacy_type
        declared = op_proto(legacy_type)
        if declared is None or (is_gradient and not declared.has_gradient):
            raise IllegalOp("Paddle 2 has no such op")
        self.proto = declared
        self.inputs: dict[str, Sequence[SSAValue]] = {}
        self.outputs: dict[str, Sequence[SSAValue]] = {}
        self.by_products: dict[str, Tensor] = {}
        """Outputs that no result stands for."""
        self.attributes: dict[str, Any] = {}
        """A computed attribute is a value."""
        self.attribute_types: dict[str, str] = {}

    @classmethod
    def of(cls, op: PdOp, mapping: Mapping, skip: Collection[str] = ()) -> Self:
        """The op's fields as the mapping places them, but for those in `skip`."""
        draft = cls(op, mapping.legacy_type, is_gradient=mapping.is_gradient)
        for field in op.signature.attributes:
            if field.name not in skip:
                draft._place_attribute(op, field, mapping)
        for field, argument in zip(op.signature.operands, op.arguments(), strict=True):
            if field.name not in skip and argument is not None:
                draft._place_operand(field, mapping.operand_spec(field), argument)
        for field, value in zip(op.signature.results, op.results, strict=True):
            if field.name in skip:
                continue
            if (slot := mapping.slot(field.name)) is None:
                if value.uses:
                    raise IllegalOp(f"it has no result '{field.name}'")
            elif type_of(value) is not None:
                draft.outputs[slot] = [value]
            elif mapping.is_gradient:
                draft.outputs[slot] = []
        return draft

    def reads(self, **slots: Values) -> Self:
        self.inputs |= _listed(slots)
        return self

    def writes(self, **slots: Values) -> Self:
        self.outputs |= _listed(slots)
        return self

    def set(self, **attributes: Any) -> Self:
        for name, value in attributes.items():
            self.put(name, value)
        return self

    def put(self, name: str, value: Any, type: str = "") -> Self:
        """The type is the one that Paddle declares, or for an extra attribute the value's."""
        type = type or self.proto.types.get(name) or _TYPES[value.__class__]
        if type in _NARROW:
            value = narrowed(self.source, name, _NARROW[type], value)
        self.attributes[name], self.attribute_types[name] = value, type
        return self

    def ints(self, spec: Ints, value: SSAValue) -> Self:
        """Constants go to the attribute, and computed integers to a slot."""
        numbers = constant_value(value)
        if spec.attribute in BOUNDS and numbers:
            numbers = [min(max(n, -INT32_MAX), INT32_MAX) if is_static(n) else n for n in numbers]
        if spec.attribute and numbers is not None and is_static(*numbers):
            return self.put(spec.attribute, numbers)
        if not (spec.tensor or spec.tensors):
            return self._computed(spec.attribute, value)
        if spec.attribute and numbers:  # shape inference reads it, with -1 for what is computed
            self.put(spec.attribute, [n if abs(n) <= INT32_MAX else -1 for n in numbers])
        return self.reads(
            **{spec.tensors if isinstance(value.type, VecType) else spec.tensor: value}
        )

    def scalar(self, spec: Scalar, value: SSAValue) -> Self:
        number = constant(value)
        if number is not None and spec.attribute:
            if self.proto.types.get(spec.attribute) in ("INT", "LONG"):
                return self.put(spec.attribute, int(number))
            if fits_float32(self.source, number):
                return self.put(spec.attribute, float(number))
            if not (spec.tensor or spec.attribute in self.proto.computed):
                raise IllegalOp(f"it holds '{spec.attribute}' as f32, which changes {number}")
        if not spec.tensor:
            return self._computed(spec.attribute, value)
        return self.reads(**{spec.tensor: value})

    def _computed(self, attribute: str, value: SSAValue) -> Self:
        if attribute not in self.proto.computed:
            raise IllegalOp(f"its '{attribute}' must be a constant")
        return self.put(attribute, value, "VARS" if isinstance(value.type, VecType) else "VAR")

    def _place_attribute(self, op: PdOp, field: Attr[Any], mapping: Mapping) -> None:
        value, kind, spec = field.read(op), field.kind, mapping.attribute_spec(field)
        if spec is None or not (
            spec.attribute in self.proto.types or spec.attribute in self.proto.extra
        ):
            if kind is not kinds.PLACE and value != field.default:
                raise IllegalOp(f"it has no '{field.ir_name}'")
        elif kind in (kinds.DTYPE, kinds.OPTIONAL_DTYPE):
            self.put(spec.attribute, proto.DTYPE_CODES.get(value, -1))
        elif kind is kinds.SCALAR:
            self.put(spec.attribute, narrowed(op, field.ir_name, kinds.F32, value))
        else:
            self.put(spec.attribute, value)

    def _place_operand(self, field: Operand[Any], spec: Spec, argument: Any) -> None:
        match spec:
            case Ints():
                self.ints(spec, argument)
            case Scalar():
                self.scalar(spec, argument)
            case str():
                self.reads(**{spec: argument})
            case _ if field.form is Form.INTS and constants(argument) == ():
                pass
            case _:
                raise IllegalOp(f"it has no operand '{field.name}'")


def _listed(slots: dict[str, Values]) -> dict[str, Sequence[SSAValue]]:
    return {
        slot: [values] if isinstance(values, SSAValue) else values
        for slot, values in slots.items()
        if values is not None
    }


def constants(value: SSAValue) -> tuple[Any, ...] | None:
    """The elements of a small tensor or vector, if all are known."""
    numbers = constant_value(value)
    return numbers if numbers is not None and is_static(*numbers) else None


def constant(value: SSAValue) -> Any:
    return numbers[0] if (numbers := constants(value)) else None
