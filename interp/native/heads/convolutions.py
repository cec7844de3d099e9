"""Convolutions as loop nests, and which nest suits each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints, Shape, is_static, tensor_of
from xpir.dialects.pd_op.conv import transposed_sizes
from xpir.dialects.pd_op.window import Window
from xpir.interp.layout import padded
from xpir.interp.native.codegen.scratch import ALLOCATOR
from xpir.interp.native.codegen.sizes import Size, Walk, contiguous_strides, given, product
from xpir.interp.native.heads.images import WIDEST_WINDOW, image_order, placer, slide
from xpir.interp.native.heads.products import packed_product
from xpir.interp.native.heads.selection import (
    Argument,
    Contiguous,
    Fit,
    Head,
    Site,
    copy_in_order,
    expect,
    result_sizes,
    steps,
)
from xpir.interp.native.nests import loops
from xpir.interp.native.nests.dot_products import DotProducts
from xpir.interp.native.nests.epilogue import Epilogue
from xpir.interp.native.nests.product import Border
from xpir.interp.native.nests.tile import packed, tile_shape
from xpir.interp.native.nests.winograd import Winograd, transformed_filter

_FEW_PLANES = 4
"""An image with no more channels than this is read in whatever layout it has."""
_MANY_PLANES = 16
"""With this many channels, checking each tap against the border costs less than padding."""
_WIDEST_WINOGRAD = 256
"""Wider layers work on small images, where reading a larger filter outweighs the products saved."""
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


def _filter_matrices(op: pd_op.Conv2dOp, pack: Callable[[Array], Array]) -> Argument:
    groups = op.groups
    return Argument(
        (op.filter,), lambda w: pack(w.transpose(0, 2, 3, 1).reshape(groups, -1, w[0].size).mT)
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


def _strided_convolution(op: pd_op.Conv2dOp, site: Site, sizes: Sequence[Size]) -> Head:
    """Reads each patch through strides, from a padded copy if there is a border."""
    order, groups, shape = image_order(op.data_format), op.groups, site.arrays[op.filter].shape
    (channels, per_group), size = shape[:2], shape[2:]
    planes, depth = per_group * groups, math.prod(shape[1:])
    settings = (op.strides, op.paddings, op.padding_algorithm, op.dilations)
    like = Window.over(size, size, *settings)
    is_pointwise = size == like.strides == (1, 1) and not any(map(any, like.padding))
    is_vector = is_pointwise and tuple(sizes[1:3]) == (1, 1)
    any_layout = planes <= _FEW_PLANES and not is_vector
    is_pointwise &= not any_layout
    site = replace(site, is_general=site.is_general or is_vector)
    strides: list[Size] = list(islice(given(4), 4))
    if not any_layout:
        strides[2:] = planes, 1
    if is_pointwise:
        strides = contiguous_strides([*sizes[:3], planes])
    between_images, down, across, between_planes = strides
    place = placer(like, op.padding_algorithm)

    def measure_pointwise(shape: Shape) -> tuple[Shape, Ints, int]:
        images, height, width, found = shape
        expect(found == planes)
        return (images, height, width, channels), (), depth

    def fit_patches(x: Array) -> Fit:
        image = x.transpose(order)
        images, height, width, found = image.shape
        expect(found == planes)
        (above, below, rows), (before, after, columns) = place(0, height), place(1, width)
        if above or below or before or after:
            border = ((above, below), (before, after))
            x = image = _bordered(image, border) if any_layout else padded(image, border)
        elif not (any_layout or image.flags.c_contiguous):
            x = image = copy_in_order(x, order)
        return Fit((images, rows, columns, channels), [x], steps(image), depth)

    rows = (between_images, down * like.strides[0], across * like.strides[1])
    taps = (down * like.dilations[0], across * like.dilations[1], between_planes)
    # Along one line of the result, a tile finds its patches without dividing.
    lines = 2 if any_layout else 0
    x_rows, x_depth = Walk.of(sizes[lines:3], rows[lines:]), Walk.of((*size, per_group), taps)
    nest, pack = packed_product(site, x_rows, x_depth, channels // groups, depth)
    x_groups = Walk.of([groups], [between_planes * per_group])
    nest = partial(nest, x_batches=Walk.of(sizes[:lines], rows[:lines]), x_groups=x_groups)
    fit = Contiguous(order, measure_pointwise) if is_pointwise else fit_patches
    weights = [_filter_matrices(op, pack)]
    return Head(nest, sizes, order, fit, [op.input], weights, is_light=is_vector)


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
    nest, pack = packed_product(site, x_rows, x_depth, wide * channels, depth)
    y = Argument((op.filter,), lambda w: pack(w.transpose(2, 0, 3, 1).reshape(tall, depth, -1)))
    lines = (sizes[0] * height, tall)
    nest = partial(
        nest,
        x_batches=Walk.of(lines, (width * depth, 0)),
        y_batches=Walk.of(lines, (0, y.of(site.arrays)[0].size)),
        phases=wide,
    )
    return Head(nest, sizes, order, Contiguous(order, measure), [op.x], [y])


def _bordered(image: Array, border: tuple[tuple[int, int], ...]) -> Array:
    """Keeps the layout, since numpy is slow to interleave a few planes."""
    if image.strides[3] <= image.strides[2]:
        return padded(image, border)
    planes = padded(image.transpose(0, 3, 1, 2)[..., None], ((0, 0), *border))
    return planes[..., 0].transpose(0, 2, 3, 1)
