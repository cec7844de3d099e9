"""Writes ops at a place in a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from xdsl.builder import Builder
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.attributes import F32
from xpir.dialects.core.fields import Form, Operand
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType, is_static, tensor_of, to_paddle_shape

OpT = TypeVar("OpT", bound=Operation)
PdOpT = TypeVar("PdOpT", bound=PdOp)


class Emitter:
    """Gives every op the same location, and accepts Python values for operands that need ops.

    >>> emit(pd_op.ConcatOp, [x, y], 1)  # emits a combine, a full and the concat
    """

    def __init__(self, builder: Builder, location: LocationAttr = UNKNOWN_LOC) -> None:
        self.builder = builder
        self.location = location

    @staticmethod
    def before(op: Operation) -> Emitter:
        return Emitter(Builder(InsertPoint.before(op)), op.location)

    @staticmethod
    def after(op: Operation) -> Emitter:
        return Emitter(Builder(InsertPoint.after(op)), op.location)

    @staticmethod
    def at_start(block: Block) -> Emitter:
        return Emitter(Builder(InsertPoint.at_start(block)))

    @staticmethod
    def at_end(block: Block, location: LocationAttr = UNKNOWN_LOC) -> Emitter:
        return Emitter(Builder(InsertPoint.at_end(block)), location)

    def __call__(self, op_class: type[PdOp], /, *operands: Any, **fields: Any) -> SSAValue:
        """Emits an op and returns its first result."""
        return self.op(op_class, *operands, **fields).results[0]

    def op(self, op_class: type[PdOpT], /, *operands: Any, **fields: Any) -> PdOpT:
        values: list[Any] = list(operands)
        for index, field in enumerate(op_class.signature.operands):
            if index < len(values):
                values[index] = self._operand(field, values[index])
            elif field.name in fields:
                fields[field.name] = self._operand(field, fields[field.name])
        return self.insert(op_class(*values, **fields))

    def insert(self, op: OpT) -> OpT:
        if type(op.location) is UnknownLoc:
            op.location = self.location
        return self.builder.insert(op)

    def input_like(self, name: str, value: SSAValue) -> SSAValue:
        """A new input of the program, with the value's type."""
        type = tensor_of(value)
        shape = to_paddle_shape(type.shape)
        return self(pd_op.DataOp, input_name=name, shape=shape, dtype=type.dtype)

    def scalar(self, number: float, dtype: DType | None = None) -> SSAValue:
        """A one-element tensor, in the narrowest of Paddle's usual types that holds `number`."""
        if dtype is None and isinstance(number, int):
            dtype = "int32" if abs(number) < 2**31 else "int64"
        elif dtype is None:
            dtype = "float64" if F32.coerce(number) != number == number else "float32"
        return self(pd_op.FullOp, shape=[1], value=number, dtype=dtype, place="cpu")

    def ints(self, items: Sequence[int | SSAValue]) -> SSAValue:
        """A list of integers, some of which may be computed, each as a one-element tensor."""
        if not (computed := [item for item in items if isinstance(item, SSAValue)]):
            return self(pd_op.FullIntArrayOp, value=items)
        dtype = tensor_of(computed[0]).dtype
        values = [i if isinstance(i, SSAValue) else self.scalar(i, dtype) for i in items]
        return self(builtin.CombineOp, values)

    def size(self, value: SSAValue, axis: int) -> int | SSAValue:
        """One of a tensor's sizes: a number if it is static, else a one-element tensor."""
        shape = tensor_of(value).shape
        if is_static(shape[axis]):
            return shape[axis]
        axis %= len(shape)
        return self(pd_op.SliceOp, self(pd_op.ShapeOp, value), [axis], [axis + 1], axes=[0])

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        return value if tensor_of(value).dtype == dtype else self(pd_op.CastOp, value, dtype=dtype)

    def elements(self, vector: SSAValue) -> Sequence[SSAValue]:
        """The tensors of a vector."""
        return builtin.combined_values(vector) or self.op(builtin.SplitOp, vector).outputs

    def _operand(self, field: Operand[Any], given: Any) -> Any:
        if given is None or type(given) is OpResult or isinstance(given, SSAValue):
            return given
        match field.form:
            case Form.INTS:
                return self.ints(given)
            case Form.SCALAR:
                return self.scalar(given)
            case Form.VECTOR:
                return self(builtin.CombineOp, given)
            case _:
                return given
