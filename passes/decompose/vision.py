"""Decompositions of the ops that rearrange or sample an image."""

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops, Size, larger
from xpir.dialects.core.shapes import channels_last
from xpir.passes.decompose.common import affine, as_count, channel_axis, padded
from xpir.passes.decompose.registry import decomposition
from xpir.passes.decompose.sampling import Pixels


@decomposition(pd_op.PixelShuffleOp, exact=True)
def pixel_shuffle(x: Expr, *, upscale_factor: int, data_format: str) -> Expr:
    n, axis = upscale_factor, channel_axis(x, data_format)
    blocks = x.unflatten(axis, [x.size(axis) // n**2, n, n])
    if axis == 1:
        return blocks.permute(0, 1, 4, 2, 5, 3).merge_axes(4, 6).merge_axes(2, 4)
    return blocks.permute(0, 1, 4, 2, 5, 3).merge_axes(3, 5).merge_axes(1, 3)


@decomposition(pd_op.PixelUnshuffleOp, exact=True)
def pixel_unshuffle(x: Expr, *, downscale_factor: int, data_format: str) -> Expr:
    n = downscale_factor
    if channels_last(data_format):
        batch, height, width, channels = x.sizes()
        blocks = x.reshape_to([batch, height // n, n, width // n, n, channels])
        return blocks.permute(0, 1, 3, 5, 2, 4).merge_axes(3, 6)
    batch, channels, height, width = x.sizes()
    blocks = x.reshape_to([batch, channels, height // n, n, width // n, n])
    return blocks.permute(0, 1, 3, 5, 2, 4).merge_axes(1, 4)


@decomposition(pd_op.ChannelShuffleOp, exact=True)
def channel_shuffle(x: Expr, *, groups: int, data_format: str) -> Expr:
    axis = channel_axis(x, data_format)
    grouped = x.unflatten(axis, [groups, x.size(axis) // groups])
    return grouped.moveaxis(axis, axis + 1).merge_axes(axis, axis + 2)


@decomposition(pd_op.ShuffleChannelOp, exact=True)
def shuffle_channel(x: Expr, *, group: int) -> Expr:
    return x.channel_shuffle(groups=group)


@decomposition(pd_op.TemporalShiftOp, exact=True)
def temporal_shift(x: Expr, *, seg_num: int, shift_ratio: float, data_format: str) -> Expr:
    clips = padded(x.unflatten(0, [x.size(0) // seg_num, seg_num]), {1: (1, 1)})
    axis = channel_axis(x, data_format) + 1
    # Paddle finds the shares in float32, which decides where they are truncated.
    channels = clips.size(axis)
    if isinstance(channels, Expr):
        share = channels.astype("float32") * shift_ratio
    else:
        share = float(np.float32(channels * shift_ratio))
    delayed, moved = as_count(share), as_count(share * 2)
    parts = [
        clips.along(axis, group)[:, start : start + seg_num]
        for start, group in (
            (0, slice(delayed)),
            (2, slice(delayed, moved)),
            (1, slice(moved, None)),
        )
    ]
    return x.ops.concat(parts, axis).merge_axes(0, 2)


def _in_pixels(point: Expr, size: Expr, padding_mode: str, align_corners: bool) -> Expr:
    """A coordinate in [-1, 1] as one in pixels, brought inside unless the padding is zeros."""
    span = size - 1 if align_corners else size
    distance = (point + 1) * (span * 0.5)
    if padding_mode == "reflection":
        period = (span * 2).maximum(1)
        distance = distance.abs() % period
        distance = distance.minimum(period - distance)
    place = distance if align_corners else distance - 0.5
    if padding_mode == "zeros":
        return place
    return (place >= size - 1).where(size - 1, place.relu())  # with no slope at either edge


@decomposition(pd_op.GridSampleOp)
def grid_sample(x: Expr, grid: Expr, *, mode: str, padding_mode: str, align_corners: bool) -> Expr:
    points = [
        _in_pixels(grid[..., x.rank - 1 - axis], x.like(x.size(axis)), padding_mode, align_corners)
        for axis in range(2, x.rank)
    ]
    pixels, images = Pixels(x), points[0].positions(0)
    if mode == "nearest":
        return pixels.at(images, [point.round() for point in points]).moveaxis(-1, 1)
    return pixels.linear(images, points).moveaxis(-1, 1)


@decomposition(pd_op.AffineGridOp)
def affine_grid(input: Expr, output_shape: list[Size], *, align_corners: bool, ops: Ops) -> Expr:
    def line(count: Size) -> Expr:
        if align_corners:
            return ops.iota(count, input.dtype) * 2 / input.like(larger(count - 1, 1)) - 1
        return affine(ops.iota(count, input.dtype), 2, 1) / input.like(count) - 1

    sizes = output_shape[2:]
    coordinates = ops.meshgrid([line(count) for count in sizes])[::-1]
    points = ops.stack([*coordinates, ops.filled(sizes, 1, input.dtype)], axis=-1)
    return points.merge_axes(0, len(sizes)).matmul(input, transpose_y=True).unflatten(1, sizes)
