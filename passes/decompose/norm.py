"""Decompositions of the normalisations."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.shapes import axis_of
from xpir.passes.decompose.common import affine, channel_axis, padded, per_channel, plus
from xpir.passes.decompose.registry import decomposition


def moments(x: Expr, axes: Sequence[int]) -> tuple[Expr, Expr, Expr]:
    """The mean, the variance and the centred values, all with their axes kept."""
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    return mean, (centred * centred).mean(axes, keepdim=True), centred


def _rescaled(x: Expr, scale: Expr | None, bias: Expr | None, axis: int) -> Expr:
    x = x if scale is None else x * per_channel(scale, x, axis)
    return x if bias is None else x + per_channel(bias, x, axis)


@decomposition(pd_op.BatchNormOp, pd_op.SyncBatchNormOp)
def batch_norm(
    x: Expr,
    mean: Expr,
    variance: Expr,
    scale: Expr | None,
    bias: Expr | None,
    *,
    op: pd_op.BatchNormOp,
) -> tuple[Expr, ...]:
    axis = channel_axis(x, op.data_format)
    used_mean, used_variance = mean, variance
    if op.uses_batch_statistics:
        used_mean, used_variance, x = moments(x, [each for each in range(x.rank) if each != axis])
        mean, variance = (
            old * op.momentum + new.reshape_to(old.sizes()) * (1 - op.momentum)
            for old, new in ((mean, used_mean), (variance, used_variance))
        )
    used_mean, inverse = used_mean.ravel(), (used_variance.ravel() + op.epsilon).rsqrt()
    factor = inverse if scale is None else inverse * scale.ravel()
    if not op.uses_batch_statistics:
        # Weights alone make the factor and the shift, so both fold to constants.
        bias = plus(-used_mean * factor, bias and bias.ravel())
    reserve = x.ops.filled([0], 0, "uint8")
    return _rescaled(x, factor, bias, axis), mean, variance, used_mean, inverse, reserve


@decomposition(pd_op.LayerNormOp)
def layer_norm(
    x: Expr, scale: Expr | None, bias: Expr | None, *, epsilon: float, begin_norm_axis: int
) -> tuple[Expr, Expr, Expr]:
    axes = list(range(axis_of(begin_norm_axis, x.rank), x.rank))
    mean, variance, centred = moments(x, axes)
    sizes = [x.size(axis) for axis in axes]
    out = centred / (variance + epsilon).sqrt()
    out = out if scale is None else out * scale.reshape_to(sizes)
    return plus(out, bias and bias.reshape_to(sizes)), mean.squeeze(axes), variance.squeeze(axes)


@decomposition(pd_op.GroupNormOp)
def group_norm(
    x: Expr, scale: Expr | None, bias: Expr | None, *, epsilon: float, groups: int, data_format: str
) -> tuple[Expr, Expr, Expr]:
    axis = channel_axis(x, data_format)
    others = [each for each in range(1, x.rank + 1) if each != axis]
    mean, variance, centred = moments(x.unflatten(axis, [groups, x.size(axis) // groups]), others)
    out = (centred * (variance + epsilon).rsqrt()).merge_axes(axis, axis + 2)
    return _rescaled(out, scale, bias, axis), mean.squeeze(others), variance.squeeze(others)


@decomposition(pd_op.InstanceNormOp)
def instance_norm(
    x: Expr, scale: Expr | None, bias: Expr | None, *, epsilon: float
) -> tuple[Expr, Expr, Expr]:
    image = x if x.rank > 2 else x[..., None]
    mean, variance, centred = moments(image, list(range(2, image.rank)))
    inverse = (variance + epsilon).rsqrt()
    out = _rescaled(centred * inverse, scale, bias, 1)
    return out if x.rank > 2 else out[..., 0], mean.ravel(), inverse.ravel()


@decomposition(pd_op.AffineChannelOp)
def affine_channel(x: Expr, scale: Expr, bias: Expr, *, op: pd_op.AffineChannelOp) -> Expr:
    return _rescaled(x, scale, bias, channel_axis(x, op.channel_format))


@decomposition(pd_op.LrnOp)
def lrn(
    x: Expr, *, n: int, k: float, alpha: float, beta: float, data_format: str
) -> tuple[Expr, Expr]:
    axis = channel_axis(x, data_format)
    squares = padded(x * x, {axis: (n // 2, n // 2)})
    neighbours = (squares.along(axis, slice(at, at + 1 - n or None)) for at in range(n))
    mid = affine(reduce(add, neighbours), alpha, k)
    return x * mid**-beta, mid
