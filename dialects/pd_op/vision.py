"""Ops that rearrange an image, or sample it at computed places."""

from xpir.dialects.core.attributes import BOOL, F32, I32, STR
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
from xpir.dialects.core.types import FLOATS, INDICES, Ints, Tensor, is_static


class RearrangeOp(PdOp):
    x = operand(FLOATS)
    data_format = attribute(STR, "NCHW", choices=("NCHW", "NHWC"))
    out = result()


class PixelShuffleOp(RearrangeOp):
    """Spreads channels over square blocks of pixels."""

    name = "pd_op.pixel_shuffle"
    upscale_factor = attribute(I32, 1)

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        batch, channels, image = split_image(x.shape, self.data_format)
        factor = self.upscale_factor
        require(factor > 0, "'upscale_factor' must be positive")
        channels = quotient(channels, factor**2, "the factor's square must divide the channels")
        image = (size * factor for size in image)
        return x.with_shape(join_image(batch, channels, image, self.data_format))


class PixelUnshuffleOp(RearrangeOp):
    """Gathers square blocks of pixels into channels."""

    name = "pd_op.pixel_unshuffle"
    downscale_factor = attribute(I32, 1)

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        batch, channels, image = split_image(x.shape, self.data_format)
        factor = self.downscale_factor
        image = (quotient(size, factor, "the factor must divide the image") for size in image)
        return x.with_shape(join_image(batch, channels * factor**2, image, self.data_format))


class ChannelShuffleOp(RearrangeOp):
    """Interleaves the groups of channels."""

    name = "pd_op.channel_shuffle"
    groups = attribute(I32)

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        channels = split_image(x.shape, self.data_format)[1]
        quotient(channels, self.groups, "'groups' must divide the channels")
        return x


class ShuffleChannelOp(PdOp):
    """Interleaves the groups of channels: the older form of `channel_shuffle`."""

    name = "pd_op.shuffle_channel"
    low_kernels = frozenset()
    x = operand(FLOATS)
    group = attribute(I32, 1)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        quotient(x.shape[1], self.group, "'group' must divide the channels")
        return x


class TemporalShiftOp(RearrangeOp):
    """In clips of `seg_num` frames, delays a share of the channels by a frame and advances one."""

    name = "pd_op.temporal_shift"
    seg_num = attribute(I32)
    shift_ratio = attribute(F32, 0.25)

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        quotient(x.shape[0], self.seg_num, "'seg_num' must divide the number of frames")
        require(0 <= self.shift_ratio <= 0.5, "'shift_ratio' must be between 0 and 0.5")
        return x


class GridSampleOp(PdOp):
    """Samples an image or a volume at the (x, y[, z]) points of `grid`, where it spans [-1, 1]."""

    name = "pd_op.grid_sample"
    legacy_names = ("grid_sampler",)
    low_kernels = frozenset()
    x = operand(FLOATS)
    grid = operand(FLOATS)
    mode = attribute(STR, "bilinear", choices=("bilinear", "nearest"))
    padding_mode = attribute(STR, "zeros", choices=("zeros", "border", "reflection"))
    align_corners = attribute(BOOL, True)
    out = result()

    def infer(self, x: Tensor, grid: Tensor) -> Tensor:
        require_rank(x, 4, 5)
        require_rank(grid, x.rank, name="grid")
        rule = "'grid' must have the batch size of 'x', and a coordinate for each spatial axis"
        batch, _ = same_shape((grid.shape[0], grid.shape[-1]), (x.shape[0], x.rank - 2), rule=rule)
        return Tensor((batch, x.shape[1], *grid.shape[1:-1]), same_dtype(x, grid))


class AffineGridOp(PdOp):
    """The `grid_sample` points to which each affine matrix maps an image of `output_shape`."""

    name = "pd_op.affine_grid"
    low_kernels = frozenset()
    input = operand(FLOATS)
    output_shape = ints_operand()
    align_corners = attribute(BOOL, True)
    output = result()

    def infer(self, input: Tensor, output_shape: Ints) -> Tensor:
        require(len(output_shape) in (4, 5), "'output_shape' must have 4 or 5 sizes")
        rank = len(output_shape) - 2
        rule = "'input' must be [batch, 2, 3] for an image, or [batch, 3, 4] for a volume"
        same_shape(input.shape[1:], (rank, rank + 1), rule=rule)
        return input.with_shape((input.shape[0], *sizes(output_shape[2:]), rank))


class RegionPoolOp(PdOp):
    """`boxes` holds (x1, y1, x2, y2) rows, and `boxes_num` how many belong to each image."""

    low_kernels = frozenset()
    x = operand(FLOATS)
    boxes = operand(FLOATS)
    boxes_num = optional(operand(INDICES))
    pooled_height = attribute(I32, 1)
    pooled_width = attribute(I32, 1)
    spatial_scale = attribute(F32, 1.0)
    out = result()

    def pooled(self, x: Tensor, boxes: Tensor, boxes_num: Tensor | None) -> Tensor:
        require_rank(x, 4)
        same_shape(boxes.shape[1:], (4,), rule="'boxes' must be [count, 4]")
        if boxes_num:
            same_shape(
                boxes_num.shape, x.shape[:1], rule="'boxes_num' needs a count for each image"
            )
        else:
            require(
                x.shape[0] == 1 or not is_static(x.shape[0]), "a batch of images needs 'boxes_num'"
            )
        bins = (self.pooled_height, self.pooled_width)
        require(min(*bins, self.spatial_scale) > 0, "the pooled sizes and scale must be positive")
        return Tensor((boxes.shape[0], x.shape[1], *bins), same_dtype(x, boxes))


class RoiAlignOp(RegionPoolOp):
    """Splits each box into bins, and averages bilinear samples of the image in each."""

    name = "pd_op.roi_align"
    sampling_ratio = attribute(I32, -1)
    aligned = attribute(BOOL, False)

    def infer(self, x: Tensor, boxes: Tensor, boxes_num: Tensor | None) -> Tensor:
        return self.pooled(x, boxes, boxes_num)


class RoiPoolOp(RegionPoolOp):
    """Splits each box into bins of whole pixels, and gives the maximum of each and its place."""

    name = "pd_op.roi_pool"
    arg_max = result()

    def infer(self, x: Tensor, boxes: Tensor, boxes_num: Tensor | None) -> tuple[Tensor, Tensor]:
        out = self.pooled(x, boxes, boxes_num)
        return out, out.with_dtype("int64")


class PsroiPoolOp(RegionPoolOp):
    """Splits each box into bins of whole pixels, and averages other channels in each."""

    name = "pd_op.psroi_pool"
    output_channels = attribute(I32, 1)

    def infer(self, x: Tensor, boxes: Tensor, boxes_num: Tensor | None) -> Tensor:
        count, channels, height, width = self.pooled(x, boxes, boxes_num).shape
        rule = "'x' must have 'output_channels' channels for each bin"
        same_shape((channels,), (self.output_channels * height * width,), rule=rule)
        return x.with_shape((count, self.output_channels, height, width))
