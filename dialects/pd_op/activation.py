"""Activation functions."""

import math

from xpir.dialects.core.attributes import BOOL, F32, F64, I32, STR
from xpir.dialects.core.fields import attribute, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import (
    axis_of,
    channels_last,
    quotient,
    require_rank,
    same_dtype,
    same_shape,
    with_size,
)
from xpir.dialects.core.types import FLOATS, Shape, Tensor
from xpir.dialects.pd_op.unary import FloatResultOp, UnaryOp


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
    """The hyperbolic tangent."""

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
    """`exp(x)`, divided by its sum along an axis."""

    name = "pd_op.softmax"


class LogSoftmaxOp(AlongAxisOp):
    """`log(softmax(x))`."""

    name = "pd_op.log_softmax"


class EluOp(UnaryOp):
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""

    name = "pd_op.elu"
    alpha = attribute(F32, 1.0)


class CeluOp(UnaryOp):
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`."""

    name = "pd_op.celu"
    alpha = attribute(F32, 1.0)


class SeluOp(UnaryOp):
    """`scale * elu(x, alpha)`."""

    name = "pd_op.selu"
    scale = attribute(F32, 1.0507009873554805)
    alpha = attribute(F32, 1.6732632423543772)


class SoftplusOp(UnaryOp):
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""

    name = "pd_op.softplus"
    beta = attribute(F64, 1.0)
    threshold = attribute(F64, 20.0)


class SoftReluOp(UnaryOp):
    """`log(1 + exp(clip(x, -threshold, threshold)))`."""

    name = "pd_op.soft_relu"
    threshold = attribute(F32, 40.0)


class MishOp(UnaryOp):
    """`x * tanh(softplus(x))`, where `lambda` is the threshold of the softplus."""

    name = "pd_op.mish"
    threshold = attribute(F32, 20.0, name="lambda")


class LogsigmoidOp(UnaryOp):
    """`log(sigmoid(x))`."""

    name = "pd_op.logsigmoid"


class SoftsignOp(UnaryOp):
    """`x / (1 + abs(x))`."""

    name = "pd_op.softsign"


class StanhOp(UnaryOp):
    """`scale_b * tanh(scale_a * x)`."""

    name = "pd_op.stanh"
    scale_a = attribute(F32, 0.67)
    scale_b = attribute(F32, 1.7159)


class HardtanhOp(UnaryOp):
    """`clip(x, t_min, t_max)`."""

    name = "pd_op.hardtanh"
    legacy_names = ("brelu",)
    t_min = attribute(F32, 0.0)
    t_max = attribute(F32, 24.0)


class TanhShrinkOp(UnaryOp):
    """`x - tanh(x)`."""

    name = "pd_op.tanh_shrink"


class SoftshrinkOp(UnaryOp):
    """`x` moved toward zero by `threshold`, and no further."""

    name = "pd_op.softshrink"
    threshold = attribute(F32, 0.5)


class HardshrinkOp(UnaryOp):
    """`x`, or 0 where its magnitude is at most `threshold`."""

    name = "pd_op.hardshrink"
    legacy_names = ("hard_shrink",)
    threshold = attribute(F32, 0.5)


class ThresholdedReluOp(UnaryOp):
    """`x` where it is above `threshold`, else `value`."""

    name = "pd_op.thresholded_relu"
    threshold = attribute(F32, 1.0)
    value = attribute(F32, 0.0)


class PreluOp(PdOp):
    """`x`, times a slope where it is negative: one for all, each channel or each element."""

    name = "pd_op.prelu"
    x = operand(FLOATS)
    alpha = operand(FLOATS)
    data_format = attribute(STR, "NCHW")
    mode = attribute(STR, "all", choices=("all", "channel", "element"))
    out = result()

    def infer(self, x: Tensor, alpha: Tensor) -> Tensor:
        least_rank = {"all": 0, "element": 1, "channel": 2}[self.mode]
        require(x.rank >= least_rank, f"'x' has too few axes for the mode '{self.mode}'")
        slopes = math.prod(slope_shape(x.shape, self.mode, self.data_format))
        same_shape((math.prod(alpha.shape),), (slopes,), rule=f"'alpha' must hold {slopes} slopes")
        return x.with_dtype(same_dtype(x, alpha))


def slope_shape(shape: Shape, mode: str, data_format: str) -> Shape:
    """The shape in which `prelu`'s slopes broadcast over an `x` of `shape`."""
    if mode != "channel":
        return shape[1:] if mode == "element" else ()
    return shape[-1:] if channels_last(data_format) else (shape[1], *[1] * len(shape[2:]))


class MaxoutOp(PdOp):
    """The largest of each `groups` neighbouring channels."""

    name = "pd_op.maxout"
    low_kernels = frozenset({"float16"})
    x = operand(FLOATS)
    groups = attribute(I32)
    axis = attribute(I32, 1, choices=(1, 3, -1))
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        return x.with_shape(_divided(x.shape, self.axis % 4, self.groups))


class SwigluOp(PdOp):
    """`silu(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""

    name = "pd_op.swiglu"
    x = operand(FLOATS)
    y = optional(operand(FLOATS))
    out = result()

    def infer(self, x: Tensor, y: Tensor | None) -> Tensor:
        require(x.rank, "'x' must not be 0-d")
        shape = same_shape(x.shape, y.shape) if y else _divided(x.shape, x.rank - 1, 2)
        return Tensor(shape, same_dtype(x, y))


def _divided(shape: Shape, axis: int, divisor: int) -> Shape:
    rule = f"the size of axis {axis} must be a multiple of {divisor}"
    return with_size(shape, axis, quotient(shape[axis], divisor, rule))
