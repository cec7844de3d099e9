"""The ops that can start a fused kernel, each as a loop nest and a way to fit operands to it.

A nest is made from types and weights. Whatever else it needs is `Given`, and `fit` lists those
sizes for each call in the order in which they were taken.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.fusible import data_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import axis_of, channels_last
from xpir.dialects.core.types import Array, Ints, Shape, is_static, tensor_of
from xpir.dialects.pd_op.conv import transposed_sizes
from xpir.dialects.pd_op.window import Window
from xpir.interp.kernels.interpolate import axis_taps
from xpir.interp.layout import padded
from xpir.interp.native import loops
from xpir.interp.native.builder import Target
from xpir.interp.native.product import Border, Product, packed
from xpir.interp.native.selection import (
    Argument,
    Fit,
    Head,
    alike_axes,
    copy_in_order,
    expect,
    in_order,
    operands_of,
    steps,
    varying_axes,
)
from xpir.interp.native.sizes import Size, Walk, contiguous_strides, given, product

_NEAR_CACHE, _FAR_CACHE = 1 << 12, 1 << 16
"""Elements that sit comfortably in the first and second levels of the cache."""
_WIDEST_WINDOW = 16
_FEW_PLANES = 4
"""An image with no more channels than this is read in whatever layout it has."""
_MANY_PLANES = 16
"""With this many channels, checking each tap against the border costs less than padding."""
_ALIASING = 128
"""Pixels a multiple of this many elements apart compete for a few sets of the nearest cache."""


@dataclass(frozen=True)
class Site:
    """Where a kernel runs. `arrays` are the operands of its first call."""

    arrays: Mapping[SSAValue, Array]
    constants: Collection[SSAValue]
    target: Target


def _result_sizes(op: PdOp, order: Ints, channel_axes: int = 1) -> list[Size]:
    """They come first in a kernel's list. Only channels and axes of size 1 are fixed."""
    shape, sizes = tensor_of(op.results[0]).shape, list[Size]()
    for place, (axis, size) in enumerate(zip(order, given(), strict=False)):
        is_channel = place >= len(order) - channel_axes
        sizes.append(
            shape[axis] if is_static(shape[axis]) and (is_channel or shape[axis] == 1) else size
        )
    expect(0 not in sizes)
    return sizes


def elementwise(ops: Sequence[PdOp], site: Site) -> Head:
    """The result takes the layout of its largest operand, as it does in numpy."""
    inputs = [value for op in ops for value in data_of(op) if value in site.arrays]
    rank = tensor_of(ops[-1].results[0]).rank
    largest = max((site.arrays[value] for value in inputs), key=lambda a: (a.ndim, a.size))
    order = tuple(range(rank))
    if largest.ndim == rank and all(largest.strides):
        order = tuple(sorted(order, key=lambda axis: -abs(largest.strides[axis])))
    # Short rows waste lanes, so a row is as many axes as the operands allow.
    read = [each for op in ops for each in operands_of(op)]
    arguments = [each for each in read if isinstance(each, Argument)]
    arguments += [Argument((value,)) for value in inputs]
    patterns = [varying_axes(argument, site.arrays, order) for argument in arguments]
    axes = alike_axes(_result_sizes(ops[-1], order, 0), patterns)
    sizes = _result_sizes(ops[-1], order, axes if axes < rank else 0)

    def fit(*arrays: Array) -> Fit:
        shapes = [(1,) * (rank - array.ndim) + array.shape for array in arrays]
        shape = list(map(max, shapes[0], *shapes))
        return Fit(tuple([shape[axis] for axis in order]))

    nest = partial(loops.Elementwise, rows=product(sizes[:-axes]))
    return Head(nest, sizes, order, fit, inputs, channel_axes=axes, origins=())


def _image_order(data_format: str) -> Ints:
    return (0, 1, 2, 3) if channels_last(data_format) else (0, 2, 3, 1)


@lru_cache(maxsize=1024)
def _geometry(
    image: Shape,
    size: Shape,
    settings: tuple[Ints, Ints, str, Ints | None],
    ceil_mode: bool = False,
) -> tuple[Window, Shape]:
    window = Window.over(image, size, *settings)
    return window, window.positions(ceil_mode)


