import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.activation import log_softmax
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


@kernel(pd_op.BceLossOp, fresh=True)
def bce_loss(input: Array, label: Array) -> Array:
    if ((input < 0) | (input > 1)).any():
        raise ValueError("'input' must hold probabilities, from 0 to 1")
    yes, no = (
        np.maximum(np.log(input), _LEAST_BCE_LOG),
        np.maximum(np.log1p(-input), _LEAST_BCE_LOG),
    )
    return (label - 1) * no - label * yes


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
