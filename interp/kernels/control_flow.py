"""Branches and loops have no kernels: the plan runs their regions."""

import sys
from itertools import count

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.registry import Remember, kernel


def _first_elements(x: Array, limit: int) -> str:
    shown = x.ravel()[: limit if limit >= 0 else None]
    return np.array2string(shown, separator=", ", threshold=sys.maxsize)


@kernel(pd_op.AssertOp)
def check(cond: Array, data: list[Array] | None, *, summarize: int) -> tuple[()]:
    if not cond.item():
        shown = ", ".join(_first_elements(x, summarize) for x in data or ())
        raise ValueError("the model's own assertion failed" + f" on {shown}" * bool(shown))
    return ()


@kernel(pd_op.PrintOp, exact=True)
def show(x: Array, *, op: pd_op.PrintOp, memo: Remember) -> Array:
    in_phase = op.print_phase in ("BOTH", "FORWARD" if op.is_forward else "BACKWARD")
    if in_phase and not 0 < op.first_n <= next(memo(count)):
        parts = [
            op.message,
            op.kernel_dtype() * op.print_tensor_type + str(list(x.shape)) * op.print_tensor_shape,
            _first_elements(x, op.summarize),
        ]
        print(*filter(None, parts), file=sys.stderr)
    return x
