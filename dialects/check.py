"""The `check` dialect, with which a test program states its own results."""

import math

from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import DTYPE, F64, I64S, SCALARS
from xpir.dialects.core.fields import attribute, operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.traits import Observable
from xpir.dialects.core.types import REALS, Tensor, compatible_shapes


class ExpectCloseOp(PdOp):
    """Stops the run unless `x` has this type, and is within `atol + rtol * |values|` of `values`.

    NaN matches NaN, an infinity only itself, and integers and booleans must be equal.
    """

    name = "check.expect_close"
    traits = traits_def(Observable())
    auto_casts = False
    x = operand(REALS)
    values = attribute(SCALARS)
    shape = attribute(I64S, ())
    dtype = attribute(DTYPE, "float32")
    rtol = attribute(F64, 1e-5)
    atol = attribute(F64, 0.0)

    def infer(self, x: Tensor) -> tuple[()]:
        fills = min(self.shape, default=0) >= 0 and math.prod(self.shape) == len(self.values)
        require(fills, "'values' must fill 'shape'")
        require(self.rtol >= 0 and self.atol >= 0, "a tolerance must not be negative")
        fits = x.dtype == self.dtype and compatible_shapes(x.shape, self.shape)
        require(fits, f"it expects {Tensor(self.shape, self.dtype)}")
        return ()
