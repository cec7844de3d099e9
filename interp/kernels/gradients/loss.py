import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.activation import sigmoid
from xpir.interp.kernels.gradients.common import formula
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
    weight = 1 if pos_weight is None else pos_weight
    used = np.trunc(label) != ignore_index
    result = np.where(used, g * (1 - label - weight * sigmoid(-x)), 0)
    return result / max(int(used.sum()), 1) if normalize else result


formula(pd_op.BceLossGradOp, lambda x, label, g: g * (x - label) / np.maximum(x * (1 - x), 1e-12))
formula(pd_op.LabelSmoothGradOp, lambda g, *, epsilon: g * (1 - epsilon))
formula(
    pd_op.LogLossGradOp,
    lambda x, label, g, *, epsilon: g * ((1 - label) / (1 - x + epsilon) - label / (x + epsilon)),
)


@kernel(pd_op.HuberLossGradOp, fresh=True)
def huber_loss_grad(residual: Array, g: Array, *, delta: float) -> tuple[Array, Array]:
    pull = g * residual.clip(-delta, delta)
    return -pull, pull


@kernel(pd_op.KldivLossGradOp, fresh=True)
def kldiv_loss_grad(x: Array, label: Array, g: Array, *, reduction: str, log_target: bool) -> Array:
    count = {"mean": x.size, "batchmean": len(x) if x.ndim else 1}.get(reduction, 1)
    return (np.exp(label) if log_target else label.clip(0, np.inf)) * (-g / count)


@kernel(pd_op.NllLossGradOp, fresh=True)
def nll_loss_grad(
    x: Array,
    label: Array,
    weight: Array | None,
    total: Array,
    g: Array,
    *,
    ignore_index: int,
    reduction: str,
) -> Array:
    index, used = classes(label, x.shape[1], ignore_index)
    pull = -g / (total if reduction == "mean" and total else 1)
    pull = np.where(used, pull if weight is None else pull * weight[index], 0)
    result = np.zeros_like(x)
    np.put_along_axis(result, index[:, None], pull[:, None], 1)
    return result
