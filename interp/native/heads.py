"""The ops that can start a fused kernel, each as a loop nest."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.fusible import data_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import axis_of, channels_last
from xpir.dialects.core.types import Array, Ints, Shape
from xpir.dialects.pd_op.conv import transposed_sizes
from xpir.dialects.pd_op.window import Window
from xpir.interp.buffers import aligned_empty
from xpir.interp.kernels.pool import window_areas
from xpir.interp.layout import padded
from xpir.interp.native import loops
from xpir.interp.native.builder import Target, Walk
from xpir.interp.native.selection import Argument, Head, copy_in_order, expect, steps

_NEAR_CACHE, _FAR_CACHE = 1 << 12, 1 << 16
"""Elements that sit comfortably in the first and second levels of the cache."""
_WIDEST_WINDOW = 16


@dataclass(frozen=True)
class Site:
    """What a kernel is specialised to."""

    arrays: Mapping[SSAValue, Array]
    constants: Collection[SSAValue]
    target: Target

    def contiguous(self, value: SSAValue, order: Ints) -> Argument:
        if self.arrays[value].transpose(order).flags.c_contiguous:
            return Argument((value,))
        return Argument((value,), partial(copy_in_order, order=order))

    @property
    def tile_width(self) -> int:
        return self.target.lanes * self.target.registers // 8


def elementwise(ops: Sequence[PdOp], site: Site) -> Head:
    """The result takes the layout of its largest operand, as it does in numpy."""
    arrays = [site.arrays[value] for op in ops for value in data_of(op) if value in site.arrays]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    strides = np.broadcast_to(max(arrays, key=np.size), shape).strides
    order = tuple(sorted(range(len(shape)), key=lambda a: (shape[a] > 1, -abs(strides[a]))))
    # Short rows waste lanes, so a row is as many axes as the operands allow.
    sizes = [shape[axis] for axis in order]
    views = [np.broadcast_to(array, shape).transpose(order) for array in arrays]
    axes = 1
    while (
        axes < len(shape)
        and math.prod(sizes[-axes:]) < 256
        and not any(isinstance(op, pd_op.BatchNormOp | pd_op.PreluOp) for op in ops)
        and all(len(Walk.of(sizes[~axes:], steps(view)[~axes:]).axes) < 2 for view in views)
    ):
        axes += 1
    nest = partial(loops.Elementwise, rows=math.prod(sizes[:-axes]))
    return Head(nest, [], shape, order, channel_axes=axes)


def _image_order(data_format: str) -> Ints:
    return (0, 1, 2, 3) if channels_last(data_format) else (0, 2, 3, 1)


def _image_head(
    nest: Callable[..., loops.Nest], arguments: list[Argument], sizes: Shape, order: Ints
) -> Head:
    return Head(nest, arguments, tuple(sizes[order.index(axis)] for axis in range(4)), order)


def convolution(op: pd_op.Conv2dOp, site: Site) -> Head:
    order = _image_order(op.data_format)
    image, filter = site.arrays[op.input].transpose(order), site.arrays[op.filter]
    expect(image.shape[3] == filter.shape[1] * op.groups)
    window = Window.over(
        image.shape[1:3],
        filter.shape[2:],
        op.strides,
        op.paddings,
        op.padding_algorithm,
        op.dilations,
    )
    positions = window.positions()
    sizes = (len(image), *positions, len(filter))
    if op.groups > 1:
        expect(filter.shape[:2] == (op.groups, 1) and window.size[1] <= _WIDEST_WINDOW)
        nest = partial(
            loops.Sliding, images=len(image), window=window, positions=positions, combine="weigh"
        )
        arguments = [site.contiguous(op.input, order), site.contiguous(op.filter, (1, 2, 3, 0))]
    else:
        x = Argument((op.input,))
        if any(map(any, window.padding)):
            x = x.then(lambda array: _bordered(array.transpose(order), window))
            image = x.of(site.arrays)
        for axis, count in enumerate(positions):
            expect(
                (count - 1) * window.strides[axis] + window.extent[axis] <= image.shape[1 + axis]
            )
        between_images, down, across, between_channels = steps(image)
        rows = (between_images, down * window.strides[0], across * window.strides[1])
        depth = (down * window.dilations[0], across * window.dilations[1], between_channels)
        y = Argument((op.filter,), lambda w: w.transpose(2, 3, 1, 0).reshape(-1, len(w)))
        x_depth = Walk.of((*window.size, image.shape[3]), depth)
        nest, y = _product(site, Walk.of(sizes[:3], rows), x_depth, y, len(filter), pack=True)
        arguments = [x, y]
    return replace(_image_head(nest, arguments, sizes, order), depth=filter[0].size)


def transposed_convolution(op: pd_op.Conv2dTransposeOp, site: Site) -> Head:
    """Only where the windows tile the result, so that each pixel comes from one product."""
    order = _image_order(op.data_format)
    image, filter = site.arrays[op.x].transpose(order), site.arrays[op.filter]
    (images, height, width, depth), (_, channels, tall, wide) = image.shape, filter.shape
    window = Window.over(
        (height, width), (tall, wide), op.strides, op.paddings, op.padding_algorithm, op.dilations
    )
    expect(op.groups == 1 and len(filter) == depth and op.output_size in site.constants)
    asked = tuple(np.ravel(site.arrays[op.output_size]).tolist())
    sizes = transposed_sizes(window, op.output_padding, asked)
    expect(window.size == window.extent == window.strides and not any(map(any, window.padding)))
    expect(sizes == (height * tall, width * wide))
    between_images, down, across, between_channels = steps(image)
    x_rows, x_depth = Walk.of([width], [across]), Walk.of([depth], [between_channels])
    y = site.contiguous(op.filter, (2, 3, 0, 1))
    nest, y = _product(site, x_rows, x_depth, y, channels, pack=False)
    lines = (images, height, tall)
    nest = partial(
        nest,
        batches=math.prod(lines),
        x_batches=Walk.of(lines, (between_images, down, 0)),
        y_batches=Walk.of(lines, (0, 0, wide * depth * channels)),
        phases=wide,
    )
    head = _image_head(nest, [Argument((op.x,)), y], (images, *sizes, channels), order)
    return replace(head, depth=depth)


def _bordered(image: Array, window: Window) -> Array:
    """Keeps the layout, since numpy is slow to interleave a few planes."""
    if image.strides[3] <= image.strides[2]:
        return padded(image, window.padding)
    planes = padded(image.transpose(0, 3, 1, 2)[..., None], ((0, 0), *window.padding))
    return planes[..., 0].transpose(0, 2, 3, 1)


def _packed(matrix: Array, width: int) -> Array:
    """[blocks, depth, width]: the order in which a product reads its weights."""
    packed = aligned_empty((-(-matrix.shape[1] // width), len(matrix), width))
    for block, start in zip(packed, range(0, matrix.shape[1], width), strict=True):
        columns = matrix[:, start : start + width]
        block[:, : columns.shape[1]] = columns
        block[:, columns.shape[1] :] = 0
    return packed


def _product(
    site: Site, x_rows: Walk, x_depth: Walk, y: Argument, channels: int, pack: bool
) -> tuple[Callable[..., loops.Nest], Argument]:
    """Chooses the tiles. Unless it is to be packed, `y` is contiguous."""
    rows, depth = x_rows.length, x_depth.length
    lanes = site.target.lanes
    vectors = -(-channels // lanes)
    vectors = -(-vectors // -(-channels // site.tile_width))  # blocks of like size
    width, tallest = vectors * lanes, min(8, rows, site.target.registers * 3 // 4 // vectors)
    height = min(range(tallest, tallest // 2, -1), key=lambda h: -(-rows // h) * (h + 0.5))
    # Weights that outgrow the cache are fetched again for each task, so tasks are then larger.
    room = _NEAR_CACHE // width if depth * channels <= _FAR_CACHE else 256
    nest = partial(
        loops.Product,
        batches=1,
        rows=rows,
        x_batches=Walk(()),
        x_rows=x_rows,
        x_depth=x_depth,
        y_batches=Walk(()),
        y_block_stride=depth * width if pack else width,
        y_depth_stride=width if pack else channels,
        height=height,
        width=width,
        rows_per_task=room // height * height,
    )
    return nest, y.then(partial(_packed, width=width)) if pack else y


def matmul(op: pd_op.MatmulOp | pd_op.LinearV2Op, site: Site) -> Head:
    left, right = op.operands[:2]
    is_linear = isinstance(op, pd_op.LinearV2Op)
    flip_x, flip_y = (False, op.transpose_weight) if is_linear else (op.transpose_x, op.transpose_y)
    x, y = site.arrays[left], site.arrays[right]
    expect(x.ndim > 1 and y.ndim > 1)
    x, y = x.mT if flip_x else x, y.mT if flip_y else y
    expect(x.shape[-1] == y.shape[-2])
    batch, channels = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), y.shape[-1]
    x_depth = Walk.of(x.shape[-1:], steps(x)[-1:])
    weights = Argument((right,), lambda y: y.mT if flip_y else y)
    pack = y.ndim == 2 and (right in site.constants or y.size > _FAR_CACHE)
    if not pack:
        weights = weights.then(np.ascontiguousarray)
    if y.ndim == 2:
        x_rows = Walk.of(x.shape[:-1], steps(x)[:-1])
        nest, weights = _product(site, x_rows, x_depth, weights, channels, pack)
    else:
        x_rows = Walk.of(x.shape[-2:-1], steps(x)[-2:-1])
        nest, weights = _product(site, x_rows, x_depth, weights, channels, pack)
        x_batches, y_batches = (
            Walk.of(batch, steps(np.broadcast_to(array, (*batch, *array.shape[-2:])))[:-2])
            for array in (x, weights.of(site.arrays))
        )
        nest = partial(nest, batches=math.prod(batch), x_batches=x_batches, y_batches=y_batches)
    shape = (*batch, x.shape[-2], channels)
    finish = [(pd_op.AddOp, Argument((bias,))) for bias in op.operands[2:]]
    arguments = [Argument((left,)), weights]
    return Head(nest, arguments, shape, tuple(range(len(shape))), x.shape[-1], finish=finish)


def pooling(op: pd_op.Pool2dOp, site: Site) -> Head:
    expect(op.kernel_size in site.constants and not (op.global_pooling and op.adaptive))
    size = tuple(np.ravel(site.arrays[op.kernel_size]).tolist())
    order = _image_order(op.data_format)
    images, height, width, channels = site.arrays[op.x].transpose(order).shape
    if op.global_pooling or (op.adaptive and size == (1, 1)):
        column = (height * width, 1)
        window = Window.over(column, column, (1, 1), (0, 0))
    else:
        expect(not op.adaptive and size[-1] <= _WIDEST_WINDOW)
        window = Window.over((height, width), size, op.strides, op.paddings, op.padding_algorithm)
    positions = window.positions(op.ceil_mode)
    combine = "max" if op.pooling_type == "max" else "sum"
    nest = partial(
        loops.Sliding, images=images, window=window, positions=positions, combine=combine
    )
    head = _image_head(nest, [site.contiguous(op.x, order)], (images, *positions, channels), order)

    def per_pixel(values: Array) -> Argument:
        same = values.min() == values.max()
        array = (values[:1, :1] if same else values)[None].astype(np.float32)
        return Argument((), lambda: array.transpose(np.argsort(order)))

    if combine == "sum":
        finish = [(pd_op.DivideOp, per_pixel(window_areas(window, positions, op.exclusive)))]
    else:  # the border counts as the least finite number
        clipped = window_areas(window, positions, True) != math.prod(window.size)
        floor = np.where(clipped, np.finfo(np.float32).min, -np.inf)
        finish = [(pd_op.MaximumOp, per_pixel(floor))] if clipped.any() else []
    return replace(head, depth=math.prod(window.size), finish=finish)


def _rows(x: SSAValue, axis: int, epsilon: float | None, site: Site) -> Head:
    shape = site.arrays[x].shape
    order = tuple(range(len(shape)))
    nest = partial(loops.Normalise, tasks=math.prod(shape[:axis]), epsilon=epsilon)
    return Head(nest, [site.contiguous(x, order)], shape, order, 8, len(shape) - axis)


def softmax(op: pd_op.SoftmaxOp, site: Site) -> Head:
    shape = site.arrays[op.x].shape
    axis = axis_of(op.axis, len(shape))
    expect(math.prod(shape[axis + 1 :]) == 1)
    return _rows(op.x, axis, None, site)


def layer_norm(op: pd_op.LayerNormOp, site: Site) -> Head:
    shape = site.arrays[op.x].shape
    axis = axis_of(op.begin_norm_axis, len(shape))
    finish = [
        (formula, Argument((value,), lambda array: array.reshape(shape[axis:])))
        for formula, value in ((pd_op.MultiplyOp, op.scale), (pd_op.AddOp, op.bias))
        if value is not None
    ]
    return replace(_rows(op.x, axis, op.epsilon, site), finish=finish)


HEADS: dict[type[PdOp], Callable[..., Head]] = {
    pd_op.Conv2dOp: convolution,
    pd_op.DepthwiseConv2dOp: convolution,
    pd_op.Conv2dTransposeOp: transposed_convolution,
    pd_op.MatmulOp: matmul,
    pd_op.LinearV2Op: matmul,
    pd_op.Pool2dOp: pooling,
    pd_op.SoftmaxOp: softmax,
    pd_op.LayerNormOp: layer_norm,
}
