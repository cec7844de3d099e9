"""Optimizers. Those with a master weight return the same numbers twice, so none is `fresh`."""

from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.compiled import Compiled
from xpir.interp.registry import kernel


def _weights(param: Array, master: Array | None, multi_precision: bool) -> Array:
    return master if multi_precision and master is not None else param


def _new_master(new: Array, master: Array | None, multi_precision: bool) -> Array | None:
    return new if multi_precision and master is not None else master


def _less(weights: Array, step: Array) -> Array:
    """Reuses `step`, which must be the caller's own."""
    return np.subtract(weights, step, out=np.asarray(step))


def _running_mean(old: Array, new: Array, decay: float) -> Array:
    mean = old * decay
    mean += new * (1 - decay)
    return mean


@kernel(pd_op.SgdOp)
def sgd(
    param: Array, rate: Array, grad: Array, master: Array | None, *, multi_precision: bool
) -> tuple[Any, ...]:
    new = _less(_weights(param, master, multi_precision), grad * rate.item())
    return new, _new_master(new, master, multi_precision)


@kernel(pd_op.MomentumOp)
def momentum(
    param: Array,
    grad: Array,
    velocity: Array,
    rate: Array,
    master: Array | None,
    *,
    mu: float,
    use_nesterov: bool,
    regularization_method: str,
    regularization_coeff: float,
    multi_precision: bool,
    rescale_grad: float,
    compiled: Compiled = None,
) -> tuple[Any, ...]:
    weights = _weights(param, master, multi_precision)
    if rescale_grad != 1:
        grad = grad * rescale_grad
    if regularization_method:
        grad = grad + regularization_coeff * weights
    if compiled and compiled.takes(weights, grad, velocity):
        given, numbers = (weights, grad, velocity), (mu, rate.item(), use_nesterov)
        new, velocity = compiled.elementwise("momentum", 2, *given, numbers=numbers)
        return new, velocity, _new_master(new, master, multi_precision)
    velocity = velocity * mu
    velocity += grad
    direction = grad + mu * velocity if use_nesterov else velocity
    new = _less(weights, direction * rate.item())
    return new, velocity, _new_master(new, master, multi_precision)


@kernel(pd_op.AdamOp)
def adam(
    *operands: Any,
    multi_precision: bool,
    use_global_beta_pow: bool,
    amsgrad: bool,
    compiled: Compiled = None,
) -> Any:
    return adamw(
        *operands,
        lr_ratio=1.0,
        coeff=0.0,
        with_decay=False,
        multi_precision=multi_precision,
        use_global_beta_pow=use_global_beta_pow,
        amsgrad=amsgrad,
        compiled=compiled,
    )


@kernel(pd_op.AdamwOp)
def adamw(
    param: Array,
    grad: Array,
    learning_rate: Array,
    moment1: Array,
    moment2: Array,
    moment2_max: Array | None,
    beta1_pow: Array,
    beta2_pow: Array,
    master: Array | None,
    skip_update: Array | None,
    beta1: float,
    beta2: float,
    epsilon: float,
    *,
    lr_ratio: float,
    coeff: float,
    with_decay: bool,
    multi_precision: bool,
    use_global_beta_pow: bool,
    amsgrad: bool,
    compiled: Compiled = None,
) -> tuple[Any, ...]:
    if skip_update is not None and skip_update.item():
        return param, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master
    rate, weights = learning_rate.item() * lr_ratio, _weights(param, master, multi_precision)
    decay = 1 - rate * coeff if with_decay else 1
    # The bias corrections are folded into two numbers, which spares two passes over the weights.
    correction = np.sqrt(1 - beta2_pow.ravel()[0])
    epsilon, rate = epsilon * correction, rate * correction / (1 - beta1_pow.ravel()[0])
    given = (weights, grad, moment1, moment2)
    if compiled and not amsgrad and compiled.takes(*given):
        numbers = (decay, beta1, 1 - beta1, beta2, 1 - beta2, epsilon, rate)
        new, moment1, moment2 = compiled.elementwise("adam", 3, *given, numbers=numbers)
    else:
        moment1 = _running_mean(moment1, grad, beta1)
        moment2 = spread = _running_mean(moment2, grad * grad, beta2)
        if amsgrad and moment2_max is not None:
            moment2_max = spread = np.maximum(moment2_max, moment2)
        step = np.asarray(np.sqrt(spread))
        step += epsilon
        np.divide(moment1, step, out=step)
        step *= rate
        new = _less(weights * decay if with_decay else weights, step)
    if not use_global_beta_pow:
        beta1_pow, beta2_pow = beta1_pow * beta1, beta2_pow * beta2
    master = _new_master(new, master, multi_precision)
    return new, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master


@kernel(pd_op.MergedAdamOp)
def merged_adam(
    *operands: Any,
    multi_precision: bool,
    use_global_beta_pow: bool,
    amsgrad: bool,
    compiled: Compiled = None,
) -> list[list[Any]]:
    *vectors, beta1, beta2, epsilon = operands
    rows = [
        adam(
            *(vector and vector[index] for vector in vectors),
            *(None, beta1, beta2, epsilon),
            multi_precision=multi_precision,
            use_global_beta_pow=use_global_beta_pow,
            amsgrad=amsgrad,
            compiled=compiled,
        )
        for index in range(len(vectors[0]))
    ]
    return [[row[column] for row in rows] for column in range(7)]


@kernel(pd_op.CheckFiniteAndUnscaleOp, fresh=True)
def check_finite_and_unscale(x: list[Array], scale: Array) -> tuple[list[Array], Array]:
    inverse = (1 / scale).item()
    unscaled = [tensor * inverse for tensor in x]
    return unscaled, np.array([not all(np.isfinite(tensor).all() for tensor in unscaled)])


@kernel(pd_op.UpdateLossScalingOp, exact=True)
def update_loss_scaling(
    x: list[Array],
    found_infinite: Array,
    scale: Array,
    good: Array,
    bad: Array,
    stop_update: bool,
    *,
    incr_every_n_steps: int,
    decr_every_n_nan_or_inf: int,
    incr_ratio: float,
    decr_ratio: float,
) -> tuple[list[Array], Array, Array, Array]:
    if overflowed := found_infinite.item():
        x = [np.zeros_like(tensor) for tensor in x]
    if stop_update:
        return x, scale, good, bad
    good, bad = (good * 0, bad + 1) if overflowed else (good + 1, bad * 0)
    if overflowed and bad.item() == decr_every_n_nan_or_inf:
        scale, bad = np.maximum(scale * decr_ratio, 1), bad * 0
    elif not overflowed and good.item() == incr_every_n_steps:
        larger = scale * incr_ratio
        scale, good = np.where(np.isfinite(larger), larger, scale), good * 0
    return x, scale, good, bad
