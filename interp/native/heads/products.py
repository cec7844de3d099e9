"""Matrix products as loop nests, with their tiles and packed weights."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Ints, Shape, tensor_of
from xpir.interp.native.codegen.sizes import Size, Walk, given, product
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
from xpir.interp.native.nests.product import Product
from xpir.interp.native.nests.tile import packed, tile_shape
from xpir.interp.native.training.varying_product import is_trained, trained_layer

_NEAR_CACHE, _FAR_CACHE = 1 << 12, 1 << 16
"""Elements that sit comfortably in the first and second levels of the cache."""


def packed_product(
    site: Site, x_rows: Walk, x_depth: Walk, columns: int, depth: int
) -> tuple[Callable[..., loops.Nest], Callable[[Array], Array]]:
    """The nest, and what packs its weights."""
    expect(depth)
    height, width = tile_shape(site.target, next(given()) if site.is_general else columns)
    # A task's rows are read again for each block of columns, so they should stay in the cache.
    rows = max(48, min(_NEAR_CACHE // width, _FAR_CACHE // 2 // depth))
    if columns > _NEAR_CACHE and depth <= 256:  # as in a vocabulary: each row is a stream of stores
        rows = 2 * height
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
    if is_trained(op, site) and not flip_x:
        return trained_layer(op, site, flip_y)
    order = tuple(range(rank := tensor_of(op.results[0]).rank))
    sizes = result_sizes(op, order)
    finish = [(pd_op.AddOp, Argument((bias,))) for bias in op.operands[2:]]
    if right not in site.constants or site.arrays[right].ndim > 2:
        nest, fit_both = _product_of_inputs(site, sizes, flip_x, flip_y)
        return Head(nest, sizes, order, fit_both, [left, right], finish=finish)

    depth, columns = site.arrays[right].shape[:: -1 if flip_y else 1]
    expect(sizes[-1] == columns)
    x_order = (*order[:-2], rank - 1, rank - 2) if flip_x else order

    def measure(shape: Shape) -> tuple[Shape, Ints, int]:
        expect(shape[-1] == depth)
        return (*shape[:-1], columns), (), depth

    x_rows, x_depth = Walk.of([product(sizes[:-1])], [depth]), Walk.of([depth], [1])
    nest, pack = packed_product(site, x_rows, x_depth, columns, depth)
    weights = Argument((right,), lambda y: pack((y.T if flip_y else y)[None]))
    nest = partial(nest, has_single_rows=True)
    return Head(nest, sizes, order, Contiguous(x_order, measure), [left], [weights], finish=finish)


def _product_of_inputs(
    site: Site, sizes: Sequence[Size], flip_x: bool, flip_y: bool
) -> tuple[Callable[..., loops.Nest], Callable[..., Fit]]:
    """As in attention: nothing is packed, and both operands are read through their strides."""
    rank, (height, width) = len(sizes), tile_shape(site.target, sizes[-1])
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
