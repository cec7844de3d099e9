"""What the kernels of gradient ops share."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, Ints, Shape
from xpir.dialects.pd_op import GradOp
from xpir.interp.kernels.complex import from_parts
from xpir.interp.registry import KERNELS, kernel, no_memo

Wanted: TypeAlias = tuple[bool, ...]
Gradients: TypeAlias = tuple[Array | None, ...]

_WORTH_BLAS = 1 << 10


def formula(op_class: type[GradOp], function: Callable[..., Any]) -> None:
    """Makes an expression that computes new arrays the kernel of an op."""
    kernel(op_class, fresh=True)(function)


def only(wanted: Wanted, *computations: Callable[[], Array | None]) -> Gradients:
    """Computes the wanted results."""
    return tuple(compute() if w else None for w, compute in zip(wanted, computations, strict=True))


def total(terms: Iterable[Array | None], like: Array) -> Array:
    """The sum of the terms that are given, as a new array in the shape of `like`."""
    return sum((term for term in terms if term is not None), np.zeros_like(like))


def summed(x: Array, axes: Ints) -> Array:
    """The sum over some axes, which are kept. Axes that lie together in memory go to BLAS."""
    if x.size >= _WORTH_BLAS:
        order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
        laid = x.transpose(order)
        run = [place for place, axis in enumerate(order) if axis in axes and x.shape[axis] > 1]
        if run and laid.flags.c_contiguous:
            start, stop = run[0], run[-1] + 1
            ones = np.ones(math.prod(laid.shape[place] for place in run), x.dtype)
            if len(ones) == math.prod(laid.shape[start:stop]) < x.size:
                blocks = laid.reshape(math.prod(laid.shape[:start]), len(ones), -1)
                sums = blocks[..., 0] @ ones if blocks.shape[2] == 1 else ones @ blocks
                shape = [1 if axis in axes else x.shape[axis] for axis in order]
                return sums.reshape(shape).transpose([order.index(axis) for axis in range(x.ndim)])
    return np.asarray(x.sum(axes, keepdims=True))


def unbroadcast(g: Array, shape: Shape) -> Array:
    """Sums over the axes along which a tensor of `shape` was repeated; `g` itself if none."""
    if g.shape == shape:
        return g
    sizes = (1,) * (g.ndim - len(shape)) + shape
    return summed(g, tuple(a for a, n in enumerate(sizes) if n != g.shape[a])).reshape(shape)


def run_kernel(op_class: type[PdOp], *operands: Any, **attributes: Any) -> Any:
    """Runs the kernel of another op."""
    fields = {field.name: field for field in op_class.signature.attributes}
    properties = {
        fields[n].ir_name: fields[n].kind.encode(value) for n, value in attributes.items()
    }
    return _run(op_class.adaptor((), op_class._defaults | properties), operands)


def run_forward(op: GradOp, *operands: Any) -> Any:
    """Runs the kernel of the forward op on other operands."""
    return _run(op.as_forward(), operands)


def _run(op: PdOp, operands: tuple[Any, ...]) -> Any:
    offered = {"op": op, "memo": no_memo, "out": None} | op.attribute_values()
    found = KERNELS[op.name]
    return found.function(*operands, **{name: offered[name] for name in found.keywords})


def numbered(shape: Shape) -> Array:
    """Each element's position, from 1. A kernel that moves elements shows with it where from."""
    return np.arange(1, math.prod(shape) + 1).reshape(shape)


def moved_back(positions: Array, g: Array, shape: Shape) -> Array:
    """Adds each element of `g` to the position that `numbered` gave it; at 0 it is dropped."""
    if np.iscomplexobj(g):
        return from_parts(
            *(moved_back(positions, part, shape) for part in (np.real(g), np.imag(g)))
        )
    sums = np.bincount(positions.ravel(), g.ravel(), math.prod(shape) + 1)
    return sums[1:].reshape(shape).astype(g.dtype)
