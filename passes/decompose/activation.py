"""Decompositions of the activations."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import affine, channel_axis, largest, log1p_exp, per_channel
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.Relu6Op, exact=True)
def relu6(x: Expr) -> Expr:
    return x.clip(0.0, 6.0)


@decomposition(pd_op.HardtanhOp, rounds_once=True)
def hardtanh(x: Expr, *, t_min: float, t_max: float) -> Expr:
    return x.clip(t_min, t_max)


@decomposition(pd_op.LeakyReluOp)
def leaky_relu(x: Expr, *, negative_slope: float) -> Expr:
    return (x < 0).where(x * negative_slope, x)


@decomposition(pd_op.PreluOp, rounds_once=True)
def prelu(x: Expr, alpha: Expr, *, mode: str, data_format: str) -> Expr:
    if mode == "channel":
        slopes = per_channel(alpha, x, channel_axis(x, data_format))
    else:
        slopes = alpha.reshape_to(x.sizes()[1:] if mode == "element" else [])
    return (x < 0).where(x * slopes, x)


@decomposition(pd_op.HardsigmoidOp)
def hardsigmoid(x: Expr, *, slope: float, offset: float) -> Expr:
    return affine(x, slope, offset).clip(0.0, 1.0)


@decomposition(pd_op.HardswishOp)
def hardswish(x: Expr) -> Expr:
    return x * (x + 3).clip(0.0, 6.0) / 6


@decomposition(pd_op.SiluOp, pd_op.SwishOp)
def silu(x: Expr) -> Expr:
    return x * x.sigmoid()


@decomposition(pd_op.GeluOp)
def gelu(x: Expr, *, approximate: bool) -> Expr:
    if approximate:
        slope = math.sqrt(2 / math.pi)
        return x * affine((x * affine(x * x, 0.044715 * slope, slope)).tanh(), 0.5, 0.5)
    return x * affine((x * math.sqrt(0.5)).erf(), 0.5, 0.5)


@decomposition(pd_op.LogSoftmaxOp)
def log_softmax(x: Expr, *, axis: int) -> Expr:
    shifted = x - largest(x, [axis], -math.inf, keepdim=True)
    return shifted - shifted.exp().sum([axis], keepdim=True).log()


@decomposition(pd_op.EluOp)
def elu(x: Expr, *, alpha: float) -> Expr:
    return x.relu() + _negative_part(x).expm1() * alpha


@decomposition(pd_op.CeluOp)
def celu(x: Expr, *, alpha: float) -> Expr:
    return x.relu() + (_negative_part(x) / alpha).expm1() * alpha


def _negative_part(x: Expr) -> Expr:
    return (x > 0).where(0, x)


@decomposition(pd_op.SeluOp)
def selu(x: Expr, *, scale: float, alpha: float) -> Expr:
    return x.elu(alpha=alpha) * scale


@decomposition(pd_op.SoftplusOp)
def softplus(x: Expr, *, beta: float, threshold: float) -> Expr:
    if beta == 1:
        return (x > threshold).where(x, log1p_exp(x))
    scaled = x * beta
    return (scaled > threshold).where(x, log1p_exp(scaled) / beta)


@decomposition(pd_op.SoftReluOp)
def soft_relu(x: Expr, *, threshold: float) -> Expr:
    return log1p_exp(x.clip(-threshold, threshold))


@decomposition(pd_op.MishOp)
def mish(x: Expr, *, threshold: float) -> Expr:
    return x * x.softplus(threshold=threshold).tanh()


@decomposition(pd_op.LogsigmoidOp)
def logsigmoid(x: Expr) -> Expr:
    return -log1p_exp(-x)


@decomposition(pd_op.SoftsignOp)
def softsign(x: Expr) -> Expr:
    return x / (x.abs() + 1)


@decomposition(pd_op.StanhOp)
def stanh(x: Expr, *, scale_a: float, scale_b: float) -> Expr:
    return (x * scale_a).tanh() * scale_b


@decomposition(pd_op.TanhShrinkOp)
def tanh_shrink(x: Expr) -> Expr:
    return x - x.tanh()


@decomposition(pd_op.SoftshrinkOp)
def softshrink(x: Expr, *, threshold: float) -> Expr:
    return x - x.clip(-threshold, threshold)


@decomposition(pd_op.HardshrinkOp)
def hardshrink(x: Expr, *, threshold: float) -> Expr:
    return (x.abs() <= threshold).where(0, x)


@decomposition(pd_op.ThresholdedReluOp)
def thresholded_relu(x: Expr, *, threshold: float, value: float) -> Expr:
    return (x > threshold).where(x, value)


@decomposition(pd_op.MaxoutOp, exact=True)
def maxout(x: Expr, *, groups: int, axis: int) -> Expr:
    return x.unflatten(axis, [x.size(axis) // groups, groups]).max([axis % x.rank + 1])


@decomposition(pd_op.SwigluOp)
def swiglu(x: Expr, y: Expr | None) -> Expr:
    gate, value = x.split_with_num(x.rank - 1, num=2) if y is None else (x, y)
    return gate.silu() * value


@decomposition(pd_op.RreluOp)
def rrelu(x: Expr, *, lower: float, upper: float, is_test: bool) -> tuple[Expr, Expr]:
    slope = x.like((lower + upper) / 2)
    if not is_test:
        slope = x.ops.uniform(x.sizes() or [1], lower, upper, dtype=x.dtype).reshape_to(x.sizes())
    noise = (x < 0).where(slope, 1)
    return x * noise, noise
