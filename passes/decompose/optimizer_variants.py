"""Decompositions of the less common weight updates."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.optimizer import (
    Results,
    new_master,
    number,
    running_mean,
    unless_skipped,
    weights_of,
)
from xpir.passes.decompose.registry import decomposition

_NADAM_BASE = 0.96
_ADDED_AT_ONCE = 16384
"""How many steps `average_accumulates_` adds to one sum, before that would lose precision."""


def _norm(x: Expr) -> Expr:
    return (x * x).sum([]).sqrt()


def _per_element(power: Expr) -> Expr:
    """A single number must not add an axis to a 0-d parameter."""
    return power.reshape_to([]) if power.shape == (1,) else power


@decomposition(pd_op.AdagradOp)
def adagrad(*operands: Any, op: pd_op.AdagradOp) -> Results:
    param, grad, moment, rate, master = operands
    moment = moment + grad * grad
    new = weights_of(param, master, op) - number(rate, grad) * grad / (moment.sqrt() + op.epsilon)
    return new, moment, new_master(new, master, op)


@decomposition(pd_op.AdamaxOp)
def adamax(*operands: Any, op: pd_op.AdamaxOp) -> Results:
    param, grad, rate, moment, inf_norm, beta1_pow, master = operands
    moment = running_mean(moment, grad, op.beta1)
    inf_norm = grad.abs().maximum(inf_norm * op.beta2 + op.epsilon)
    rate = number(rate, grad) / (1 - number(beta1_pow, grad))
    new = weights_of(param, master, op) - rate * (moment / inf_norm)
    return new, moment, inf_norm, new_master(new, master, op)


@decomposition(pd_op.AsgdOp)
def asgd(*operands: Any, op: pd_op.AsgdOp) -> Results:
    param, grad, rate, total, oldest, count, master = operands
    total = total - oldest + grad
    new = weights_of(param, master, op) - number(rate, grad) / number(count, grad) * total
    return new, total, grad.assign(), new_master(new, master, op)


@decomposition(pd_op.LambOp)
def lamb(param: Expr, grad: Expr, rate: Expr, *rest: Any, op: pd_op.LambOp) -> Results:
    *state, skip_update = rest
    moment1, moment2, beta1_pow, beta2_pow, master = state
    weights = weights_of(param, master, op)
    moment1 = running_mean(moment1, grad, op.beta1)
    moment2 = running_mean(moment2, grad * grad, op.beta2)
    spread = (moment2 / (1 - number(beta2_pow, grad))).sqrt() + op.epsilon
    step = moment1 / (1 - number(beta1_pow, grad)) / spread + weights * op.weight_decay
    rate = number(rate, grad)
    if op.weight_decay > 0 or op.always_adapt:
        size, length = _norm(weights), _norm(step)
        rate = ((size > 0) & (length > 0)).where(rate * size / length, rate)
    new = weights - rate * step
    powers = beta1_pow * op.beta1, beta2_pow * op.beta2
    results = new, moment1, moment2, *powers, new_master(new, master, op)
    return unless_skipped(skip_update, (param, *state), results)


@decomposition(pd_op.RmspropOp)
def rmsprop(*operands: Any, op: pd_op.RmspropOp) -> Results:
    param, mean_square, grad, moment, rate, mean_grad, master = operands
    mean_square = spread = running_mean(mean_square, grad * grad, op.decay)
    if op.centered:
        mean_grad = running_mean(mean_grad, grad, op.decay)
        spread = mean_square - mean_grad * mean_grad
    moment = moment * op.momentum + number(rate, grad) * grad / (spread + op.epsilon).sqrt()
    new = weights_of(param, master, op) - moment
    return new, moment, mean_square, mean_grad, new_master(new, master, op)


@decomposition(pd_op.RpropOp)
def rprop(*operands: Any, op: pd_op.RpropOp) -> Results:
    param, grad, previous, rate, master, bounds, etas = operands
    agreement, bounds, etas = grad * previous, grad.like(bounds).ravel(), grad.like(etas).ravel()
    rate = (agreement > 0).where(rate * etas[1], (agreement < 0).where(rate * etas[0], rate))
    rate = rate.maximum(bounds[0]).minimum(bounds[1])
    grad = (agreement < 0).where(0, grad)
    new = weights_of(param, master, op) - grad.sign() * rate
    return new, grad, rate, new_master(new, master, op)


@decomposition(pd_op.NadamOp)
def nadam(param: Expr, grad: Expr, rate: Expr, *state: Any, op: pd_op.NadamOp) -> Results:
    decay_pow, beta2_pow, mu_product, moment1, moment2, master = state
    decay_pow, beta2_pow = decay_pow * _NADAM_BASE, beta2_pow * op.beta2
    fading = _per_element(decay_pow) ** op.momentum_decay
    mu = (1 - fading * 0.5) * op.beta1
    next_mu = (1 - fading * (0.5 * _NADAM_BASE**op.momentum_decay)) * op.beta1
    mu_product = mu_product * mu
    product = _per_element(mu_product)
    moment1 = running_mean(moment1, grad, op.beta1)
    moment2 = running_mean(moment2, grad * grad, op.beta2)
    direction = next_mu * moment1 / (1 - product * next_mu) + (1 - mu) * grad / (1 - product)
    spread = (moment2 / (1 - _per_element(beta2_pow))).sqrt() + op.epsilon
    new = weights_of(param, master, op) - number(rate, grad) * direction / spread
    return new, decay_pow, beta2_pow, mu_product, moment1, moment2, new_master(new, master, op)


@decomposition(pd_op.RadamOp)
def radam(param: Expr, grad: Expr, rate: Expr, *state: Any, op: pd_op.RadamOp) -> Results:
    beta1_pow, beta2_pow, rho, moment1, moment2, master = state
    beta1_pow, beta2_pow = beta1_pow * op.beta1, beta2_pow * op.beta2
    rho = (rho * (op.beta2 - beta2_pow) + beta2_pow) / (1 - beta2_pow)
    moment1 = running_mean(moment1, grad, op.beta1)
    moment2 = running_mean(moment2, grad * grad, op.beta2)
    limit = 2 / grad.like(1 - op.beta2) - 1
    length = limit - _per_element(rho) * 2
    rectifier = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
    adapted = (rectifier * (1 - _per_element(beta2_pow))).sqrt() / (moment2.sqrt() + op.epsilon)
    step = moment1 / (1 - _per_element(beta1_pow)) * (length > 5).where(adapted, 1)
    new = weights_of(param, master, op) - number(rate, grad) * step
    return new, beta1_pow, beta2_pow, rho, moment1, moment2, new_master(new, master, op)


def _each_parameter(operands: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    param, grad, velocity, rates, masters = operands
    rates = rates * len(param) if len(rates) == 1 else rates
    return list(zip(param, grad, velocity, rates, masters or [None] * len(param), strict=True))


@decomposition(pd_op.MergedMomentumOp)
def merged_momentum(*operands: Any, op: pd_op.MergedMomentumOp) -> Results:
    shared = ("mu", "use_nesterov", "multi_precision", "rescale_grad")
    rows: list[Any] = []
    for index, one in enumerate(_each_parameter(operands)):
        fields = {name: getattr(op, name) for name in shared}
        if op.regularization_coeff and op.regularization_method[index : index + 1] == ("l2_decay",):
            fields["regularization_method"] = "l2_decay"
            fields["regularization_coeff"] = op.regularization_coeff[index]
        rows.append(one[0].ops.op(pd_op.MomentumOp, *one, **fields))
    return tuple(map(list, zip(*rows, strict=True)))


@decomposition(pd_op.LarsMomentumOp)
def lars_momentum(*operands: Any, op: pd_op.LarsMomentumOp) -> Results:
    rows: list[Results] = []
    for index, (param, grad, velocity, rate, master) in enumerate(_each_parameter(operands)):
        decay = op.lars_weight_decay[index] if op.lars_weight_decay else 0.0
        weights, rate = weights_of(param, master, op), number(rate, grad)
        grad = grad * op.rescale_grad
        if decay > 0:
            size, length = _norm(weights), _norm(grad)
            local = rate * size * op.lars_coeff / (length + size * decay + op.epsilon)
            rate = ((size > 0) & (length > 0)).where(local, rate)
        velocity = velocity * op.mu + rate * (grad + weights * decay)
        new = weights - velocity
        rows.append((new, velocity, new_master(new, master, op)))
    return tuple(map(list, zip(*rows, strict=True)))


@decomposition(pd_op.AverageAccumulatesOp)
def average_accumulates(param: Expr, *state: Expr, op: pd_op.AverageAccumulatesOp) -> Results:
    recent, earlier, last_window, count, last_count, updates = state
    recent, count, updates = recent + param, count + 1, updates + 1
    is_full = (updates % _ADDED_AT_ONCE).equal(0).reshape_to([])
    recent, earlier = is_full.where(0, recent), is_full.where(earlier + recent, earlier)
    window = (updates.astype("float32") * op.average_window).astype("int64")
    # No count comes near the default bound, which a float attribute could not hold exactly.
    is_long = (count >= window) | (count >= min(op.max_average_window, 2**53))
    ends = (is_long & (count >= min(op.min_average_window, 2**53))).reshape_to([])
    return (
        *(ends.where(0, recent), ends.where(0, earlier), ends.where(recent + earlier, last_window)),
        *(ends.where(0, count), ends.where(count, last_count), updates),
    )
