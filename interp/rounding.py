"""float16 and bfloat16 values, held in float32 arrays.

numpy's own float16 conversions are slow, and far slower on subnormals. These round in place with
a few vectorised passes over blocks that stay in the cache.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from xpir.dialects.core.types import Array, DType, numpy_dtype, widened

_BLOCK = 1 << 15


def _bits(value: int) -> Array:
    return np.array(value, np.int32)  # a 0-d array is the cheapest scalar to pass to a ufunc


_EXPONENT = _bits(0x7F800000)
_LEAST_NORMAL = _bits((127 - 14) << 23)
_TOP_BINADE = _bits((127 + 15) << 23)
_SCALE_BIAS = np.array((127 + 127 + 10) << 23, np.uint32)  # less the bits of 2**e, is 2**(10 - e)
_HALF_MAX = 65504.0
_SHIFT, _ONE, _JUST_UNDER_HALF, _HIGH_HALF = _bits(16), _bits(1), _bits(0x7FFF), _bits(-0x10000)


def _round_to_float16(block: Array, scratch: Array) -> None:
    """Scales each value by a power of two that makes float16's spacing 1, and rounds there."""
    np.bitwise_and(block.view(np.int32), _EXPONENT, out=scratch)
    may_overflow = scratch.max() >= _TOP_BINADE
    scratch.clip(_LEAST_NORMAL, _TOP_BINADE, out=scratch)
    np.subtract(_SCALE_BIAS, scratch.view(np.uint32), out=scratch.view(np.uint32))
    scale = scratch.view(np.float32)
    np.multiply(block, scale, out=block)
    np.rint(block, out=block)
    np.divide(block, scale, out=block)
    if may_overflow:
        np.multiply(block, np.inf, out=block, where=np.abs(block) > _HALF_MAX)


def _round_to_bfloat16(block: Array, scratch: Array) -> None:
    """Adds just under half of the last kept bit, and one more if that bit is odd."""
    nans = np.isnan(block) if np.isnan(block.max()) else None  # the carry would spoil a NaN
    bits = block.view(np.int32)
    np.right_shift(bits, _SHIFT, out=scratch)
    np.bitwise_and(scratch, _ONE, out=scratch)
    np.add(scratch, _JUST_UNDER_HALF, out=scratch)
    np.add(bits, scratch, out=bits)
    np.bitwise_and(bits, _HIGH_HALF, out=bits)
    if nans is not None:
        block[nans] = np.nan


_ROUNDERS: dict[DType, Callable[[Array, Array], None]] = {
    "float16": _round_to_float16,
    "bfloat16": _round_to_bfloat16,
}


def round_in_place(array: Array, dtype: DType) -> Array:
    """Rounds a float32 array to nearest even. The caller must own it, and ignore float errors."""
    flat = array.ravel("K")
    if flat.base is None and array.size:  # it has gaps, so `flat` is a copy
        return round_in_place(array.copy("K"), dtype)
    rounder, scratch = _ROUNDERS[dtype], np.empty(min(flat.size, _BLOCK), np.int32)
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        rounder(block, scratch[: block.size])
    return array


def rounded(array: Array, dtype: DType) -> Array:
    """`array` as a tensor of `dtype` holds it, for kernels that round between their steps."""
    if dtype not in _ROUNDERS:
        return np.asarray(array, dtype)
    with np.errstate(all="ignore"):
        return round_in_place(np.array(array, np.float32), dtype)


def overflows(exact: Array, low: Array) -> bool:
    """Whether rounding turned a finite value into inf."""
    return bool(np.isinf(low).sum() > np.isinf(exact).sum())


@cache
def _numpy_dtypes(dtype: DType) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The true one, and that of its storage."""
    return numpy_dtype(dtype), numpy_dtype(widened(dtype))


def to_storage(array: Array, dtype: DType) -> Array:
    """A user's or a file's array, as the interpreter holds it: never to be written to."""
    exact, wide = _numpy_dtypes(dtype)
    held = np.asarray(array if array.dtype == exact else rounded(array, dtype), wide).view()
    held.setflags(False)  # pyright: ignore[reportCallIssue]  (a keyword is slower)
    return held


def from_storage(array: Array, dtype: DType) -> Array:
    """A copy in its true type, for the user."""
    return np.array(array, _numpy_dtypes(dtype)[0], order="C")
