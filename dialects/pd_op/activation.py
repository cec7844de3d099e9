"""Activation functions."""

from xpir.dialects.attributes import BOOL, F32, F64, I32
from xpir.dialects.base import PdOp
from xpir.dialects.fields import attribute, operand, result
from xpir.dialects.pd_op.unary import FloatResultOp, UnaryOp
from xpir.dialects.rules import axis_of
from xpir.dialects.types import FLOATS, Tensor


class ReluOp(UnaryOp):
    """`max(x, 0)`."""

    name = "pd_op.relu"


class Relu6Op(UnaryOp):
    """`clip(x, 0, 6)`."""

    name = "pd_op.relu6"


class LeakyReluOp(UnaryOp):
    """`x`, times `negative_slope` where it is negative."""

    name = "pd_op.leaky_relu"
    negative_slope = attribute(F64, 0.02)


class SigmoidOp(FloatResultOp):
    """`1 / (1 + exp(-x))`."""

    name = "pd_op.sigmoid"


class TanhOp(FloatResultOp):
    name = "pd_op.tanh"


class HardsigmoidOp(UnaryOp):
    """`clip(x * slope + offset, 0, 1)`."""

    name = "pd_op.hardsigmoid"
    legacy_names = ("hard_sigmoid",)
    slope = attribute(F32, 0.2)
    offset = attribute(F32, 0.5)


class HardswishOp(UnaryOp):
    """`x * clip(x + 3, 0, 6) / 6`."""

    name = "pd_op.hardswish"
    legacy_names = ("hard_swish",)


class SiluOp(UnaryOp):
    """`x * sigmoid(x)`."""

    name = "pd_op.silu"


class SwishOp(UnaryOp):
    """`x * sigmoid(x)`."""

    name = "pd_op.swish"


class GeluOp(UnaryOp):
    """`x` times the normal distribution function of `x`, or its tanh approximation."""

    name = "pd_op.gelu"
    approximate = attribute(BOOL, False)


class AlongAxisOp(PdOp):
    x = operand(FLOATS)
    axis = attribute(I32, -1)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        axis_of(self.axis, x.rank)
        return x


class SoftmaxOp(AlongAxisOp):
    name = "pd_op.softmax"


class LogSoftmaxOp(AlongAxisOp):
    name = "pd_op.log_softmax"
