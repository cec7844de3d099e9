"""Pooling and resizing as loop nests, and the geometry of a window."""

from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Array, Ints, Shape, tensor_of
from xpir.dialects.pd_op.window import Window, count_positions, same_padding
from xpir.interp.kernels.interpolate import axis_taps
from xpir.interp.native.codegen.sizes import given
from xpir.interp.native.heads.selection import (
    Contiguous,
    Fit,
    Head,
    Site,
    expect,
    in_order,
    result_sizes,
)
from xpir.interp.native.nests import loops

WIDEST_WINDOW = 16


def image_order(data_format: str) -> Ints:
    return (0, 1, 2, 3) if channels_last(data_format) else (0, 2, 3, 1)


def placer(
    like: Window, padding_algorithm: str, ceil_mode: bool = False
) -> Callable[[int, int], tuple[int, int, int]]:
    """From an axis and its length to the two borders and the number of positions.

    It does what `Window` does for an image, but fast enough for every call of a kernel.
    """
    axes = list(zip(like.padding, like.extent, like.strides, strict=True))

    def place(axis: int, length: int) -> tuple[int, int, int]:
        padding, extent, stride = axes[axis]
        if padding_algorithm == "SAME":
            padding = same_padding(length, extent, stride)
        before, after = padding
        positions = count_positions(before + length + after - extent, stride, ceil_mode)
        expect(positions > 0)
        return before, max(0, (positions - 1) * stride + extent - before - length), positions

    return place


def slide(
    op: pd_op.Conv2dOp | pd_op.Pool2dOp,
    size: Shape,
    dilations: Ints | None,
    ceil_mode: bool = False,
) -> tuple[loops.Axis, loops.Axis, Contiguous]:
    """For a nest that minds the border itself. The fit keeps the image's channels."""
    order = image_order(op.data_format)
    settings = (op.strides, op.paddings, op.padding_algorithm, dilations)
    sizes, like = result_sizes(op, order), Window.over(size, size, *settings)
    height, width, above, before = islice(given(4), 4)
    down = loops.Axis(height, sizes[1], above, size[0], like.strides[0], like.dilations[0])
    across = loops.Axis(width, sizes[2], before, size[1], like.strides[1], like.dilations[1])
    place = placer(like, op.padding_algorithm, ceil_mode)

    def measure(shape: Shape) -> tuple[Shape, Ints, int]:
        images, height, width, channels = shape
        (above, _, rows), (before, _, columns) = place(0, height), place(1, width)
        return (images, rows, columns, channels), (height, width, above, before), size[0] * size[1]

    return down, across, Contiguous(order, measure)


def pooling(op: pd_op.Pool2dOp, site: Site) -> Head:
    expect(op.kernel_size in site.constants and not (op.global_pooling and op.adaptive))
    size = tuple(np.ravel(site.arrays[op.kernel_size]).tolist())
    combine = "max" if op.pooling_type == "max" else "mean"
    sizes = result_sizes(op, order := image_order(op.data_format))
    if not (op.global_pooling or (op.adaptive and size == (1, 1))):
        expect(not op.adaptive and size[-1] <= WIDEST_WINDOW)
        down, across, fit_window = slide(op, size, None, op.ceil_mode)
        nest = partial(loops.Sliding, images=sizes[0], down=down, across=across, combine=combine)
        return Head(partial(nest, exclusive=op.exclusive), sizes, order, fit_window, [op.x])

    def measure(shape: Shape) -> tuple[Shape, Ints, int]:
        images, height, width, channels = shape
        return (images, 1, 1, channels), (height * width,), height * width

    nest = partial(loops.GlobalPool, images=sizes[0], pixels=next(given(4)), combine=combine)
    return Head(nest, sizes, order, Contiguous(order, measure), [op.x], is_light=True)


def resizing(op: pd_op.InterpolateOp, site: Site) -> Head:
    """The numpy kernel's tables say which pixels to blend, and how."""
    expect(tensor_of(op.x).rank == 4)
    sizes = result_sizes(op, order := image_order(op.data_format))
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
