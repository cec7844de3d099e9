"""Sums and roundings for each channel of an activation, on compiled kernels if there are any."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.policy import Jit
from xpir.passes.quantize.encodings import Encoding, Range
from xpir.precision.threads import is_worker

if TYPE_CHECKING:
    from xpir.interp.native.tuning.eight_bits import EightBitKernels


class Channelwise(threading.local):
    """Its methods take float32 arrays whose channels come last. Each thread has its own kernels."""

    def __init__(self, jit: Jit | None) -> None:
        self.compiled: EightBitKernels | None = None
        if jit and jit.library:
            from xpir.interp.native.routines import Routines
            from xpir.interp.native.tuning import eight_bits  # it needs llvmlite

            team = None if is_worker() else jit.team
            self.compiled = eight_bits.EightBitKernels(Routines(jit.library, team))

    def extremes(self, x: Array) -> list[Array]:
        """The least and the largest values."""
        if self.compiled and x.size > x.shape[-1]:
            return self.compiled.extremes(x)
        return [x.min(_pixel_axes(x)), x.max(_pixel_axes(x))]

    def squares(self, x: Array) -> Array:
        return self.compiled.squares(x) if self.compiled and x.size else _sums(np.square(x))

    def excess_squares(self, x: Array, sign: int, bounds: Array) -> Array:
        """The sums of the squares of how far `sign * x` lies above `bounds`."""
        bounds = bounds.astype(np.float32)
        if self.compiled and x.size:
            return self.compiled.excess_squares(x, sign, bounds)
        return self.squares(np.maximum(sign * x - bounds, 0))

    def quantized(self, x: Array, range: Range, encoding: Encoding) -> Array:
        """What the levels of `x` stand for, with its gains and offsets still in them."""
        if self.compiled and x.size and encoding.is_integer:
            return self.compiled.quantized(x, *_terms(range, x), range.grid(encoding))
        return range.rounded(range.adjusted(x), encoding)

    def effect(self, x: Array, shifts: Array, exact: Array, gradient: Array) -> float:
        """What it changes, to first order, if `x + shifts` stands in for `exact`."""
        if self.compiled and x.size:
            return float(self.compiled.effects(x, exact, gradient, shifts).sum())
        return float((gradient * (x + shifts - exact)).sum())

    def effect_of_rounding(
        self, x: Array, bias: Array, range: Range, encoding: Encoding, gradient: Array
    ) -> float:
        """The same if `x + bias` is rounded to its levels."""
        gains, shifts = _terms(range, x)
        if self.compiled and x.size and encoding.is_integer:
            terms = (gains, bias * gains + shifts, range.grid(encoding))
            sums = self.compiled.effects_of_rounding(x, gradient, *terms)
        else:
            exact = range.adjusted(x + bias)
            sums = _sums(gradient * (range.rounded(exact, encoding) - exact))
        return float((sums / gains).sum())


def _pixel_axes(x: Array) -> tuple[int, ...]:
    return tuple(range(x.ndim - 1))


def _sums(x: Array) -> Array:
    return x.sum(_pixel_axes(x))


def _terms(range: Range, x: Array) -> tuple[Array, Array]:
    """What `adjusted` multiplies each channel by, and adds to it."""
    gains = np.ones(x.shape[-1], np.float32) if range.gains is None else range.gains
    return gains, 0 * gains if range.offsets is None else range.offsets * range.step
