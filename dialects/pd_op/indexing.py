"""Ops that pick elements by position."""

import math

from xpir.dialects.core.attributes import BOOL, I32, I32S, I64, I64S
from xpir.dialects.core.fields import (
    attribute,
    ints_operand,
    operand,
    result,
    scalar_operand,
    vector_operand,
)
from xpir.dialects.core.op import Numbers, PdOp, UnknownRank, constant_value, require
from xpir.dialects.core.shapes import (
    axes_of,
    axis_of,
    broadcast,
    require_offset,
    require_rank,
    same_dtype,
    same_shape,
    sizes,
    with_size,
)
from xpir.dialects.core.types import (
    ANY,
    BOOLS,
    DYNAMIC,
    FLOATS,
    INDICES,
    INTEGERS,
    DType,
    Ints,
    Shape,
    Tensor,
    is_static,
    tensor_of,
)
from xpir.dialects.pd_op.creation import diagonal_size


def decreased(shape: Shape, axes: Ints) -> Shape:
    """`shape` without the axes that were indexed by a single position."""
    axes = axes_of(axes, len(shape))
    require(all(shape[axis] in (1, DYNAMIC) for axis in axes), "a dropped axis must have size 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def slice_bounds(axis: int, start: int, end: int, decrease_axis: Ints) -> slice:
    """Paddle spells `x[-1]` as the range from -1 to 0."""
    return slice(start, None if (start, end) == (-1, 0) and axis in decrease_axis else end)


class SliceOp(PdOp):
    """`input[starts:ends]` along `axes`; the axes in `decrease_axis` are then dropped."""

    name = "pd_op.slice"
    input = operand(ANY)
    starts = ints_operand()
    ends = ints_operand()
    axes = attribute(I64S)
    infer_flags = attribute(I64S, ())
    decrease_axis = attribute(I64S, ())
    out = result()

    def infer(self, input: Tensor, starts: Ints, ends: Ints) -> Tensor:
        require(input.rank, "'input' must not be 0-d")
        require(len(starts) == len(ends) == len(self.axes), "each axis needs a start and an end")
        shape = list(input.shape)
        for axis, start, end in zip(axes_of(self.axes, input.rank), starts, ends, strict=True):
            if is_static(shape[axis], start, end):
                shape[axis] = len(
                    range(shape[axis])[slice_bounds(axis, start, end, self.decrease_axis)]
                )
            else:
                shape[axis] = DYNAMIC
        return input.with_shape(decreased(tuple(shape), self.decrease_axis))

    def fold_elements(self, depth: int) -> Numbers | None:
        numbers, starts, ends = (constant_value(value, depth) for value in self.operands)
        if (
            numbers
            and starts
            and ends
            and tensor_of(self.input).rank == 1
            and is_static(*starts, *ends)
        ):
            return numbers[slice_bounds(0, starts[0], ends[0], self.decrease_axis)]
        return None


def sliced(shape: Shape, axes: Ints, starts: Ints, ends: Ints, strides: Ints) -> Shape:
    """The shape that Python's slices leave."""
    counts = {len(axes), len(starts), len(ends), len(strides)}
    require(len(counts) == 1, "each axis needs a start, an end and a stride")
    require(0 not in strides, "a stride must not be 0")
    require(shape or not axes, "a 0-d tensor has no axis to slice")
    for axis, *bounds in zip(axes_of(axes, len(shape)), starts, ends, strides, strict=True):
        static = is_static(shape[axis], *bounds)
        shape = with_size(
            shape, axis, len(range(shape[axis])[slice(*bounds)]) if static else DYNAMIC
        )
    return shape


class StridedSliceOp(PdOp):
    """`x[starts:ends:strides]` along `axes`."""

    name = "pd_op.strided_slice"
    x = operand(ANY)
    starts = ints_operand()
    ends = ints_operand()
    strides = ints_operand()
    axes = attribute(I32S)
    out = result()

    def infer(self, x: Tensor, starts: Ints, ends: Ints, strides: Ints) -> Tensor:
        return x.with_shape(sliced(x.shape, self.axes, starts, ends, strides))


def cropped(shape: Shape, target: Ints, offsets: Ints) -> Shape:
    require(len(target) == len(offsets) == len(shape), "each axis needs a size and an offset")
    room = [size - offset for size, offset in zip(shape, sizes(offsets), strict=True)]
    target = sizes(rest if size == -1 else size for size, rest in zip(target, room, strict=True))
    fits = all(
        size <= rest for size, rest in zip(target, room, strict=True) if is_static(size, rest)
    )
    require(fits, "the box must lie inside 'x'")
    return target


class CropOp(PdOp):
    """The box of `x` that starts at `offsets`. A size of -1 reaches the end."""

    name = "pd_op.crop"
    legacy_names = ("crop_tensor",)
    x = operand()
    shape = ints_operand()
    offsets = ints_operand()
    out = result()

    def infer(self, x: Tensor, shape: Ints, offsets: Ints) -> Tensor:
        return x.with_shape(cropped(x.shape, shape, offsets))


class DiagonalOp(PdOp):
    """A diagonal of the matrices on `axis1` and `axis2`, as the last axis."""

    name = "pd_op.diagonal"
    x = operand(ANY)
    offset = attribute(I32, 0)
    axis1 = attribute(I32, 0)
    axis2 = attribute(I32, 1)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require_offset(self.offset)
        rows, columns = axes_of((self.axis1, self.axis2), x.rank)
        require(rows != columns, "'axis1' and 'axis2' must differ")
        batch = (size for axis, size in enumerate(x.shape) if axis not in (rows, columns))
        return x.with_shape((*batch, diagonal_size(x.shape[rows], x.shape[columns], self.offset)))


def index_shape(index: Tensor) -> Shape:
    """A column of indices counts as a vector."""
    flat = index.rank < 2 or index.shape[1:] in ((1,), (DYNAMIC,))
    require(flat, "'index' must be a number, a vector or a column")
    return index.shape[:1]


class GatherOp(PdOp):
    """The slices of `x` along `axis` that `index` names. A 0-d index drops the axis."""

    name = "pd_op.gather"
    x = operand(ANY)
    index = operand(INDICES)
    axis = scalar_operand()
    out = result()

    def infer(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        require(x.rank, "'x' must not be 0-d")
        picked, axis = index_shape(index), axis_of(axis, x.rank)
        if not is_static(axis):
            return x.with_shape([DYNAMIC] * (x.rank - 1 + len(picked)))
        return x.with_shape((*x.shape[:axis], *picked, *x.shape[axis + 1 :]))

    def fold_elements(self, depth: int) -> Numbers | None:
        numbers, index = constant_value(self.x, depth), constant_value(self.index, depth)
        if not numbers or not index or tensor_of(self.x).rank != 1:
            return None
        return tuple(numbers[i] if 0 <= i < len(numbers) else DYNAMIC for i in index)


class IndexSelectOp(PdOp):
    """The slices of `x` along `axis` that `index` names."""

    name = "pd_op.index_select"
    x = operand(ANY)
    index = operand(INDICES)
    axis = attribute(I32, 0)
    out = result()

    def infer(self, x: Tensor, index: Tensor) -> Tensor:
        require(x.rank, "'x' must not be 0-d")
        count = math.prod(index_shape(index))
        return x.with_shape(with_size(x.shape, axis_of(self.axis, x.rank), count))


def gathered(x: Tensor, index: Tensor) -> Shape:
    """The shape of the slices of `x` at the coordinates along the last axis of `index`."""
    require(index.rank, "'index' must not be 0-d")
    if not is_static(depth := index.shape[-1]):
        raise UnknownRank("the last size of 'index' is dynamic; state the result type")
    require(depth <= x.rank, "'index' has more coordinates than 'x' has axes")
    return (*index.shape[:-1], *x.shape[depth:])


class GatherNdOp(PdOp):
    """The slices of `x` at the coordinates that lie along the last axis of `index`."""

    name = "pd_op.gather_nd"
    x = operand()
    index = operand(INDICES)
    out = result()

    def infer(self, x: Tensor, index: Tensor) -> Tensor:
        return x.with_shape(gathered(x, index))


class IndexSampleOp(PdOp):
    """From each row of `x`, the elements that the same row of `index` names."""

    name = "pd_op.index_sample"
    x = operand()
    index = operand(INDICES)
    out = result()

    def infer(self, x: Tensor, index: Tensor) -> Tensor:
        require(x.rank == index.rank == 2, "the operands must be matrices")
        rows = same_shape(x.shape[:1], index.shape[:1], rule="the operands need equally many rows")
        return x.with_shape((*rows, index.shape[1]))


class TakeAlongAxisOp(PdOp):
    """For each position of `indices`, the element of `arr` there, but at that index on `axis`."""

    name = "pd_op.take_along_axis"
    arr = operand()
    indices = operand(INDICES)
    axis = attribute(I32)
    out = result()

    def infer(self, arr: Tensor, indices: Tensor) -> Tensor:
        require(arr.rank == indices.rank, "the operands must have one rank")
        axis_of(self.axis, arr.rank)
        return arr.with_shape(indices.shape)


class MaskedSelectOp(PdOp):
    """The elements of `x` where `mask` is true, as a vector."""

    name = "pd_op.masked_select"
    x = operand()
    mask = operand(BOOLS)
    out = result()

    def infer(self, x: Tensor, mask: Tensor) -> Tensor:
        broadcast(x.shape, mask.shape)
        return x.with_shape([DYNAMIC])


class MultiplexOp(PdOp):
    """Row `i` of the result is row `i` of `inputs[index[i]]`."""

    name = "pd_op.multiplex"
    inputs = vector_operand()
    index = operand(INDICES)
    out = result()

    def infer(self, inputs: list[Tensor], index: Tensor) -> Tensor:
        require(inputs and inputs[0].rank and index.rank, "it needs tensors of rank 1 or more")
        shape = same_shape(*(x.shape for x in inputs))
        return Tensor((*index_shape(index), *shape[1:]), same_dtype(*inputs))


class GatherTreeOp(PdOp):
    """The sequences of a beam search, traced back from the last step through `parents`."""

    name = "pd_op.gather_tree"
    ids = operand(INDICES)
    parents = operand(INDICES)
    out = result()

    def infer(self, ids: Tensor, parents: Tensor) -> Tensor:
        require_rank(ids, 3, name="ids")
        return ids.with_shape(same_shape(ids.shape, parents.shape))


class ShardIndexOp(PdOp):
    """Each index as an offset into shard `shard_id`, or `ignore_value` if it lies in another."""

    name = "pd_op.shard_index"
    input = operand(INDICES)
    index_num = attribute(I32)
    nshards = attribute(I32)
    shard_id = attribute(I32)
    ignore_value = attribute(I32, -1)
    out = result()

    def infer(self, input: Tensor) -> Tensor:
        require(self.index_num > 0, "'index_num' must be positive")
        require(0 <= self.shard_id < self.nshards, "'shard_id' must name one of the shards")
        return input


class EmbeddingOp(PdOp):
    """The rows of `weight` that `x` names, and zeros for `padding_idx`."""

    name = "pd_op.embedding"
    legacy_names = ("lookup_table_v2", "lookup_table")
    x = operand(INTEGERS)
    weight = operand(FLOATS)
    padding_idx = attribute(I64, -1)
    sparse = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, weight: Tensor) -> Tensor:
        require_rank(weight, 2, name="weight")
        return weight.with_shape((*x.shape, weight.shape[1]))

    def kernel_dtype(self) -> DType:
        return tensor_of(self.weight).dtype
