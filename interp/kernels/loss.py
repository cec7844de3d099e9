import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.activation import log1p_exp, log_softmax
from xpir.interp.registry import kernel

_LEAST_LOG = -1e20
"""What Paddle takes the logarithm of a probability of zero to be."""
_LEAST_BCE_LOG = -100


def classes(label: Array, count: int, ignore_index: int) -> tuple[Array, Array]:
    """The labels with 0 for each ignored one, and which ones are not ignored."""
    used = label != ignore_index
    index = np.where(used, label, 0)
    if (wrong := index[(index < 0) | (index >= count)]).size:
        raise ValueError(f"the label {wrong[0]} is out of range for {count} classes")
    return index, used


@kernel(pd_op.CrossEntropyWithSoftmaxOp, fresh=True)
def cross_entropy_with_softmax(
    input: Array, label: Array, *, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> tuple[Array, Array]:
    logs = log_softmax(input, axis=axis) if use_softmax else np.log(input)
    probabilities = np.exp(logs) if use_softmax else input.copy()
    logs.clip(_LEAST_LOG, np.inf, out=logs)
    if soft_label:
        return probabilities, -(label * logs).sum(axis, keepdims=True)
    index, used = classes(label, input.shape[axis], ignore_index)
    return probabilities, np.where(used, -np.take_along_axis(logs, index, axis), 0)


@kernel(pd_op.SigmoidCrossEntropyWithLogitsOp, fresh=True)
def sigmoid_cross_entropy_with_logits(
    x: Array, label: Array, pos_weight: Array | None, *, normalize: bool, ignore_index: int
) -> Array:
    weight = 1 if pos_weight is None else pos_weight
    used = np.trunc(label) != ignore_index
    loss = np.where(used, (1 - label) * x + weight * log1p_exp(-x), 0)
    return loss / max(int(used.sum()), 1) if normalize else loss


@kernel(pd_op.BceLossOp, fresh=True)
def bce_loss(input: Array, label: Array) -> Array:
    if ((input < 0) | (input > 1)).any():
        raise ValueError("'input' must hold probabilities, from 0 to 1")
    yes, no = (
        np.maximum(np.log(input), _LEAST_BCE_LOG),
        np.maximum(np.log1p(-input), _LEAST_BCE_LOG),
    )
    return (label - 1) * no - label * yes


@kernel(pd_op.LogLossOp, fresh=True)
def log_loss(input: Array, label: Array, *, epsilon: float) -> Array:
    return (label - 1) * np.log(1 - input + epsilon) - label * np.log(input + epsilon)


@kernel(pd_op.HuberLossOp, fresh=True)
def huber_loss(input: Array, label: Array, *, delta: float) -> tuple[Array, Array]:
    residual = label - input
    limited = np.minimum(np.abs(residual), delta)
    return limited * (np.abs(residual) - limited / 2), residual


@kernel(pd_op.KldivLossOp, fresh=True)
def kldiv_loss(x: Array, label: Array, *, reduction: str, log_target: bool) -> Array:
    if log_target:
        terms = np.exp(label) * (label - x)
    else:
        terms = np.where(label <= 0, 0, label * (np.log(label) - x))
    if reduction == "none":
        return terms
    return terms.sum() / {"sum": 1, "mean": x.size, "batchmean": len(x) if x.ndim else 1}[reduction]


@kernel(pd_op.NllLossOp, fresh=True)
def nll_loss(
    input: Array, label: Array, weight: Array | None, *, ignore_index: int, reduction: str
) -> tuple[Array, Array]:
    index, used = classes(label, input.shape[1], ignore_index)
    weights = used.astype(input.dtype) if weight is None else used * weight[index]
    terms = np.where(used, -weights * np.take_along_axis(input, index[:, None], 1)[:, 0], 0)
    if reduction == "none":
        return terms, np.zeros(())
    total = weights.sum()
    return terms.sum() / (total if reduction == "mean" and total else 1), total


@kernel(pd_op.LabelSmoothOp, fresh=True)
def label_smooth(label: Array, prior_dist: Array | None, *, epsilon: float) -> Array:
    prior = 1 / label.shape[-1] if prior_dist is None else prior_dist.ravel()
    return (1 - epsilon) * label + epsilon * prior


@kernel(pd_op.AccuracyOp, fresh=True)
def accuracy(x: Array, indices: Array, label: Array) -> tuple[float, int, int]:
    correct = int((indices == label).any(1).sum())
    return correct / max(len(label), 1), correct, len(label)
