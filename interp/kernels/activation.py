import math

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.activation import slope_shape
from xpir.interp import gaussian
from xpir.interp.kernels.unary import floating, floating_elementwise
from xpir.interp.registry import kernel

floating_elementwise(np.tanh, pd_op.TanhOp)


@kernel(pd_op.ReluOp, exact=True, fresh=True)
def relu(x: Array, *, out: Array | None = None) -> Array:
    return x.clip(0, np.inf, out=out)  # three times as fast as np.maximum with a scalar


@kernel(pd_op.Relu6Op, exact=True, fresh=True)
def relu6(x: Array, *, out: Array | None = None) -> Array:
    return x.clip(0, 6, out=out)


@kernel(pd_op.LeakyReluOp, fresh=True)
def leaky_relu(x: Array, *, negative_slope: float) -> Array:
    return relu(x) + x.clip(-np.inf, 0) * negative_slope


@kernel(pd_op.SigmoidOp, fresh=True)
def sigmoid(x: Array, *, out: Array | None = None) -> Array:
    result = np.asarray(np.negative(floating(x), out=out))
    np.exp(result, out=result)
    result += 1
    return np.divide(1, result, out=result)


@kernel(pd_op.HardsigmoidOp, fresh=True)
def hardsigmoid(x: Array, *, slope: float, offset: float) -> Array:
    return (x * slope + offset).clip(0, 1)


@kernel(pd_op.HardswishOp, fresh=True)
def hardswish(x: Array) -> Array:
    result = np.asarray(x + 3)
    result.clip(0, 6, out=result)
    result *= x
    result /= 6
    return result


@kernel(pd_op.SiluOp, pd_op.SwishOp, fresh=True)
def silu(x: Array) -> Array:
    result = sigmoid(x)
    result *= x
    return result


@kernel(pd_op.GeluOp, fresh=True)
def gelu(x: Array, *, approximate: bool) -> Array:
    if approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))
    return gaussian.gelu(x)


def _shifted(x: Array, axis: int) -> Array:
    return np.asarray(x - x.max(axis if x.ndim else None, keepdims=True, initial=-np.inf))


@kernel(pd_op.SoftmaxOp, fresh=True)
def softmax(x: Array, *, axis: int) -> Array:
    result = _shifted(x, axis)
    np.exp(result, out=result)
    result /= result.sum(axis if x.ndim else None, keepdims=True)
    return result


@kernel(pd_op.LogSoftmaxOp, fresh=True)
def log_softmax(x: Array, *, axis: int) -> Array:
    result = _shifted(x, axis)
    result -= np.log(np.exp(result).sum(axis if x.ndim else None, keepdims=True))
    return result


def log1p_exp(x: Array) -> Array:
    """`log(1 + exp(x))`, without overflow."""
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


@kernel(pd_op.SoftplusOp, fresh=True)
def softplus(x: Array, *, beta: float, threshold: float) -> Array:
    scaled = x * beta
    return np.where(scaled > threshold, x, log1p_exp(scaled) / beta)


@kernel(pd_op.MishOp, fresh=True)
def mish(x: Array, *, threshold: float) -> Array:
    return x * np.tanh(softplus(x, beta=1, threshold=threshold))


@kernel(pd_op.PreluOp, fresh=True)
def prelu(x: Array, alpha: Array, *, mode: str, data_format: str) -> Array:
    result = np.asarray(x.clip(-np.inf, 0))
    result *= alpha.reshape(slope_shape(x.shape, mode, data_format))
    result += relu(x)
    return result
