"""The kernel of the `check` dialect."""

import numpy as np

from xpir.dialects import check
from xpir.dialects.core.types import FLOATS, Array
from xpir.interp.registry import kernel


@kernel(check.ExpectCloseOp)
def expect_close(x: Array, *, op: check.ExpectCloseOp) -> tuple[()]:
    if x.shape != op.shape:
        raise ValueError(f"the shape is {list(x.shape)}, not {list(op.shape)}")
    expected = np.reshape(op.values, op.shape)
    if op.dtype in FLOATS:
        agrees = np.isclose(x.astype(np.float64), expected, op.rtol, op.atol, equal_nan=True)
    else:
        agrees = x == expected
    if not agrees.all():
        first = tuple(np.argwhere(~agrees)[0].tolist())
        raise ValueError(f"element {list(first)} is {x[first]!s}, not {expected[first]}")
    return ()
