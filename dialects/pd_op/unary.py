"""Elementwise mathematics on one tensor."""

from xpir.dialects.attributes import BOOL, DTYPE, SCALAR
from xpir.dialects.base import Numbers, PdOp, numbers_of
from xpir.dialects.builtin import as_dtype
from xpir.dialects.fields import attribute, operand, result, scalar_operand
from xpir.dialects.types import FLOATS, NUMBERS, Tensor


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
        return x if x.dtype in FLOATS else x.with_dtype("float32")


class CastOp(PdOp):
    """`x` in another element type. Floats round to nearest even, and truncate to integers."""

    name = "pd_op.cast"
    x = operand()
    dtype = attribute(DTYPE)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x.with_dtype(self.dtype)

    def fold_numbers(self, depth: int) -> Numbers | None:
        numbers = numbers_of(self.x, depth)
        return numbers and as_dtype(numbers, self.dtype)


class ScaleOp(UnaryOp):
    """`x * scale + bias`, or `(x + bias) * scale`."""

    name = "pd_op.scale"
    x = operand()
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
    name = "pd_op.exp"


class SqrtOp(FloatResultOp):
    name = "pd_op.sqrt"


class RsqrtOp(FloatResultOp):
    """`1 / sqrt(x)`."""

    name = "pd_op.rsqrt"


class SquareOp(UnaryOp):
    name = "pd_op.square"
    x = operand(NUMBERS)
