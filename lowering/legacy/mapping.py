"""Declares how a `pd_op` op and a legacy op correspond, field by field.

    maps(pd_op.ReshapeOp, shape=Ints("shape", tensor="Shape", tensors="ShapeTensor"))

Only what differs is stated. By default the legacy op is the first of the op's `legacy_names`, or
has the op's own name; a slot is its field's name in CamelCase; and an attribute, or an operand
that stands for one, has its field's name. A plain string renames a slot or an attribute.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cache, cached_property
from operator import methodcaller
from typing import Any

from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.fields import REQUIRED, Attr, Form, Operand
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import VecType
from xpir.lowering.legacy.translation import RULES, Translation


@dataclass(frozen=True)
class Ints:
    """An attribute that one tensor, or a tensor for each item, overrides."""

    attribute: str
    tensor: str = ""
    tensors: str = ""
    default: Any = REQUIRED


@dataclass(frozen=True)
class Scalar:
    """An attribute that a tensor overrides."""

    attribute: str
    tensor: str = ""
    default: Any = REQUIRED


@dataclass(frozen=True)
class Named:
    """An attribute whose legacy default is not the `pd_op` one."""

    attribute: str
    default: Any


Spec = str | Ints | Scalar | Named | None
"""`None` is for a field that the legacy op lacks."""


@dataclass(frozen=True)
class Mapping:
    op_class: type[PdOp]
    legacy_type: str
    stated: dict[str, Spec]
    is_gradient: bool = False
    """If so, `legacy_type` is that of the forward op."""

    def slot(self, name: str) -> str | None:
        spec = self.stated.get(name, _camel_case(name))
        assert spec is None or isinstance(spec, str)
        return spec

    def operand_spec(self, field: Operand[Any]) -> Spec:
        if not field.stands_for_attribute:
            return self.slot(field.name)
        spec = self.stated.get(field.name, field.name)
        if isinstance(spec, str):
            return Ints(spec) if field.form is Form.INTS else Scalar(spec)
        return spec

    def attribute_spec(self, field: Attr[Any]) -> Named | None:
        spec = self.stated.get(field.name, None if field.kind is kinds.PLACE else field.ir_name)
        assert not isinstance(spec, Ints | Scalar)
        return Named(spec, field.default) if isinstance(spec, str) else spec

    @cached_property
    def _readers(self) -> dict[str, Callable[[Translation], Any]]:
        """For each field that the legacy op has, what reads it."""
        signature = self.op_class.signature
        readers = {f.name: _operand_reader(f, self.operand_spec(f)) for f in signature.operands}
        for field in signature.attributes:
            if spec := self.attribute_spec(field):
                is_dtype = field.kind in (kinds.DTYPE, kinds.OPTIONAL_DTYPE)
                method = "dtype" if is_dtype else "attribute"
                readers[field.name] = methodcaller(method, spec.attribute, spec.default)
        return readers

    @cached_property
    def _result_slots(self) -> list[str | None]:
        return [self.slot(field.name) for field in self.op_class.signature.results]

    def fields(self, op: Translation, skip: Container[str] = ()) -> dict[str, Any]:
        """The legacy op's operands and attributes, as the arguments of the `pd_op` one."""
        return {name: read(op) for name, read in self._readers.items() if name not in skip}

    def bind(self, op: Translation, new: PdOp) -> None:
        results = zip(new.signature.results, new.results, self._result_slots, strict=True)
        for field, value, slot in results:
            if slot is None:
                continue
            if type(value.type) is VecType:
                op.bind_all(op.elements(value), slot)
            elif field.updates and all(value is not each for _, each in new.overwrites()):
                op.bind(getattr(new, field.updates), slot)  # it passes through unchanged
            else:
                op.bind(value, slot)

    def translate(self, op: Translation, **overrides: Any) -> PdOp:
        """A rule of its own can call this with the fields that it has worked out itself."""
        new = op.op(self.op_class, **self.fields(op, skip=overrides), **overrides)
        self.bind(op, new)
        return new


@cache
def _camel_case(name: str) -> str:
    """Cached, so that the ops of a written program share the string."""
    return name.title().replace("_", "")


def _operand_reader(field: Operand[Any], spec: Spec) -> Callable[[Translation], Any]:
    match spec:
        case Ints(attribute, tensor, tensors, default):
            return lambda op: op.ints_from(attribute, tensor, tensors, default)
        case Scalar(attribute, tensor, default):
            return lambda op: op.scalar_from(attribute, tensor, default)
        case str() if field.form is Form.VECTOR:
            return lambda op: op.inputs(spec) or None
        case str() if field.optional:
            return lambda op: op.optional_input(spec)
        case str():
            return lambda op: op.input(spec)
        case _:
            return lambda op: None


MAPPINGS: dict[str, Mapping] = {}
"""By the `pd_op` name: the first mapping declared for it, which is its newest legacy form."""


def maps(op_class: type[PdOp], legacy_type: str = "", /, **stated: Spec) -> Mapping:
    legacy_type = legacy_type or (*op_class.legacy_names, op_class.name.partition(".")[2])[0]
    mapping = Mapping(op_class, legacy_type, stated)
    MAPPINGS.setdefault(op_class.name, mapping)
    RULES[legacy_type] = mapping.translate
    return mapping
