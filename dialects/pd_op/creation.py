"""Ops that make a tensor from numbers."""

import math

from xpir.dialects.builtin import as_dtype
from xpir.dialects.core.attributes import (
    DTYPE,
    F32,
    I32,
    I32S,
    I64S,
    INT_ARRAY,
    OPTIONAL_DTYPE,
    PLACE,
    SCALAR,
    SCALARS,
)
from xpir.dialects.core.fields import (
    attribute,
    ints_operand,
    operand,
    result,
    scalar_operand,
    vector_operand,
)
from xpir.dialects.core.op import Numbers, PdOp, constant_value, require
from xpir.dialects.core.shapes import (
    axis_of,
    require_offset,
    require_rank,
    same_dtype,
    sizes,
    with_size,
)
from xpir.dialects.core.types import (
    ANY,
    DYNAMIC,
    INDICES,
    NUMBERS,
    DType,
    Ints,
    Shape,
    Tensor,
    is_static,
    tensor_of,
)


class CreationOp(PdOp):
    """Its kernel is picked by the type that it makes."""

    out = result()

    def kernel_dtype(self) -> DType:
        return tensor_of(self.out).dtype


class FullOp(CreationOp):
    """A tensor filled with `value`."""

    name = "pd_op.full"
    legacy_names = ("fill_constant",)
    shape = attribute(INT_ARRAY)
    value = attribute(SCALAR)
    dtype = attribute(DTYPE, "float32")
    place = attribute(PLACE, "cpu")

    def infer(self) -> Tensor:
        return Tensor(sizes(self.shape), self.dtype)

    def fold_elements(self, depth: int) -> Numbers:
        return as_dtype((self.value,), self.dtype) * math.prod(self.shape)


class FullIntArrayOp(CreationOp):
    """A list of integers."""

    name = "pd_op.full_int_array"
    value = attribute(I64S)
    dtype = attribute(DTYPE, "int64")
    place = attribute(PLACE, "cpu")

    def infer(self) -> Tensor:
        return Tensor((len(self.value),), self.dtype)

    def fold_elements(self, depth: int) -> Numbers:
        return as_dtype(self.value, self.dtype)


class FullWithTensorOp(CreationOp):
    """A tensor whose value and shape are computed."""

    name = "pd_op.full_with_tensor"
    value = scalar_operand()
    shape = ints_operand()
    dtype = attribute(DTYPE, "float32")

    def infer(self, value: float, shape: Ints) -> Tensor:
        return Tensor(sizes(shape), self.dtype)


class FullLikeOp(CreationOp):
    """A tensor of the shape of `x`, filled with `value`."""

    name = "pd_op.full_like"
    legacy_names = ("fill_any_like", "fill_zeros_like")
    x = operand(ANY)
    value = scalar_operand()
    dtype = attribute(OPTIONAL_DTYPE, None)
    place = attribute(PLACE, "undefined")

    def infer(self, x: Tensor, value: float) -> Tensor:
        return x.with_dtype(self.dtype or x.dtype)


class AssignValueOp(CreationOp):
    """A tensor of the given values, in row-major order."""

    name = "pd_op.assign_value"
    low_kernels = frozenset()
    shape = attribute(I32S)
    dtype = attribute(DTYPE, "float32")
    values = attribute(SCALARS)
    place = attribute(PLACE, "undefined")

    def infer(self) -> Tensor:
        require(math.prod(sizes(self.shape)) == len(self.values), "'values' must fill 'shape'")
        return Tensor(self.shape, self.dtype)

    def fold_elements(self, depth: int) -> Numbers:
        return as_dtype(self.values, self.dtype)


class AssignOp(PdOp):
    """A copy of `x`."""

    name = "pd_op.assign"
    x = operand(ANY)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x

    def fold_elements(self, depth: int) -> Numbers | None:
        return constant_value(self.x, depth)


