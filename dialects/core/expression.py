"""Writes ops as Python expressions: `(x > 0).where(x, x.expm1() * alpha)`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import mul
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import NoneType
from xdsl.ir import SSAValue

from xpir.dialects import builtin
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import (
    COMPLEX,
    FLOATS,
    INEXACT,
    DType,
    Tensor,
    VecType,
    is_static,
    tensor_of,
    to_paddle_shape,
)
from xpir.errors import XpirError, suggestion

Size: TypeAlias = "int | Expr"
"""A size or position: a number where it is static, else a 0-d int64 tensor."""
Operand: TypeAlias = "Expr | float"
Index: TypeAlias = "Size | slice | EllipsisType | None"

END = 2**31 - 1
"""The bound of a slice that runs to the end, as Paddle writes it."""


class OpBuilder(ABC):
    """Every `pd_op` op is a method, with the op's operands and attributes as its arguments.

    A method returns the op's first result, or a list for a vector; `op` returns all of them. A
    number in the place of a tensor takes the element type of the op's other tensors.
    """

    @abstractmethod
    def _build(self, op_class: type[PdOp], /, *operands: Any, **fields: Any) -> PdOp:
        """Adds the op to the program. Its tensors are given as `SSAValue`s."""

    def op(self, op: str | type[PdOp], /, *operands: Any, **fields: Any) -> list[Any]:
        """Builds an op, given by its class or as the NAME of `pd_op.NAME`."""
        op_class = _op_class(op, XpirError) if isinstance(op, str) else op
        names = [field.name for field in op_class.signature.operands]
        if len(operands) > len(names):
            raise XpirError(f"{op_class.name} takes {len(names)} operands, not {len(operands)}")
        given = self._with_constants(op_class, dict(zip(names, operands, strict=False)) | fields)
        built = self._build(op_class, **{name: self._unwrap(each) for name, each in given.items()})
        return [self.wrap(result) for result in built.results]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        op_class = _op_class(name, AttributeError)
        return lambda *operands, **fields: self.op(op_class, *operands, **fields)[0]

    def number(self, value: float, dtype: DType) -> Expr:
        """A 0-d tensor."""
        _require_fit(value, dtype)
        return self.full(shape=(), value=value, dtype=dtype)

    def tensor(self, value: Operand, dtype: DType = "int64") -> Expr:
        """A number or a tensor, as a tensor of that type."""
        return value.astype(dtype) if isinstance(value, Expr) else self.number(value, dtype)

    def filled(self, shape: Sequence[Size] | Expr, value: Operand, dtype: DType) -> Expr:
        """`full`, with sizes and a value that may be computed."""
        if isinstance(value, Expr):
            return value.astype(dtype).expand(shape) if shape else value.astype(dtype)
        if isinstance(shape, Expr) or any(isinstance(size, Expr) for size in shape):
            return self.full(shape=(), value=value, dtype=dtype).expand(shape)
        return self.full(shape=shape, value=value, dtype=dtype)

    def literal(self, values: ArrayLike, dtype: DType) -> Expr:
        """A tensor of numbers that are given in nested lists."""
        array = np.asarray(values)
        return self.assign_value(shape=array.shape, values=array.ravel().tolist(), dtype=dtype)

    def iota(self, count: Size, dtype: DType = "int64") -> Expr:
        """0, 1, ... up to `count`."""
        return self.arange(*map(self.tensor, (0, count, 1)), dtype="int64").astype(dtype)

    def wrap(self, value: SSAValue) -> Any:
        """A tensor as an `Expr`, a vector as a list of them, and a left-out result as `None`."""
        if isinstance(value.type, VecType):
            parts = builtin.combined_values(value) or self._build(builtin.SplitOp, value).results
            return [Expr(self, part) for part in parts]
        return None if isinstance(value.type, NoneType) else Expr(self, value)

    def _unwrap(self, given: Any) -> Any:
        if isinstance(given, Expr):
            return given.ir
        return [self._unwrap(item) for item in given] if isinstance(given, list | tuple) else given

    def _with_constants(self, op_class: type[PdOp], given: dict[str, Any]) -> dict[str, Any]:
        tensors = [field.name for field in op_class.signature.operands if field.form is Form.TENSOR]
        numbers = [name for name in tensors if isinstance(given.get(name), int | float)]
        if not numbers:
            return given
        dtypes = [given[name].dtype for name in tensors if isinstance(given.get(name), Expr)]
        # A condition or a mask says nothing about the type of the values that it selects.
        dtype = next((each for each in dtypes if each != "bool"), None)
        if dtype is None and not all(isinstance(given[name], bool) for name in numbers):
            raise XpirError(f"{op_class.name} needs a tensor to tell the type of '{numbers[0]}'")
        return given | {name: self.number(given[name], dtype or "bool") for name in numbers}


class Ops(OpBuilder):
    """Builds ops at an emitter's place."""

    def __init__(self, emit: Emitter) -> None:
        self.emit = emit

    def _build(self, op_class: type[PdOp], /, *operands: Any, **fields: Any) -> PdOp:
        return self.emit.op(op_class, *operands, **fields)


