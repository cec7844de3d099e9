"""Special functions."""

from xpir.dialects.core.attributes import I32
from xpir.dialects.core.fields import attribute, operand
from xpir.dialects.core.op import require
from xpir.dialects.core.types import FLOATS, PARTS, Tensor
from xpir.dialects.pd_op.binary import BinaryOp
from xpir.dialects.pd_op.unary import FloatResultOp, UnaryOp

_HIGHEST_ORDER = 170
"""The factorial of the next is past the range of float64."""


class BesselOp(FloatResultOp):
    low_kernels = frozenset()


class I0Op(BesselOp):
    """The modified Bessel function of the first kind, of order 0."""

    name = "pd_op.i0"


class I0eOp(BesselOp):
    """`i0(x) * exp(-abs(x))`."""

    name = "pd_op.i0e"


class I1Op(BesselOp):
    """The modified Bessel function of the first kind, of order 1."""

    name = "pd_op.i1"


class I1eOp(BesselOp):
    """`i1(x) * exp(-abs(x))`."""

    name = "pd_op.i1e"


class GammalnOp(UnaryOp):
    """`lgamma`, by its other name."""

    name = "pd_op.gammaln"


class PolygammaOp(UnaryOp):
    """The `n`th derivative of `digamma`."""

    name = "pd_op.polygamma"
    low_kernels = frozenset()
    n = attribute(I32, 1)

    def infer(self, x: Tensor, *parameters: float) -> Tensor:
        require(0 <= self.n <= _HIGHEST_ORDER, f"'n' must lie between 0 and {_HIGHEST_ORDER}")
        return x


class GammainccOp(BinaryOp):
    """The regularized upper incomplete gamma function. It is 1 unless both are positive."""

    name = "pd_op.gammaincc"
    low_kernels = frozenset()
    x = operand(FLOATS)
    y = operand(FLOATS)


class NextafterOp(BinaryOp):
    """The number next to `x` in the direction of `y`."""

    name = "pd_op.nextafter"
    low_kernels = frozenset()
    x = operand(PARTS)
    y = operand(PARTS)
