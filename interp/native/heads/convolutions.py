"""Convolutions as loop nests, and which nest suits each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Array, Ints, Shape, is_static, tensor_of
from xpir.dialects.pd_op.conv import transposed_sizes
from xpir.dialects.pd_op.window import Window
from xpir.interp.layout import padded
from xpir.interp.native.codegen.scratch import ALLOCATOR
from xpir.interp.native.codegen.sizes import Size, Walk, given, product
from xpir.interp.native.heads.images import WIDEST_WINDOW, image_order, placer, slide
from xpir.interp.native.heads.products import packed_product
from xpir.interp.native.heads.selection import (
    Argument,
    Contiguous,
    Fit,
    Head,
    Site,
    expect,
    in_order,
    result_sizes,
)
from xpir.interp.native.nests import loops
from xpir.interp.native.nests.dot_products import DotProducts
from xpir.interp.native.nests.epilogue import Epilogue
from xpir.interp.native.nests.product import Border
from xpir.interp.native.nests.tile import packed, tile_shape
from xpir.interp.native.nests.winograd import Winograd, transformed_filter

_FEW_PLANES = 4
"""An image with no more channels than this is read plane by plane, if its op says NCHW."""
_MANY_PLANES = 16
"""With this many channels, checking each tap against the border costs less than padding."""
_WIDEST_WINOGRAD = 256
"""Wider layers work on small images, where reading a larger filter outweighs the products saved."""
_SMALL_FILTER = 1 << 15
"""A pointwise filter with more elements does enough work to repay a function of its own."""
_DEEP = 256
"""In a shorter dot product, adding up the lanes takes too much of the time."""
_MOST_LANES, _WIDEST_GATHERED = 16, 7
_ALIASING = 128
"""Pixels a multiple of this many elements apart compete for a few sets of the nearest cache."""


def convolution(op: pd_op.Conv2dOp, site: Site) -> Head:
    channels, per_group, *size = site.arrays[op.filter].shape
    sizes = result_sizes(op, image_order(op.data_format))
    expect(sizes[3] == channels and channels % op.groups == 0)
    if op.groups > 1 and (channels, per_group) == (op.groups, 1) and size[1] <= WIDEST_WINDOW:
        return _depthwise(op, site, sizes)
    if not site.packs_filter and _suits_dot_products(op, site):
        return _dot_products(op, site, sizes)
    if _suits_winograd(op, site):
        return _winograd_convolution(op, site, sizes)
    if per_group >= _MANY_PLANES and size != [1, 1]:
        return _deep_convolution(op, site, sizes)
    like = _window(op, site)
    is_pointwise = like.size == like.strides == (1, 1) and not any(map(any, like.padding))
    if is_pointwise and (per_group * op.groups > _FEW_PLANES or tuple(sizes[1:3]) == (1, 1)):
        return _pointwise_convolution(op, site, sizes)
    return _strided_convolution(op, site, sizes)


def _depthwise(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    shape, lanes = site.arrays[op.filter].shape, site.target.lanes
    down, across, fit = slide(op, shape[2:], op.dilations)
    is_aliased = shape[0] % _ALIASING == 0 and not site.is_general
    vectors = 2 if is_aliased and lanes < 16 else 1  # to use up each cache line
    nest = partial(
        loops.Sliding, images=sizes[0], down=down, across=across, combine="weigh", vectors=vectors
    )
    taps = Argument((op.filter,), lambda w: packed(w.reshape(1, len(w), -1).mT, vectors * lanes))
    return Head(nest, sizes, image_order(op.data_format), fit, [op.input], [taps])


def _suits_dot_products(op: pd_op.Conv2dOp, site: Site) -> bool:
    channels, planes, *size = site.arrays[op.filter].shape
    is_whole = channels % _MOST_LANES == planes % _MOST_LANES == 0
    is_deep = planes * math.prod(size) >= _DEEP
    return op.groups == 1 and is_whole and is_deep and max(size) <= _WIDEST_GATHERED


def _dot_products(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    channels, planes, *_ = site.arrays[op.filter].shape
    down, across, fit = _fit_planes(op, site)

    def nest(epilogue: Epilogue) -> DotProducts:
        return DotProducts(epilogue, sizes[0], down, across, planes, channels)

    weights = [
        Argument((op.filter,), np.ascontiguousarray),
        Argument.holding(np.zeros(planes, np.float32)),
    ]
    return Head(nest, sizes, image_order(op.data_format), fit, [op.input], weights)


def _suits_winograd(op: pd_op.Conv2dOp, site: Site) -> bool:
    channels, planes, *size = site.arrays[op.filter].shape
    _, *image, _ = (tensor_of(op.results[0]).shape[axis] for axis in image_order(op.data_format))
    return (
        op.filter in site.constants
        and (size, op.groups, {*op.strides, *op.dilations}) == ([3, 3], 1, {1})
        and min(planes, channels) >= _MANY_PLANES
        and max(planes, channels) <= _WIDEST_WINOGRAD
        and not any(is_static(side) and side < 4 for side in image)
    )


def _winograd_convolution(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    channels, planes, *_ = site.arrays[op.filter].shape
    down, across, fit = _fit_planes(op, site)
    height, width = tile_shape(site.target, channels)
    patches = 2 * height

    def nest(epilogue: Epilogue) -> Winograd:
        return Winograd(epilogue, sizes[0], down, across, planes, channels, height, width, patches)

    doubt = np.zeros(1, np.float32)
    weights = [
        Argument((op.filter,), partial(transformed_filter, width=width)),
        *map(Argument.holding, (np.zeros(planes, np.float32), ALLOCATOR, doubt)),
    ]
    return Head(nest, sizes, image_order(op.data_format), fit, [op.input], weights, doubt=doubt)


def _fit_planes(op: pd_op.Conv2dOp, site: Site) -> tuple[loops.Axis, loops.Axis, Contiguous]:
    """As `slide`, for a convolution that mixes the channels."""
    shape = site.arrays[op.filter].shape
    channels, planes, depth = shape[0], shape[1] * op.groups, math.prod(shape[1:])
    down, across, fit_window = slide(op, shape[2:], op.dilations)

    def measure(shape: Shape) -> tuple[Shape, Ints, int]:
        (images, rows, columns, found), more, _ = fit_window.measure(shape)
        expect(found == planes)
        return (images, rows, columns, channels), more, depth

    return down, across, Contiguous(fit_window.order, measure)


def _filter_matrices(
    op: pd_op.Conv2dOp, pack: Callable[[Array], Array], by_planes: bool = False
) -> Argument:
    groups, axes = op.groups, (0, 1, 2, 3) if by_planes else (0, 2, 3, 1)
    return Argument(
        (op.filter,), lambda w: pack(w.transpose(axes).reshape(groups, -1, w[0].size).mT)
    )


def _deep_convolution(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    shape, groups = site.arrays[op.filter].shape, op.groups
    (channels, per_group), depth = shape[:2], math.prod(shape[1:])
    down, across, fit = _fit_planes(op, site)
    x_rows, x_depth = Walk.of([product(sizes[:3])], [0]), Walk.of([per_group], [1])
    nest, pack = packed_product(site, x_rows, x_depth, channels // groups, depth)
    border = Border(sizes[0], down, across, groups * per_group)
    nest = partial(nest, x_groups=Walk.of([groups], [per_group]), border=border)
    weights = [_filter_matrices(op, pack), Argument.holding(np.zeros(per_group, np.float32))]
    return Head(nest, sizes, image_order(op.data_format), fit, [op.input], weights)


def _window(op: pd_op.Conv2dOp, site: Site) -> Window:
    """As it is for an image of any size."""
    size = site.arrays[op.filter].shape[2:]
    return Window.over(size, size, op.strides, op.paddings, op.padding_algorithm, op.dilations)


def _pointwise_convolution(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    (channels, per_group, *_), order = site.arrays[op.filter].shape, image_order(op.data_format)
    planes, is_one_pixel = per_group * op.groups, tuple(sizes[1:3]) == (1, 1)

    def measure(shape: Shape) -> tuple[Shape, Ints, int]:
        images, height, width, found = shape
        expect(found == planes)
        return (images, height, width, channels), (), per_group

    site = replace(site, is_general=site.is_general or is_one_pixel)
    x_rows, x_depth = Walk.of([product(sizes[:3])], [planes]), Walk.of([per_group], [1])
    nest, pack = packed_product(site, x_rows, x_depth, channels // op.groups, per_group)
    nest = partial(nest, x_groups=Walk.of([op.groups], [per_group]))
    fit, weights = Contiguous(order, measure), [_filter_matrices(op, pack)]
    # Whole tiles need no code for a remainder, so sharing their code costs next to nothing.
    fills_tiles = op.groups == 1 and channels % tile_shape(site.target, channels)[1] == 0
    is_light = is_one_pixel or (fills_tiles and channels * planes <= _SMALL_FILTER)
    return Head(nest, sizes, order, fit, [op.input], weights, is_light=is_light)


def _strided_convolution(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    """Reads each patch through strides, from a padded copy if there is a border."""
    order, groups, shape = image_order(op.data_format), op.groups, site.arrays[op.filter].shape
    (channels, per_group), size = shape[:2], shape[2:]
    planes, depth, like = per_group * groups, math.prod(shape[1:]), _window(op, site)
    is_planar = planes <= _FEW_PLANES and not channels_last(op.data_format)
    between_images, down, between_planes = islice(given(4), 3)
    across, between_planes = (1, between_planes) if is_planar else (planes, 1)
    place = placer(like, op.padding_algorithm)

    def fit(x: Array) -> Fit:
        images, height, width, found = (image := x.transpose(order)).shape
        expect(found == planes)
        (above, below, rows), (before, after, columns) = place(0, height), place(1, width)
        border = ((above, below), (before, after))
        if not (above or below or before or after):
            x = in_order(x, range(4) if is_planar else order)
        else:
            x = padded(x[..., None], ((0, 0), *border)) if is_planar else padded(image, border)
        tall, wide = above + height + below, before + width + after
        more = (tall * wide * planes, wide * (1 if is_planar else planes), tall * wide)
        return Fit((images, rows, columns, channels), [x], more, depth)

    rows = (between_images, down * like.strides[0], across * like.strides[1])
    taps = (down * like.dilations[0], across * like.dilations[1])
    if is_planar:
        x_depth = Walk.of((per_group, *size), (between_planes, *taps))
    else:
        x_depth = Walk.of((*size, per_group), (*taps, 1))
    # Along one line of the result, a tile finds its patches without dividing.
    lines = 2 if planes <= _FEW_PLANES else 0
    x_rows = Walk.of(sizes[lines:3], rows[lines:])
    nest, pack = packed_product(site, x_rows, x_depth, channels // groups, depth)
    x_groups = Walk.of([groups], [between_planes * per_group])
    nest = partial(nest, x_batches=Walk.of(sizes[:lines], rows[:lines]), x_groups=x_groups)
    return Head(nest, sizes, order, fit, [op.input], [_filter_matrices(op, pack, is_planar)])


def transposed_convolution(op: pd_op.Conv2dTransposeOp, site: Site) -> Head:
    """Only where the windows tile the result, so that each pixel comes from one product."""
    order, (depth, channels, tall, wide) = (
        image_order(op.data_format),
        site.arrays[op.filter].shape,
    )
    sizes = result_sizes(op, order)
    expect(op.groups == 1 and sizes[3] == channels and op.output_size in site.constants)
    asked = tuple(np.ravel(site.arrays[op.output_size]).tolist())
    settings, extra = (
        (op.strides, op.paddings, op.padding_algorithm, op.dilations),
        op.output_padding,
    )
    like = Window.over((1, 1), (tall, wide), *settings)
    expect(like.size == like.extent == like.strides)
    height, width = islice(given(4), 2)

    def measure(shape: Shape) -> tuple[Shape, Ints, int]:
        images, height, width, found = shape
        window = Window.over((height, width), (tall, wide), *settings)
        spread = transposed_sizes(window, extra, asked)
        expect(found == depth and spread == (height * tall, width * wide))
        expect(not any(map(any, window.padding)))
        return (images, *spread, channels), (height, width), depth

    x_rows, x_depth = Walk.of([width], [depth]), Walk.of([depth], [1])
    # A window that fits one vector is computed at once, and any other a line at a time.
    together = tall if tall * wide * channels <= site.target.lanes else 1
    nest, pack = packed_product(site, x_rows, x_depth, together * wide * channels, depth)
    lines = (sizes[0] * height, tall // together)

    def matrices(filter: Array) -> Array:
        by_lines = filter.reshape(depth, channels, -1, together * wide).transpose(2, 0, 3, 1)
        return pack(by_lines.reshape(tall // together, depth, -1))

    y = Argument((op.filter,), matrices)
    nest = partial(
        nest,
        x_batches=Walk.of(lines, (width * depth, 0)),
        y_batches=Walk.of(lines, (0, y.of(site.arrays)[0].size)),
        phases=together * wide,
        lines=together,
    )
    return Head(nest, sizes, order, Contiguous(order, measure), [op.x], [y])
