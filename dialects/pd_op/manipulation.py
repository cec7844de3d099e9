"""Ops that measure, reshape, join and split tensors."""

import math

from xpir.dialects.core.attributes import I32, I32S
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
    require_static,
    same_dtype,
    same_shape,
    sizes,
    with_size,
)
from xpir.dialects.core.types import (
    ANY,
    DYNAMIC,
    Ints,
    InvalidOp,
    Shape,
    Tensor,
    is_static,
    repeated,
    tensor_of,
)


class ShapeOp(PdOp):
    """The sizes of a tensor, as int32."""

    name = "pd_op.shape"
    input = operand(ANY)
    out = result()

    def infer(self, input: Tensor) -> Tensor:
        return Tensor((input.rank,), "int32")

    def fold_elements(self, depth: int) -> Numbers:
        return tensor_of(self.input).shape


class Shape64Op(ShapeOp):
    """The sizes of a tensor, as int64."""

    name = "pd_op.shape64"

    def infer(self, input: Tensor) -> Tensor:
        return Tensor((input.rank,), "int64")


class NumelOp(PdOp):
    """The number of elements of `x`."""

    name = "pd_op.numel"
    legacy_names = ("size",)
    x = operand(ANY)
    size = result()

    def infer(self, x: Tensor) -> Tensor:
        return Tensor((), "int64")

    def fold_elements(self, depth: int) -> Numbers:
        return (math.prod(tensor_of(self.x).shape),)


class IsEmptyOp(PdOp):
    """Whether `x` has no elements."""

    name = "pd_op.is_empty"
    x = operand(ANY)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return Tensor((), "bool")


class ReshapingOp(PdOp):
    """The result has the elements of `x`, in the same order."""

    x = operand(ANY)
    out = result()

    def fold_elements(self, depth: int) -> Numbers | None:
        return constant_value(self.x, depth)


def reshaped(shape: Shape, target: Ints) -> Shape:
    """A 0 in `target` keeps that axis's size, and one -1 takes what is left."""
    require(target.count(-1) <= 1, "'shape' may hold -1 once")
    copies = 0 not in shape or -1 in target  # an empty tensor takes a 0 at its word
    copied = {axis for axis, size in enumerate(target) if size == 0 and copies}
    require(all(axis < len(shape) for axis in copied), "a 0 in 'shape' needs an axis to copy")
    total = math.prod(size for axis, size in enumerate(shape) if axis not in copied)
    stated = math.prod(sizes(n for axis, n in enumerate(target) if n != -1 and axis not in copied))
    rest = total // stated if stated else 0
    if is_static(total, stated) and (rest * stated if -1 in target else stated) != total:
        raise InvalidOp(f"the elements do not fill the shape {list(target)}")
    return tuple(
        shape[axis] if axis in copied else rest if size == -1 else size
        for axis, size in enumerate(target)
    )


class ReshapeOp(ReshapingOp):
    """`x` in another shape. A size of 0 is copied from `x`, and one -1 takes what is left."""

    name = "pd_op.reshape"
    legacy_names = ("reshape2",)
    shape = ints_operand()

    def infer(self, x: Tensor, shape: Ints) -> Tensor:
        return x.with_shape(reshaped(x.shape, shape))


def flattened(shape: Shape, start_axis: int, stop_axis: int) -> Shape:
    start, stop = axes_of((start_axis, stop_axis), len(shape))
    require(start <= stop, "'start_axis' must not come after 'stop_axis'")
    return (*shape[:start], math.prod(shape[start : stop + 1]), *shape[stop + 1 :])


class FlattenOp(ReshapingOp):
    """Merges the axes from `start_axis` to `stop_axis`."""

    name = "pd_op.flatten"
    legacy_names = ("flatten_contiguous_range", "flatten2")
    start_axis = attribute(I32, 1)
    stop_axis = attribute(I32, 1)

    def infer(self, x: Tensor) -> Tensor:
        return x.with_shape(flattened(x.shape, self.start_axis, self.stop_axis))


def squeezed(shape: Shape, axes: Ints) -> Shape:
    """Like Paddle, takes a dynamic size to be 1 where its axis is named, and not otherwise."""
    if not axes:
        return tuple(size for size in shape if size != 1)
    require_static(*axes, name="axis")
    axes = axes_of(axes, len(shape))
    return tuple(n for axis, n in enumerate(shape) if axis not in axes or n not in (1, DYNAMIC))


class SqueezeOp(ReshapingOp):
    """Drops those of the given axes, or of all axes, that have size 1."""

    name = "pd_op.squeeze"
    legacy_names = ("squeeze2",)
    axis = ints_operand()

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        return x.with_shape(squeezed(x.shape, axis))


def unsqueezed(shape: Shape, axes: Ints) -> Shape:
    if not is_static(*axes):
        return (DYNAMIC,) * (len(shape) + len(axes))
    is_new = [False] * len(shape)
    for axis in axes:
        is_new.insert(axis_of(axis, len(is_new) + 1), True)
    old = iter(shape)
    return tuple(1 if new else next(old) for new in is_new)


