"""Gradient ops that are differentiated by way of their formulas. `g` is the gradient given."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import require
from xpir.dialects.core.shapes import axis_of, channels_last
from xpir.dialects.core.types import COMPLEX, to_paddle_shape
from xpir.dialects.pd_op import GradOp
from xpir.dialects.pd_op.activation import slope_shape
from xpir.passes.autodiff.terms import Term, expands


def slope(op_class: type[GradOp], derivative: Callable[..., Term]) -> None:
    """For an op that returns `g` times a function of its first operand and its attributes."""

    @expands(op_class)
    def product(first: Term, *others: Term, op: GradOp) -> Term:
        return others[-1] * derivative(first, **op.attribute_values())


def _sigmoid(x: Term) -> Term:
    return x.to(pd_op.SigmoidOp)


def _silu_slope(x: Term) -> Term:
    gate = _sigmoid(x)
    return gate * (1 + x * (1 - gate))


def _gelu_slope(x: Term, approximate: bool) -> Term:
    if approximate:
        scaled = x * math.sqrt(2 / math.pi)
        gate = (scaled * (1 + 0.044715 * x**2)).to(pd_op.TanhOp)
        return 0.5 * (1 + gate + (1 - gate**2) * scaled * (1 + 0.134145 * x**2))
    density = (-0.5 * x**2).to(pd_op.ExpOp) / math.sqrt(2 * math.pi)
    return 0.5 + 0.5 * (x / math.sqrt(2)).to(pd_op.ErfOp) + x * density


def _mish_slope(x: Term, threshold: float) -> Term:
    gate = x.to(pd_op.SoftplusOp, threshold=threshold).to(pd_op.TanhOp)
    return gate + x * (1 - gate**2) * _sigmoid(x)


slope(pd_op.ExpGradOp, lambda out: out.to(pd_op.ConjOp) if out.type.dtype in COMPLEX else out)
slope(pd_op.Expm1GradOp, lambda out: out + 1)
slope(pd_op.ReciprocalGradOp, lambda out: -(out**2))
slope(pd_op.Log2GradOp, lambda x: x**-1 / math.log(2))
slope(pd_op.Log10GradOp, lambda x: x**-1 / math.log(10))
slope(pd_op.Log1pGradOp, lambda x: (x + 1) ** -1)
slope(pd_op.TanGradOp, lambda x: x.to(pd_op.CosOp) ** -2)
slope(pd_op.AsinGradOp, lambda x: (1 - x**2) ** -0.5)
slope(pd_op.AcosGradOp, lambda x: -((1 - x**2) ** -0.5))
slope(pd_op.AtanGradOp, lambda x: (1 + x**2) ** -1)
slope(pd_op.SinhGradOp, lambda x: x.to(pd_op.CoshOp))
slope(pd_op.CoshGradOp, lambda x: x.to(pd_op.SinhOp))
slope(pd_op.AsinhGradOp, lambda x: (x**2 + 1) ** -0.5)
slope(pd_op.AcoshGradOp, lambda x: (x**2 - 1) ** -0.5)
slope(pd_op.AtanhGradOp, lambda x: (1 - x**2) ** -1)
slope(pd_op.ErfGradOp, lambda x: (-(x**2)).to(pd_op.ExpOp) * (2 / math.sqrt(math.pi)))
slope(pd_op.SiluGradOp, _silu_slope)
slope(pd_op.SwishGradOp, _silu_slope)
slope(pd_op.GeluGradOp, _gelu_slope)
slope(pd_op.MishGradOp, _mish_slope)
slope(pd_op.LogsigmoidGradOp, lambda x: _sigmoid(-x))
slope(pd_op.SoftsignGradOp, lambda x: (1 + x.to(pd_op.AbsOp)) ** -2)
slope(pd_op.TanhShrinkGradOp, lambda x: x.to(pd_op.TanhOp) ** 2)
slope(pd_op.HardswishGradOp, lambda x: (x > -3) * (-x > -3) * (x / 3 - 0.5) + (x > -3))
slope(
    pd_op.SeluGradOp,
    lambda out, scale, alpha: scale + (1 - (out > 0)) * (out + scale * (alpha - 1)),
)


@expands(pd_op.BmmGradOp)
def bmm_grad(x: Term, y: Term, g: Term, *, op: GradOp) -> tuple[Term, Term]:
    return g.to(pd_op.MatmulOp, y, transpose_y=True), x.to(pd_op.MatmulOp, g, transpose_x=True)


@expands(pd_op.LinearV2GradOp)
def linear_grad(input: Term, weight: Term, bias: Term, g: Term, *, op: Any) -> tuple[Term, ...]:
    product = g.emit.op(
        pd_op.MatmulGradOp, input.value, weight.value, g.value, transpose_y=op.transpose_weight
    )
    return *(Term(g.emit, value) for value in product.results), g.summed_like(bias)


def _sum_along(x: Term, axis: int) -> Term:
    return x.to(pd_op.SumOp, [axis], keepdim=True)


@expands(pd_op.SoftmaxGradOp)
def softmax_grad(out: Term, g: Term, *, op: Any) -> Term:
    return out * (g - _sum_along(g * out, op.axis))


@expands(pd_op.LogSoftmaxGradOp)
def log_softmax_grad(out: Term, g: Term, *, op: Any) -> Term:
    return g - out.to(pd_op.ExpOp) * _sum_along(g, op.axis)


@expands(pd_op.CrossEntropyWithSoftmaxGradOp)
def cross_entropy_grad(label: Term, softmax: Term, g: Term, *, op: Any) -> Term:
    """Without the softmax and on ones, the op gives minus the labels as a distribution."""
    ones = softmax.to(pd_op.FullLikeOp, 1.0), g.to(pd_op.FullLikeOp, 1.0)
    target = -label.to(pd_op.ShareDataOp).to(
        type(op), *ones, **op.attribute_values() | {"use_softmax": False}
    )
    return g * (
        softmax * _sum_along(target, op.axis) - target if op.use_softmax else -target / softmax
    )


@expands(pd_op.MaximumGradOp, pd_op.MinimumGradOp)
def extreme_grad(x: Term, y: Term, g: Term, *, op: GradOp) -> tuple[Term, Term]:
    lead = ((x > y) - (y > x)) * (0.5 if isinstance(op, pd_op.MaximumGradOp) else -0.5)
    return (g * (0.5 + lead)).summed_like(x), (g * (0.5 - lead)).summed_like(y)


@expands(pd_op.ElementwisePowGradOp)
def power_grad(x: Term, y: Term, g: Term, *, op: GradOp) -> tuple[Term, Term]:
    by_base = g * y * x.to(pd_op.ElementwisePowOp, y - 1)
    by_exponent = g * x.to(pd_op.LogOp) * x.to(pd_op.ElementwisePowOp, y)
    return by_base.summed_like(x), by_exponent.summed_like(y)


@expands(pd_op.PreluGradOp)
def prelu_grad(x: Term, alpha: Term, g: Term, *, op: Any) -> tuple[Term, Term]:
    slopes = alpha.to(
        pd_op.ReshapeOp, to_paddle_shape(slope_shape(x.type.shape, op.mode, op.data_format))
    )
    negative = g * (1 - (x > 0))
    return g + negative * (slopes - 1), (negative * x).summed_like(slopes).reshaped_like(alpha)


def _spread(x: Term, reduced: Term, op: Any, axis: Any) -> Term:
    """A reduced tensor, repeated to the shape of `x`."""
    return x.to(
        pd_op.SumGradOp,
        reduced,
        () if getattr(op, "reduce_all", False) else axis,
        keepdim=op.keepdim,
    )


@expands(pd_op.MaxGradOp, pd_op.MinGradOp, pd_op.AmaxGradOp, pd_op.AminGradOp)
def reduced_extreme_grad(x: Term, out: Term, g: Term, *_: SSAValue, op: Any) -> Term:
    hits = x.to(pd_op.EqualOp, _spread(x, out, op, op.axis)).cast_like(x)
    counts = hits.to(pd_op.SumOp, () if op.reduce_all else op.axis, keepdim=op.keepdim)
    return hits * _spread(x, g / counts, op, op.axis)


@expands(pd_op.LogsumexpGradOp)
def logsumexp_grad(x: Term, out: Term, g: Term, *, op: Any) -> Term:
    return _spread(x, g, op, op.axis) * (x - _spread(x, out, op, op.axis)).to(pd_op.ExpOp)


@expands(pd_op.PNormGradOp)
def p_norm_grad(x: Term, out: Term, g: Term, *, op: Any) -> Term:
    require(
        0 < op.porder < math.inf,
        f"{describe(op)} has a gradient only for a positive, finite 'porder'",
    )
    axis = () if op.asvector else [op.axis]
    ratio = x / _spread(x, out, op, axis)
    pull = (
        ratio
        if op.porder == 2
        else ratio.to(pd_op.SignOp) * ratio.to(pd_op.AbsOp) ** (op.porder - 1)
    )
    return _spread(x, g, op, axis) * pull


def _norm_grads(
    x: Term,
    affine: tuple[Term | None, ...],
    g: Term,
    shape: list[Any],
    mean: Callable[[Term], Term],
    epsilon: float,
) -> tuple[Term | None, ...]:
    """`shape` lines the parameters up with `x`. The statistics are computed again, from `x`."""
    scale = affine[0] and affine[0].to(pd_op.ReshapeOp, shape)
    centred = x - mean(x)
    inverse = (mean(centred**2) + epsilon) ** -0.5
    normalised, pull = centred * inverse, g * scale if scale else g
    x_grad = (pull - mean(pull) - normalised * mean(pull * normalised)) * inverse
    return x_grad, *(
        p and term.summed_like(p.to(pd_op.ReshapeOp, shape).cast_like(term)).reshaped_like(p)
        for p, term in zip(affine, (g * normalised, g), strict=True)
    )


def _mean_over(axes: Iterable[int]) -> Callable[[Term], Term]:
    listed = list(axes)
    return lambda x: x.to(pd_op.MeanOp, listed, keepdim=True)


@expands(pd_op.LayerNormGradOp)
def layer_norm_grad(x: Term, scale: Term | None, bias: Term | None, *others: Term, op: Any) -> Any:
    axes = range(axis_of(op.begin_norm_axis, x.type.rank), x.type.rank)
    shape = [x.emit.size(x.value, axis) for axis in axes]
    return _norm_grads(x, (scale, bias), others[-1], shape, _mean_over(axes), op.epsilon)


@expands(pd_op.GroupNormGradOp)
def group_norm_grad(x: Term, scale: Term | None, bias: Term | None, *others: Term, op: Any) -> Any:
    rank = x.type.rank
    if channels_last(op.data_format):
        shape, grouping, axes = (
            [-1],
            [0] * (rank - 1) + [op.groups, -1],
            [*range(1, rank - 1), rank],
        )
    else:
        shape, grouping, axes = [-1] + [1] * (rank - 2), [0, op.groups, -1], [2]

    def mean(term: Term) -> Term:
        groups = term.to(pd_op.ReshapeOp, grouping)
        means = _mean_over(axes)(groups)
        return groups.to(pd_op.SumGradOp, means, axes, keepdim=True).reshaped_like(term)

    return _norm_grads(x, (scale, bias), others[-1], shape, mean, op.epsilon)
