import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.conv import geometry
from xpir.interp.kernels.gradients.common import (
    Gradients,
    add_rows,
)
from xpir.interp.kernels.gradients.pool import add_at_pixels
from xpir.interp.kernels.vision import (
    aligned_regions,
    psroi_pool,
    regions,
)
from xpir.interp.layout import from_channels_last, to_channels_last
from xpir.interp.registry import kernel
from xpir.interp.sampling import sample_linear


def linear_sample_grad(
    images: Array, points: Sequence[Array], g: Array
) -> tuple[Array, list[Array]]:
    """The gradients of `sample_linear`'s images and points."""
    batch, *sizes, channels = images.shape
    pixels = images.reshape(batch * math.prod(sizes), channels)
    pixels_grad, points_grad = np.zeros_like(pixels), [np.zeros_like(point) for point in points]
    lows = [np.floor(point) for point in points]
    for corner in itertools.product((0, 1), repeat=len(points)):
        rows, inside = np.arange(batch).reshape(-1, *[1] * (g.ndim - 2)), np.True_
        weights: list[Array] = []
        for point, low, high, size in zip(points, lows, corner, sizes, strict=True):
            inside = inside & (low + high >= 0) & (low + high < size)
            rows = rows * size + np.where(inside, low + high, 0).astype(np.intp)
            weights.append(point - low if high else low + 1 - point)
        shares = g * np.prod(weights, 0)[..., None]
        pixels_grad += add_rows(len(pixels), rows[inside], shares[inside])
        pull = (pixels[rows] * g).sum(-1) * inside
        for axis, high in enumerate(corner):
            others = math.prod(weight for other, weight in enumerate(weights) if other != axis)
            points_grad[axis] += pull * others * (1 if high else -1)
    return pixels_grad.reshape(images.shape), points_grad


def _pixel_and_slope(point: Array, size: int, op: Any) -> tuple[Array, Array]:
    """A grid coordinate in pixels, and how fast that moves with it."""
    start, span = (0, size - 1) if op.align_corners else (-0.5, size)
    distance, slope = (point + 1) * (span / 2), np.full_like(point, span / 2)
    if op.padding_mode == "reflection" and span:
        folded = abs(distance) % (2 * span)
        slope *= np.sign(distance) * np.sign(span - folded)
        distance = np.minimum(folded, 2 * span - folded)
    pixel = distance + start
    if op.padding_mode == "zeros":
        return pixel, slope
    return pixel.clip(0, size - 1), slope * ((pixel > 0) & (pixel < size - 1))


@kernel(pd_op.GridSampleGradOp, fresh=True)
def grid_sample_grad(x: Array, grid: Array, g: Array, *, op: Any) -> Gradients:
    mapped = [_pixel_and_slope(grid[..., -axis], n, op) for axis, n in enumerate(x.shape[2:], 1)]
    points = [np.rint(pixel) if op.mode == "nearest" else pixel for pixel, _ in mapped]
    images, g = to_channels_last(x, "NCHW"), to_channels_last(g, "NCHW")
    images_grad, pulls = linear_sample_grad(images, points, g)
    by_axis = [pull * slope for pull, (_, slope) in zip(pulls, mapped, strict=True)]
    grid_grad = np.zeros_like(grid) if op.mode == "nearest" else np.stack(by_axis[::-1], -1)
    return from_channels_last(images_grad, "NCHW"), grid_grad


@kernel(pd_op.RoiAlignGradOp, fresh=True)
def roi_align_grad(x: Array, boxes: Array, boxes_num: Array | None, g: Array, *, op: Any) -> Array:
    batch, channels, height, width = x.shape
    result = np.zeros((batch, height, width, channels), g.dtype)
    boxed = aligned_regions(result, boxes, boxes_num, op)
    for pooled, (pixels, by_row, by_column) in zip(to_channels_last(g, "NCHW"), boxed, strict=True):
        pixels += np.tensordot(by_row.T, by_column.T @ pooled, 1)
    return from_channels_last(result, "NCHW")


@kernel(pd_op.RoiPoolGradOp, fresh=True)
def roi_pool_grad(
    x: Array, boxes: Array, boxes_num: Array | None, arg_max: Array, g: Array
) -> Array:
    counts = len(boxes) if boxes_num is None else boxes_num.ravel()
    return add_at_pixels(x, np.arange(len(x)).repeat(counts), arg_max, g)


@kernel(pd_op.PsroiPoolGradOp, fresh=True)
def psroi_pool_grad(x: Array, boxes: Array, boxes_num: Array | None, g: Array, *, op: Any) -> Array:
    """A bin is a rectangle, so pooling images of one row or one column shows its weights."""
    batch, _, height, width = x.shape

    def weights(lines: Array) -> Array:
        shape = batch, len(lines), math.prod(g.shape[2:]), height, width
        probes = np.broadcast_to(lines[:, None], shape).reshape(batch, -1, height, width)
        attributes = op.attribute_values() | {"output_channels": len(lines)}
        return psroi_pool(probes, boxes, boxes_num, **attributes)

    rows = weights(np.eye(height, dtype=x.dtype)[:, :, None])
    columns = weights(np.eye(width, dtype=x.dtype)[:, None])
    result = np.zeros((batch, *g.shape[1:], height, width), g.dtype)
    for (image, _), *factors in zip(
        regions(result, boxes, boxes_num), g, rows, columns, strict=True
    ):
        image += np.einsum("cij,hij,wij->cijhw", *factors)
    return result.reshape(x.shape)


@kernel(pd_op.DeformableConvGradOp, fresh=True)
def deformable_conv_grad(
    x: Array, offset: Array, filter: Array, mask: Array | None, g: Array, *, op: Any
) -> Gradients:
    window, positions = geometry(
        x.shape[2:], filter.shape[2:], op.strides, op.paddings, "EXPLICIT", op.dilations
    )
    batch, channels = x.shape[:2]
    fields, taps = batch * op.deformable_groups, (*window.size, *positions)
    places = np.indices(taps, x.dtype, sparse=True)
    points = [
        places[axis] * op.dilations[axis]
        + places[2 + axis] * op.strides[axis]
        - window.padding[axis][0]
        + offset[:, axis::2].reshape(fields, *taps)
        for axis in (0, 1)
    ]
    images = to_channels_last(
        x.reshape(fields, channels // op.deformable_groups, *window.image), "NCHW"
    )
    samples = sample_linear(images, points)
    gates = 1 if mask is None else mask.reshape(fields, *taps, 1)

    matrices = filter.reshape(op.groups, len(filter) // op.groups, -1)
    g = g.reshape(batch, *matrices.shape[:2], math.prod(positions))
    columns = np.moveaxis(samples * gates, -1, 1).reshape(
        batch, op.groups, matrices.shape[2], g.shape[3]
    )
    pull = np.moveaxis((matrices.mT @ g).reshape(fields, images.shape[-1], *taps), 1, -1)
    images_grad, points_grad = linear_sample_grad(images, points, pull * gates)
    return (
        from_channels_last(images_grad, "NCHW").reshape(x.shape),
        np.stack(points_grad, 3).reshape(offset.shape),
        (g @ columns.mT).sum(0).reshape(filter.shape),
        None if mask is None else (pull * samples).sum(-1).reshape(mask.shape),
    )
