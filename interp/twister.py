"""The numbers that Paddle draws on a CPU from a seed: C++'s distributions on `mt19937_64`.

numpy has only the 32-bit Mersenne Twister, whose stream is another.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from xpir.dialects.core.types import Array, Shape

_WORDS, _HALF = 312, 156
_LOW_BITS = np.uint64(2**31 - 1)


class Twister:
    """Offers two methods of `numpy.random.Generator`. Each starts from the seed afresh."""

    def __init__(self, seed: int) -> None:
        words = [seed % 2**64]
        for index in range(1, _WORDS):
            words.append((6364136223846793005 * (words[-1] ^ words[-1] >> 62) + index) % 2**64)
        self._initial = np.array(words, np.uint64)

    def words(self, count: int) -> Array:
        stream = np.empty(count + _WORDS + _HALF, np.uint64)
        stream[:_WORDS] = self._initial
        for start in range(0, count, _HALF):  # a word depends on none of the 155 before it
            old = stream[start : start + _WORDS]
            mixed = (old[:_HALF] & ~_LOW_BITS) | (old[1 : _HALF + 1] & _LOW_BITS)
            twisted = (mixed >> 1) ^ ((mixed & 1) * 0xB5026F5AA96619E9)
            stream[start + _WORDS :][:_HALF] = old[_HALF:] ^ twisted
        words = stream[_WORDS:][:count]
        words ^= (words >> 29) & 0x5555555555555555
        words ^= (words << 17) & 0x71D67FFFEDA60000
        words ^= (words << 37) & 0xFFF7EEE000000000
        return words ^ (words >> 43)

    def random(self, size: Shape, dtype: DTypeLike) -> Array:
        fractions = self.words(math.prod(size)).astype(dtype) * 2.0**-64
        return np.minimum(fractions, 1 - np.finfo(fractions.dtype).epsneg).reshape(size)

    def standard_normal(self, size: Shape, dtype: DTypeLike) -> Array:
        """Marsaglia's polar method: each point that falls in the unit circle gives two numbers."""
        count = tries = math.prod(size)
        while True:
            points = 2 * self.random((tries, 2), dtype) - 1
            squares = np.square(points).sum(1, keepdims=True)
            inside = ((squares > 0) & (squares <= 1)).ravel()
            if 2 * inside.sum() >= count:
                points, squares = points[inside, ::-1], squares[inside]
                return (
                    (points * np.sqrt(-2 * np.log(squares) / squares)).ravel()[:count].reshape(size)
                )
            tries *= 2
