from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.registry import kernel


def _scipy() -> Any:
    from scipy import special  # slow to import, and most programs never need it

    return special


@kernel(pd_op.I0Op, pd_op.I0eOp, pd_op.I1Op, pd_op.I1eOp, fresh=True)
def bessel(x: Array, *, op: pd_op.BesselOp) -> Array:
    function = getattr(_scipy(), op.name.removeprefix("pd_op."))
    return function(x if x.dtype.kind == "f" else x.astype(np.float32))


@kernel(pd_op.PolygammaOp, fresh=True)
def polygamma(x: Array, *, n: int) -> Array:
    return np.asarray(_scipy().polygamma(n, x), x.dtype)


@kernel(pd_op.GammainccOp, fresh=True)
def gammaincc(x: Array, y: Array) -> Array:
    return np.where((x <= 0) | (y <= 0), 1, _scipy().gammaincc(x, y))


@kernel(pd_op.NextafterOp, fresh=True)
def nextafter(x: Array, y: Array) -> Array:
    return np.nextafter(x, y)
