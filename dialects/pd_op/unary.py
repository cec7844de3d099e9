"""Elementwise mathematics on one tensor."""

from xpir.dialects.builtin import as_dtype
from xpir.dialects.core.attributes import BOOL, DTYPE, F32, F64, I32, SCALAR
from xpir.dialects.core.fields import attribute, operand, result, scalar_operand
from xpir.dialects.core.op import Numbers, PdOp, constant_value
from xpir.dialects.core.types import (
    ANY,
    BOOLS,
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    Tensor,
    part_of,
)


class UnaryOp(PdOp):
    """The result has the type of `x`."""

    x = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor, *parameters: float) -> Tensor:
        return x


class FloatResultOp(UnaryOp):
    """Takes integers too, and gives float32 for them."""

    x = operand(NUMBERS)

    def infer(self, x: Tensor, *parameters: float) -> Tensor:
        return x if x.dtype in INEXACT else x.with_dtype("float32")


class CastOp(PdOp):
    """`x` in another element type. Floats round to nearest even, and truncate to integers."""

    name = "pd_op.cast"
    x = operand(ANY)
    dtype = attribute(DTYPE)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x.with_dtype(self.dtype)

    def fold_elements(self, depth: int) -> Numbers | None:
        numbers = constant_value(self.x, depth)
        return numbers and as_dtype(numbers, self.dtype)


class ScaleOp(UnaryOp):
    """`x * scale + bias`, or `(x + bias) * scale`."""

    name = "pd_op.scale"
    x = operand(ANY)
    scale = scalar_operand()
    bias = attribute(SCALAR, 0.0)
    bias_after_scale = attribute(BOOL, True)


class ClipOp(UnaryOp):
    """`x` limited to the range from `min` to `max`."""

    name = "pd_op.clip"
    x = operand(NUMBERS)
    min = scalar_operand()
    max = scalar_operand()


class PowOp(UnaryOp):
    """`x` to the power `y`."""

    name = "pd_op.pow"
    x = operand(NUMBERS)
    y = attribute(SCALAR, 1.0)


class ExpOp(FloatResultOp):
    """`e` to the power `x`."""

    name = "pd_op.exp"
    x = operand(NUMBERS | COMPLEX)


class SqrtOp(FloatResultOp):
    """The square root."""

    name = "pd_op.sqrt"


class RsqrtOp(FloatResultOp):
    """`1 / sqrt(x)`."""

    name = "pd_op.rsqrt"


class SquareOp(UnaryOp):
    """`x * x`."""

    name = "pd_op.square"
    x = operand(NUMBERS)


class Expm1Op(FloatResultOp):
    """`exp(x) - 1`."""

    name = "pd_op.expm1"


class LogOp(FloatResultOp):
    """The natural logarithm."""

    name = "pd_op.log"


class Log2Op(FloatResultOp):
    """The logarithm to base 2."""

    name = "pd_op.log2"


class Log10Op(FloatResultOp):
    """The logarithm to base 10."""

    name = "pd_op.log10"


class Log1pOp(FloatResultOp):
    """`log(1 + x)`."""

    name = "pd_op.log1p"


class ReciprocalOp(FloatResultOp):
    """`1 / x`."""

    name = "pd_op.reciprocal"


class SinOp(FloatResultOp):
    """The sine."""

    name = "pd_op.sin"


class CosOp(FloatResultOp):
    """The cosine."""

    name = "pd_op.cos"


class TanOp(FloatResultOp):
    """The tangent."""

    name = "pd_op.tan"


class AsinOp(FloatResultOp):
    """The inverse sine."""

    name = "pd_op.asin"


class AcosOp(FloatResultOp):
    """The inverse cosine."""

    name = "pd_op.acos"


class AtanOp(FloatResultOp):
    """The inverse tangent."""

    name = "pd_op.atan"


class SinhOp(FloatResultOp):
    """The hyperbolic sine."""

    name = "pd_op.sinh"


class CoshOp(FloatResultOp):
    """The hyperbolic cosine."""

    name = "pd_op.cosh"


class AsinhOp(FloatResultOp):
    """The inverse hyperbolic sine."""

    name = "pd_op.asinh"


class AcoshOp(FloatResultOp):
    """The inverse hyperbolic cosine."""

    name = "pd_op.acosh"


class AtanhOp(FloatResultOp):
    """The inverse hyperbolic tangent."""

    name = "pd_op.atanh"


class ErfOp(FloatResultOp):
    """The error function."""

    name = "pd_op.erf"


class ErfinvOp(FloatResultOp):
    """The inverse of the error function."""

    name = "pd_op.erfinv"


class LgammaOp(FloatResultOp):
    """The logarithm of the magnitude of the gamma function."""

    name = "pd_op.lgamma"


class DigammaOp(FloatResultOp):
    """The derivative of `lgamma`."""

    name = "pd_op.digamma"


class LogitOp(UnaryOp):
    """`log(x / (1 - x))`, with `x` kept `eps` away from 0 and 1."""

    name = "pd_op.logit"
    eps = attribute(F64, 1e-6)


class AbsOp(UnaryOp):
    """The magnitude."""

    name = "pd_op.abs"
    x = operand(NUMBERS | COMPLEX)

    def infer(self, x: Tensor, *parameters: float) -> Tensor:
        return x.with_dtype(part_of(x.dtype))


class SignOp(UnaryOp):
    """-1, 0 or 1."""

    name = "pd_op.sign"
    x = operand(NUMBERS)


class FloorOp(UnaryOp):
    """`x` rounded down."""

    name = "pd_op.floor"
    x = operand(NUMBERS)


class CeilOp(UnaryOp):
    """`x` rounded up."""

    name = "pd_op.ceil"
    x = operand(NUMBERS)


class TruncOp(UnaryOp):
    """`x` rounded toward zero."""

    name = "pd_op.trunc"
    x = operand(NUMBERS)


class RoundOp(UnaryOp):
    """`x` rounded to `decimals` places; a tie goes to the even digit."""

    name = "pd_op.round"
    x = operand(NUMBERS)
    decimals = attribute(I32, 0)


class IncrementOp(UnaryOp):
    """`x + value`, for the counter of a loop."""

    name = "pd_op.increment"
    low_kernels = frozenset()
    x = operand(NUMBERS)
    value = attribute(F32, 1.0)


class PredicateOp(UnaryOp):
    x = operand()

    def infer(self, x: Tensor, *parameters: float) -> Tensor:
        return x.with_dtype("bool")


class IsnanOp(PredicateOp):
    """Whether each element is NaN."""

    name = "pd_op.isnan"
    legacy_names = ("isnan_v2",)


class IsinfOp(PredicateOp):
    """Whether each element is infinite."""

    name = "pd_op.isinf"
    legacy_names = ("isinf_v2",)


class IsfiniteOp(PredicateOp):
    """Whether each element is neither NaN nor infinite."""

    name = "pd_op.isfinite"
    legacy_names = ("isfinite_v2",)


class LogicalNotOp(PredicateOp):
    """Whether each element is zero."""

    name = "pd_op.logical_not"


class BitwiseNotOp(UnaryOp):
    """`~x`."""

    name = "pd_op.bitwise_not"
    x = operand(INTEGERS | BOOLS)
