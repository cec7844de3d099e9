"""What an export rule builds with, and the registry of rules.

A rule takes a `Graph`, then the op's operands and attributes much as a decomposition does. A list
of integers is a tuple if it is constant, and else a 1-d int64 `Expr`. Low-precision operands come
as they are. A rule returns `None` to leave the op to its decomposition.

It may mix ONNX's operators with `pd_op` ops, which are legalized in their turn.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import onnx.defs
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops, Size
from xpir.dialects.core.fields import Form, Operand
from xpir.dialects.core.op import MAX_FOLDED_SIZE, PdOp
from xpir.dialects.core.types import Array, DType, Ints, InvalidOp, Tensor, Type, is_static, type_of
from xpir.dialects.onnx import NodeOp
from xpir.interp.registry import keywords_of
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.onnx.element_types import data_variable, schema_of, written_dtype
from xpir.passes.core.constants import Constants
from xpir.passes.decompose.loops import cond
from xpir.passes.decompose.registry import typed_as

OPSETS = range(13, 24)

IntList: TypeAlias = Ints | Expr
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

RULES: dict[type[Operation], Callable[..., Any]] = {}


def rule(*op_classes: type[PdOp]) -> Callable[[FunctionT], FunctionT]:
    def register(function: FunctionT) -> FunctionT:
        RULES.update(dict.fromkeys(op_classes, function))
        return function

    return register


def needs_opset(opset: int) -> IllegalOp:
    return IllegalOp(f"it needs opset {opset} or later")


class Graph(Ops):
    """Adds ONNX's operators to the methods: `g.Conv(x, w, strides=[2, 2])`.

    A node's result has the type of the op that is being replaced, unless `result` says otherwise.
    """

    def __init__(self, op: PdOp, emit: Emitter, opset: int, constants: Constants) -> None:
        super().__init__(emit)
        self.source, self.opset, self._constants = op, opset, constants

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self.node, name) if name[0].isupper() else super().__getattr__(name)

    def apply(self, function: Callable[..., Any]) -> list[SSAValue | None] | None:
        """The values that a rule gives for the op's results."""
        op = self.source
        wanted = tuple(bool(result.uses) for result in op.results)
        offered = {"op": op, "wanted": wanted} | op.attribute_values()
        operands = map(self._operand, op.signature.operands, op.arguments())
        returned = function(
            self, *operands, **{name: offered[name] for name in keywords_of(function)}
        )
        if returned is None:
            return None
        results: list[Any] = list(returned) if isinstance(returned, tuple) else [returned]
        results += [None] * (len(wanted) - len(results))
        if any(used and new is None for used, new in zip(wanted, results, strict=True)):
            return None
        return [
            typed_as(old, new, self.emit) if old.uses else None
            for old, new in zip(op.results, results, strict=True)
        ]

    def has(self, op_type: str, dtype: DType | None = None) -> bool:
        """Whether the opset has the operator, and it loses no digit of that type."""
        if not onnx.defs.has(op_type, self.opset):
            return False
        return dtype != "float64" or written_dtype(op_type, self.opset, dtype) == dtype

    def node(
        self,
        op_type: str,
        *inputs: Expr | None,
        result: Type = None,
        results: Sequence[Type] = (),
        **attributes: Any,
    ) -> Any:
        """An operator's result, or a list of its `results`. Casts wrap one that lacks the type."""
        if not self.has(op_type):
            raise needs_opset(next(each for each in OPSETS if onnx.defs.has(op_type, each)))
        schema, variable = schema_of(op_type, self.opset), data_variable(op_type, self.opset)
        types = list(results) or [result or type_of(self.source.results[0])]
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        written = list(types)
        for position, x in enumerate(given):
            if x is not None and _formal(schema.inputs, position) == variable:
                given[position] = x.astype(written_dtype(op_type, self.opset, x.dtype))
        for position, type in enumerate(types):
            if isinstance(type, Tensor) and _formal(schema.outputs, position) == variable:
                written[position] = type.with_dtype(written_dtype(op_type, self.opset, type.dtype))
        outputs = self.op(
            NodeOp,
            [x for x in given if x is not None],
            op_type=op_type,
            opset=self.opset,
            settings=attributes,
            skipped=[position for position, x in enumerate(given) if x is None],
            result_types=written,
        )
        outputs = [
            x.astype(type.dtype) if isinstance(type, Tensor) else x
            for x, type in zip(outputs, types, strict=True)
        ]
        return outputs if results else outputs[0]

    def constant_of(self, x: Expr) -> Array | None:
        return self._constants.array(x.ir)

    def array(self, array: Array, name: str = "constant") -> Expr:
        if array.size <= MAX_FOLDED_SIZE:
            fields = {"values": array.ravel().tolist(), "shape": array.shape}
            return self.op(builtin.ConstantOp, **fields, dtype=array.dtype.name)[0]
        type, name = Tensor(array.shape, array.dtype.name), self._constants.add(name, array)
        return self.op(builtin.ParameterOp, parameter_name=name, result_types=[type])[0]

    def ints(self, items: Sequence[Size] | Expr) -> Expr:
        """A 1-d int64 tensor. Each computed item has one element."""
        if isinstance(items, Expr):
            return items
        pieces: list[Any] = []
        for item in items:
            if isinstance(item, Expr):
                pieces.append(self.one_element(item.astype("int64")))
            elif pieces and isinstance(pieces[-1], list):
                pieces[-1].append(item)
            else:
                pieces.append([item])
        parts = [self.full_int_array(value=p) if isinstance(p, list) else p for p in pieces or [[]]]
        if len(parts) == 1:
            return parts[0]
        return self.Concat(*parts, axis=0, result=Tensor((len(items),), "int64"))

    def one_element(self, x: Expr) -> Expr:
        """`x` in the shape [1]. A size comes straight from its shape, which saves a node."""
        if x.rank:
            return x if x.shape == (1,) else x.reshape([1])
        if (node := self.producer(x, "Gather")) and self.constant_of(node[1]) is not None:
            return self.Gather(node[0], node[1].reshape([1]), result=x.type.with_shape([1]))
        return self.Unsqueeze(x, self.ints([0]), result=x.type.with_shape([1]))

    def producer(self, x: Expr, *op_types: str) -> list[Expr] | None:
        """The inputs of the node that makes `x`, if it is one of those operators."""
        node = x.ir.owner
        if isinstance(node, NodeOp) and node.op_type in op_types:
            return [self.wrap(value) for value in node.operands]
        return None

    def is_size(self, x: Expr, depth: int = 8) -> bool:
        """Whether it is made of tensors' sizes, so that no element is -1 or means "copy"."""
        if (array := self.constant_of(x)) is not None:
            return bool((array > 0).all())
        if self.producer(x, "Shape"):
            return True
        parts = self.producer(x, "Concat", "Add", "Mul")
        if moved := self.producer(x, "Gather", "Slice", "Unsqueeze", "Reshape", "Cast"):
            parts = moved[:1]
        return bool(parts and depth) and all(self.is_size(part, depth - 1) for part in parts or ())

    def _operand(self, field: Operand[Any], value: Any) -> Any:
        if value is None:
            return None
        if field.form is Form.VARIADIC:
            return [self.wrap(each) for each in value]
        given = self.wrap(value)
        if field.form is Form.SCALAR:
            if (array := self.constant_of(given)) is not None:
                return array.item()
            return given.reshape([]) if given.rank else given
        if field.form is not Form.INTS:
            return given
        if isinstance(given, list):
            arrays = [self.constant_of(part) for part in given]
            items = [p if a is None else a.item() for p, a in zip(given, arrays, strict=True)]
            return self.ints(items) if any(a is None for a in arrays) else tuple(items)
        if (array := self.constant_of(given)) is not None:
            return tuple(array.ravel().tolist())
        return (given if given.rank == 1 else given.reshape([-1])).astype("int64")


