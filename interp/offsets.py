"""The offsets of variable-length sequences, at run time."""

import numpy as np

from xpir.dialects.core.types import Array

EXAMPLE = "[0, 3, 4, 8] for sequences of 3, 1 and 4 rows"


def misfit(offsets: Array, rows: int) -> str | None:
    """Why the offsets do not divide so many rows, if they do not."""
    listed = offsets.tolist()
    if listed and listed[0] == 0 and listed[-1] == rows and listed == sorted(listed):
        return None
    shown = np.array2string(offsets, separator=", ", threshold=12)
    return (
        f"the offsets {shown} do not fit {rows} rows; they must start at 0, never fall, and end "
        f"at {rows}, like {EXAMPLE}"
    )


def checked_lengths(x: Array, offsets: Array) -> Array:
    """The lengths of the sequences of `x`, for a kernel."""
    if problem := misfit(offsets, len(x)):
        raise ValueError(problem)
    return offsets[1:] - offsets[:-1]
