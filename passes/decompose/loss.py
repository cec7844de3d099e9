"""Decompositions of the losses and metrics."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.passes.decompose.common import log1p_exp
from xpir.passes.decompose.registry import decomposition

_LEAST_LOG = -1e20
"""What Paddle takes the logarithm of a probability of zero to be."""
_LEAST_BCE_LOG = -100


def _classes(label: Expr, ignore_index: int) -> tuple[Expr, Expr]:
    """The labels with 0 for each ignored one, and which ones are not ignored."""
    label = label.astype("int64")
    used = label.not_equal(ignore_index)
    return used.where(label, 0), used


@decomposition(pd_op.CrossEntropyWithSoftmaxOp)
def cross_entropy_with_softmax(
    input: Expr, label: Expr, *, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> tuple[Expr, Expr]:
    logs = input.log_softmax(axis=axis) if use_softmax else input.log()
    probabilities = logs.exp() if use_softmax else input
    if soft_label:
        return probabilities, -(label * logs.maximum(_LEAST_LOG)).sum([axis], keepdim=True)
    index, used = _classes(label, ignore_index)
    return probabilities, used.where(-logs.take_along_axis(index, axis=axis).maximum(_LEAST_LOG), 0)


@decomposition(pd_op.SigmoidCrossEntropyWithLogitsOp)
def sigmoid_cross_entropy_with_logits(
    x: Expr, label: Expr, pos_weight: Expr | None, *, normalize: bool, ignore_index: int
) -> Expr:
    used, surprise = label.trunc().not_equal(ignore_index), log1p_exp(-x)
    loss = (1 - label) * x + (surprise if pos_weight is None else pos_weight * surprise)
    loss = used.where(loss, 0)
    return loss / x.like(used.astype("int64").sum([]).maximum(1)) if normalize else loss


@decomposition(pd_op.BceLossOp)
def bce_loss(input: Expr, label: Expr) -> Expr:
    yes, no = input.log().maximum(_LEAST_BCE_LOG), (-input).log1p().maximum(_LEAST_BCE_LOG)
    return (label - 1) * no - label * yes


@decomposition(pd_op.LogLossOp)
def log_loss(input: Expr, label: Expr, *, epsilon: float) -> Expr:
    return (label - 1) * (1 - input + epsilon).log() - label * (input + epsilon).log()


@decomposition(pd_op.HuberLossOp)
def huber_loss(input: Expr, label: Expr, *, delta: float) -> tuple[Expr, Expr]:
    residual = label - input
    size = residual.abs()
    limited = size.minimum(delta)
    return limited * (size - limited * 0.5), residual


@decomposition(pd_op.KldivLossOp)
def kldiv_loss(x: Expr, label: Expr, *, reduction: str, log_target: bool) -> Expr:
    if log_target:
        terms = label.exp() * (label - x)
    else:
        terms = (label <= 0).where(0, label * (label.log() - x))
    if reduction == "batchmean" and x.rank:
        return terms.sum([]) / x.like(x.size(0))
    return (
        terms if reduction == "none" else terms.mean([]) if reduction == "mean" else terms.sum([])
    )


@decomposition(pd_op.NllLossOp)
def nll_loss(
    input: Expr, label: Expr, weight: Expr | None, *, ignore_index: int, reduction: str
) -> tuple[Expr, Expr]:
    index, used = _classes(label, ignore_index)
    weights = used.astype(input.dtype) if weight is None else used.where(weight.take(index, 0), 0)
    terms = used.where(-weights * input.take_along_axis(index[:, None], axis=1)[:, 0], 0)
    if reduction == "none":
        return terms, input.like(0)
    loss, total = terms.sum([]), weights.sum([])
    return loss / total.equal(0).where(1, total) if reduction == "mean" else loss, total


@decomposition(pd_op.LabelSmoothOp)
def label_smooth(label: Expr, prior_dist: Expr | None, *, epsilon: float) -> Expr:
    prior = 1 / label.like(label.size(-1)) if prior_dist is None else prior_dist.ravel()
    return label * (1 - epsilon) + prior * epsilon


@decomposition(pd_op.AccuracyOp)
def accuracy(x: Expr, indices: Expr, label: Expr, *, ops: Ops) -> tuple[Expr, Expr, Expr]:
    hits = indices.astype("int64").equal(label.astype("int64")).any(axis=[1])
    correct, total = hits.astype("int64").sum([]), ops.tensor(label.size(0))
    return correct.astype("float32") / total.maximum(1).astype("float32"), correct, total
