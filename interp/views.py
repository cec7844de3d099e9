"""Ops that only look at their operand another way, done without their kernels' bookkeeping."""

from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, Shape
from xpir.interp.binding import Call

VIEW_OPS = frozenset(
    op.name
    for op in (
        *(pd_op.ReshapeOp, pd_op.SqueezeOp, pd_op.UnsqueezeOp, pd_op.FlattenOp),
        *(pd_op.SliceOp, pd_op.SplitOp, pd_op.SplitWithNumOp),
    )
)
"""Given their other operands, where their views lie follows from the first one's shape."""


def replaying(call: Call) -> Call:
    """Notes the views that `call` makes of a shape that recurs, and repeats them from then on."""
    noted: tuple[Shape | None, list[tuple[Any, ...]], bool] = (None, [], False)
    previous: Shape | None = None

    def replay(x: Array, *constants: Array) -> Any:
        nonlocal noted, previous
        shape, places, several = noted
        if x.shape == shape and x.flags.c_contiguous:
            views = [np.ndarray(sizes, x.dtype, x, *place) for sizes, *place in places]
            return views if several else views[0]
        result = call(x, *constants)
        if x.shape != previous:  # in a stream of changing sizes a note would never be used
            previous = x.shape
            return result
        views = result if isinstance(result, list) else [result]
        if x.flags.c_contiguous and all(np.may_share_memory(x, view) for view in views):
            places = [
                (view.shape, view.ctypes.data - x.ctypes.data, view.strides) for view in views
            ]
            noted = (x.shape, places, views is result)
        return result

    return replay
