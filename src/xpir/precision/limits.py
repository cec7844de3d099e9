"""What each low type can hold."""

from dataclasses import dataclass

from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.types import LOW_FLOATS, DType
from xpir.errors import XpirError

RANGE_HEADROOM = 2
"""Unseen inputs may give values this many times larger."""


@dataclass(frozen=True)
class Limits:
    dtype: DType
    digits: int
    """The bits of the significand."""
    least_normal: float
    largest: float

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding a normal number."""
        return 2.0**-self.digits

    @property
    def least(self) -> float:
        """The least subnormal. What is no more than half of it rounds to zero."""
        return self.least_normal * 2 * self.roundoff

    @property
    def largest_index(self) -> int:
        """Past this, some integers are missing."""
        return 2**self.digits

    @property
    def tolerance(self) -> float:
        """A relative error that a few roundings do not explain."""
        return 8 * self.roundoff


def limits_of(dtype: DType) -> Limits:
    if dtype not in LOW_FLOATS:
        raise XpirError(f"the low type must be float16 or bfloat16, not '{dtype}'")
    type = DTYPES[dtype]
    return Limits(dtype, type.digits, float(type.finfo.smallest_normal), float(type.finfo.max))
