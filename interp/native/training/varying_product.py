"""Fits matrices to a `BlockedProduct`: in gradients, and as the head of a layer that is trained."""

import math
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.types import Array, Ints, Shape, tensor_of
from xpir.dialects.pd_kernel import is_in_training
from xpir.dialects.pd_op.window import Window
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.codegen.builder import Target
from xpir.interp.native.heads.selection import (
    Argument,
    Fit,
    Head,
    Site,
    copy_in_order,
    expect,
    in_order,
    result_sizes,
)
from xpir.interp.native.routines import Bound, Routines
from xpir.interp.native.training.blocked_product import BlockedProduct, Sizes, task_shape

_TASKS_PER_THREAD = 4
_TASKS_OF_A_HEAD = 8
_PIXELS_PER_SUM = 1 << 10
"""A filter's gradient is summed in parts of at least so many pixels, which threads can share."""
_MOST_PARTS = 16
_MOST_PLANS, _MOST_GEOMETRIES = 256, 32
_ITEM = 4

_View: TypeAlias = tuple[Shape, Ints]
"""An array's shape and strides."""
_Depth: TypeAlias = tuple[int, int, int]
"""The length of a run, the number of runs, and the stride between them."""


class _Layout(NamedTuple):
    """Of a matrix with two batch axes before it."""

    by_columns: bool
    step: int
    outer: int = 0
    inner: int = 0


def _layout(shape: Shape, strides: Ints) -> _Layout | None:
    *batch, down, across = (
        0 if n == 1 else s // _ITEM for n, s in zip(shape, strides, strict=True)
    )
    if across != 1 and shape[-1] != 1 and down != 1 and shape[-2] != 1:
        return None
    by_columns = across != 1 and shape[-1] != 1
    return _Layout(by_columns, across if by_columns else down, *[0, 0, *batch][-2:])


