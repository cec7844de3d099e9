"""What the kernels of gradient ops share."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from xpir.dialects.core.types import Array, Ints, Shape
from xpir.interp.compiled import Compiled

Wanted: TypeAlias = tuple[bool, ...]
Gradients: TypeAlias = tuple[Array | None, ...]

_WORTH_BLAS = 1 << 10


def only(wanted: Wanted, *computations: Callable[[], Array | None]) -> Gradients:
    """Computes the wanted results."""
    return tuple(compute() if w else None for w, compute in zip(wanted, computations, strict=True))


def summed(x: Array, axes: Ints, compiled: Compiled = None) -> Array:
    """The sum over some axes, which are kept. Axes that lie together in memory go to BLAS."""
    if x.size >= _WORTH_BLAS:
        order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
        laid = x.transpose(order)
        run = [place for place, axis in enumerate(order) if axis in axes and x.shape[axis] > 1]
        if run and laid.flags.c_contiguous:
            start, stop = run[0], run[-1] + 1
            count = math.prod(laid.shape[place] for place in run)
            if count == math.prod(laid.shape[start:stop]) < x.size:
                blocks = laid.reshape(math.prod(laid.shape[:start]), count, -1)
                if compiled and len(blocks) == 1 and compiled.takes(x):
                    (sums,) = compiled.by_rows("column_sums", "mS", blocks)
                else:
                    ones = np.ones(count, x.dtype)
                    sums = blocks[..., 0] @ ones if blocks.shape[2] == 1 else ones @ blocks
                shape = [1 if axis in axes else x.shape[axis] for axis in order]
                return sums.reshape(shape).transpose([order.index(axis) for axis in range(x.ndim)])
    return np.asarray(x.sum(axes, keepdims=True))


def unbroadcast(g: Array, shape: Shape, compiled: Compiled = None) -> Array:
    """Sums over the axes along which a tensor of `shape` was repeated; `g` itself if none."""
    if g.shape == shape:
        return g
    sizes = (1,) * (g.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(sizes) if size != g.shape[axis])
    return summed(g, axes, compiled).reshape(shape)
