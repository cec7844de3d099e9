"""Convolutions. Filters are [out, in / groups, *window]; transposed, [in, out / groups, ...]."""

from typing import ClassVar

from xpir.dialects.attributes import I32, I32S, STR
from xpir.dialects.base import PdOp, require
from xpir.dialects.fields import attribute, ints_operand, operand, result
from xpir.dialects.pd_op.window import PADDING_ALGORITHMS, Window
from xpir.dialects.rules import join_image, require_rank, same_dtype, same_shape, sizes, split_image
from xpir.dialects.types import FLOATS, Ints, Shape, Tensor, known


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
            self.groups > 0 and (not known(filter.shape[0]) or filter.shape[0] % self.groups == 0),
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


def transposed_sizes(window: Window, output_padding: Ints, output_size: Ints) -> Shape:
    spread = window.spread()
    require(
        {len(output_padding), len(output_size)} <= {0, len(spread)},
        "'output_padding' and 'output_size' must be empty or cover the spatial axes",
    )
    extra = output_padding or (0,) * len(spread)
    return sizes(output_size or (size + pad for size, pad in zip(spread, extra, strict=True)))


class ConvTransposeOp(WindowedOp):
    x = operand(FLOATS)
    filter = operand(FLOATS)
    output_size = ints_operand()
    output_padding = attribute(I32S, ())

    def infer(self, x: Tensor, filter: Tensor, output_size: Ints) -> Tensor:
        spatial = transposed_sizes(self.window(x, filter), self.output_padding, output_size)
        batch, channels, _ = split_image(x.shape, self.data_format)
        same_shape(
            (channels,), filter.shape[:1], rule="the channels must be the filter's first size"
        )
        shape = join_image(batch, filter.shape[1] * self.groups, spatial, self.data_format)
        return Tensor(shape, same_dtype(x, filter))


class Conv2dTransposeOp(ConvTransposeOp):
    """The transpose of a convolution, which enlarges an image by its strides."""

    name = "pd_op.conv2d_transpose"


class DepthwiseConv2dTransposeOp(ConvTransposeOp):
    """A transposed convolution with a group for each input channel."""

    name = "pd_op.depthwise_conv2d_transpose"
    low_kernels = frozenset()
