"""Checks and shape arithmetic that many ops' `infer` methods share."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest

from xpir.dialects.core.op import UnknownRank, require
from xpir.dialects.core.types import (
    DYNAMIC,
    DType,
    Ints,
    InvalidOp,
    Shape,
    Tensor,
    compatible_shapes,
    is_static,
)


def same_dtype(*tensors: Tensor | None) -> DType:
    dtypes = {tensor.dtype for tensor in tensors if tensor}
    require(len(dtypes) == 1, "the operands must have one element type")
    return dtypes.pop()


def same_shape(*shapes: Shape, rule: str = "the operands must have one shape") -> Shape:
    """The shape that all of `shapes` must turn out to be."""
    merged = shapes[0]
    for shape in shapes[1:]:
        require(compatible_shapes(merged, shape), rule)
        merged = tuple(a if is_static(a) else b for a, b in zip(merged, shape, strict=True))
    return merged


def broadcast(*shapes: Shape) -> Shape:
    return _broadcast(*map(tuple, shapes))


@lru_cache(maxsize=1024)
def _broadcast(*shapes: Shape) -> Shape:
    def size(sizes: Iterable[int]) -> int:
        candidates = set(sizes) - {1}
        static = candidates - {DYNAMIC}
        require(len(static) <= 1, "the shapes do not broadcast")
        return next(iter(static or candidates), 1)

    return tuple(map(size, zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)))[::-1]


def axis_of(axis: float, rank: int) -> int:
    """A possibly negative axis, counted from the front. A 0-d tensor takes 0 and -1."""
    if not is_static(axis):
        return DYNAMIC
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise InvalidOp(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % max(rank, 1)


def axes_of(axes: Iterable[int], rank: int) -> Ints:
    return tuple(axis_of(axis, rank) for axis in axes)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    """`shape` with another size on one axis, which may not be known."""
    if not is_static(axis):
        return (DYNAMIC,) * len(shape)
    return (*shape[:axis], size, *shape[axis + 1 :])


def sizes(shape: Iterable[int]) -> Shape:
    """A shape that came from attributes or operands, and so may hold anything."""
    shape = tuple(shape)
    require(all(size >= 0 for size in shape if is_static(size)), "sizes must not be negative")
    return shape


def quotient(size: int, divisor: int, rule: str) -> int:
    """A size split into equal parts."""
    require(divisor > 0 and (not is_static(size) or size % divisor == 0), rule)
    return size // divisor


def require_rank(tensor: Tensor, *ranks: int, name: str = "x") -> None:
    if tensor.rank not in ranks:
        raise InvalidOp(f"'{name}' must have rank {' or '.join(map(str, ranks))}")


def require_static(*numbers: float, name: str) -> None:
    """For operands whose values decide a result's rank."""
    if not is_static(*numbers):
        raise UnknownRank(f"'{name}' is not a constant; state the result type")


def channels_last(data_format: str) -> bool:
    return data_format.endswith("C") and data_format != "NC"


def image_layout(data_format: str) -> str:
    """The same order of axes by its name for images, which is all that some kernels know."""
    return "NHWC" if channels_last(data_format) else "NCHW"


def split_image(shape: Shape, data_format: str) -> tuple[int, int, Shape]:
    """The batch size, the channel count and the spatial sizes."""
    if channels_last(data_format):
        return shape[0], shape[-1], shape[1:-1]
    return shape[0], shape[1], shape[2:]


def join_image(batch: int, channels: int, spatial: Iterable[int], data_format: str) -> Shape:
    if channels_last(data_format):
        return (batch, *spatial, channels)
    return (batch, channels, *spatial)


def require_offset(offset: int) -> None:
    """Of a diagonal. numpy negates it as an int32, and reads out of bounds if that overflows."""
    if offset == -(2**31):
        raise InvalidOp("'offset' is out of range")