def _slide(
    op: pd_op.Conv2dOp | pd_op.Pool2dOp,
    size: Shape,
    dilations: Ints | None,
    ceil_mode: bool = False,
) -> tuple[loops.Axis, loops.Axis, Callable[[Array], Fit]]:
    """For a nest that minds the border itself. The fit keeps the image's channels."""
    order = _image_order(op.data_format)
    settings = (op.strides, op.paddings, op.padding_algorithm, dilations)
    sizes, like = _result_sizes(op, order), Window.over(size, size, *settings)
    height, width, above, before = islice(given(4), 4)
    down = loops.Axis(height, sizes[1], above, size[0], like.strides[0], like.dilations[0])
    across = loops.Axis(width, sizes[2], before, size[1], like.strides[1], like.dilations[1])

    def fit(x: Array) -> Fit:
        images, height, width, channels = x.transpose(order).shape
        window, positions = _geometry((height, width), size, settings, ceil_mode)
        (above, _), (before, _) = window.padding
        more = (height, width, above, before)
        return Fit((images, *positions, channels), [in_order(x, order)], more, size[0] * size[1])

    return down, across, fit


def convolution(op: pd_op.Conv2dOp, site: Site) -> Head:
    channels, per_group, *size = site.arrays[op.filter].shape
    sizes = _result_sizes(op, _image_order(op.data_format))
    expect(sizes[3] == channels and channels % op.groups == 0)
    if op.groups > 1 and (channels, per_group) == (op.groups, 1) and size[1] <= _WIDEST_WINDOW:
        return _depthwise(op, site, sizes)
    if per_group >= _MANY_PLANES and size != [1, 1]:
        return _deep_convolution(op, site, sizes)
    return _strided_convolution(op, site, sizes)


