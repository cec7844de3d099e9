"""Decompositions of Lp pooling, fractional pooling and unpooling."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size, larger
from xpir.dialects.core.shapes import channels_last, image_layout
from xpir.dialects.pd_op.window import Window
from xpir.passes.decompose.common import padded
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.LpPool2dOp)
def lp_pool2d(x: Expr, *, op: pd_op.LpPool2dOp) -> Expr:
    layout = image_layout(op.data_format)
    attributes = op.attribute_values() | {"data_format": layout, "pooling_type": "max"}
    del attributes["kernel_size"], attributes["norm_type"]
    size, p = op.kernel_size, op.norm_type
    if p == math.inf:
        return x.pool2d(size, **attributes)
    axes, powers = (1, 2) if channels_last(op.data_format) else (2, 3), x**p
    if op.global_pooling:
        return powers.sum(axes, keepdim=True) ** (1 / p)
    # A mean leaves out what overhangs the padding, so the padding must hold every window.
    image = tuple(x.type.shape[axis] for axis in axes)
    window = Window.over(image, size, op.strides, op.paddings, op.padding_algorithm)
    for axis, widths, extent, stride in zip(axes, window.padding, size, op.strides, strict=True):
        length, (before, after) = x.size(axis), widths
        if op.padding_algorithm == "SAME":
            total = larger((length - 1) // stride * stride + extent - length, 0)
            before, after = total // 2, total - total // 2
        end = larger(before + length + after + (stride - 1) * op.ceil_mode, extent)
        margin = extent + stride + max(0, *widths)
        powers = padded(powers, {axis: (margin, margin)})
        powers = powers.along(axis, slice(margin - before, margin - before + end))
    means = powers.pool2d(size, strides=op.strides, data_format=layout, pooling_type="avg")
    return (means * math.prod(size)) ** (1 / p)


def _fractional_windows(u: Expr, size: Size, count: int, window: int) -> Expr:
    """The positions that each window covers along an axis; a short one repeats its last.

    The bounds are truncated products, so they take Paddle's steps in float32.
    """
    ops = u.ops
    step = u.like(size - window) / max(count - (window > 0), 1)
    if not window:
        whole = size // count
        limits = u.like(whole + 2) / step - 1, u.like(size + 1 - whole) / step - (count - 1)
        u = u * limits[0].minimum(limits[1])
    bounds = ((ops.iota(count + 1, "float32") + u) * step).astype("int64")
    bounds = (bounds - (u * step).astype("int64"))[:, None]
    ends = (bounds[:-1] + window if window else bounds[1:]).minimum(size)
    return (bounds[:-1] + ops.iota(window or size // count + 2)).minimum(ends - 1)


@decomposition(pd_op.FractionalMaxPool2dOp, pd_op.FractionalMaxPool3dOp, exact=True)
def fractional_max_pool(x: Expr, *, op: pd_op.FractionalMaxPoolOp) -> tuple[Expr, Expr]:
    rank, ops = op.spatial_rank, x.ops
    u = ops.number(op.random_u, "float32") if op.random_u else ops.uniform([1], 0.0, 1.0)[0]
    places = ops.tensor(0)
    for axis, (count, window) in enumerate(zip(op.output_size, op.kernel_size, strict=True)):
        covered = _fractional_windows(u, x.size(2 + axis), count, window)
        others = [each for each in range(2 * rank) if each % rank != axis]
        places = places * x.size(2 + axis) + covered.unsqueeze(others)
    places = places.merge_axes(rank, 2 * rank)
    windows = x.merge_axes(2, x.rank).take(places, 2)
    best = windows.argmax(-1, keepdims=True)
    mask = places.expand(windows.sizes()).take_along_axis(best, axis=x.rank)
    return windows.max([-1]), mask[..., 0]


@decomposition(pd_op.UnpoolOp, pd_op.Unpool3dOp, exact=True)
def unpool(
    x: Expr, indices: Expr, *given: list[Size], op: pd_op.UnpoolOp | pd_op.Unpool3dOp
) -> Expr:
    stated = op.output_size if isinstance(op, pd_op.Unpool3dOp) else given[0]
    window = Window.over(x.type.shape[2:], op.ksize, op.strides, op.paddings)
    sizes = x.sizes()[:2]
    for axis, size in enumerate(stated):
        covered = (x.size(2 + axis) - 1) * op.strides[axis] + op.ksize[axis]
        covered = covered - sum(window.padding[axis])
        if isinstance(size, Expr):
            sizes.append((size > 0).where(size, covered))
        else:
            sizes.append(size if size > 0 else covered)
    zeros = x.ops.filled(sizes, 0, x.dtype).merge_axes(2, x.rank)
    flat = (each.merge_axes(2, x.rank) for each in (indices, x))
    return zeros.put_along_axis(*flat, axis=2).reshape_to(sizes)