def _operator(name: str, *, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def apply(self: Expr, other: Operand) -> Expr:
        return self.ops.op(name, *((other, self) if reflected else (self, other)))[0]

    return apply


@dataclass(frozen=True)
class Expr:
    """A tensor of a program that is being built.

    It has Python's operators, but for `==` and `!=`, and numpy's basic indexing. Each op is a
    method that takes the tensor as its first operand: `x.sum([1], keepdim=True)`.
    """

    ops: OpBuilder
    ir: SSAValue

    @property
    def type(self) -> Tensor:
        return tensor_of(self.ir)

    @property
    def shape(self) -> tuple[int, ...]:
        """A dynamic size is -1."""
        return tuple(to_paddle_shape(self.type.shape))

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return self.type.rank

    def size(self, *axes: int) -> Size:
        """The product of the sizes along `axes`, computed at run time where it is not static."""
        shape = self.type.shape
        sizes = [shape[axis] if is_static(shape[axis]) else self.shape64()[axis] for axis in axes]
        return reduce(mul, sizes) if sizes else 1

    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    def astype(self, dtype: DType) -> Expr:
        return self if dtype == self.dtype else self.cast(dtype=dtype)

    def like(self, value: Operand) -> Expr:
        """A number or a tensor, in this tensor's element type."""
        return self.ops.tensor(value, self.dtype)

    def reshape_to(self, sizes: Sequence[Size]) -> Expr:
        """`reshape` to sizes that are all stated, in a form that holds for empty tensors too."""
        known = [size for size in sizes if not isinstance(size, Expr)]
        if len(known) == len(sizes) - 1 and all(known):
            sizes = [-1 if isinstance(size, Expr) else size for size in sizes]
        elif len(known) < len(sizes) and 0 in known:
            # With dynamic sizes, type inference would take a 0 to mean "copy this size".
            return self.ops.filled(sizes, 0, self.dtype)
        return self if tuple(sizes) == self.shape else self.reshape(sizes)

    def ravel(self) -> Expr:
        return self if self.rank == 1 else self.reshape([-1])

    def merge_axes(self, start: int, stop: int) -> Expr:
        """Makes one axis of those from `start` up to, but not including, `stop`."""
        if stop == start:
            return self.unsqueeze([start])
        return self if stop == start + 1 else self.flatten(start_axis=start, stop_axis=stop - 1)

    def unflatten(self, axis: int, sizes: Sequence[Size]) -> Expr:
        """Splits one axis into several."""
        old, axis = self.sizes(), axis % self.rank
        return self if len(sizes) == 1 else self.reshape_to([*old[:axis], *sizes, *old[axis + 1 :]])

    def permute(self, *axes: int) -> Expr:
        return self if axes == tuple(range(self.rank)) else self.transpose(perm=axes)

    def moveaxis(self, source: int, destination: int) -> Expr:
        order = list(range(self.rank))
        order.insert(destination % self.rank, order.pop(source))
        return self.permute(*order)

    def along(self, axis: int, index: Size | slice) -> Expr:
        """Indexes one axis."""
        return self[(*[slice(None)] * (axis % self.rank), index)]

    def take(self, indices: Expr, axis: int) -> Expr:
        """`gather`, with indices of any rank."""
        if indices.rank < 2:
            return self.gather(indices, axis)
        if axis == 0 and self.dtype not in COMPLEX:
            return self.gather_nd(indices[..., None])
        return self.gather(indices.ravel(), axis).unflatten(axis, indices.sizes())

    def positions(self, axis: int, dtype: DType = "int64") -> Expr:
        """Each element's index along `axis`, in a shape that broadcasts against this tensor."""
        later = self.rank - 1 - axis % self.rank
        return self.ops.iota(self.size(axis), dtype)[(slice(None), *[None] * later)]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        _op_class(name, AttributeError)
        return partial(getattr(self.ops, name), self)

    def __repr__(self) -> str:
        return f"Value({self.ir.type})"

    def __bool__(self) -> bool:
        if self.dtype == "bool":
            raise XpirError(f"{self} is known only at run time; choose with `where`, not `if`")
        return True

    def __add__(self, other: Operand) -> Expr:
        return self.scale(1.0, bias=other) if self._scales_by(other) else self.add(other)

    def __sub__(self, other: Operand) -> Expr:
        return self.scale(1.0, bias=-other) if self._scales_by(other) else self.subtract(other)

    def __rsub__(self, other: Operand) -> Expr:
        if self._scales_by(other):
            return self.scale(-1.0, bias=other)
        return self.ops.subtract(other, self)

    def __mul__(self, other: Operand) -> Expr:
        return self.scale(other) if self._scales_by(other) else self.multiply(other)

    def __pow__(self, other: Operand) -> Expr:
        if isinstance(other, Expr):
            return self.elementwise_pow(other)
        _require_fit(other, self.dtype)
        return self.pow(y=other)

    def __neg__(self) -> Expr:
        return self * -1

    def __invert__(self) -> Expr:
        return self.logical_not()

    __radd__, __rmul__ = __add__, __mul__
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __rpow__ = _operator("elementwise_pow", reflected=True)
    __matmul__ = _operator("matmul")
    __lt__, __le__ = _operator("less_than"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater_than"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __xor__ = _operator("logical_xor")

    __iter__ = None  # Python would otherwise index it without end

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Expr:
        """Positions, slices with a positive step, `...` and `None`."""
        items: list[Any] = list(index) if isinstance(index, tuple) else [index]
        if ... in items:
            at, indexed = items.index(...), len(items) - 1 - items.count(None)
            items[at : at + 1] = [slice(None)] * (self.rank - indexed)
        taken = dict(enumerate(item for item in items if item is not None))
        ranges = {axis: item for axis, item in taken.items() if isinstance(item, slice)}
        out = self._ranges({axis: item for axis, item in ranges.items() if item != slice(None)})
        out = out._positions({axis: item for axis, item in taken.items() if axis not in ranges})
        kept = [item for item in items if item is None or isinstance(item, slice)]
        new_axes = [axis for axis, item in enumerate(kept) if item is None]
        return out.unsqueeze(new_axes) if new_axes else out

    def _ranges(self, ranges: dict[int, slice]) -> Expr:
        if not ranges:
            return self
        starts = [each.start or 0 for each in ranges.values()]
        ends = [END if each.stop is None else each.stop for each in ranges.values()]
        if all(each.step in (None, 1) for each in ranges.values()):
            return self.slice(starts, ends, axes=list(ranges))
        steps = [each.step or 1 for each in ranges.values()]
        return self.strided_slice(starts, ends, steps, axes=list(ranges))

    def _positions(self, positions: dict[int, Size]) -> Expr:
        if not positions:
            return self
        ends = [END if position == -1 else position + 1 for position in positions.values()]
        axes = list(positions)
        return self.slice(list(positions.values()), ends, axes=axes, decrease_axis=axes)

    def _scales_by(self, other: Operand) -> bool:
        """Paddle holds `scale`'s numbers as float32, which only the narrower floats can afford."""
        return not isinstance(other, Expr) and self.dtype in FLOATS - {"float64"}


def larger(a: Size, b: Size) -> Size:
    if isinstance(a, Expr):
        return a.maximum(b)
    return b.maximum(a) if isinstance(b, Expr) else max(a, b)


def smaller(a: Size, b: Size) -> Size:
    if isinstance(a, Expr):
        return a.minimum(b)
    return b.minimum(a) if isinstance(b, Expr) else min(a, b)


def _op_class(name: str, error: type[Exception]) -> type[PdOp]:
    if (op_class := OPS.get(f"pd_op.{name}")) is None:
        names = [full.removeprefix("pd_op.") for full in OPS]
        raise error(f"there is no op '{name}'{suggestion(name, names)}")
    return op_class


def _require_fit(number: float, dtype: DType) -> None:
    """An op would silently truncate it to the type of the tensor."""
    if dtype not in INEXACT and number % 1:
        raise XpirError(f"a tensor of {dtype} cannot hold {number}; cast it to a float type first")
