import math
from functools import partial

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp import gaussian
from xpir.interp.compiled import Compiled
from xpir.interp.kernels.gradients.common import Gradients, Wanted, only, summed, unbroadcast
from xpir.interp.registry import kernel


def _times(temporary: Array, g: Array) -> Array:
    return np.multiply(temporary, g, out=np.asarray(temporary))


@kernel(pd_op.AddGradOp)
def add_grad(
    x: Array, y: Array, g: Array, *, wanted: Wanted, compiled: Compiled = None
) -> Gradients:
    return only(wanted, *(partial(unbroadcast, g, term.shape, compiled) for term in (x, y)))


@kernel(pd_op.ReluGradOp, fresh=True)
def relu_grad(out: Array, g: Array, *, compiled: Compiled = None) -> Array:
    if compiled and compiled.takes(out, g):
        return compiled.elementwise("relu_grad", 1, out, g)[0]
    return _times((out > 0).astype(g.dtype), g)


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


@kernel(pd_op.SoftmaxGradOp, fresh=True)
def softmax_grad(out: Array, g: Array, *, axis: int, compiled: Compiled = None) -> Array:
    if compiled and compiled.takes(out, g) and axis in (-1, g.ndim - 1):
        return compiled.by_rows("softmax_grad", "mmM", out, g)[0]
    return _times(g - summed(np.asarray(g * out), (axis % g.ndim,) if g.ndim else ()), out)
