"""The ways to hold a layer in 8 bits, and the numbers that one layer needs for them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.quantize import TIES_TO_EVEN
from xpir.interp.kernels.quantize import levels

INT8_TOP, FLOAT8_TOP = 127, 448


@dataclass(frozen=True)
class Encoding:
    top: int
    """The largest level."""
    has_activations: bool = True
    has_zero_point: bool = False
    is_for_cpu: bool = False
    """Whether it suits ONNX Runtime's integer kernels, which need their results rounded too.

    Its steps have so few digits that float32 sums are exact, and so equal to the integer ones.
    """

    @property
    def is_integer(self) -> bool:
        return self.top == INT8_TOP

    @property
    def bottom(self) -> int:
        return -self.top - 1 if self.is_integer else -self.top

    def nearest(self, x: Array) -> Array:
        """The levels nearest to `x`, which is measured in steps."""
        if self.is_integer:
            return np.rint(x).clip(self.bottom, self.top)
        return levels(x, np.asarray(self.top, x.dtype), self.top, TIES_TO_EVEN)


ENCODINGS = {
    "int8": Encoding(INT8_TOP, has_zero_point=True, is_for_cpu=True),
    "symmetric_int8": Encoding(INT8_TOP),
    "weight_only_int8": Encoding(INT8_TOP, has_activations=False),
    "float8_e4m3": Encoding(FLOAT8_TOP),
}
"""By the name that users give as the dtype."""


@dataclass(frozen=True)
class Range:
    """A level `q` of an activation stands for `(q - zero_point - offsets) * step / gains`."""

    step: float
    zero_point: int = 0
    gains: Array | None = None
    """What each channel is multiplied by first, so that all of them fill the range."""
    offsets: Array | None = None
    """The whole steps that are then added to each channel, as a zero point of its own."""

    def largest(self, encoding: Encoding) -> float:
        """What the largest level stands for, after the gains."""
        return (encoding.top - self.zero_point) * self.step

    def grid(self, encoding: Encoding) -> tuple[float, int, int]:
        """The step, and the least and the largest multiple of it that a level stands for."""
        return self.step, encoding.bottom - self.zero_point, encoding.top - self.zero_point

    def adjusted(self, x: Array) -> Array:
        """`x`, whose channels come last, with its gains and offsets."""
        if self.gains is not None:
            x = x * self.gains
        return x if self.offsets is None else x + self.offsets * self.step

    def rounded(self, x: Array, encoding: Encoding) -> Array:
        """What the levels of `x` stand for. It is `adjusted` already."""
        if not encoding.is_integer:
            return encoding.nearest(x / self.step) * self.step
        steps = np.rint(x / self.step)
        steps.clip(*self.grid(encoding)[1:], out=steps)
        steps *= self.step
        return steps


@dataclass(frozen=True)
class QuantizedLayer:
    levels: Array
    """In the shape of the weight. They make up for the input's gains."""
    steps: Array
    """What one level stands for, in each output channel."""
    bias: Array
    """For each output channel. It replaces the layer's own, and makes up for the offsets."""
    input: Range | None
    """`None` where only the weight is quantized."""
    result: Range | None = None
    """`None` where the result stays in float32, or is rounded only as the next layer's input."""


def shortened(x: Array, bits: int, rounding: Callable[[Array], Array] = np.rint) -> Array:
    """`x` with no more than so many significant bits."""
    mantissa, exponent = np.frexp(x)
    return np.ldexp(rounding(np.ldexp(mantissa, bits)), exponent - bits)
