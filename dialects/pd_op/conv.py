"""Convolutions. Filters are [out, in / groups, *window]; transposed, [in, out / groups, ...]."""

import math
from typing import ClassVar

from xpir.dialects.core.attributes import I32, I32S, STR
from xpir.dialects.core.fields import attribute, ints_operand, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import (
    join_image,
    quotient,
    require_rank,
    same_dtype,
    same_shape,
    sizes,
    split_image,
)
from xpir.dialects.core.types import FLOATS, Ints, Shape, Tensor, is_static
from xpir.dialects.pd_op.window import PADDING_ALGORITHMS, VOLUME_FORMATS, Window


class WindowedOp(PdOp):
    spatial_rank: ClassVar[int] = 2
    strides = attribute(I32S, (1, 1))
    paddings = attribute(I32S, (0, 0))
    padding_algorithm = attribute(STR, "EXPLICIT", choices=PADDING_ALGORITHMS)
    dilations = attribute(I32S, (1, 1))
    groups = attribute(I32, 1)
    data_format = attribute(STR, "NCHW", choices=("NCHW", "NHWC", "AnyLayout"))
    out = result()

    def window(self, image: Tensor, filter: Tensor) -> Window:
        require_rank(image, self.spatial_rank + 2, name=self.signature.operands[0].name)
        require_rank(filter, self.spatial_rank + 2, name="filter")
        require(
            self.groups > 0
            and (not is_static(filter.shape[0]) or filter.shape[0] % self.groups == 0),
            "'groups' must divide the filter's first size",
        )
        spatial = split_image(image.shape, self.data_format)[2]
        return Window.over(
            spatial,
            filter.shape[2:],
            self.strides,
            self.paddings,
            self.padding_algorithm,
            self.dilations,
        )


class ConvOp(WindowedOp):
    input = operand(FLOATS)
    filter = operand(FLOATS)

    def infer(self, input: Tensor, filter: Tensor) -> Tensor:
        window = self.window(input, filter)
        batch, channels, _ = split_image(input.shape, self.data_format)
        same_shape(
            (channels,),
            (filter.shape[1] * self.groups,),
            rule="the input's channels must be the filter's second size times 'groups'",
        )
        shape = join_image(batch, filter.shape[0], window.positions(), self.data_format)
        return Tensor(shape, same_dtype(input, filter))


class Conv2dOp(ConvOp):
    """Cross-correlation of an image with a bank of filters."""

    name = "pd_op.conv2d"


class DepthwiseConv2dOp(ConvOp):
    """A convolution with a group for each input channel."""

    name = "pd_op.depthwise_conv2d"


class VolumeOp(WindowedOp):
    spatial_rank = 3
    strides = attribute(I32S, (1, 1, 1))
    paddings = attribute(I32S, (0, 0, 0))
    dilations = attribute(I32S, (1, 1, 1))
    data_format = attribute(STR, "NCDHW", choices=VOLUME_FORMATS)


class Conv3dOp(VolumeOp, ConvOp):
    """Cross-correlation of a volume with a bank of filters."""

    name = "pd_op.conv3d"


def transposed_sizes(window: Window, output_padding: Ints, output_size: Ints) -> Shape:
    spread = window.spread()
    require(
        {len(output_padding), len(output_size)} <= {0, len(spread)},
        "'output_padding' and 'output_size' must be empty or cover the spatial axes",
    )
    extra = output_padding or (0,) * len(spread)
    return sizes(output_size or (size + pad for size, pad in zip(spread, extra, strict=True)))


class TransposedOp(WindowedOp):
    x = operand(FLOATS)
    filter = operand(FLOATS)
    output_padding = attribute(I32S, ())

    def enlarged(self, x: Tensor, filter: Tensor, output_size: Ints) -> Tensor:
        spatial = transposed_sizes(self.window(x, filter), self.output_padding, output_size)
        batch, channels, _ = split_image(x.shape, self.data_format)
        same_shape(
            (channels,), filter.shape[:1], rule="the channels must be the filter's first size"
        )
        shape = join_image(batch, filter.shape[1] * self.groups, spatial, self.data_format)
        return Tensor(shape, same_dtype(x, filter))


class ConvTransposeOp(TransposedOp):
    output_size = ints_operand()

    def infer(self, x: Tensor, filter: Tensor, output_size: Ints) -> Tensor:
        return self.enlarged(x, filter, output_size)


