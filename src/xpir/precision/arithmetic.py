"""Arithmetic in a 16-bit type for analyses: on compiled kernels if they have any."""

import math
from typing import Any, NamedTuple

import numpy as np

from xpir.dialects.core.types import Array, DType
from xpir.dialects.pd_op.window import Window
from xpir.interp.native.policy import Jit
from xpir.interp.rounding import round_in_place, rounded
from xpir.precision import metrics
from xpir.precision.limits import limits_of

_LEAST_SQUARE = 1e-20
"""Below this, some squares may have left float32's range."""


class Magnitudes(NamedTuple):
    """Of the finite values other than zero. The last three are counts, by the type's limits."""

    least: float
    largest: float
    overflow: int
    underflow: int
    subnormal: int


class Arithmetic:
    def __init__(self, dtype: DType, jit: Jit | None) -> None:
        self.dtype: DType = dtype
        self._compiled, self.limits = None, limits_of(dtype)
        if jit and jit.library:
            from xpir.interp.native.routines import Routines
            from xpir.interp.native.tuning.half_precision import HalfPrecision  # it needs llvmlite

            kept = float(np.nextafter(np.float32(self.limits.least / 2), np.float32(1)))
            bounds = kept, self.limits.least_normal
            self._compiled = HalfPrecision(Routines(jit.library, jit.team), dtype, bounds)

    def narrow(self, operand: Any) -> Any:
        """A tensor or a vector, after a cast of its float32 values."""
        if isinstance(operand, list):
            return list(map(self.narrow, operand))
        if operand.dtype != np.float32 or not operand.size:
            return operand
        return self._compiled.rounded(operand) if self._compiled else rounded(operand, self.dtype)

    def rounded_sums(self, pixels: Array, taps: Array, window: Window) -> Array:
        """Weighs windows of padded channels-last `pixels` by `taps`, rounding each partial sum."""
        shape = (len(pixels), *window.positions(), taps.shape[2])
        if self._compiled and all(shape):
            return self._compiled.rounded_sums(pixels, taps, window)
        (down, across), (row_gap, column_gap) = window.strides, window.dilations
        total = np.zeros(shape, np.float32)
        for row, column in np.ndindex(taps.shape[:2]):
            read = pixels[:, row * row_gap :: down, column * column_gap :: across]
            total += read[:, : shape[1], : shape[2]] * np.ascontiguousarray(taps[row, column])
            round_in_place(total, self.dtype)
        return total

    def errors(self, low: Array, ideal: Array, wide: Array) -> tuple[float, float, float]:
        """From `ideal` to `low`, from `wide` to `ideal`, and from `wide` to `low`."""
        if self._compiled and _suit_compiled_code(low, ideal, wide):
            *squares, size = self._compiled.squares(low, ideal, wide)
            if size > _LEAST_SQUARE and math.isfinite(sum(squares) + size):
                own, inherited, total = (math.sqrt(each / size) for each in squares)
                return own, inherited, total
        return error(low, ideal, wide), error(ideal, wide, wide), error(low, wide, wide)

    def magnitudes(self, array: Array) -> Magnitudes:
        limits = self.limits
        if self._compiled and _suit_compiled_code(array):
            least, largest, lost, small = self._compiled.magnitudes(array)
            if largest <= limits.largest:
                return Magnitudes(least, largest, 0, int(lost), int(small - lost))
        sizes = np.abs(array)
        least = float(np.where(sizes > 0, sizes, np.inf).min(initial=np.inf))
        largest, overflow, underflow, subnormal = metrics.peak(sizes), 0, 0, 0
        if largest > limits.largest:
            overflow = int(np.count_nonzero(sizes[np.isfinite(array)] > limits.largest))
        if least < limits.least_normal:
            flushed = int(np.count_nonzero(sizes <= limits.least / 2))
            underflow = flushed - (array.size - int(np.count_nonzero(sizes)))
            subnormal = int(np.count_nonzero(sizes < limits.least_normal)) - flushed
        return Magnitudes(least, largest, overflow, underflow, subnormal)


def error(a: Array, b: Array, reference: Array) -> float:
    """The distance of `a` from `b`, relative to the size of `reference`."""
    if a is b:
        return 0.0
    if a.shape != b.shape or not metrics.is_float(a):
        return metrics.relative_error(a, b)
    return metrics.distance(a, b) / max(metrics.norm(reference), 1e-30)


def _suit_compiled_code(*arrays: Array) -> bool:
    shape = arrays[0].shape
    are_alike = all(array.dtype == np.float32 and array.shape == shape for array in arrays)
    return are_alike and arrays[0].size > 0
