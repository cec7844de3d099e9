import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.activation import slope_shape
from xpir.interp import gaussian
from xpir.interp.kernels.activation import sigmoid, silu, softplus
from xpir.interp.kernels.complex import conj
from xpir.interp.kernels.gradients.common import Gradients, formula, summed, unbroadcast
from xpir.interp.registry import kernel

_ROOT_PI = math.sqrt(math.pi)


def _special(name: str, *arguments: Any) -> Array:
    import scipy.special  # slow to import, and most programs never need it

    return getattr(scipy.special, name)(*arguments)


def _times(temporary: Array, g: Array) -> Array:
    return np.multiply(temporary, g, out=np.asarray(temporary))


def _where(condition: Array, g: Array) -> Array:
    """A product, which is several times as fast as `np.where`."""
    return _times(condition.astype(g.dtype), g)


formula(pd_op.ExpGradOp, lambda out, g: g * conj(out))
formula(pd_op.Expm1GradOp, lambda out, g: g * (out + 1))
formula(pd_op.SqrtGradOp, lambda out, g: 0.5 * g / out)
formula(pd_op.RsqrtGradOp, lambda out, g: -0.5 * g * out * out * out)
formula(pd_op.ReciprocalGradOp, lambda out, g: -g * out * out)
formula(pd_op.SquareGradOp, lambda x, g: _times(2 * x, g))
formula(pd_op.PowGradOp, lambda x, g, *, y: g * y * x ** (y - 1) if y else np.zeros_like(g))
formula(pd_op.LogGradOp, lambda x, g: g / x)
formula(pd_op.Log2GradOp, lambda x, g: g / (x * math.log(2)))
formula(pd_op.Log10GradOp, lambda x, g: g / (x * math.log(10)))
formula(pd_op.Log1pGradOp, lambda x, g: g / (x + 1))
formula(pd_op.SinGradOp, lambda x, g: g * np.cos(x))
formula(pd_op.CosGradOp, lambda x, g: -g * np.sin(x))
formula(pd_op.TanGradOp, lambda x, g: g / np.cos(x) ** 2)
formula(pd_op.AsinGradOp, lambda x, g: g / np.sqrt(1 - x * x))
formula(pd_op.AcosGradOp, lambda x, g: -g / np.sqrt(1 - x * x))
formula(pd_op.AtanGradOp, lambda x, g: g / (1 + x * x))
formula(pd_op.SinhGradOp, lambda x, g: g * np.cosh(x))
formula(pd_op.CoshGradOp, lambda x, g: g * np.sinh(x))
formula(pd_op.AsinhGradOp, lambda x, g: g / np.sqrt(x * x + 1))
formula(pd_op.AcoshGradOp, lambda x, g: g / np.sqrt(x * x - 1))
formula(pd_op.AtanhGradOp, lambda x, g: g / (1 - x * x))
formula(pd_op.ErfGradOp, lambda x, g: g * (2 / _ROOT_PI) * np.exp(-x * x))
formula(pd_op.ErfinvGradOp, lambda out, g: g * (_ROOT_PI / 2) * np.exp(out * out))
formula(pd_op.LgammaGradOp, lambda x, g: g * _special("digamma", x))
formula(pd_op.DigammaGradOp, lambda x, g: g * _special("polygamma", 1, x))
formula(pd_op.AbsGradOp, lambda x, g: g * np.sign(x))
formula(
    pd_op.LogitGradOp,
    lambda x, g, *, eps: np.where((x < eps) | (x > 1 - eps), 0 if eps else np.nan, g / (x - x * x)),
)
for step in (pd_op.FloorGradOp, pd_op.CeilGradOp, pd_op.TruncGradOp, pd_op.RoundGradOp):
    formula(step, lambda g: np.zeros_like(g))