class ArangeOp(CreationOp):
    """The numbers from `start` up to, but not including, `end`."""

    name = "pd_op.arange"
    legacy_names = ("range",)
    start = scalar_operand()
    end = scalar_operand()
    step = scalar_operand()
    dtype = attribute(DTYPE, "int64")
    place = attribute(PLACE, "undefined")

    def infer(self, start: float, end: float, step: float) -> Tensor:
        require(step != 0, "'step' must not be 0")
        exact = is_static(start, end, step) and all(isinstance(n, int) for n in (start, end, step))
        return Tensor((max(0, -int((start - end) // step)) if exact else DYNAMIC,), self.dtype)


class ShareDataOp(AssignOp):
    """`x` itself, which in Paddle shares its memory."""

    name = "pd_op.share_data"


class MemcpyOp(AssignOp):
    """A copy of `x`, which Paddle puts on another device."""

    name = "pd_op.memcpy"
    dst_place_type = attribute(I32, 0)


class MemcpyD2hOp(MemcpyOp):
    """A copy of `x`, which Paddle moves from a device to the host."""

    name = "pd_op.memcpy_d2h"


class MemcpyH2dOp(MemcpyOp):
    """A copy of `x`, which Paddle moves from the host to a device."""

    name = "pd_op.memcpy_h2d"


class FillOp(PdOp):
    """A tensor of the type of `x`, filled with `value`."""

    name = "pd_op.fill"
    legacy_names = ("fill_any",)
    x = operand()
    value = scalar_operand()
    out = result()

    def infer(self, x: Tensor, value: float) -> Tensor:
        return x


class EmptyOp(CreationOp):
    """A tensor whose elements Paddle leaves unset; here they are zeros."""

    name = "pd_op.empty"
    shape = ints_operand()
    dtype = attribute(DTYPE, "float32")
    place = attribute(PLACE, "cpu")

    def infer(self, shape: Ints) -> Tensor:
        return Tensor(sizes(shape), self.dtype)


class EmptyLikeOp(CreationOp):
    """An `empty` of the shape of `x`."""

    name = "pd_op.empty_like"
    x = operand(ANY)
    dtype = attribute(OPTIONAL_DTYPE, None)
    place = attribute(PLACE, "undefined")

    def infer(self, x: Tensor) -> Tensor:
        return x.with_dtype(self.dtype or x.dtype)


def batch_sized(shape: Ints, like: Shape, input_dim_idx: int, output_dim_idx: int) -> Shape:
    require(shape and like, "neither 'shape' nor 'input' may be 0-d")
    batch = like[axis_of(input_dim_idx, len(like))]
    return sizes(with_size(shape, axis_of(output_dim_idx, len(shape)), batch))


class FullBatchSizeLikeOp(CreationOp):
    """A tensor filled with `value`, one of whose sizes is copied from `input`."""

    name = "pd_op.full_batch_size_like"
    legacy_names = ("fill_constant_batch_size_like",)
    input = operand()
    shape = attribute(I32S)
    dtype = attribute(DTYPE, "float32")
    value = attribute(SCALAR)
    input_dim_idx = attribute(I32, 0)
    output_dim_idx = attribute(I32, 0)
    place = attribute(PLACE, "cpu")

    def infer(self, input: Tensor) -> Tensor:
        shape = batch_sized(self.shape, input.shape, self.input_dim_idx, self.output_dim_idx)
        return Tensor(shape, self.dtype)


class LinspaceOp(CreationOp):
    """`number` evenly spaced values from `start` to `stop`, both included."""

    name = "pd_op.linspace"
    start = scalar_operand()
    stop = scalar_operand()
    number = scalar_operand()
    dtype = attribute(DTYPE, "float32")
    place = attribute(PLACE, "undefined")

    def infer(self, start: float, stop: float, number: int) -> Tensor:
        return Tensor(counts(number), self.dtype)


class LogspaceOp(CreationOp):
    """`base` to the power of `num` evenly spaced values from `start` to `stop`."""

    name = "pd_op.logspace"
    start = scalar_operand()
    stop = scalar_operand()
    num = scalar_operand()
    base = scalar_operand()
    dtype = attribute(DTYPE, "float32")
    place = attribute(PLACE, "undefined")

    def infer(self, start: float, stop: float, num: int, base: float) -> Tensor:
        return Tensor(counts(num), self.dtype)


def counts(*numbers: float) -> Shape:
    """Sizes from scalar operands, which Paddle may hold as floats."""
    require(all(map(math.isfinite, numbers)), "sizes must be finite")
    return sizes(int(number) if is_static(number) else DYNAMIC for number in numbers)


class EyeOp(CreationOp):
    """A matrix with ones on its diagonal. It is square if `num_columns` is -1."""

    name = "pd_op.eye"
    num_rows = scalar_operand()
    num_columns = scalar_operand()
    dtype = attribute(DTYPE, "float32")
    place = attribute(PLACE, "undefined")

    def infer(self, num_rows: int, num_columns: int) -> Tensor:
        return Tensor(counts(num_rows, num_rows if num_columns == -1 else num_columns), self.dtype)


class OneHotOp(PdOp):
    """For each index in `x`, a row of `num_classes` zeros with a one at that index."""

    name = "pd_op.one_hot"
    legacy_names = ("one_hot_v2",)
    x = operand(INDICES)
    num_classes = scalar_operand()
    out = result()

    def infer(self, x: Tensor, num_classes: int) -> Tensor:
        return Tensor((*x.shape, *counts(num_classes)), "float32")


class SequenceMaskOp(PdOp):
    """For each length in `x`, a row of `max_len` that starts with so many ones; -1 fits all."""

    name = "pd_op.sequence_mask"
    low_kernels = frozenset()
    x = operand(NUMBERS)
    max_len = scalar_operand()
    out_dtype = attribute(DTYPE, "int64")
    y = result()

    def infer(self, x: Tensor, max_len: int) -> Tensor:
        return Tensor((*x.shape, *counts(DYNAMIC if max_len < 0 else max_len)), self.out_dtype)


class MeshgridOp(PdOp):
    """Each of the vectors, repeated along the axes of the others."""

    name = "pd_op.meshgrid"
    inputs = vector_operand()
    out = result()

    def infer(self, inputs: list[Tensor]) -> list[Tensor]:
        for vector in inputs:
            require_rank(vector, 0, 1, name="inputs")
        shape = tuple(math.prod(vector.shape) for vector in inputs)
        return [Tensor(shape, same_dtype(*inputs))] * len(inputs)


class TriangleOp(PdOp):
    legacy_names = ("tril_triu",)
    x = operand(ANY)
    diagonal = attribute(I32, 0)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank >= 2, "'x' must have rank 2 or more")
        return x


class TrilOp(TriangleOp):
    """`x` with zeros above the given diagonal of its last two axes."""

    name = "pd_op.tril"


class TriuOp(TriangleOp):
    """`x` with zeros below the given diagonal of its last two axes."""

    name = "pd_op.triu"


def diagonal_size(rows: int, columns: int, offset: int) -> int:
    if not is_static(rows, columns):
        return DYNAMIC
    return max(0, min(rows + min(offset, 0), columns - max(offset, 0)))


class DiagOp(PdOp):
    """A matrix with the vector `x` on a diagonal, or that diagonal of the matrix `x`."""

    name = "pd_op.diag"
    legacy_names = ("diag_v2",)
    x = operand()
    offset = attribute(I32, 0)
    padding_value = attribute(F32, 0.0)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require_offset(self.offset)
        require_rank(x, 0, 1, 2)
        if x.rank == 2:
            return x.with_shape([diagonal_size(x.shape[0], x.shape[1], self.offset)])
        return x.with_shape([math.prod(x.shape) + abs(self.offset)] * 2)


class DiagEmbedOp(PdOp):
    """Matrices on the axes `dim1` and `dim2`, with the last axis of `input` on a diagonal."""

    name = "pd_op.diag_embed"
    input = operand()
    offset = attribute(I32, 0)
    dim1 = attribute(I32, -2)
    dim2 = attribute(I32, -1)
    out = result()

    def infer(self, input: Tensor) -> Tensor:
        require(input.rank, "'input' must not be 0-d")
        axes = {axis_of(dim, input.rank + 1) for dim in (self.dim1, self.dim2)}
        require(len(axes) == 2, "'dim1' and 'dim2' must differ")
        side, batch = input.shape[-1] + abs(self.offset), iter(input.shape)
        return input.with_shape(side if i in axes else next(batch) for i in range(input.rank + 1))


def _lower_triangle_size(rows: int, columns: int, offset: int) -> int:
    sizes((rows, columns))
    return sum(min(max(row + offset + 1, 0), columns) for row in range(rows))


class TrilIndicesOp(CreationOp):
    """The rows and the columns of the elements that `tril` keeps."""

    name = "pd_op.tril_indices"
    rows = attribute(I32)
    cols = attribute(I32)
    offset = attribute(I32, 0)
    dtype = attribute(DTYPE, "int64")
    place = attribute(PLACE, "undefined")

    def infer(self) -> Tensor:
        return Tensor((2, _lower_triangle_size(self.rows, self.cols, self.offset)), self.dtype)


class TriuIndicesOp(CreationOp):
    """The rows and the columns of the elements that `triu` keeps."""

    name = "pd_op.triu_indices"
    row = attribute(I32)
    col = attribute(I32)
    offset = attribute(I32, 0)
    dtype = attribute(DTYPE, "int64")
    place = attribute(PLACE, "undefined")

    def infer(self) -> Tensor:
        return Tensor((2, _lower_triangle_size(self.col, self.row, -self.offset)), self.dtype)
