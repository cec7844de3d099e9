import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.types import Array
from xpir.interp.kernels.activation import sigmoid
from xpir.interp.kernels.loss import classes
from xpir.interp.registry import kernel


@kernel(pd_op.CrossEntropyWithSoftmaxGradOp, fresh=True)
def cross_entropy_with_softmax_grad(
    label: Array,
    softmax: Array,
    g: Array,
    *,
    soft_label: bool,
    use_softmax: bool,
    ignore_index: int,
    axis: int,
) -> Array:
    if soft_label and use_softmax:
        return g * (softmax * label.sum(axis, keepdims=True) - label)
    if soft_label:
        return -g * label / softmax
    index, used = classes(label, softmax.shape[axis], ignore_index)
    g, picked = np.where(used, g, 0), np.take_along_axis(softmax, index, axis)
    result = softmax * g if use_softmax else np.zeros_like(softmax)
    at_label = g * (picked - 1) if use_softmax else np.where(used, -g / picked, 0)
    np.put_along_axis(result, index, at_label, axis)
    return result


@kernel(pd_op.SigmoidCrossEntropyWithLogitsGradOp, fresh=True)
def sigmoid_cross_entropy_with_logits_grad(
    x: Array,
    label: Array,
    pos_weight: Array | None,
    g: Array,
    *,
    normalize: bool,
    ignore_index: int,
) -> Array:
    weight = 1 if pos_weight is None else (pos_weight - 1) * label + 1
    used = np.trunc(label) != ignore_index
    result = np.where(used, g * (1 - label - weight * sigmoid(-x)), 0)
    return result / max(int(used.sum()), 1) if normalize else result
