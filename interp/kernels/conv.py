"""Convolutions of any spatial rank, channels-last, on BLAS."""

import math
from functools import lru_cache

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints, Shape
from xpir.dialects.pd_op.conv import column_window, transposed_sizes
from xpir.dialects.pd_op.window import Window
from xpir.interp.compiled import Compiled
from xpir.interp.layout import from_channels_last, padded, strided_view, to_channels_last
from xpir.interp.registry import Remember, kernel, no_memo
from xpir.interp.sampling import sample_linear

_PATCH_ELEMENTS = 1 << 17
"""Patches are copied out in pieces of about this size, which stay in the cache."""
_FEWEST_ROWS = 256
"""A piece must also have enough rows to pay for BLAS packing the weights again."""
_LARGE_FILTER = 1 << 17
"""One with this many elements is read where it lies, since a packed copy would double it."""


@lru_cache(maxsize=1024)
def geometry(*arguments: Ints | str) -> tuple[Window, Shape]:
    window = Window.over(*arguments)  # pyright: ignore[reportArgumentType]
    return window, window.positions()


def patches(image: Array, window: Window, positions: Shape) -> Array:
    """A view [batch, *positions, *window, channels] of a padded channels-last image."""
    between_images, *steps, between_channels = image.strides
    return strided_view(
        image,
        (image.shape[0], *positions, *window.size, image.shape[-1]),
        (
            between_images,
            *(step * stride for step, stride in zip(steps, window.strides, strict=True)),
            *(step * dilation for step, dilation in zip(steps, window.dilations, strict=True)),
            between_channels,
        ),
    )


@kernel(pd_op.Conv2dOp, pd_op.DepthwiseConv2dOp, pd_op.Conv3dOp, fresh=True)
def conv(
    x: Array,
    filter: Array,
    *,
    strides: Ints,
    paddings: Ints,
    padding_algorithm: str,
    dilations: Ints,
    groups: int,
    data_format: str,
    memo: Remember = no_memo,
    compiled: Compiled = None,
) -> Array:
    image = to_channels_last(x, data_format)
    if image.shape[-1] != filter.shape[1] * groups:
        raise ValueError("the channels do not match the filter")
    window, positions = geometry(
        image.shape[1:-1], filter.shape[2:], strides, paddings, padding_algorithm, dilations
    )
    image = padded(image, window.covering_padding(positions))
    is_depthwise = groups > 1 and filter.shape[:2] == (groups, 1) and x.ndim == 4
    compiled = compiled if compiled and compiled.takes(x, filter) and all(positions) else None
    if compiled and has_contiguous_taps(window, groups):
        result = compiled.correlation(image, filter, window, positions)
    elif compiled and is_depthwise:
        result = compiled.depthwise.forward(image, filter[:, 0].transpose(1, 2, 0), window)
    elif is_depthwise:
        result = _depthwise(image, memo(_taps_along_row, filter, positions[1]), window, positions)
    elif filter.size >= _LARGE_FILTER:
        result = _by_planes(image, filter, window, positions, groups)
    else:
        result = _dense(patches(image, window, positions), memo(_as_matrices, filter, groups))
    return from_channels_last(result, data_format)


def has_contiguous_taps(window: Window, groups: int) -> bool:
    """Whether each row of a window in two dimensions is one stretch of a channels-last image."""
    return groups == 1 and window.dilations[1:] == (1,)


