"""Ops that pick elements by position."""

from xpir.dialects.attributes import BOOL, I64, I64S
from xpir.dialects.base import Numbers, PdOp, numbers_of, require
from xpir.dialects.fields import attribute, ints_operand, operand, result
from xpir.dialects.rules import axes_of, require_rank
from xpir.dialects.types import (
    DYNAMIC,
    FLOATS,
    INTEGERS,
    DType,
    Ints,
    Shape,
    Tensor,
    known,
    tensor_of,
)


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
    input = operand()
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
            if known(shape[axis], start, end):
                shape[axis] = len(
                    range(shape[axis])[slice_bounds(axis, start, end, self.decrease_axis)]
                )
            else:
                shape[axis] = DYNAMIC
        return input.with_shape(decreased(tuple(shape), self.decrease_axis))

    def fold_numbers(self, depth: int) -> Numbers | None:
        numbers, starts, ends = (numbers_of(value, depth) for value in self.operands)
        if (
            numbers
            and starts
            and ends
            and tensor_of(self.input).rank == 1
            and known(*starts, *ends)
        ):
            return numbers[slice_bounds(0, starts[0], ends[0], self.decrease_axis)]
        return None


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
