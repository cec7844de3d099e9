"""Arithmetic in a 16-bit type for analyses: compiled if they compile, and the same bits if not."""

from typing import Any

import numpy as np

from xpir.dialects.core.types import Array, DType
from xpir.dialects.pd_op.window import Window
from xpir.interp.native.policy import Jit
from xpir.interp.rounding import round_in_place, rounded


class Arithmetic:
    def __init__(self, dtype: DType, jit: Jit | None) -> None:
        self.dtype: DType = dtype
        self._compiled = None
        if jit and jit.library:
            from xpir.interp.native.half_precision import HalfPrecision  # it needs llvmlite
            from xpir.interp.native.routines import Routines

            self._compiled = HalfPrecision(Routines(jit.library, jit.team), dtype)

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