def _contiguous_strides(shape: Shape) -> Ints:
    return tuple(_ITEM * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _sizes(
    target: Target,
    tasks: int,
    shape: Shape,
    depth: _Depth,
    layouts: tuple[_Layout, _Layout, _Layout],
) -> Sizes:
    """`shape` is the result's."""
    (outer, inner, rows, columns), (out, x, y) = (1, 1, *shape)[-4:], layouts
    task = task_shape(target, rows, columns, x.by_columns, tasks / (outer * inner))
    batches = (outer, inner, *out[2:], *x[2:], *y[2:])
    return Sizes(rows, columns, *depth, x.step, y.step, out.step, *batches, *task)


def _corners(image: Shape, positions: Shape, strides: Ints) -> Array:
    """Where each window starts in contiguous channels-last images."""
    images, height, width, channels = image
    image_of, row, column = np.ogrid[:images, : positions[0], : positions[1]]
    pixels = (image_of * height + row * strides[0]) * width + column * strides[1]
    return (pixels * channels).ravel().astype(np.int64)


class Products:
    """Its methods take float32 arrays that are not empty."""

    def __init__(self, routines: Routines) -> None:
        self._routines = routines
        self._plan = lru_cache(_MOST_PLANS)(self._new_plan)
        self._bind = lru_cache(_MOST_PLANS)(self._new_call)
        self._corners = lru_cache(_MOST_GEOMETRIES)(_corners)

    def product(self, x: Array, y: Array, like: Array | None = None) -> Array:
        """`x @ y`, laid out as `like` if that has its shape and contiguous rows."""
        if max(x.ndim, y.ndim) > 4 or not (x.flags.aligned and y.flags.aligned):
            return x @ y
        model = None if like is None else (like.shape, like.strides)
        if not (plan := self._plan((x.shape, x.strides), (y.shape, y.strides), model)):
            return self.product(np.array(x, order="C"), np.array(y, order="C"), like)
        laid_shape, axes, call = plan
        call(result := aligned_empty(laid_shape).transpose(axes), x, y)
        return result

    def _new_plan(self, x: _View, y: _View, like: _View | None) -> tuple[Shape, Ints, Bound] | None:
        """The result's shape in memory, the axes to view it by, and the call."""
        (*x_batch, rows, depth), (*y_batch, found, columns) = x[0], y[0]
        if found != depth:
            raise ValueError("the matrices do not fit together")
        if not ((x_layout := _layout(*x)) and (y_layout := _layout(*y))):
            return None
        shape = (*np.broadcast_shapes(tuple(x_batch), tuple(y_batch)), rows, columns)
        order = list(range(len(shape)))
        if like and like[0] == shape and like[1][-1] == _ITEM:
            order[:-1] = sorted(order[:-1], key=lambda axis: -like[1][axis])
        laid_shape, axes = tuple(shape[axis] for axis in order), tuple(np.argsort(order).tolist())
        strides = tuple(_contiguous_strides(laid_shape)[place] for place in axes)
        return laid_shape, axes, self._bind((shape, strides), (depth, 1, 0), x_layout, y_layout)

    def _new_call(
        self, result: _View, depth: _Depth, x: _Layout, y: _Layout, has_offsets: bool = False
    ) -> Bound:
        routines, out = self._routines, _layout(*result)
        assert out and not out.by_columns
        tasks = routines.threads * _TASKS_PER_THREAD if routines.threads > 1 else 1
        sizes = _sizes(routines.target, tasks, result[0], depth, (out, x, y))
        nest = BlockedProduct(None, x.by_columns, y.by_columns, has_offsets)
        work = math.prod(result[0]) * depth[0] * depth[1]
        return routines.bind(nest, 3 + has_offsets, sizes, work)

    def correlation(self, image: Array, filter: Array, window: Window, positions: Shape) -> Array:
        """Of a padded, contiguous channels-last image, in one group, undilated along its rows."""
        outputs, channels, tall, wide = filter.shape
        matrix = np.ascontiguousarray(filter.transpose(2, 3, 1, 0))
        corners = self._corners(image.shape, positions, window.strides)
        result = aligned_empty((len(corners), outputs))
        depth = (wide * channels, tall, image.shape[2] * channels * window.dilations[0])
        layouts = _Layout(False, 0), _Layout(False, outputs)
        call = self._bind((result.shape, result.strides), depth, *layouts, has_offsets=True)
        call(result, image, matrix, corners)
        return result.reshape(len(image), *positions, outputs)

    def filter_gradient(self, image: Array, g: Array, window: Window) -> Array:
        """For an image as `correlation` takes it, and the contiguous gradient of the result."""
        (images, _, width, channels), (tall, wide), outputs = image.shape, window.size, g.shape[-1]
        most = min(g.size // outputs // _PIXELS_PER_SUM, _MOST_PARTS)
        parts = max((n for n in range(1, most + 1) if images % n == 0), default=1)
        corners = self._corners((images // parts, *image.shape[1:]), g.shape[1:3], window.strides)
        sums = aligned_empty((parts, tall, wide * channels, outputs))
        x = _Layout(True, 0, image.size // parts, width * channels * window.dilations[0])
        y = _Layout(False, outputs, g.size // parts)
        call = self._bind((sums.shape, sums.strides), (len(corners), 1, 0), x, y, has_offsets=True)
        call(sums, image, g, corners)
        total = sums.sum(0).reshape(tall, wide, channels, outputs)
        return np.ascontiguousarray(total.transpose(3, 2, 0, 1))


def is_trained(op: pd_op.MatmulOp | pd_op.LinearV2Op, site: Site) -> bool:
    """Whether its right-hand matrix is a weight that changes, or varies in a training program.

    There are then many rows to repay packing it, as there are not in a step of decoding.
    """
    right = op.operands[1]
    changes = is_in_training(op) or isinstance(right.owner, builtin.ParameterOp)
    is_flat = tensor_of(right).rank == 2
    return changes and right not in site.constants and (is_flat or tensor_of(op.out).rank <= 4)


def trained_layer(op: pd_op.MatmulOp | pd_op.LinearV2Op, site: Site, flip_y: bool) -> Head:
    order = tuple(range(rank := tensor_of(op.out).rank))
    sizes = result_sizes(op, order)

    def fit(x: Array, y: Array) -> Fit:
        # Rows that share one matrix are taken as a single batch.
        x = in_order(x, range(x.ndim)) if y.ndim == 2 else _with_contiguous_rows(x)
        y = _with_contiguous_rows(y)
        depth, columns = y.shape[:-3:-1] if flip_y else y.shape[-2:]
        expect(x.shape[-1] == depth)
        shape = (*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], columns)
        left = x.reshape(-1, depth) if y.ndim == 2 else x
        flat = (len(left), columns) if y.ndim == 2 else shape
        out = _layout(flat, _contiguous_strides(flat))
        x_layout, y_layout = (_layout(each.shape, each.strides) for each in (left, y))
        assert out and x_layout and y_layout
        layouts = (out, x_layout, y_layout._replace(by_columns=flip_y))
        more = _sizes(site.target, _TASKS_OF_A_HEAD, flat, (depth, 1, 0), layouts)
        return Fit(shape, [x, y], more, depth)

    nest = partial(BlockedProduct, y_by_columns=flip_y, first_size=rank)
    finish = [(pd_op.AddOp, Argument((bias,))) for bias in op.operands[2:]]
    return Head(nest, sizes, order, fit, op.operands[:2], finish=finish)


def _with_contiguous_rows(array: Array) -> Array:
    is_plain = array.flags.aligned and array.strides[-1] == _ITEM
    return array if is_plain else copy_in_order(array, range(array.ndim))
