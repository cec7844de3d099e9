"""Decompositions of the framing of signals."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, OpBuilder, Size
from xpir.dialects.core.types import COMPLEX
from xpir.passes.decompose.registry import decomposition


def _samples(ops: OpBuilder, count: Size, length: Size, hop_length: int, axis: int) -> Expr:
    """The position in the signal of each element of each frame."""
    starts, within = ops.iota(count) * hop_length, ops.iota(length)
    return starts[:, None] + within if axis == 0 else within[:, None] + starts


@decomposition(pd_op.FrameOp, exact=True)
def frame(x: Expr, *, frame_length: int, hop_length: int, axis: int) -> Expr:
    count = (x.size(axis) - frame_length) // hop_length + 1
    return x.take(_samples(x.ops, count, frame_length, hop_length, axis), axis % x.rank)


@decomposition(pd_op.OverlapAddOp)
def overlap_add(x: Expr, *, hop_length: int, axis: int) -> Expr:
    if x.dtype in COMPLEX:
        real, imag = (
            overlap_add(p, hop_length=hop_length, axis=axis) for p in (x.real(), x.imag())
        )
        return real.complex(imag)
    first = 0 if axis == 0 else x.rank - 2
    count, length = (x.size(0), x.size(1)) if axis == 0 else (x.size(-1), x.size(-2))
    sizes = x.sizes()
    sizes[first : first + 2] = [(count - 1) * hop_length + length]
    samples = _samples(x.ops, count, length, hop_length, axis).ravel()
    signal = x.ops.filled(sizes, 0, x.dtype)
    return signal.index_add(samples, x.merge_axes(first, first + 2), axis=first)
