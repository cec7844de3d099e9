"""Ops that add a border to a tensor."""

from xpir.dialects.core.attributes import F64, I32S, STR
from xpir.dialects.core.fields import attribute, ints_operand, operand, result, scalar_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import join_image, require_rank, sizes, split_image
from xpir.dialects.core.types import ANY, Ints, Shape, Tensor, is_static


def pairs(paddings: Ints) -> list[tuple[int, int]]:
    return list(zip(paddings[::2], paddings[1::2], strict=True))


class PadOp(PdOp):
    """`x` in a border of `pad_value`. `paddings` holds the widths before and after each axis."""

    name = "pd_op.pad"
    x = operand(ANY)
    pad_value = scalar_operand()
    paddings = attribute(I32S)
    out = result()

    def infer(self, x: Tensor, pad_value: float) -> Tensor:
        require(len(self.paddings) == 2 * x.rank, "each axis needs two paddings")
        widths = pairs(sizes(self.paddings))
        return x.with_shape(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))


def padded_volume(shape: Shape, paddings: Ints, mode: str, data_format: str) -> Shape:
    require(len(paddings) == 6, "'paddings' must hold 6 widths")
    batch, channels, spatial = split_image(shape, data_format)
    axes = list(zip(spatial, pairs(paddings)[::-1], strict=True))
    if mode == "reflect":
        fits = all(width < size for size, pair in axes for width in pair if is_static(size, width))
        require(fits, "a reflected border must be narrower than its axis")
    return join_image(batch, channels, sizes(size + sum(pair) for size, pair in axes), data_format)


class Pad3dOp(PdOp):
    """Volumes in a border, whose widths are given left, right, top, bottom, front and back."""

    name = "pd_op.pad3d"
    x = operand(ANY)
    paddings = ints_operand()
    mode = attribute(STR, "constant", choices=("constant", "reflect", "replicate", "circular"))
    pad_value = attribute(F64, 0.0)
    data_format = attribute(STR, "NCDHW", choices=("NCDHW", "NDHWC"))
    out = result()

    def infer(self, x: Tensor, paddings: Ints) -> Tensor:
        require_rank(x, 5)
        return x.with_shape(padded_volume(x.shape, paddings, self.mode, self.data_format))