formula(pd_op.ReluGradOp, lambda out, g: _where(out > 0, g))
formula(pd_op.Relu6GradOp, lambda out, g: _where((out > 0) & (out < 6), g))
formula(pd_op.SigmoidGradOp, lambda out, g: _times(_times(1 - out, out), g))
formula(pd_op.TanhGradOp, lambda out, g: _times(1 - out * out, g))
formula(pd_op.HardsigmoidGradOp, lambda out, g, *, slope: _where((out > 0) & (out < 1), g) * slope)
formula(pd_op.HardtanhGradOp, lambda x, g, *, t_min, t_max: _where((x > t_min) & (x < t_max), g))
formula(pd_op.EluGradOp, lambda x, out, g, *, alpha: g * np.where(x > 0, 1, out + alpha))
formula(pd_op.CeluGradOp, lambda x, g, *, alpha: g * np.exp(x.clip(-np.inf, 0) / alpha))
formula(pd_op.LogsigmoidGradOp, lambda x, g: g * sigmoid(-x))
formula(pd_op.SoftsignGradOp, lambda x, g: g / (1 + np.abs(x)) ** 2)
formula(pd_op.TanhShrinkGradOp, lambda x, g: g * np.tanh(x) ** 2)
formula(pd_op.SoftshrinkGradOp, lambda x, g, *, threshold: _where(np.abs(x) > threshold, g))
formula(pd_op.HardshrinkGradOp, lambda x, g, *, threshold: _where(np.abs(x) > threshold, g))
formula(pd_op.ThresholdedReluGradOp, lambda x, g, *, threshold: _where(x > threshold, g))
formula(
    pd_op.SeluGradOp,
    lambda out, g, *, scale, alpha: g * np.where(out > 0, scale, out + scale * alpha),
)
formula(
    pd_op.SoftReluGradOp,
    lambda x, out, g, *, threshold: _where(np.abs(x) < threshold, g) * sigmoid(x),
)
formula(
    pd_op.StanhGradOp,
    lambda x, g, *, scale_a, scale_b: g * (scale_a * scale_b) * (1 - np.tanh(scale_a * x) ** 2),
)


@kernel(pd_op.ClipGradOp, pd_op.ClipDoubleGradOp, fresh=True)
def clip_grad(x: Array, g: Array, low: float, high: float) -> Array:
    return _where((x >= low) & (x <= high), g)


@kernel(pd_op.LeakyReluGradOp, pd_op.LeakyReluDoubleGradOp, fresh=True)
def leaky_relu_grad(x: Array, g: Array, *, negative_slope: float) -> Array:
    positive = _where(x >= 0, g)
    return positive + (g - positive) * negative_slope


@kernel(pd_op.HardswishGradOp, fresh=True)
def hardswish_grad(x: Array, g: Array) -> Array:
    slope = _where(np.abs(x) < 3, x * (1 / 3) + 0.5)
    slope += x >= 3
    return _times(slope, g)


@kernel(pd_op.SwishGradOp, fresh=True)
def swish_grad(x: Array, g: Array) -> Array:
    gate = sigmoid(x)
    slope = _times(1 - gate, x)
    slope += 1
    return _times(_times(slope, gate), g)


formula(pd_op.SiluGradOp, lambda x, out, g: swish_grad(x, g))


@kernel(pd_op.GeluGradOp, fresh=True)
def gelu_grad(x: Array, g: Array, *, approximate: bool) -> Array:
    square = x * x
    if approximate:
        scaled = x * math.sqrt(2 / math.pi)
        gate = np.tanh(scaled * (1 + 0.044715 * square))
        return _times(0.5 * (1 + gate + (1 - gate * gate) * scaled * (1 + 0.134145 * square)), g)
    slope = _times(np.exp(-0.5 * square), x)
    slope *= 1 / math.sqrt(2 * math.pi)
    slope += 0.5 * gaussian.erf(np.asarray(x * math.sqrt(0.5))) + 0.5
    return _times(slope, g)


@kernel(pd_op.SoftplusGradOp, fresh=True)
def softplus_grad(x: Array, g: Array, *, beta: float, threshold: float) -> Array:
    return np.where(x * beta > threshold, g, g * sigmoid(x * beta))


@kernel(pd_op.MishGradOp, fresh=True)
def mish_grad(x: Array, g: Array, *, threshold: float) -> Array:
    gate = np.tanh(softplus(x, beta=1, threshold=threshold))
    return g * gate + softplus_grad(x, g * x * (1 - gate * gate), beta=1, threshold=threshold)


def _sum_along(x: Array, axis: int) -> Array:
    return summed(np.asarray(x), (axis % x.ndim,) if x.ndim else ())


formula(pd_op.SoftmaxGradOp, lambda out, g, *, axis: _times(g - _sum_along(g * out, axis), out))
formula(pd_op.LogSoftmaxGradOp, lambda out, g, *, axis: g - np.exp(out) * _sum_along(g, axis))