class Conv2dTransposeOp(ConvTransposeOp):
    """The transpose of a convolution, which enlarges an image by its strides."""

    name = "pd_op.conv2d_transpose"


class DepthwiseConv2dTransposeOp(ConvTransposeOp):
    """A transposed convolution with a group for each input channel."""

    name = "pd_op.depthwise_conv2d_transpose"
    low_kernels = frozenset()


class Conv3dTransposeOp(VolumeOp, TransposedOp):
    """The transpose of a convolution, which enlarges a volume by its strides."""

    name = "pd_op.conv3d_transpose"
    output_size = attribute(I32S, ())

    def infer(self, x: Tensor, filter: Tensor) -> Tensor:
        return self.enlarged(x, filter, self.output_size)


class DeformableConvOp(PdOp):
    """A convolution that moves each tap by `offset`, a (y, x) pair, and weighs it by `mask`."""

    name = "pd_op.deformable_conv"
    legacy_names = ("deformable_conv", "deformable_conv_v1")
    low_kernels = frozenset()
    x = operand(FLOATS)
    offset = operand(FLOATS)
    filter = operand(FLOATS)
    mask = optional(operand(FLOATS))
    strides = attribute(I32S, (1, 1))
    paddings = attribute(I32S, (0, 0))
    dilations = attribute(I32S, (1, 1))
    deformable_groups = attribute(I32, 1)
    groups = attribute(I32, 1)
    im2col_step = attribute(I32, 64)
    out = result()

    def infer(self, x: Tensor, offset: Tensor, filter: Tensor, mask: Tensor | None) -> Tensor:
        require_rank(x, 4)
        require_rank(filter, 4, name="filter")
        batch, channels = x.shape[:2]
        quotient(channels, self.deformable_groups, "'deformable_groups' must divide the channels")
        quotient(filter.shape[0], self.groups, "'groups' must divide the filter's first size")
        rule = "the input's channels must be the filter's second size times 'groups'"
        same_shape((channels,), (filter.shape[1] * self.groups,), rule=rule)
        window = Window.over(
            x.shape[2:], filter.shape[2:], self.strides, self.paddings, dilations=self.dilations
        )
        positions, taps = window.positions(), self.deformable_groups * math.prod(window.size)
        rule = "'offset' needs two channels, and 'mask' one, for each tap at each position"
        same_shape(offset.shape, (batch, 2 * taps, *positions), rule=rule)
        if mask:
            same_shape(mask.shape, (batch, taps, *positions), rule=rule)
        return Tensor((batch, filter.shape[0], *positions), same_dtype(x, offset, filter, mask))


def column_window(
    image: Shape, size: Ints, strides: Ints, paddings: Ints, dilations: Ints
) -> Window:
    """The window of `unfold` and `fold`, whose paddings are (top, left, bottom, right)."""
    require(len(paddings) == 4, "'paddings' must be [top, left, bottom, right]")
    return Window.over(image, size, strides, paddings[::2] + paddings[1::2], dilations=dilations)


class ColumnsOp(PdOp):
    x = operand(FLOATS)
    kernel_sizes = attribute(I32S)
    strides = attribute(I32S, (1, 1))
    paddings = attribute(I32S, (0, 0, 0, 0))
    dilations = attribute(I32S, (1, 1))
    out = result()

    def window(self, image: Shape) -> Window:
        return column_window(image, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class UnfoldOp(ColumnsOp):
    """Copies each window of an image into a column: [batch, channels * window, positions]."""

    name = "pd_op.unfold"

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        count = math.prod(self.window(x.shape[2:]).positions())
        return x.with_shape((x.shape[0], x.shape[1] * math.prod(self.kernel_sizes), count))


class FoldOp(ColumnsOp):
    """Adds columns back into the windows of an image: the transpose of `unfold`."""

    name = "pd_op.fold"
    low_kernels = frozenset()
    output_sizes = attribute(I32S)

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 3)
        count = math.prod(self.window(self.output_sizes).positions())
        same_shape(x.shape[2:], (count,), rule="'x' must have a column for each position")
        rule = "the window's area must divide the length of a column"
        channels = quotient(x.shape[1], math.prod(self.kernel_sizes), rule)
        return x.with_shape((x.shape[0], channels, *self.output_sizes))