def _depthwise(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    shape, lanes = site.arrays[op.filter].shape, site.target.lanes
    down, across, fit = _slide(op, shape[2:], op.dilations)
    vectors = 2 if shape[0] % _ALIASING == 0 and lanes < 16 else 1  # to use up each cache line
    nest = partial(
        loops.Sliding, images=sizes[0], down=down, across=across, combine="weigh", vectors=vectors
    )
    taps = Argument((op.filter,), lambda w: packed(w.reshape(1, len(w), -1).mT, vectors * lanes))
    return Head(nest, sizes, _image_order(op.data_format), fit, [op.input], [taps])


def _filter_matrices(op: pd_op.Conv2dOp, pack: Callable[[Array], Array]) -> Argument:
    groups = op.groups
    return Argument(
        (op.filter,), lambda w: pack(w.transpose(0, 2, 3, 1).reshape(groups, -1, w[0].size).mT)
    )


def _deep_convolution(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    shape, groups = site.arrays[op.filter].shape, op.groups
    (channels, per_group), depth = shape[:2], math.prod(shape[1:])
    down, across, slide = _slide(op, shape[2:], op.dilations)

    def fit(x: Array) -> Fit:
        (*pixels, planes), arrays, more, _ = slide(x)
        expect(planes == groups * per_group)
        return Fit((*pixels, channels), arrays, more, depth)

    x_rows, x_depth = Walk.of([product(sizes[:3])], [0]), Walk.of([per_group], [1])
    nest, pack = _packed_product(site, x_rows, x_depth, channels // groups, depth)
    border = Border(sizes[0], down, across, groups * per_group)
    nest = partial(nest, x_groups=Walk.of([groups], [per_group]), border=border)
    weights = [_filter_matrices(op, pack), Argument((), lambda: np.zeros(per_group, np.float32))]
    return Head(nest, sizes, _image_order(op.data_format), fit, [op.input], weights)


def _strided_convolution(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    """Reads each patch through strides, from a padded copy if there is a border."""
    order, groups, shape = _image_order(op.data_format), op.groups, site.arrays[op.filter].shape
    (channels, per_group), size = shape[:2], shape[2:]
    planes, depth = per_group * groups, math.prod(shape[1:])
    settings = (op.strides, op.paddings, op.padding_algorithm, op.dilations)
    like, any_layout = Window.over(size, size, *settings), planes <= _FEW_PLANES
    is_pointwise = size == like.strides == (1, 1) and not any(map(any, like.padding))
    strides: list[Size] = list(islice(given(4), 4))
    if not any_layout:
        strides[2:] = planes, 1
        if is_pointwise:
            strides = contiguous_strides([*sizes[:3], planes])
    between_images, down, across, between_planes = strides

    def fit(x: Array) -> Fit:
        image = x.transpose(order)
        images, height, width, found = image.shape
        expect(found == planes)
        if is_pointwise and not any_layout:
            x = x if image.flags.c_contiguous else copy_in_order(x, order)
            return Fit((images, height, width, channels), [x], (), depth)
        window, positions = _geometry((height, width), size, settings)
        border = window.covering_padding(positions)
        if any(map(any, border)):
            x = image = _bordered(image, border) if any_layout else padded(image, border)
        elif not (any_layout or image.flags.c_contiguous):
            x = image = copy_in_order(x, order)
        return Fit((images, *positions, channels), [x], steps(image), depth)

    rows = (between_images, down * like.strides[0], across * like.strides[1])
    taps = (down * like.dilations[0], across * like.dilations[1], between_planes)
    x_rows, x_depth = Walk.of(sizes[:3], rows), Walk.of((*size, per_group), taps)
    nest, pack = _packed_product(site, x_rows, x_depth, channels // groups, depth)
    nest = partial(nest, x_groups=Walk.of([groups], [between_planes * per_group]))
    return Head(nest, sizes, order, fit, [op.input], [_filter_matrices(op, pack)])


def transposed_convolution(op: pd_op.Conv2dTransposeOp, site: Site) -> Head:
    """Only where the windows tile the result, so that each pixel comes from one product."""
    order, (depth, channels, tall, wide) = (
        _image_order(op.data_format),
        site.arrays[op.filter].shape,
    )
    sizes = _result_sizes(op, order)
    expect(op.groups == 1 and sizes[3] == channels and op.output_size in site.constants)
    asked = tuple(np.ravel(site.arrays[op.output_size]).tolist())
    settings, extra = (
        (op.strides, op.paddings, op.padding_algorithm, op.dilations),
        op.output_padding,
    )
    like = Window.over((1, 1), (tall, wide), *settings)
    expect(like.size == like.extent == like.strides)
    height, width = islice(given(4), 2)

    def fit(x: Array) -> Fit:
        images, height, width, found = x.transpose(order).shape
        window = Window.over((height, width), (tall, wide), *settings)
        spread = transposed_sizes(window, extra, asked)
        expect(found == depth and spread == (height * tall, width * wide))
        expect(not any(map(any, window.padding)))
        return Fit((images, *spread, channels), [in_order(x, order)], (height, width), depth)

    x_rows, x_depth = Walk.of([width], [depth]), Walk.of([depth], [1])
    nest, pack = _packed_product(site, x_rows, x_depth, wide * channels, depth)
    y = Argument((op.filter,), lambda w: pack(w.transpose(2, 0, 3, 1).reshape(tall, depth, -1)))
    lines = (sizes[0] * height, tall)
    nest = partial(
        nest,
        x_batches=Walk.of(lines, (width * depth, 0)),
        y_batches=Walk.of(lines, (0, y.of(site.arrays)[0].size)),
        phases=wide,
    )
    return Head(nest, sizes, order, fit, [op.x], [y])


def _bordered(image: Array, border: tuple[tuple[int, int], ...]) -> Array:
    """Keeps the layout, since numpy is slow to interleave a few planes."""
    if image.strides[3] <= image.strides[2]:
        return padded(image, border)
    planes = padded(image.transpose(0, 3, 1, 2)[..., None], ((0, 0), *border))
    return planes[..., 0].transpose(0, 2, 3, 1)


def _tile(target: Target, columns: Size) -> tuple[int, int]:
    """The height and width at which most of the registers hold sums."""
    vectors = target.registers // 8
    if isinstance(columns, int):
        needed = -(-columns // target.lanes)
        if needed % vectors and needed % (vectors + 1) == 0:
            vectors += 1
        else:
            vectors = -(-needed // -(-needed // vectors))  # blocks of like size
    return min(8, target.registers * 3 // 4 // vectors), vectors * target.lanes


def _packed_product(
    site: Site, x_rows: Walk, x_depth: Walk, columns: int, depth: int
) -> tuple[Callable[..., loops.Nest], Callable[[Array], Array]]:
    """The nest, and what packs its weights."""
    expect(depth)
    height, width = _tile(site.target, columns)
    # A task's rows are read again for each block of columns, so they should stay in the cache.
    rows = max(48, min(_NEAR_CACHE // width, _FAR_CACHE // 2 // depth))
    nest = partial(
        Product,
        x_rows=x_rows,
        x_depth=x_depth,
        columns=columns,
        y_block_stride=depth * width,
        y_depth_stride=width,
        height=height,
        width=width,
        rows_per_task=rows // height * height,
    )
    return nest, partial(packed, width=width)


def matmul(op: pd_op.MatmulOp | pd_op.LinearV2Op, site: Site) -> Head:
    left, right = op.operands[:2]
    is_linear = isinstance(op, pd_op.LinearV2Op)
    flip_x, flip_y = (False, op.transpose_weight) if is_linear else (op.transpose_x, op.transpose_y)
    expect(tensor_of(left).rank > 1 and tensor_of(right).rank > 1)
    order = tuple(range(rank := tensor_of(op.results[0]).rank))
    sizes = _result_sizes(op, order)
    finish = [(pd_op.AddOp, Argument((bias,))) for bias in op.operands[2:]]
    if right not in site.constants or site.arrays[right].ndim > 2:
        nest, fit_both = _product_of_inputs(site, sizes, flip_x, flip_y)
        return Head(nest, sizes, order, fit_both, [left, right], finish=finish)

    depth, columns = site.arrays[right].shape[:: -1 if flip_y else 1]
    expect(sizes[-1] == columns)
    x_order = (*order[:-2], rank - 1, rank - 2) if flip_x else order

    def fit(x: Array) -> Fit:
        *rows, found = x.transpose(x_order).shape
        expect(found == depth)
        return Fit((*rows, columns), [in_order(x, x_order)], (), depth)

    x_rows, x_depth = Walk.of([product(sizes[:-1])], [depth]), Walk.of([depth], [1])
    nest, pack = _packed_product(site, x_rows, x_depth, columns, depth)
    weights = Argument((right,), lambda y: pack((y.T if flip_y else y)[None]))
    nest = partial(nest, has_single_rows=True)
    return Head(nest, sizes, order, fit, [left], [weights], finish=finish)


def _product_of_inputs(
    site: Site, sizes: Sequence[Size], flip_x: bool, flip_y: bool
) -> tuple[Callable[..., loops.Nest], Callable[..., Fit]]:
    """As in attention: nothing is packed, and both operands are read through their strides."""
    rank, (height, width) = len(sizes), _tile(site.target, sizes[-1])
    entries = given(rank)
    depth, x_strides, y_strides = next(entries), [*islice(entries, rank)], [*islice(entries, rank)]

    def fit(left: Array, right: Array) -> Fit:
        x, y = left.mT if flip_x else left, right.mT if flip_y else right
        (rows, found), (depth, columns) = x.shape[-2:], y.shape[-2:]
        expect(found == depth and depth * columns <= 2 * _FAR_CACHE)  # BLAS blocks a larger one
        if y.strides[-1] != y.itemsize:
            right = y = copy_in_order(y, range(y.ndim))
        if (batch := x.shape[:-2]) != y.shape[:-2]:
            batch = np.broadcast_shapes(batch, y.shape[:-2])
            x, y = (np.broadcast_to(each, (*batch, *each.shape[-2:])) for each in (x, y))
        return Fit((*batch, rows, columns), [left, right], (depth, *steps(x), *steps(y)), depth)

    nest = partial(
        Product,
        x_batches=Walk.of(sizes[:-2], x_strides[:-2]),
        x_rows=Walk.of(sizes[-2:-1], x_strides[-2:-1]),
        x_depth=Walk.of([depth], x_strides[-1:]),
        y_batches=Walk.of(sizes[:-2], y_strides[:-2]),
        columns=sizes[-1],
        y_block_stride=width,
        y_depth_stride=y_strides[-2],
        height=height,
        width=width,
        rows_per_task=16 * height,
    )
    return nest, fit


def pooling(op: pd_op.Pool2dOp, site: Site) -> Head:
    expect(op.kernel_size in site.constants and not (op.global_pooling and op.adaptive))
    size = tuple(np.ravel(site.arrays[op.kernel_size]).tolist())
    combine = "max" if op.pooling_type == "max" else "mean"
    sizes = _result_sizes(op, order := _image_order(op.data_format))
    if not (op.global_pooling or (op.adaptive and size == (1, 1))):
        expect(not op.adaptive and size[-1] <= _WIDEST_WINDOW)
        down, across, slide = _slide(op, size, None, op.ceil_mode)
        nest = partial(loops.Sliding, images=sizes[0], down=down, across=across, combine=combine)
        return Head(partial(nest, exclusive=op.exclusive), sizes, order, slide, [op.x])

    def fit(x: Array) -> Fit:
        images, height, width, channels = x.transpose(order).shape
        pixels = height * width
        return Fit((images, 1, 1, channels), [in_order(x, order)], [pixels], pixels)

    nest = partial(loops.GlobalPool, images=sizes[0], pixels=next(given(4)), combine=combine)
    return Head(nest, sizes, order, fit, [op.x])


def resizing(op: pd_op.InterpolateOp, site: Site) -> Head:
    """The numpy kernel's tables say which pixels to blend, and how."""
    expect(tensor_of(op.x).rank == 4)
    sizes = _result_sizes(op, order := _image_order(op.data_format))
    count = {"nearest": 1, "bilinear": 2, "bicubic": 4}.get(op.interp_method, 0)
    expect(count)
    dtypes = [np.int64] * 2 if count == 1 else [np.int64, np.float32] * 2 * count
    is_given = [each is not None for each in op.arguments()[1:]]

    def fit(x: Array, *others: Array) -> Fit:
        images, height, width, channels = x.transpose(order).shape
        rest = iter(others)
        *stated, scale = (next(rest) if present else None for present in is_given)
        out_size, size_tensor = (n if n is None else tuple(n.ravel().tolist()) for n in stated)
        taps = axis_taps(op, (height, width), out_size, size_tensor, scale)
        tables = [table for axis in taps for tap in axis for table in tap if table is not None]
        expect([table.dtype for table in tables] == dtypes)  # there are none if no size changes
        positions = [len(axis[0][0]) for axis in taps]
        arrays = [in_order(x, order), *tables]
        return Fit((images, *positions, channels), arrays, (height, width), count * count)

    height, width = islice(given(4), 2)
    nest = partial(loops.Resize, grid=tuple(sizes[:3]), height=height, width=width, taps=count)
    origins = [op.x] * (1 + len(dtypes))
    return Head(nest, sizes, order, fit, list(op.operands), origins=origins)


def _rows(
    op: PdOp, axis: int, epsilon: float | None, finish: Sequence[tuple[type[PdOp], Argument]] = ()
) -> Head:
    order = tuple(range(tensor_of(op.results[0]).rank))
    sizes = _result_sizes(op, order, axes := len(order) - axis)

    def fit(x: Array) -> Fit:
        return Fit(x.shape, [in_order(x, order)], (), 8)

    nest = partial(loops.Normalise, rows=product(sizes[:axis]), epsilon=epsilon)
    return Head(nest, sizes, order, fit, op.operands[:1], channel_axes=axes, finish=finish)


def softmax(op: pd_op.SoftmaxOp, site: Site) -> Head:
    shape = tensor_of(op.x).shape
    axis = axis_of(op.axis, len(shape))
    expect(all(is_static(size) and size == 1 for size in shape[axis + 1 :]))
    return _rows(op, axis, None)


def layer_norm(op: pd_op.LayerNormOp, site: Site) -> Head:
    shape = tensor_of(op.x).shape
    axis = axis_of(op.begin_norm_axis, len(shape))
    row = [size if is_static(size) else -1 for size in shape[axis:]]
    finish = [
        (formula, Argument((value,), lambda array: array.reshape(row)))
        for formula, value in ((pd_op.MultiplyOp, op.scale), (pd_op.AddOp, op.bias))
        if value is not None
    ]
    return _rows(op, axis, op.epsilon, finish)


HEADS: dict[type[PdOp], Callable[..., Head]] = {
    pd_op.Conv2dOp: convolution,
    pd_op.DepthwiseConv2dOp: convolution,
    pd_op.Conv2dTransposeOp: transposed_convolution,
    pd_op.MatmulOp: matmul,
    pd_op.LinearV2Op: matmul,
    pd_op.Pool2dOp: pooling,
    pd_op.NearestInterpOp: resizing,
    pd_op.BilinearInterpOp: resizing,
    pd_op.BicubicInterpOp: resizing,
    pd_op.SoftmaxOp: softmax,
    pd_op.LayerNormOp: layer_norm,
}
