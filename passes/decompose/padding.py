"""Decompositions of the ops that add a border."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size, larger
from xpir.dialects.core.shapes import channels_last
from xpir.passes.decompose.common import padded
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.Pad3dOp, rounds_once=True)
def pad3d(x: Expr, paddings: list[Any], *, mode: str, pad_value: float, data_format: str) -> Expr:
    last = 3 if channels_last(data_format) else 4
    widths = {last - n: (paddings[2 * n], paddings[2 * n + 1]) for n in range(3)}
    if mode == "constant" and all(isinstance(width, int) and width >= 0 for width in paddings):
        return padded(x, widths, pad_value)
    for axis, (before, after) in widths.items():
        if (before, after) != (0, 0):
            size = x.size(axis)
            sources = _sources(x.ops.iota(size + before + after) - before, size, mode)
            x = padded(x, {axis: (0, 1)}, pad_value) if mode == "constant" else x
            x = x.gather(sources, axis)
    return x


def _sources(positions: Expr, size: Size, mode: str) -> Expr:
    """The position that each one is copied from. A constant is found just past the end."""
    match mode:
        case "constant":
            return (positions < 0).where(size, positions.minimum(size))
        case "reflect":
            return size - 1 - (size - 1 - positions.abs()).abs()
        case "replicate":
            return positions.maximum(0).minimum(size - 1)
        case _:
            return positions % larger(size, 1)
