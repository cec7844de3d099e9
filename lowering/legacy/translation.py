"""What a translation rule is given, and the registry of rules."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from xdsl.builder import Builder
from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter, OpT, PdOpT
from xpir.dialects.core.fields import REQUIRED
from xpir.dialects.core.op import UnknownRank
from xpir.dialects.core.types import Type, is_static, tensor_of
from xpir.errors import XpirError
from xpir.formats import proto
from xpir.formats.program_desc import LegacyOp, VariableNames
from xpir.lowering.legacy.lod import Lods


class Names(Protocol):
    """The value that each variable holds at this point of the program."""

    history: "list[Translation]"
    """The ops translated so far, if the program has gradient ops, which look for their own."""
    lods: Lods

    def read(self, name: str) -> SSAValue: ...
    def held(self, name: str) -> SSAValue | None:
        """The same, or `None` for a variable that has no value yet."""
        ...

    def write(self, name: str, value: SSAValue) -> None: ...
    def declared(self, name: str) -> Type:
        """The type that the file states, less its sizes, which are often wrong."""
        ...

    def lod_level(self, name: str) -> int: ...
    def declared_size(self, name: str) -> int:
        """The number of elements that the file states, which may be `DYNAMIC`."""
        ...


class Translation(Emitter):
    """One legacy op: reads its slots and attributes, emits ops, and binds its outputs."""

    def __init__(self, source: LegacyOp, names: Names, builder: Builder) -> None:
        super().__init__(builder, source.origin.location())
        self.source = source
        self.names = names
        self.unread = {slot for slot, arguments in source.inputs.items() if arguments}
        self.bound: dict[str, SSAValue] = {}
        """Written only after the rule, which may so read a variable that it also overwrites."""
        self.given: dict[str, list[SSAValue]] = {}
        """The values that the rule has read, by slot."""
        self.emitted: list[Operation] = []

    def insert(self, op: OpT) -> OpT:
        self.emitted.append(op)
        return super().insert(op)

    def op(self, op_class: type[PdOpT], /, *operands: Any, **fields: Any) -> PdOpT:
        """Where only a run can tell the rank of the legacy op's result, it is the declared one."""
        try:
            return super().op(op_class, *operands, **fields)
        except UnknownRank:
            names, own_name = self.source.origin.values, op_class.name.partition(".")[2]
            is_main = self.source.type in (own_name, *op_class.legacy_names)
            if not (is_main and len(names) == len(op_class.signature.results) == 1):
                raise
            types = [self.names.declared(names[0])]
            return super().op(op_class, *operands, result_types=types, **fields)

    def inputs(self, slot: str) -> list[SSAValue]:
        self.unread.discard(slot)
        values = self.given[slot] = [*map(self.names.read, self.source.inputs.get(slot, ()))]
        return values.copy()

    def optional_input(self, slot: str) -> SSAValue | None:
        values = self.inputs(slot)
        if len(values) > 1:
            raise XpirError(f"its input '{slot}' takes one variable, not {len(values)}")
        return values[0] if values else None

    def input(self, slot: str = "X") -> SSAValue:
        if (value := self.optional_input(slot)) is None:
            raise XpirError(f"its input '{slot}' is missing")
        return value

    def offsets(self, slot: str) -> SSAValue:
        """Those of the sequences in an input, which must have some."""
        return self.names.lods.needed(self.input(slot))

    def nested_offsets(self, slot: str) -> list[SSAValue]:
        """The same for each of one or two levels, outermost first."""
        return self.names.lods.nested(self.input(slot))

    def optional_offsets(self, slot: str) -> SSAValue | None:
        value = self.input(slot)
        return self.names.lods.optional(value, self.names.lod_level(self.source.inputs[slot][0]))

    def attribute(self, name: str, default: Any = REQUIRED) -> Any:
        """A plain value; or a value or list of values where the program computes it."""
        value = self.source.attributes.get(name, default)
        if value is REQUIRED:
            raise XpirError(f"its attribute '{name}' is missing")
        if isinstance(value, VariableNames):
            values = [self.names.read(name) for name in value.names]
            return values if value.is_list else values[0]
        return value

    def dtype(self, name: str = "dtype", default: Any = REQUIRED) -> Any:
        """An attribute that holds an element type's code. A negative code is `None`."""
        if name not in self.source.attributes and default is not REQUIRED:
            return default
        if (code := self.attribute(name)) >= 0 and code not in proto.DTYPES:
            raise XpirError(
                f"xpir does not support the element type {proto.VAR_TYPES.get(code, code)}"
            )
        return proto.DTYPES.get(code)

    def ints_from(
        self, attribute: str, tensor: str = "", tensors: str = "", default: Any = REQUIRED
    ) -> SSAValue | Sequence[int | SSAValue]:
        """A list of integers: from one tensor, else from a tensor each, else from the attribute."""
        whole, parts = self.optional_input(tensor), self.inputs(tensors)
        if whole and not is_static(*tensor_of(whole).shape):
            # Its length may decide a rank, which Paddle too takes from the declaration.
            length = self.names.declared_size(self.source.inputs[tensor][0])
            whole = self.reshape(whole, [length]) if is_static(length) else whole
        given = whole or parts or self.attribute(attribute, default)
        return [given] if isinstance(given, int) else given

    def scalar_from(
        self, attribute: str, tensor: str = "", default: Any = REQUIRED
    ) -> SSAValue | float:
        return self.optional_input(tensor) or self.attribute(attribute, default)

    def bind(self, value: SSAValue, slot: str = "Out") -> None:
        """Stores a value in an output slot, if the op has that slot."""
        if names := self.source.outputs.get(slot):
            if len(names) > 1:
                raise XpirError(f"its output '{slot}' has {len(names)} variables, not 1")
            self.bound[names[0]] = value

    def bind_all(self, values: Sequence[SSAValue], slot: str = "Out") -> None:
        names = self.source.outputs.get(slot, [])
        if len(names) != len(values):
            raise XpirError(f"its output '{slot}' has {len(names)} variables, not {len(values)}")
        self.bound.update(zip(names, values, strict=True))

    def reshape(self, value: SSAValue, shape: SSAValue | Sequence[int | SSAValue]) -> SSAValue:
        """Emits nothing where the value has that shape already."""
        if not isinstance(shape, SSAValue) and tuple(shape) == tensor_of(value).shape:
            return value
        return self(pd_op.ReshapeOp, value, shape)


ImportRule = Callable[[Translation], object]
RuleT = TypeVar("RuleT", bound=ImportRule)

RULES: dict[str, ImportRule] = {}
ARRAY_RULES: dict[str, ImportRule] = {}
"""For ops that take either tensors or tensor arrays, when they are given an array."""
LOD_RULES: dict[str, ImportRule] = {}
"""For ops that may take or give a LoD, in a program where some other op needs one."""


def translates(*legacy_types: str, on_arrays: bool = False) -> Callable[[RuleT], RuleT]:
    """Registers a rule for what `maps` cannot say."""

    def register(rule: RuleT) -> RuleT:
        (ARRAY_RULES if on_arrays else RULES).update(dict.fromkeys(legacy_types, rule))
        return rule

    return register