def items_of(ints: IntList) -> list[Size]:
    """Each number of a list, as a number or as a 0-d tensor."""
    if not isinstance(ints, Expr):
        return list(ints)
    if not is_static(count := ints.type.shape[0]):
        raise IllegalOp("the length of its list of integers must be known before it runs")
    return [ints[index] for index in range(count)]


def for_each_axis(axis: Expr, rank: int, function: Callable[[int], Sequence[Expr]]) -> list[Expr]:
    """ONNX holds most axes as attributes, so a computed one chooses among branches."""

    def fits(each: int) -> bool:
        try:
            function(each)
        except InvalidOp:
            return False
        return True

    def choose(first: int, *others: int) -> Sequence[Expr]:
        if not others:
            return function(first)
        is_first = (axis.astype("int64") % rank).equal(first)
        return cond(is_first, lambda: function(first), lambda: choose(*others))

    return list(choose(*[each for each in range(rank) if fits(each)] or [0]))


def known(value: Any, name: str) -> Any:
    """An operand that ONNX holds as an attribute."""
    if isinstance(value, Expr):
        raise IllegalOp(f"its '{name}' must be known before it runs")
    return value


def _formal(formals: Sequence[Any], position: int) -> str:
    """The type variable of an input or output. The last one may be variadic."""
    return formals[min(position, len(formals) - 1)].type_str