def _as_matrices(filter: Array, groups: int) -> Array:
    """[groups, window and input channels, output channels]."""
    grouped = filter.reshape(groups, filter.shape[0] // groups, filter.shape[1], -1)
    return np.ascontiguousarray(grouped.transpose(0, 3, 2, 1)).reshape(groups, -1, grouped.shape[1])


def _by_planes(image: Array, filter: Array, window: Window, positions: Shape, groups: int) -> Array:
    """Takes the patches in the filter's own order: a channel at a time."""
    matrices = filter.reshape(groups, len(filter) // groups, -1).mT
    view = patches(image, window, positions)
    if matrices.shape[1] == filter.shape[1]:
        return _dense(view, matrices)
    result = np.empty((len(image), *positions, len(filter)), image.dtype)
    piece = max(1, _FEWEST_ROWS // math.prod(positions[1:]))
    for windows, out in zip(view, result, strict=True):
        for start in range(0, positions[0], piece):
            rows = np.moveaxis(windows[start : start + piece], -1, len(positions))
            columns = out[start : start + piece].reshape(-1, groups, matrices.shape[2])
            rows = rows.reshape(len(columns), groups, -1).swapaxes(0, 1)
            np.matmul(rows, matrices, out=columns.swapaxes(0, 1))
    return result


def _dense(patches: Array, matrices: Array) -> Array:
    groups, depth, width = matrices.shape
    outer = patches.shape[: patches.ndim // 2]
    result = np.empty((*outer, groups * width), patches.dtype)

    def multiply(patches: Array, result: Array) -> None:
        if groups == 1:
            np.matmul(patches.reshape(-1, depth), matrices[0], out=result.reshape(-1, width))
        else:
            rows = np.moveaxis(patches.reshape(*patches.shape[:-1], groups, -1), -2, 0)
            columns = result.reshape(-1, groups, width).swapaxes(0, 1)
            np.matmul(rows.reshape(groups, -1, depth), matrices, out=columns)

    piece = max(_PATCH_ELEMENTS, _FEWEST_ROWS * depth * groups)
    if patches.size <= piece or patches.flags.c_contiguous:
        if result.size:
            multiply(patches, result)
    elif images := piece // patches[0].size:
        for start in range(0, outer[0], images):
            multiply(patches[start : start + images], result[start : start + images])
    else:
        rows = max(1, piece // patches[0, 0].size)
        for index in range(outer[0]):
            for start in range(0, outer[1], rows):
                multiply(patches[index, start : start + rows], result[index, start : start + rows])
    return result


def _taps_along_row(filter: Array, width: int) -> Array:
    """[window height, window width, a row of the result]."""
    return np.tile(filter[:, 0].transpose(1, 2, 0), width)


def _depthwise(image: Array, taps: Array, window: Window, positions: Shape) -> Array:
    """Treats a whole row of pixels as one vector, so that numpy's inner loop is long.

    A row is contiguous only at stride 1, so each phase of a larger stride is taken on its own.
    """
    (row_stride, stride), (row_dilation, dilation) = window.strides, window.dilations

    def phase(first: int) -> Array:
        columns = np.ascontiguousarray(image[:, :, first * dilation :: stride])
        weights = taps[:, first::stride]
        images, row, pixel, item = columns.strides
        rows = strided_view(
            columns,
            (len(image), positions[0], *weights.shape),
            (images, row * row_stride, row * row_dilation, pixel * dilation, item),
        )
        return np.einsum("nhijx,ijx->nhx", rows, weights)

    result = phase(0)
    for first in range(1, min(stride, window.size[1])):
        result += phase(first)
    return result.reshape(len(image), *positions, image.shape[-1])


@kernel(pd_op.Conv2dTransposeOp, pd_op.DepthwiseConv2dTransposeOp, fresh=True)
def conv_transpose(
    x: Array,
    filter: Array,
    output_size: Ints,
    *,
    strides: Ints,
    paddings: Ints,
    output_padding: Ints,
    padding_algorithm: str,
    dilations: Ints,
    groups: int,
    data_format: str,
) -> Array:
    image = to_channels_last(x, data_format)
    batch, *spatial, channels = image.shape
    window = Window.over(
        tuple(spatial), filter.shape[2:], strides, paddings, padding_algorithm, dilations
    )
    sizes = transposed_sizes(window, output_padding, output_size)
    per_group, width = channels // groups, filter.shape[1]
    canvas_sizes = [
        max(size + before, spread + before + after)
        for size, spread, (before, after) in zip(
            sizes, window.spread(), window.padding, strict=True
        )
    ]
    canvas = np.zeros((batch, *canvas_sizes, groups * width), x.dtype)
    targets = patches(canvas, window, window.image)
    rows = image.reshape(batch * math.prod(spatial), groups, per_group).swapaxes(0, 1)
    for tap in np.ndindex(window.size):
        weights = np.ascontiguousarray(filter[..., *tap]).reshape(groups, per_group, width)
        target = targets[..., *tap, :]
        target += (rows @ weights).swapaxes(0, 1).reshape(target.shape)
    return _inside(canvas, sizes, window, data_format)


def _inside(canvas: Array, sizes: Shape, window: Window, data_format: str) -> Array:
    """A channels-last canvas without its border."""
    inside = (
        slice(pads[0], pads[0] + size) for size, pads in zip(sizes, window.padding, strict=True)
    )
    return from_channels_last(np.ascontiguousarray(canvas[:, *inside]), data_format)


@kernel(pd_op.Conv3dTransposeOp, fresh=True)
def conv3d_transpose(x: Array, filter: Array, *, op: pd_op.Conv3dTransposeOp) -> Array:
    return conv_transpose(x, filter, **op.attribute_values())


@kernel(pd_op.DeformableConvOp, fresh=True)
def deformable_conv(
    x: Array,
    offset: Array,
    filter: Array,
    mask: Array | None,
    *,
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
    deformable_groups: int,
    groups: int,
    memo: Remember = no_memo,
) -> Array:
    window, positions = geometry(
        x.shape[2:], filter.shape[2:], strides, paddings, "EXPLICIT", dilations
    )
    batch, channels = x.shape[:2]
    fields, width = batch * deformable_groups, channels // deformable_groups
    if offset.shape[2:] != positions:
        raise ValueError("the offsets do not match the positions of the window")

    def by_position(array: Array) -> Array:
        return array.reshape(fields, *window.size, *positions).transpose(0, 3, 4, 1, 2)

    places = np.indices((*positions, *window.size), x.dtype, sparse=True)
    points = [
        places[axis] * strides[axis]
        + places[2 + axis] * dilations[axis]
        - window.padding[axis][0]
        + by_position(offset[:, axis::2])
        for axis in (0, 1)
    ]
    taps = sample_linear(to_channels_last(x.reshape(fields, width, *window.image), "NCHW"), points)
    if mask is not None:
        taps *= by_position(mask)[..., None]
    taps = np.moveaxis(taps.reshape(batch, deformable_groups, *taps.shape[1:]), 1, -2)
    taps = taps.reshape(batch, *positions, *window.size, channels)
    return from_channels_last(_dense(taps, memo(_as_matrices, filter, groups)), "NCHW")


@kernel(pd_op.FoldOp, fresh=True)
def fold(
    x: Array,
    *,
    output_sizes: Ints,
    kernel_sizes: Ints,
    strides: Ints,
    paddings: Ints,
    dilations: Ints,
) -> Array:
    window = column_window(output_sizes, kernel_sizes, strides, paddings, dilations)
    positions, channels = window.positions(), x.shape[1] // math.prod(kernel_sizes)
    columns = x.reshape(len(x), channels, *kernel_sizes, *positions).transpose(0, 4, 5, 2, 3, 1)
    image = np.zeros((len(x), *output_sizes, channels), x.dtype)
    canvas = padded(image, window.covering_padding(positions))
    targets = patches(canvas, window, positions)
    for tap in np.ndindex(kernel_sizes):
        targets[..., *tap, :] += columns[..., *tap, :]
    return _inside(canvas, output_sizes, window, "NCHW")
