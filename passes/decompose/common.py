"""Formulas that the decompositions of several families share."""

from collections.abc import Sequence
from functools import reduce

from xpir.dialects.core.expression import Expr, Operand, Size
from xpir.dialects.core.shapes import axes_of, channels_last
from xpir.dialects.core.types import COMPLEX, INEXACT, Ints


def floating(x: Expr) -> Expr:
    return x if x.dtype in INEXACT else x.astype("float32")


def affine(x: Expr, factor: float, shift: float) -> Expr:
    """`x * factor + shift`, as one op where the float32 numbers of `scale` are precise enough."""
    return x * factor + shift if x.dtype == "float64" else x.scale(factor, bias=shift)


def plus(x: Expr, other: Expr | None) -> Expr:
    return x if other is None else x + other


def log1p_exp(x: Expr) -> Expr:
    """`log(1 + exp(x))` without overflow. With `abs` for the `where`, its slope at 0 would be 0."""
    return x.relu() + (x > 0).where(-x, x).exp().log1p()


def round_away(x: Expr) -> Expr:
    """Rounds halves away from zero. Adding a half would itself round, just below one."""
    size = x.abs()
    return x.sign() * ((size * 2).floor() - size.floor())


def as_count(number: Operand) -> Size:
    """A size from a scalar operand, which Paddle may hold as a float."""
    return number.astype("int64") if isinstance(number, Expr) else int(number)


def shape_of(x: Expr) -> Ints | Expr:
    return x.shape64() if -1 in x.shape else x.shape


def broadcast_sizes(*tensors: Expr) -> list[Size]:
    sizes: list[Size] = []
    for axis in range(-max(x.rank for x in tensors), 0):
        candidates = [x.size(axis) for x in tensors if x.rank >= -axis and x.shape[axis] != 1]
        computed = [size for size in candidates if isinstance(size, Expr)]
        if computed and len(computed) == len(candidates):
            sizes.append(reduce(lambda a, b: a.equal(1).where(b, a), computed))
        else:
            sizes.append(next((size for size in candidates if isinstance(size, int)), 1))
    return sizes


def channel_axis(x: Expr, data_format: str) -> int:
    return x.rank - 1 if channels_last(data_format) else 1


def per_channel(values: Expr, x: Expr, axis: int) -> Expr:
    """One value for each position along an axis of `x`, in a shape that broadcasts against it."""
    later = x.rank - 1 - axis % x.rank
    return values.reshape([-1, *[1] * later]) if later else values.ravel()


def padded(x: Expr, widths: dict[int, tuple[int, int]], value: float = 0) -> Expr:
    """`x` with a border along some axes."""
    paddings = [width for axis in range(x.rank) for width in widths.get(axis, (0, 0))]
    return x.pad(float(value), paddings=paddings) if any(paddings) else x


def largest(x: Expr, axes: Sequence[int], initial: float, *, keepdim: bool = False) -> Expr:
    """`max`, but `initial` where the axes are empty. No element may be less than `initial`."""
    reduced = (axes_of(axes, x.rank) or range(x.rank)) if x.rank else ()
    widths = {axis: (0, 1) for axis in reduced if x.shape[axis] <= 0}
    return padded(x, widths, initial).max(axes, keepdim=keepdim)


def owners(counts: Expr, total: Size) -> Expr:
    """For `total` items in consecutive groups of the given sizes, the group of each."""
    ends = counts.astype("int64").cumsum(0)
    marks = ends.ops.filled([total + 1], 0, "int64")
    return marks.scatter_nd_add(ends[:, None], ends.full_like(1)).cumsum(0)[:-1]


def conj(x: Expr) -> Expr:
    return x.conj() if x.dtype in COMPLEX else x