@kernel(pd_op.PreluGradOp, fresh=True)
def prelu_grad(x: Array, alpha: Array, g: Array, *, mode: str, data_format: str) -> Gradients:
    slopes = alpha.reshape(slope_shape(x.shape, mode, data_format))
    alpha_grad = unbroadcast(np.asarray(g * x.clip(-np.inf, 0)), slopes.shape)
    return np.where(x > 0, g, g * slopes), alpha_grad.reshape(alpha.shape)


@kernel(pd_op.MaxoutGradOp, exact=True, fresh=True)
def maxout_grad(x: Array, out: Array, g: Array, *, groups: int, axis: int) -> Array:
    axis = axis % x.ndim + 1
    grouped = x.reshape(*out.shape[:axis], groups, *out.shape[axis:])
    result = np.zeros(grouped.shape, g.dtype)
    np.put_along_axis(result, grouped.argmax(axis, keepdims=True), np.expand_dims(g, axis), axis)
    return result.reshape(x.shape)


@kernel(pd_op.SwigluGradOp, fresh=True)
def swiglu_grad(x: Array, y: Array | None, g: Array) -> Gradients:
    gate, value = np.split(x, 2, -1) if y is None else (x, y)
    halves = swish_grad(gate, g * value), g * silu(gate)
    return (np.concatenate(halves, -1), None) if y is None else halves


@kernel(pd_op.DropoutGradOp)
def dropout_grad(mask: Array, g: Array, p: float, *, is_test: bool, mode: str) -> Array:
    upscales = mode == "upscale_in_train"
    if is_test:
        return g if upscales else g * (1 - p)
    kept = _where(mask, g)
    return kept / (1 - p) if upscales and p < 1 else kept


# Second order. `gg` is the gradient of the first-order op's result.


def twice(op_class: type[pd_op.GradOp], slopes: Callable[..., tuple[Any, Any]]) -> None:
    """For a first-order op that computes `g * slope(v)`: `slopes(v)` is that and its derivative."""

    @kernel(op_class, fresh=True)
    def apply(v: Array, g: Array, gg: Array, *, op: pd_op.GradOp) -> Gradients:
        slope, curvature = slopes(v, **op.attribute_values())
        return gg * g * curvature, gg * slope


def _power_slopes(x: Array, y: float) -> tuple[Any, Any]:
    return y and y * x ** (y - 1), y * (y - 1) and y * (y - 1) * x ** (y - 2)


def _exponential_slopes(x: Array, factor: float, rate: float) -> tuple[Array, Array]:
    slope = factor * np.exp(x.clip(-np.inf, 0) * rate)
    return np.where(x > 0, 1, slope), np.where(x > 0, 0, slope * rate)


def _softplus_slopes(x: Array, beta: float, threshold: float) -> tuple[Array, Array]:
    slope = np.where(x * beta > threshold, 1, sigmoid(x * beta))
    return slope, beta * slope * (1 - slope)


twice(pd_op.SquareDoubleGradOp, lambda x: (2 * x, 2))
twice(pd_op.PowDoubleGradOp, _power_slopes)
twice(pd_op.LogDoubleGradOp, lambda x: (1 / x, -1 / (x * x)))
twice(pd_op.SinDoubleGradOp, lambda x: (np.cos(x), -np.sin(x)))
twice(pd_op.CosDoubleGradOp, lambda x: (-np.sin(x), -np.cos(x)))
twice(pd_op.EluDoubleGradOp, lambda x, alpha: _exponential_slopes(x, alpha, 1))
twice(pd_op.CeluDoubleGradOp, lambda x, alpha: _exponential_slopes(x, 1, 1 / alpha))
twice(pd_op.SoftplusDoubleGradOp, _softplus_slopes)
twice(pd_op.SigmoidDoubleGradOp, lambda out: (out * (1 - out), 1 - 2 * out))
twice(pd_op.TanhDoubleGradOp, lambda out: (1 - out * out, -2 * out))
formula(pd_op.SqrtDoubleGradOp, lambda out, dx, gg: (-gg * dx / out, 0.5 * gg / out))
formula(pd_op.RsqrtDoubleGradOp, lambda out, dx, gg: (3 * gg * dx / out, -0.5 * gg * out**3))
formula(pd_op.AbsDoubleGradOp, lambda x, gg: gg * np.sign(x))
formula(pd_op.ReluDoubleGradOp, lambda out, gg: _where(out > 0, gg))
