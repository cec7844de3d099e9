"""Decompositions of the weight updates and of loss scaling."""

from typing import Any, TypeAlias

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand
from xpir.passes.decompose.registry import decomposition

Results: TypeAlias = tuple[Any, ...]


def number(value: Operand, like: Expr) -> Expr:
    """A scalar, or a tensor of one element, as a 0-d tensor that computes with `like`."""
    return like.like(value).reshape_to([])


def weights_of(param: Expr, master: Expr | None, op: pd_op.OptimizerOp) -> Expr:
    return master if op.multi_precision and master is not None else param


def new_master(new: Expr, master: Expr | None, op: pd_op.OptimizerOp) -> Expr | None:
    return new if op.multi_precision and master is not None else master


def running_mean(old: Expr, new: Expr, decay: Operand) -> Expr:
    return old * decay + new * (1 - decay)


def unless_skipped(skip_update: Expr | None, olds: Results, results: Results) -> Results:
    if skip_update is None:
        return results
    skips, pairs = skip_update.reshape_to([]), zip(olds, results, strict=True)
    return tuple(old if old is updated else skips.where(old, updated) for old, updated in pairs)


@decomposition(pd_op.SgdOp)
def sgd(param: Expr, rate: Expr, grad: Expr, master: Expr | None, *, op: pd_op.SgdOp) -> Results:
    new = weights_of(param, master, op) - grad * number(rate, grad)
    return new, new_master(new, master, op)


@decomposition(pd_op.MomentumOp)
def momentum(
    param: Expr,
    grad: Expr,
    velocity: Expr,
    rate: Expr,
    master: Expr | None,
    *,
    op: pd_op.MomentumOp,
) -> Results:
    weights = weights_of(param, master, op)
    if op.rescale_grad != 1:
        grad = grad * op.rescale_grad
    if op.regularization_method:
        grad = grad + weights * op.regularization_coeff
    velocity = velocity * op.mu + grad
    direction = grad + velocity * op.mu if op.use_nesterov else velocity
    new = weights - direction * number(rate, grad)
    return new, velocity, new_master(new, master, op)


@decomposition(pd_op.AdadeltaOp)
def adadelta(
    param: Expr,
    grad: Expr,
    squared_grad: Expr,
    squared_update: Expr,
    rate: Expr,
    master: Expr | None,
    *,
    op: pd_op.AdadeltaOp,
) -> Results:
    squared_grad = running_mean(squared_grad, grad * grad, op.rho)
    update = ((squared_update + op.epsilon) / (squared_grad + op.epsilon)).sqrt() * grad
    squared_update = running_mean(squared_update, update * update, op.rho)
    new = weights_of(param, master, op) - update * number(rate, grad)
    return new, squared_grad, squared_update, new_master(new, master, op)


@decomposition(pd_op.AdamOp, pd_op.AdamwOp)
def adam(param: Expr, grad: Expr, learning_rate: Expr, *rest: Any, op: Any) -> Results:
    *state, skip_update, beta1, beta2, epsilon = rest
    moment1, moment2, moment2_max, beta1_pow, beta2_pow, master = state
    beta1, beta2, epsilon = (number(each, grad) for each in (beta1, beta2, epsilon))
    rate, weights = number(learning_rate, grad), weights_of(param, master, op)
    if isinstance(op, pd_op.AdamwOp):
        rate = rate * op.lr_ratio
        weights = weights * (1 - rate * op.coeff) if op.with_decay else weights
    moment1 = running_mean(moment1, grad, beta1)
    moment2 = spread = running_mean(moment2, grad * grad, beta2)
    if op.amsgrad:
        moment2_max = spread = moment2_max.maximum(moment2)
    # The bias corrections are folded into two numbers, which spares two passes over the weights.
    correction = (1 - number(beta2_pow, grad)).sqrt()
    step = moment1 / (spread.sqrt() + epsilon * correction)
    new = weights - step * (rate * correction / (1 - number(beta1_pow, grad)))
    if not op.use_global_beta_pow:
        beta1_pow, beta2_pow = beta1_pow * beta1_pow.like(beta1), beta2_pow * beta2_pow.like(beta2)
    results = new, moment1, moment2, moment2_max, beta1_pow, beta2_pow, new_master(new, master, op)
    return unless_skipped(skip_update, (param, *state), results)


@decomposition(pd_op.MergedAdamOp)
def merged_adam(*operands: Any, op: pd_op.MergedAdamOp) -> Results:
    *vectors, beta1, beta2, epsilon = operands
    rows = [
        adam(*(vector and vector[index] for vector in vectors), None, beta1, beta2, epsilon, op=op)
        for index in range(len(vectors[0]))
    ]
    return tuple([row[column] for row in rows] for column in range(len(op.results)))


@decomposition(pd_op.CheckFiniteAndUnscaleOp)
def check_finite_and_unscale(x: list[Expr], scale: Expr) -> Results:
    inverse = 1 / scale.reshape_to([])
    unscaled = [tensor * tensor.like(inverse) for tensor in x]
    finite = scale.ops.filled([1], True, "bool")
    for tensor in unscaled:
        finite = finite & tensor.isfinite().all()
    return unscaled, ~finite


@decomposition(pd_op.UpdateLossScalingOp, rounds_once=True)
def update_loss_scaling(
    x: list[Expr],
    found_infinite: Expr,
    scale: Expr,
    good: Expr,
    bad: Expr,
    stop_update: Operand,
    *,
    op: pd_op.UpdateLossScalingOp,
) -> Results:
    overflowed = found_infinite.reshape_to([])
    new_good, new_bad = overflowed.where(0, good + 1), overflowed.where(bad + 1, 0)
    shrinks = overflowed & new_bad.equal(op.decr_every_n_nan_or_inf).reshape_to([])
    grows = ~overflowed & new_good.equal(op.incr_every_n_steps).reshape_to([])
    raised = scale * op.incr_ratio
    new_scale = (grows & raised.isfinite()).where(raised, scale)
    new_scale = shrinks.where((scale * op.decr_ratio).maximum(1), new_scale)
    stops = scale.ops.filled([], stop_update, "bool")
    return (
        [overflowed.where(0, tensor) for tensor in x],
        stops.where(scale, new_scale),
        stops.where(good, grows.where(0, new_good)),
        stops.where(bad, shrinks.where(0, new_bad)),
    )
