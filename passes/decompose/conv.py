"""Decompositions of the special convolutions, and of the ops that lay windows out as columns."""

import math
from collections.abc import Sequence
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, OpBuilder, Size
from xpir.passes.decompose.common import padded
from xpir.passes.decompose.registry import decomposition
from xpir.passes.decompose.sampling import Pixels


@decomposition(pd_op.DepthwiseConv2dOp, rounds_once=True)
def depthwise_conv2d(input: Expr, filter: Expr, *, op: pd_op.DepthwiseConv2dOp) -> Expr:
    return input.conv2d(filter, **op.attribute_values())


@decomposition(pd_op.DepthwiseConv2dTransposeOp, rounds_once=True)
def depthwise_conv2d_transpose(
    x: Expr, filter: Expr, output_size: list[Size], *, op: pd_op.DepthwiseConv2dTransposeOp
) -> Expr:
    return x.conv2d_transpose(filter, output_size, **op.attribute_values())


def _taps(
    ops: OpBuilder, window: Sequence[Size], positions: Sequence[Size], op: Any
) -> tuple[Expr, Expr]:
    """The padded image's row and column for [window row, window column, row, column]."""
    rows, columns = (
        ops.iota(size)[:, None] * dilation + ops.iota(count) * stride
        for size, count, stride, dilation in zip(
            window, positions, op.strides, op.dilations, strict=True
        )
    )
    return rows[:, None, :, None], columns[:, None]


@decomposition(pd_op.DeformableConvOp)
def deformable_conv(
    x: Expr, offset: Expr, filter: Expr, mask: Expr | None, *, op: pd_op.DeformableConvOp
) -> Expr:
    batch, channels, *image = x.sizes()
    window, positions = filter.sizes()[2:], offset.sizes()[2:]
    fields = batch * op.deformable_groups
    moves = offset.reshape_to([fields, *window, 2, *positions])
    borders = op.paddings[:: len(op.paddings) // 2]
    points = [
        (taps - borders[axis]).astype(x.dtype) + moves.along(3, axis)
        for axis, taps in enumerate(_taps(x.ops, window, positions, op))
    ]
    pixels = Pixels(x.reshape_to([fields, channels // op.deformable_groups, *image]))
    samples = pixels.linear(points[0].positions(0), points)
    if mask is not None:
        samples = samples * mask.reshape_to([fields, *window, *positions, 1])
    depth, outputs = filter.size(1, 2, 3), filter.size(0)
    columns = samples.moveaxis(-1, 1).reshape_to([batch, op.groups, depth, offset.size(2, 3)])
    out = filter.reshape_to([op.groups, outputs // op.groups, depth]) @ columns
    return out.reshape_to([batch, outputs, *positions])


def _column_window(
    image: Sequence[Size], op: pd_op.UnfoldOp | pd_op.FoldOp
) -> tuple[list[Size], list[tuple[int, int]]]:
    """The window's positions, and a border that holds it even where it overhangs the padding."""
    positions: list[Size] = []
    border: list[tuple[int, int]] = []
    for axis, size in enumerate(image):
        before, after, stride = op.paddings[axis], op.paddings[2 + axis], op.strides[axis]
        room = size + before + after - (op.kernel_sizes[axis] - 1) * op.dilations[axis] - 1
        if isinstance(room, Expr):
            room, overhang = room.maximum(0), stride - 1
        else:
            room, overhang = max(room, 0), max(-room, 0)
        positions.append(room // stride + 1)
        border.append((before, after + overhang))
    return positions, border


def _column_pixels(
    ops: OpBuilder, positions: Sequence[Size], width: Size, op: pd_op.UnfoldOp | pd_op.FoldOp
) -> Expr:
    """For each tap and each position, the number of its pixel in a padded image of that width."""
    rows, columns = _taps(ops, op.kernel_sizes, positions, op)
    return (rows * width + columns).merge_axes(2, 4).merge_axes(0, 2)


@decomposition(pd_op.UnfoldOp, exact=True)
def unfold(x: Expr, *, op: pd_op.UnfoldOp) -> Expr:
    positions, border = _column_window(x.sizes()[2:], op)
    canvas = padded(x, {2: border[0], 3: border[1]})
    pixels = _column_pixels(x.ops, positions, canvas.size(3), op)
    return canvas.merge_axes(2, 4).take(pixels, 2).merge_axes(1, 3)


@decomposition(pd_op.FoldOp)
def fold(x: Expr, *, op: pd_op.FoldOp) -> Expr:
    height, width = op.output_sizes
    positions, ((top, bottom), (left, right)) = _column_window(op.output_sizes, op)
    sizes, taps = [top + height + bottom, left + width + right], math.prod(op.kernel_sizes)
    columns = x.unflatten(1, [x.size(1) // taps, taps]).merge_axes(2, 4)
    canvas = x.ops.filled([*columns.sizes()[:2], math.prod(sizes)], 0, x.dtype)
    pixels = _column_pixels(x.ops, positions, sizes[1], op)
    canvas = canvas.index_add(pixels.ravel(), columns, axis=2)
    return canvas.unflatten(2, sizes)[..., top : top + height, left : left + width]
