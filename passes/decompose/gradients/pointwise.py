"""The derivatives of unary mathematics and of the activations."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand
from xpir.dialects.core.types import COMPLEX
from xpir.passes.autodiff.engine import vjp
from xpir.passes.decompose.common import channel_axis, conj, per_channel
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    derivative,
    divided_or_zero,
    gated,
    reshaped_like,
    unbroadcast,
    zeros_like,
)
from xpir.passes.decompose.registry import decomposition

_ROOT_PI = math.sqrt(math.pi)

derivative(pd_op.ExpGradOp, lambda out, g: g * conj(out))
derivative(pd_op.Expm1GradOp, lambda out, g: g * (out + 1))
derivative(pd_op.SqrtGradOp, lambda out, g: 0.5 * g / out)
derivative(pd_op.RsqrtGradOp, lambda out, g: -0.5 * g * out * out * out)
derivative(pd_op.ReciprocalGradOp, lambda out, g: -g * out * out)
derivative(pd_op.SquareGradOp, lambda x, g: g * (2 * x))
derivative(pd_op.PowGradOp, lambda x, g, *, y: g * y * x ** (y - 1) if y else zeros_like(g))
derivative(pd_op.LogGradOp, lambda x, g: g / x)
derivative(pd_op.Log2GradOp, lambda x, g: g / (x * math.log(2)))
derivative(pd_op.Log10GradOp, lambda x, g: g / (x * math.log(10)))
derivative(pd_op.Log1pGradOp, lambda x, g: g / (x + 1))
derivative(pd_op.SinGradOp, lambda x, g: g * x.cos())
derivative(pd_op.CosGradOp, lambda x, g: -g * x.sin())
derivative(pd_op.TanGradOp, lambda x, g: g / x.cos().square())
derivative(pd_op.AsinGradOp, lambda x, g: g / (1 - x * x).sqrt())
derivative(pd_op.AcosGradOp, lambda x, g: -g / (1 - x * x).sqrt())
derivative(pd_op.AtanGradOp, lambda x, g: g / (1 + x * x))
derivative(pd_op.SinhGradOp, lambda x, g: g * x.cosh())
derivative(pd_op.CoshGradOp, lambda x, g: g * x.sinh())
derivative(pd_op.AsinhGradOp, lambda x, g: g / (x * x + 1).sqrt())
derivative(pd_op.AcoshGradOp, lambda x, g: g / (x * x - 1).sqrt())
derivative(pd_op.AtanhGradOp, lambda x, g: g / (1 - x * x))
derivative(pd_op.ErfGradOp, lambda x, g: g * (2 / _ROOT_PI) * (-x * x).exp())
derivative(pd_op.ErfinvGradOp, lambda out, g: g * (_ROOT_PI / 2) * (out * out).exp())
derivative(pd_op.LgammaGradOp, lambda x, g: g * x.digamma())
for step in (pd_op.FloorGradOp, pd_op.CeilGradOp, pd_op.TruncGradOp, pd_op.RoundGradOp):
    derivative(step, zeros_like)

derivative(pd_op.Relu6GradOp, lambda out, g: gated(g, (out > 0) & (out < 6)))
derivative(pd_op.SigmoidGradOp, lambda out, g: g * ((1 - out) * out))
derivative(pd_op.TanhGradOp, lambda out, g: g * (1 - out * out))
derivative(pd_op.CeluGradOp, lambda x, g, *, alpha: g * ((x > 0).where(0, x) / alpha).exp())
derivative(pd_op.LogsigmoidGradOp, lambda x, g: g * (-x).sigmoid())
derivative(pd_op.SoftsignGradOp, lambda x, g: g / (1 + x.abs()).square())
derivative(pd_op.TanhShrinkGradOp, lambda x, g: g * x.tanh().square())
derivative(pd_op.SoftshrinkGradOp, lambda x, g, *, threshold: gated(g, x.abs() > threshold))
derivative(pd_op.HardshrinkGradOp, lambda x, g, *, threshold: gated(g, x.abs() > threshold))
derivative(pd_op.ThresholdedReluGradOp, lambda x, g, *, threshold: gated(g, x > threshold))
derivative(pd_op.HardtanhGradOp, lambda x, g, *, t_min, t_max: gated(g, (x > t_min) & (x < t_max)))
derivative(pd_op.SiluGradOp, lambda x, out, g: swish_grad(x, g))
derivative(pd_op.SoftmaxGradOp, lambda out, g, *, axis: out * (g - _sum_along(g * out, axis)))
derivative(pd_op.LogSoftmaxGradOp, lambda out, g, *, axis: g - out.exp() * _sum_along(g, axis))


def _sum_along(x: Expr, axis: int) -> Expr:
    return x.sum([axis], keepdim=True)


@decomposition(pd_op.AbsGradOp, pd_op.AbsDoubleGradOp)
def abs_grad(x: Expr, g: Expr) -> Expr:
    if x.dtype in COMPLEX:
        return x.ops.complex(*(g * divided_or_zero(part, x.abs()) for part in (x.real(), x.imag())))
    return g * x.sign()


@decomposition(pd_op.LogitGradOp)
def logit_grad(x: Expr, g: Expr, *, eps: float) -> Expr:
    outside = (x < eps) | (x > 1 - eps)
    return outside.where(0 if eps else math.nan, g / outside.where(1, x - x * x))


@decomposition(pd_op.ClipGradOp, pd_op.ClipDoubleGradOp)
def clip_grad(x: Expr, g: Expr, low: Operand, high: Operand) -> Expr:
    return gated(g, (x >= x.like(low)) & (x <= x.like(high)))


@decomposition(pd_op.ReluGradOp, pd_op.ReluDoubleGradOp)
def relu_grad(out: Expr, g: Expr) -> Expr:
    return gated(g, out > 0)


@decomposition(pd_op.LeakyReluGradOp, pd_op.LeakyReluDoubleGradOp)
def leaky_relu_grad(x: Expr, g: Expr, *, negative_slope: float) -> Expr:
    return (x >= 0).where(g, g * negative_slope)


@decomposition(pd_op.HardsigmoidGradOp)
def hardsigmoid_grad(out: Expr, g: Expr, *, slope: float) -> Expr:
    return gated(g, (out > 0) & (out < 1)) * slope


@decomposition(pd_op.HardswishGradOp)
def hardswish_grad(x: Expr, g: Expr) -> Expr:
    return g * (gated(x * (1 / 3) + 0.5, x.abs() < 3) + (x >= 3).astype(x.dtype))


@decomposition(pd_op.EluGradOp)
def elu_grad(x: Expr, out: Expr, g: Expr, *, alpha: float) -> Expr:
    return g * (x > 0).where(1, out + alpha)


@decomposition(pd_op.SeluGradOp)
def selu_grad(out: Expr, g: Expr, *, scale: float, alpha: float) -> Expr:
    return g * (out > 0).where(scale, out + scale * alpha)


@decomposition(pd_op.SoftReluGradOp)
def soft_relu_grad(x: Expr, out: Expr, g: Expr, *, threshold: float) -> Expr:
    return gated(g, x.abs() < threshold) * x.sigmoid()


@decomposition(pd_op.StanhGradOp)
def stanh_grad(x: Expr, g: Expr, *, scale_a: float, scale_b: float) -> Expr:
    return g * (scale_a * scale_b) * (1 - (x * scale_a).tanh().square())


@decomposition(pd_op.SwishGradOp)
def swish_grad(x: Expr, g: Expr) -> Expr:
    gate = x.sigmoid()
    return g * (gate * (1 + x * (1 - gate)))


@decomposition(pd_op.GeluGradOp)
def gelu_grad(x: Expr, g: Expr, *, approximate: bool) -> Expr:
    square = x * x
    if approximate:
        scaled = x * math.sqrt(2 / math.pi)
        gate = (scaled * (1 + 0.044715 * square)).tanh()
        return g * (0.5 * (1 + gate + (1 - gate * gate) * scaled * (1 + 0.134145 * square)))
    density = (-0.5 * square).exp() * (1 / math.sqrt(2 * math.pi))
    return g * (0.5 + 0.5 * (x * math.sqrt(0.5)).erf() + x * density)


@decomposition(pd_op.SoftplusGradOp)
def softplus_grad(x: Expr, g: Expr, *, beta: float, threshold: float) -> Expr:
    scaled = x * beta
    return (scaled > threshold).where(g, g * scaled.sigmoid())


@decomposition(pd_op.MishGradOp)
def mish_grad(x: Expr, g: Expr, *, threshold: float) -> Expr:
    gate = x.softplus(beta=1.0, threshold=threshold).tanh()
    return g * gate + softplus_grad(x, g * x * (1 - gate * gate), beta=1, threshold=threshold)


@decomposition(pd_op.PreluGradOp)
def prelu_grad(x: Expr, alpha: Expr, g: Expr, *, mode: str, data_format: str) -> Gradients:
    if mode == "channel":
        slopes = per_channel(alpha, x, channel_axis(x, data_format))
    else:
        slopes = alpha.reshape(x.sizes()[1:] if mode == "element" else [])
    alpha_grad = unbroadcast(g * (x > 0).where(0, x), slopes)
    return (x > 0).where(g, g * slopes), reshaped_like(alpha_grad, alpha)


@decomposition(pd_op.MaxoutGradOp)
def maxout_grad(x: Expr, out: Expr, g: Expr, *, groups: int, axis: int) -> Expr:
    grouped, axis = x.unflatten(axis, [out.size(axis), groups]), axis % x.rank + 1
    first = grouped.argmax(axis, keepdims=True)
    result = zeros_like(grouped).put_along_axis(first, g.unsqueeze([axis]), axis=axis)
    return reshaped_like(result, x)


@decomposition(pd_op.SwigluGradOp)
def swiglu_grad(x: Expr, y: Expr | None, g: Expr) -> Gradients:
    gate, value = x.split_with_num(x.rank - 1, num=2) if y is None else (x, y)
    halves = swish_grad(gate, g * value), g * gate.silu()
    return (x.ops.concat(halves, x.rank - 1), None) if y is None else halves


@decomposition(pd_op.DropoutGradOp)
def dropout_grad(mask: Expr, g: Expr, p: Operand, *, is_test: bool, mode: str) -> Expr:
    upscales, share = mode == "upscale_in_train", g.like(1 - p)
    if is_test:
        return g if upscales else g * share
    return gated(g, mask) / (share > 0).where(share, 1) if upscales else gated(g, mask)


@decomposition(
    pd_op.FakeQuantizeDequantizeAbsMaxGradOp,
    pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxGradOp,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxGradOp,
    pd_op.SetValueGradOp,
    exact=True,
)
def straight_through(g: Expr) -> Expr:
    return g


by_differentiation(
    pd_op.DigammaGradOp,
    *(pd_op.SquareDoubleGradOp, pd_op.PowDoubleGradOp, pd_op.LogDoubleGradOp),
    *(pd_op.SinDoubleGradOp, pd_op.CosDoubleGradOp, pd_op.CeluDoubleGradOp),
    *(pd_op.SoftplusDoubleGradOp, pd_op.SigmoidDoubleGradOp, pd_op.TanhDoubleGradOp),
)
# These two are given the first-order op's result in place of `g`.
derivative(pd_op.SqrtDoubleGradOp, lambda out, dx, gg: (-gg * dx / out, 0.5 * gg / out))
derivative(pd_op.RsqrtDoubleGradOp, lambda out, dx, gg: (3 * gg * dx / out, -0.5 * gg * out**3))


@decomposition(pd_op.EluDoubleGradOp)
def elu_double_grad(x: Expr, g: Expr, gg: Expr, *, alpha: float) -> Gradients:
    return vjp(lambda x, g: [elu_grad(x, x.elu(alpha=alpha), g, alpha=alpha)], [x, g], [gg])


derivative(pd_op.RreluGradOp, lambda x, noise, g: g * noise)
