"""The error function and its relatives, several times as fast as scipy's in float32.

The log odds of the normal distribution function are a smooth, odd function. So a short polynomial
and one of numpy's vectorised `exp` or `tanh` give a result that is right to a few roundings.
"""

import math
from collections.abc import Callable

import numpy as np

from xpir.dialects.core.types import Array

_BLOCK = 1 << 15

_FITTED_SQUARE = 36.0
_COEFFICIENTS = (
    *(-4.02188833e-11, 5.50967412e-09, -2.98500579e-07, 8.17846519e-06),
    *(-1.11395270e-04, -6.43819051e-05, 7.26663906e-02, 1.59576951),
)
"""The log odds at `x`, over `x`, in powers of `x * x`, highest first.

A weighted minimax fit up to `_FITTED_SQUARE`, with an error under 5e-8 in the probability.
"""


def _log_odds(x: Array, scale: float, factor: float, out: Array, squares: Array) -> None:
    """Writes `factor` times the log odds at `scale * x`."""
    np.square(x, out=squares)
    squares.clip(0, _FITTED_SQUARE / scale**2, out=squares)
    powers = range(2 * len(_COEFFICIENTS) - 1, 0, -2)
    first, *others, last = (
        factor * c * scale**n for c, n in zip(_COEFFICIENTS, powers, strict=True)
    )
    np.multiply(squares, first, out=out)
    for coefficient in others:
        out += coefficient
        out *= squares
    out += last
    out *= x


def _in_blocks(function: Callable[[Array, Array, Array], None], x: Array) -> Array:
    """Applies `function(x, out, scratch)` to blocks that stay in the cache."""
    result, scratch = np.empty_like(x), np.empty(min(x.size, _BLOCK), x.dtype)
    flags, modes = ["external_loop", "buffered", "zerosize_ok"], [["readonly"], ["writeonly"]]
    with np.nditer([x, result], flags, modes, buffersize=_BLOCK) as blocks:  # pyright: ignore
        for block, out in blocks:
            function(block, out, scratch[: block.size])
    return result


def _erf_block(x: Array, out: Array, scratch: Array) -> None:
    _log_odds(x, math.sqrt(2), 0.5, out, scratch)
    np.tanh(out, out=out)


def _gelu_block(x: Array, out: Array, scratch: Array) -> None:
    _log_odds(x, 1, -1, out, scratch)
    np.exp(out, out=out)
    out += 1
    np.divide(x, out, out=out)


def erf(x: Array) -> Array:
    if x.dtype == np.float32:
        return _in_blocks(_erf_block, x)
    from scipy import special  # slow to import, and most programs never need it

    return special.erf(x)


def gelu(x: Array) -> Array:
    """`x` times the normal distribution function of `x`."""
    if x.dtype == np.float32:
        return _in_blocks(_gelu_block, x)
    from scipy import special

    return x * special.ndtr(x)
