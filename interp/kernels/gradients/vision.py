import math
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.gradients.pool import add_at_pixels
from xpir.interp.kernels.vision import (
    aligned_regions,
    psroi_pool,
    regions,
)
from xpir.interp.layout import from_channels_last, to_channels_last
from xpir.interp.registry import kernel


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
