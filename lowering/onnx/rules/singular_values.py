"""Singular values, by one-sided Jacobi rotations."""

from collections.abc import Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size, larger, smaller
from xpir.dialects.core.types import widened
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.onnx.graph import Graph, rule
from xpir.passes.decompose.common import largest, padded
from xpir.passes.decompose.loops import repeat

_SWEEPS = 24
"""The method converges quadratically: half as many do for a random 200 x 200 matrix."""


def _rotated(left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """Turns each pair of rows until the two are orthogonal."""
    overlap = (left * right).sum([-1], keepdim=True) * 2
    gap = (right * right - left * left).sum([-1], keepdim=True)
    divisor = gap.abs() + (gap * gap + overlap * overlap).sqrt()
    tangent = (gap < 0).where(-overlap, overlap) / divisor.equal(0).where(1, divisor)
    cosine = (tangent * tangent + 1).rsqrt()
    return (left - right * tangent) * cosine, (right + left * tangent) * cosine


@rule(pd_op.SvdOp)
def svd(g: Graph, x: Expr, *, wanted: Sequence[bool]) -> tuple[None, Expr, None]:
    if wanted[0] or wanted[2]:
        raise IllegalOp("only singular values can be written, not the vectors")
    axis, count = x.rank - 2, smaller(x.size(-2), x.size(-1))
    x = x.astype(widened(x.dtype))
    x = x.moveaxis(-1, -2) if x.shape[-2] > x.shape[-1] >= 0 else x
    scale = largest(x.abs(), [axis, axis + 1], 0, keepdim=True)
    scale = scale.equal(0).where(1, scale)  # squares then neither overflow nor all vanish
    half = larger((x.size(-2) + 1) // 2, 1)
    rows = padded(x / scale, {axis: (0, 2)}).gather(g.iota(2 * half), axis)
    # A round-robin tournament: the first row stays, and the others move one place around it.
    places = g.iota(2 * half)
    following = places.equal(0).where(0, places % (2 * half - 1) + 1)

    def step(_: Size, rows: Expr) -> list[Expr]:
        left, right = _rotated(rows[..., :half, :], rows[..., half:, :].flip(axis=[axis]))
        return [g.concat([left, right.flip(axis=[axis])], axis).gather(following, axis)]

    (rows,) = repeat((2 * half - 1) * _SWEEPS, step, rows)
    lengths = (rows * rows).sum([-1]).sqrt() * scale[..., 0]
    return None, lengths.argsort(descending=True)[..., :count], None
