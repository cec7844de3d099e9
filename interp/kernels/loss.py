import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.types import Array
from xpir.interp.kernels.activation import log1p_exp, log_softmax
from xpir.interp.registry import kernel

_LEAST_LOG = -1e20
"""What Paddle takes the logarithm of a probability of zero to be."""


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
    weight = 1 if pos_weight is None else (pos_weight - 1) * label + 1
    used = np.trunc(label) != ignore_index
    loss = np.where(used, (1 - label) * x + weight * log1p_exp(-x), 0)
    return loss / max(int(used.sum()), 1) if normalize else loss