class UnsqueezeOp(ReshapingOp):
    """Inserts axes of size 1, one after another."""

    name = "pd_op.unsqueeze"
    legacy_names = ("unsqueeze2",)
    axis = ints_operand()

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        return x.with_shape(unsqueezed(x.shape, axis))


class TransposeOp(PdOp):
    """Axis `i` of the result is axis `perm[i]` of `x`."""

    name = "pd_op.transpose"
    legacy_names = ("transpose2",)
    x = operand(ANY)
    perm = attribute(I32S)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        perm = axes_of(self.perm, x.rank)
        require(sorted(perm) == list(range(x.rank)), "'perm' must name each axis once")
        return x.with_shape(x.shape[axis] for axis in perm)


class JoiningOp(PdOp):
    x = vector_operand(ANY)
    out = result()

    def fold_elements(self, depth: int) -> Numbers | None:
        return constant_value(self.x, depth) if tensor_of(self.out).rank == 1 else None


class ConcatOp(JoiningOp):
    """Joins tensors along an axis that they have."""

    name = "pd_op.concat"
    axis = scalar_operand()

    def infer(self, x: list[Tensor], axis: int) -> Tensor:
        require(x and all(part.rank for part in x), "it needs tensors of rank 1 or more")
        require(len({part.rank for part in x}) == 1, "the operands must have one rank")
        axis = axis_of(axis, x[0].rank)
        others = (with_size(part.shape, axis, DYNAMIC) for part in x)
        shape = same_shape(*others, rule="the operands may differ only along 'axis'")
        total = sum(part.shape[axis] for part in x) if is_static(axis) else DYNAMIC
        return Tensor(with_size(shape, axis, total), same_dtype(*x))


class StackOp(JoiningOp):
    """Joins tensors along a new axis."""

    name = "pd_op.stack"
    axis = attribute(I32, 0)

    def infer(self, x: list[Tensor]) -> Tensor:
        require(x, "it needs a tensor")
        shape = same_shape(*(part.shape for part in x))
        axis = axis_of(self.axis, len(shape) + 1)
        return Tensor((*shape[:axis], len(x), *shape[axis:]), same_dtype(*x))


def section_sizes(total: int, sections: Ints) -> Shape:
    require(sections.count(-1) <= 1, "'sections' may hold -1 once")
    rest = total - sum(sizes(size for size in sections if size != -1))
    fits = not is_static(rest) or (rest >= 0 if -1 in sections else rest == 0)
    require(fits, "'sections' must add up to the size of the axis")
    return tuple(rest if size == -1 else size for size in sections)


class SplitOp(PdOp):
    """Cuts `x` into parts of the given sizes. One size of -1 takes what is left."""

    name = "pd_op.split"
    x = operand(ANY)
    sections = ints_operand()
    axis = scalar_operand()
    out = result()

    def infer(self, x: Tensor, sections: Ints, axis: int) -> list[Tensor]:
        axis, total = _cut_axis(x, axis)
        return [x.with_shape(with_size(x.shape, axis, n)) for n in section_sizes(total, sections)]


class SplitWithNumOp(PdOp):
    """Cuts `x` into `num` equal parts."""

    name = "pd_op.split_with_num"
    legacy_names = ("split",)
    x = operand(ANY)
    axis = scalar_operand()
    num = attribute(I32)
    out = result()

    def infer(self, x: Tensor, axis: int) -> list[Tensor]:
        axis, total = _cut_axis(x, axis)
        divides = self.num > 0 and (not is_static(total) or total % self.num == 0)
        require(divides, "'num' must divide the size of the axis")
        return repeated(x.with_shape(with_size(x.shape, axis, total // self.num)), self.num)


class UnbindOp(PdOp):
    """The slices of `input` along an axis, each without that axis."""

    name = "pd_op.unbind"
    input = operand(ANY)
    axis = attribute(I32, 0)
    out = result()

    def infer(self, input: Tensor) -> list[Tensor]:
        axis, total = _cut_axis(input, self.axis)
        if not is_static(total):
            raise UnknownRank("the size of the axis is dynamic; state the result type")
        return repeated(input.with_shape(input.shape[:axis] + input.shape[axis + 1 :]), total)


class UnstackOp(PdOp):
    """The `num` slices of `x` along an axis, each without that axis."""

    name = "pd_op.unstack"
    x = operand(ANY)
    axis = attribute(I32, 0)
    num = attribute(I32)
    out = result()

    def infer(self, x: Tensor) -> list[Tensor]:
        axis, total = _cut_axis(x, self.axis)
        require(total in (self.num, DYNAMIC), "'num' must be the size of the axis")
        return repeated(x.with_shape(x.shape[:axis] + x.shape[axis + 1 :]), self.num)


def _cut_axis(x: Tensor, axis: int) -> tuple[int, int]:
    require(x.rank, "'x' must not be 0-d")
    axis = axis_of(axis, x.rank)
    return axis, x.shape[axis] if is_static(axis) else DYNAMIC
