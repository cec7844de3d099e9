"""How far one result lies from another."""

import math
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import Any, TypeAlias

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.kernels.complex import as_real
from xpir.interp.tensor_array import Tensors

Metric: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], float]
"""From one sample's outputs and their float32 references to an error; less is better."""

_TINY = 1e-30


def output_error(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """The default metric: the largest `relative_error` over the outputs."""
    return max(map(relative_error, outputs, references), default=0.0)


def relative_error(got: Array, want: Array) -> float:
    """The relative L2 error of floats, and for integers the share of elements that differ.

    Where the lengths differ, rows are paired up first, and a row with no partner is all error.
    """
    got, want = in_parts(got), in_parts(want)
    if got.shape != want.shape:
        return _unequal_lengths_error(got, want)
    if not is_float(want):
        return float(np.count_nonzero(got != want)) / max(want.size, 1)
    return distance(got, want) / max(norm(want), _TINY)


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu"


def in_parts(array: Array) -> Array:
    """Complex numbers are measured as pairs of real ones."""
    return as_real(array) if np.iscomplexobj(array) else array


def arrays_in(value: Any) -> list[Array]:
    """The real arrays of a tensor, of a vector, or of several of either."""
    if isinstance(value, list | tuple | Tensors):
        return [array for item in value for array in arrays_in(item)]
    return [in_parts(value)] if isinstance(value, np.ndarray) else []


def norm(array: Array) -> float:
    """The L2 norm of the finite elements."""
    length = _length(array)
    return length if math.isfinite(length) else _length(array[np.isfinite(array)])


def distance(a: Array, b: Array) -> float:
    """The L2 norm of the difference. It is inf where only one of the two is finite."""
    a, b = _computable(a), _computable(b)
    with np.errstate(all="ignore"):
        if math.isfinite(length := _length(a - b)):
            return length
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        length = _length(a[differs].astype(np.float64) - b[differs])
    return length if math.isfinite(length) else math.inf


def peak(array: Array) -> float:
    """The largest finite magnitude."""
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return largest if math.isfinite(largest) else peak(array[np.isfinite(array)])


def all_finite(value: Any) -> bool:
    return all(np.isfinite(array).all() for array in arrays_in(value) if is_float(array))


def _computable(array: Array) -> Array:
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def _length(array: Array) -> float:
    flat = _computable(np.asarray(array)).ravel("K")
    with np.errstate(all="ignore"):
        squares = float(flat @ flat)
        if not _TINY < squares < math.inf and flat.any():  # the squares left float32's range
            squares = float(np.einsum("i,i", flat, flat, dtype=np.float64))
    return math.sqrt(squares)


def _unequal_lengths_error(got: Array, want: Array) -> float:
    if got.ndim != want.ndim or not all_finite(got):
        return math.inf
    if not (got.size and want.size):
        return 1.0
    axes = [axis for axis in range(want.ndim) if got.shape[axis] != want.shape[axis]]
    if len(axes) > 1:
        return math.inf
    ours, theirs = (np.moveaxis(a, axes[0], 0).reshape(a.shape[axes[0]], -1) for a in (got, want))
    if not is_float(want):
        rows = ([row.tobytes() for row in side] for side in (ours, theirs))
        return 1 - SequenceMatcher(None, *rows, autojunk=False).ratio()

    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed
    from scipy.spatial.distance import cdist

    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    squares = cdist(ours, theirs, "sqeuclidean")
    left, right = linear_sum_assignment(squares)
    alone = np.concatenate([np.delete(ours, left, 0), np.delete(theirs, right, 0)])
    return math.sqrt(squares[left, right].sum() + norm(alone) ** 2) / max(norm(theirs), _TINY)
