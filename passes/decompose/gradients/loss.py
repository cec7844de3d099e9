"""The derivatives of the losses."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import per_channel
from xpir.passes.decompose.gradients.common import (
    Gradients,
    by_differentiation,
    derivative,
    nonzero,
    numel,
)
from xpir.passes.decompose.registry import decomposition

derivative(pd_op.BceLossGradOp, lambda x, label, g: g * (x - label) / (x * (1 - x)).maximum(1e-12))

derivative(pd_op.LabelSmoothGradOp, lambda g, *, epsilon: g * (1 - epsilon))


@decomposition(pd_op.CrossEntropyWithSoftmaxGradOp)
def cross_entropy_grad(
    label: Expr,
    softmax: Expr,
    g: Expr,
    *,
    soft_label: bool,
    use_softmax: bool,
    ignore_index: int,
    axis: int,
) -> Expr:
    if soft_label:
        label = label.share_data()
        if use_softmax:
            return g * (softmax * label.sum([axis], keepdim=True) - label)
        return -g * label / softmax
    label = label.astype("int64")
    used, hit = label.not_equal(ignore_index), softmax.positions(axis).equal(label)
    if use_softmax:
        return used.where(g, 0) * (softmax - hit.astype(g.dtype))
    hit &= used
    return hit.where(-g / hit.where(softmax, 1), 0)


@decomposition(pd_op.NllLossGradOp)
def nll_loss_grad(
    x: Expr,
    label: Expr,
    weight: Expr | None,
    total: Expr,
    g: Expr,
    *,
    ignore_index: int,
    reduction: str,
) -> Expr:
    label = label.astype("int64")[:, None]
    if reduction == "mean":
        g /= nonzero(total)
    pull = -g[:, None] if reduction == "none" else -g
    if weight:
        pull *= per_channel(weight, x, 1)
    return (x.positions(1).equal(label) & label.not_equal(ignore_index)).where(pull, 0)


@decomposition(pd_op.SigmoidCrossEntropyWithLogitsGradOp)
def sigmoid_cross_entropy_grad(
    x: Expr, label: Expr, pos_weight: Expr | None, g: Expr, *, normalize: bool, ignore_index: int
) -> Expr:
    used, miss = label.trunc().not_equal(ignore_index), (-x).sigmoid()
    result = used.where(g * (1 - label - (pos_weight * miss if pos_weight else miss)), 0)
    return result / used.astype("int64").sum([]).maximum(1).astype(g.dtype) if normalize else result


@decomposition(pd_op.LogLossGradOp)
def log_loss_grad(x: Expr, label: Expr, g: Expr, *, epsilon: float) -> Expr:
    return g * ((1 - label) / (1 - x + epsilon) - label / (x + epsilon))


@decomposition(pd_op.HuberLossGradOp)
def huber_loss_grad(residual: Expr, g: Expr, *, delta: float) -> Gradients:
    pull = g * residual.clip(-delta, delta)
    return -pull, pull


@decomposition(pd_op.KldivLossGradOp)
def kldiv_loss_grad(x: Expr, label: Expr, g: Expr, *, reduction: str, log_target: bool) -> Expr:
    count = {"mean": numel(x), "batchmean": x.size(0) if x.rank else 1}.get(reduction, 1)
    return (label.exp() if log_target else label.relu()) * (-g / g.like(count))


@decomposition(pd_op.WarpctcGradOp)
def warpctc_grad(_: Expr, lengths: Expr, slopes: Expr, g: Expr, *, norm_by_times: bool) -> Expr:
    return slopes * (g / g.like(lengths.reshape([-1, 1]).maximum(1)) if norm_by_times else g)


derivative(pd_op.WarprnntGradOp, lambda x, lengths, slopes, g: slopes * g[:, None, None, None])
by_differentiation(pd_op.YoloLossGradOp)
