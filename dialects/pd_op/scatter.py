"""Ops that give a copy of a tensor with some of its elements replaced."""

import math

from xpir.dialects.core.attributes import BOOL, I32, I64S, SCALARS, STR
from xpir.dialects.core.fields import attribute, ints_operand, operand, result, vector_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axis_of, broadcast, same_dtype, sizes, with_size
from xpir.dialects.core.types import ANY, BOOLS, INDICES, Ints, Tensor, compatible_shapes, is_static
from xpir.dialects.pd_op.indexing import gathered, index_shape, sliced


class ScatterOp(PdOp):
    """`x` with the rows that `index` names replaced by their last update, or by their sum."""

    name = "pd_op.scatter"
    x = operand()
    index = operand(INDICES)
    updates = operand()
    overwrite = attribute(BOOL, True)
    out = result()

    def infer(self, x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
        row = updates.shape[len(index_shape(index)) :]
        require(x.rank and compatible_shapes(x.shape[1:], row), "'updates' must hold rows of 'x'")
        return x.with_dtype(same_dtype(x, updates))


class ScatterNdAddOp(PdOp):
    """`x` with `updates` added at the coordinates that lie along the last axis of `index`."""

    name = "pd_op.scatter_nd_add"
    x = operand()
    index = operand(INDICES)
    updates = operand()
    out = result()

    def infer(self, x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
        if is_static(*index.shape[-1:]):
            fits = compatible_shapes(gathered(x, index), updates.shape)
            require(fits, "'updates' must hold a slice of 'x' for each set of coordinates")
        return x.with_dtype(same_dtype(x, updates))


class IndexAddOp(PdOp):
    """`x` with `add_value` added to the slices along `axis` that `index` names."""

    name = "pd_op.index_add"
    x = operand()
    index = operand(INDICES)
    add_value = operand()
    axis = attribute(I32, 0)
    out = result()

    def infer(self, x: Tensor, index: Tensor, add_value: Tensor) -> Tensor:
        shape = with_size(x.shape, axis_of(self.axis, x.rank), math.prod(index_shape(index)))
        require(
            compatible_shapes(shape, add_value.shape),
            "'add_value' must hold a slice for each index",
        )
        return x.with_dtype(same_dtype(x, add_value))


class IndexPutOp(PdOp):
    """`x` after `x[indices] = value`, or `+=` with `accumulate`."""

    name = "pd_op.index_put"
    x = operand()
    indices = vector_operand(INDICES | BOOLS)
    value = operand()
    accumulate = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, indices: list[Tensor], value: Tensor) -> Tensor:
        depth = sum(index.rank if index.dtype == "bool" else 1 for index in indices)
        require(indices and depth <= x.rank, "'indices' must cover some or all axes of 'x'")
        return x.with_dtype(same_dtype(x, value))


class PutAlongAxisOp(PdOp):
    """`arr` with `values` assigned to, or combined with, the elements `take_along_axis` picks."""

    name = "pd_op.put_along_axis"
    arr = operand()
    indices = operand(INDICES)
    values = operand()
    axis = attribute(I32)
    reduce = attribute(
        STR, "assign", choices=("assign", "add", "mul", "multiply", "mean", "amax", "amin")
    )
    include_self = attribute(BOOL, True)
    out = result()

    def infer(self, arr: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        require(arr.rank == indices.rank == values.rank, "the operands must have one rank")
        axis_of(self.axis, arr.rank)
        return arr.with_dtype(same_dtype(arr, values))


class MaskedFillOp(PdOp):
    """`value` where `mask` is true, and `x` elsewhere."""

    name = "pd_op.masked_fill"
    x = operand()
    mask = operand(BOOLS)
    value = operand()
    out = result()

    def infer(self, x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
        return Tensor(broadcast(x.shape, mask.shape, value.shape), same_dtype(x, value))


class SetValueOp(PdOp):
    """`x` after `x[starts:ends:steps] = values`, where the values are constants of `shape`."""

    name = "pd_op.set_value"
    x = operand(ANY)
    starts = ints_operand()
    ends = ints_operand()
    steps = ints_operand()
    axes = attribute(I64S)
    decrease_axes = attribute(I64S, ())
    none_axes = attribute(I64S, ())
    shape = attribute(I64S, (1,))
    values = attribute(SCALARS)
    out = result()

    def infer(self, x: Tensor, starts: Ints, ends: Ints, steps: Ints) -> Tensor:
        require(math.prod(sizes(self.shape)) == len(self.values), "'values' must fill 'shape'")
        sliced(x.shape, self.axes, starts, ends, steps)
        return x


class SetValueWithTensorOp(PdOp):
    """`x` after `x[starts:ends:steps] = values`."""

    name = "pd_op.set_value_with_tensor"
    legacy_names = ("set_value",)
    x = operand(ANY)
    values = operand(ANY)
    starts = ints_operand()
    ends = ints_operand()
    steps = ints_operand()
    axes = attribute(I64S)
    decrease_axes = attribute(I64S, ())
    none_axes = attribute(I64S, ())
    out = result()

    def infer(self, x: Tensor, values: Tensor, starts: Ints, ends: Ints, steps: Ints) -> Tensor:
        sliced(x.shape, self.axes, starts, ends, steps)
        return x.with_dtype(same_dtype(x, values))
