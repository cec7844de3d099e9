"""Ops that repeat the elements of a tensor, or reorder them along its axes."""

import math

from xpir.dialects.core.attributes import I32, I32S, I64, I64S
from xpir.dialects.core.fields import (
    attribute,
    ints_operand,
    operand,
    optional,
    result,
    vector_operand,
)
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import (
    axes_of,
    axis_of,
    broadcast,
    require_rank,
    same_dtype,
    sizes,
    with_size,
)
from xpir.dialects.core.types import ANY, DYNAMIC, INDICES, Ints, InvalidOp, Shape, Tensor


def with_rank(shape: Shape, rank: int) -> Shape:
    """`shape` with as many leading ones as it takes to reach `rank`."""
    return (1,) * (rank - len(shape)) + shape


def expanded(shape: Shape, target: Ints) -> Shape:
    def size(old: int, new: int) -> int:
        if new == -1 or (old not in (1, DYNAMIC) and new in (old, DYNAMIC)):
            return old
        if old not in (1, DYNAMIC):
            raise InvalidOp(f"it cannot be broadcast to {list(target)}")
        return new

    require(len(target) >= len(shape), "the new shape must not have fewer axes")
    return sizes(map(size, with_rank(shape, len(target)), target))


class ExpandOp(PdOp):
    """`x` broadcast to `shape`. A size of -1 is kept from `x`."""

    name = "pd_op.expand"
    legacy_names = ("expand_v2",)
    x = operand(ANY)
    shape = ints_operand()
    out = result()

    def infer(self, x: Tensor, shape: Ints) -> Tensor:
        return x.with_shape(expanded(x.shape, shape))


class ExpandAsOp(PdOp):
    """`x` broadcast to the shape of `y`, or without `y` to `target_shape`."""

    name = "pd_op.expand_as"
    legacy_names = ("expand_as_v2",)
    x = operand()
    y = optional(operand())
    target_shape = attribute(I64S, ())
    out = result()

    def infer(self, x: Tensor, y: Tensor | None) -> Tensor:
        return x.with_shape(expanded(x.shape, y.shape if y else self.target_shape))


class BroadcastTensorsOp(PdOp):
    """The tensors, broadcast to one shape."""

    name = "pd_op.broadcast_tensors"
    input = vector_operand()
    out = result()

    def infer(self, input: list[Tensor]) -> list[Tensor]:
        return [Tensor(broadcast(*(x.shape for x in input)), same_dtype(*input))] * len(input)


class TileOp(PdOp):
    """Copies of `x` side by side, `repeat_times` along each of the last axes."""

    name = "pd_op.tile"
    x = operand(ANY)
    repeat_times = ints_operand()
    out = result()

    def infer(self, x: Tensor, repeat_times: Ints) -> Tensor:
        shape, times = with_rank(x.shape, len(repeat_times)), with_rank(sizes(repeat_times), x.rank)
        return x.with_shape(map(math.prod, zip(shape, times, strict=True)))


class RepeatInterleaveOp(PdOp):
    """Each slice of `x` along `axis`, `repeats` times in a row."""

    name = "pd_op.repeat_interleave"
    x = operand()
    repeats = attribute(I32)
    axis = attribute(I32, 0)
    output_size = attribute(I64, -1)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank, "'x' must not be 0-d")
        require(self.repeats >= 0, "'repeats' must not be negative")
        axis = axis_of(self.axis, x.rank)
        return x.with_shape(with_size(x.shape, axis, x.shape[axis] * self.repeats))


class RepeatInterleaveWithTensorIndexOp(PdOp):
    """Slice `i` of `x` along `axis`, `repeats[i]` times in a row."""

    name = "pd_op.repeat_interleave_with_tensor_index"
    legacy_names = ("repeat_interleave",)
    x = operand()
    repeats = operand(INDICES)
    axis = attribute(I32, 0)
    output_size = attribute(I64, -1)
    out = result()

    def infer(self, x: Tensor, repeats: Tensor) -> Tensor:
        require(x.rank, "'x' must not be 0-d")
        require_rank(repeats, 0, 1, name="repeats")
        return x.with_shape(with_size(x.shape, axis_of(self.axis, x.rank), DYNAMIC))


class FlipOp(PdOp):
    """`x` in reverse order along the given axes."""

    name = "pd_op.flip"
    x = operand(ANY)
    axis = attribute(I32S)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        axes_of(self.axis, x.rank)
        return x


class ReverseOp(PdOp):
    """A `flip` whose axes may be computed."""

    name = "pd_op.reverse"
    x = operand()
    axis = ints_operand()
    out = result()

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        axes_of(axis, x.rank)
        return x


class RollOp(PdOp):
    """`x` rotated by `shifts` along the given axes, or without axes as one flat vector."""

    name = "pd_op.roll"
    x = operand(ANY)
    shifts = ints_operand()
    axis = attribute(I64S, ())
    out = result()

    def infer(self, x: Tensor, shifts: Ints) -> Tensor:
        require(len(shifts) == max(len(axes_of(self.axis, x.rank)), 1), "each axis needs a shift")
        return x
