"""Weight updates and loss scaling. Paddle has these ops only in place, hence the underscores."""

import math
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects.core.attributes import BOOL, F32, I32, I64, STR
from xpir.dialects.core.fields import (
    Attr,
    Operand,
    attribute,
    operand,
    optional,
    result,
    scalar_operand,
    vector_operand,
)
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import same_shape
from xpir.dialects.core.types import BOOLS, FLOATS, Tensor, Type, is_static, widened


def require_one_element(**tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        count = math.prod(tensor.shape) if tensor else 1
        require(count == 1 or not is_static(count), f"'{name}' must hold one number")


def require_like(param: Tensor, **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor:
            same_shape(param.shape, tensor.shape, rule=f"'{name}' must have the shape of 'param'")
            require(
                tensor.dtype in (param.dtype, widened(param.dtype)),
                f"'{name}' must have the type of 'param', or be float32 where that is low",
            )


class OptimizerOp(PdOp):
    """Updates `param`. With `multi_precision` it updates `master_param`, and rounds that."""

    auto_casts = False

    param: Operand[SSAValue]
    grad: Operand[SSAValue]
    learning_rate: Operand[SSAValue]
    master_param: Operand[SSAValue | None]
    multi_precision: Attr[bool]

    def _check(
        self, param: Tensor, rate: Tensor | None, master: Tensor | None, **like: Any
    ) -> None:
        require_like(param, master_param=master, **like)
        require_one_element(learning_rate=rate)
        # Paddle sets the flag on float32 weights too, and then ignores it.
        needs_master = self.multi_precision and widened(param.dtype) != param.dtype
        require(master or not needs_master, "'multi_precision' needs 'master_param'")


class SgdOp(OptimizerOp):
    """`param - learning_rate * grad`."""

    name = "pd_op.sgd_"
    legacy_names = ("sgd",)
    param = operand(FLOATS)
    learning_rate = operand(FLOATS)
    grad = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    master_param_out = result(updates="master_param")

    def infer(
        self, param: Tensor, rate: Tensor, grad: Tensor, master: Tensor | None
    ) -> tuple[Type, ...]:
        self._check(param, rate, master, grad=grad)
        return param, master


class MomentumOp(OptimizerOp):
    """A step along `mu * velocity + grad`, or Nesterov's step."""

    name = "pd_op.momentum_"
    legacy_names = ("momentum",)
    low_kernels = frozenset({"float16"})
    param = operand(FLOATS)
    grad = operand(FLOATS)
    velocity = operand(FLOATS)
    learning_rate = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    mu = attribute(F32)
    use_nesterov = attribute(BOOL, False)
    regularization_method = attribute(STR, "", choices=("", "l2_decay"))
    regularization_coeff = attribute(F32, 0.0)
    multi_precision = attribute(BOOL, False)
    rescale_grad = attribute(F32, 1.0)
    param_out = result(updates="param")
    velocity_out = result(updates="velocity")
    master_param_out = result(updates="master_param")

    def infer(
        self, param: Tensor, grad: Tensor, velocity: Tensor, rate: Tensor, master: Tensor | None
    ) -> tuple[Type, ...]:
        self._check(param, rate, master, grad=grad, velocity=velocity)
        return param, velocity, master


class AdadeltaOp(OptimizerOp):
    """A step along `grad`, times the ratio of the running sizes of past steps and gradients."""

    name = "pd_op.adadelta_"
    legacy_names = ("adadelta",)
    low_kernels = frozenset({"float16"})
    param = operand(FLOATS)
    grad = operand(FLOATS)
    avg_squared_grad = operand(FLOATS)
    avg_squared_update = operand(FLOATS)
    learning_rate = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    rho = attribute(F32, 0.95)
    epsilon = attribute(F32, 1e-6)
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    moment_out = result(updates="avg_squared_grad")
    inf_norm_out = result(updates="avg_squared_update")
    master_param_out = result(updates="master_param")

    def infer(self, param: Tensor, grad: Tensor, *rest: Any) -> tuple[Type, ...]:
        grads, updates, rate, master = rest
        self._check(
            param, rate, master, grad=grad, avg_squared_grad=grads, avg_squared_update=updates
        )
        return param, grads, updates, master


class AdamFamilyOp(OptimizerOp):
    amsgrad: Attr[bool]

    param_out = result(updates="param")
    moment1_out = result(updates="moment1")
    moment2_out = result(updates="moment2")
    moment2_max_out = result(updates="moment2_max")
    beta1_pow_out = result(updates="beta1_pow")
    beta2_pow_out = result(updates="beta2_pow")
    master_param_out = result(updates="master_param")

    def _infer_one(self, param: Tensor, grad: Tensor, rate: Tensor, *state: Any) -> tuple[Any, ...]:
        moment1, moment2, moment2_max, beta1_pow, beta2_pow, master = state
        moments = {"moment1": moment1, "moment2": moment2, "moment2_max": moment2_max}
        self._check(param, rate, master, grad=grad, **moments)
        require_one_element(beta1_pow=beta1_pow, beta2_pow=beta2_pow)
        require(moment2_max or not self.amsgrad, "'amsgrad' needs 'moment2_max'")
        return param, *state


class SingleAdamOp(AdamFamilyOp):
    """Changes nothing where `skip_update` holds."""

    param = operand(FLOATS)
    grad = operand(FLOATS)
    learning_rate = operand(FLOATS)
    moment1 = operand(FLOATS)
    moment2 = operand(FLOATS)
    moment2_max = optional(operand(FLOATS))
    beta1_pow = operand(FLOATS)
    beta2_pow = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    skip_update = optional(operand(BOOLS))
    beta1 = scalar_operand()
    beta2 = scalar_operand()
    epsilon = scalar_operand()
    lazy_mode = attribute(BOOL, False)
    min_row_size_to_use_multithread = attribute(I64, 1000)
    multi_precision = attribute(BOOL, False)
    use_global_beta_pow = attribute(BOOL, False)
    amsgrad = attribute(BOOL, False)

    def infer(self, *operands: Any) -> tuple[Type, ...]:
        *tensors, skip_update, _, _, _ = operands
        require_one_element(skip_update=skip_update)
        return self._infer_one(*tensors)


class AdamOp(SingleAdamOp):
    """A step along the gradients' running mean, over the root of their running square."""

    name = "pd_op.adam_"
    legacy_names = ("adam",)


class AdamwOp(SingleAdamOp):
    """Adam's step, after shrinking `param` by `learning_rate * coeff`."""

    name = "pd_op.adamw_"
    legacy_names = ("adamw",)
    lr_ratio = attribute(F32, 1.0)
    coeff = attribute(F32, 0.01)
    with_decay = attribute(BOOL, False)


class MergedAdamOp(AdamFamilyOp):
    """Adam's step for each of several parameters."""

    name = "pd_op.merged_adam_"
    legacy_names = ("merged_adam",)
    param = vector_operand(FLOATS)
    grad = vector_operand(FLOATS)
    learning_rate = vector_operand(FLOATS)
    moment1 = vector_operand(FLOATS)
    moment2 = vector_operand(FLOATS)
    moment2_max = optional(vector_operand(FLOATS))
    beta1_pow = vector_operand(FLOATS)
    beta2_pow = vector_operand(FLOATS)
    master_param = optional(vector_operand(FLOATS))
    beta1 = scalar_operand()
    beta2 = scalar_operand()
    epsilon = scalar_operand()
    multi_precision = attribute(BOOL, False)
    use_global_beta_pow = attribute(BOOL, False)
    amsgrad = attribute(BOOL, False)

    def infer(self, param: list[Tensor], *operands: Any) -> tuple[Type, ...]:
        *vectors, _, _, _ = operands
        require(
            all(vector is None or len(vector) == len(param) for vector in vectors),
            "each vector must have a tensor for each parameter",
        )
        for index, one in enumerate(param):
            self._infer_one(one, *(vector and vector[index] for vector in vectors))
        return param, *vectors[2:]


class CheckFiniteAndUnscaleOp(PdOp):
    """Each tensor over `scale`, and whether any of them holds an inf or a NaN."""

    name = "pd_op.check_finite_and_unscale_"
    legacy_names = ("check_finite_and_unscale",)
    auto_casts = False
    x = vector_operand(FLOATS)
    scale = operand(FLOATS)
    out = result(updates="x")
    found_infinite = result()

    def infer(self, x: list[Tensor], scale: Tensor) -> tuple[Type, ...]:
        require_one_element(scale=scale)
        return x, Tensor((1,), "bool")


class UpdateLossScalingOp(PdOp):
    """Zeroes `x` after an overflow, and moves the scale after enough good or bad steps in a row."""

    name = "pd_op.update_loss_scaling_"
    legacy_names = ("update_loss_scaling",)
    auto_casts = False
    x = vector_operand(FLOATS)
    found_infinite = operand(BOOLS)
    prev_loss_scaling = operand(FLOATS)
    in_good_steps = operand({"int32"})
    in_bad_steps = operand({"int32"})
    stop_update = scalar_operand()
    incr_every_n_steps = attribute(I32)
    decr_every_n_nan_or_inf = attribute(I32)
    incr_ratio = attribute(F32)
    decr_ratio = attribute(F32)
    out = result(updates="x")
    loss_scaling = result(updates="prev_loss_scaling")
    out_good_steps = result(updates="in_good_steps")
    out_bad_steps = result(updates="in_bad_steps")

    def infer(self, x: list[Tensor], found: Tensor, *rest: Any) -> tuple[Type, ...]:
        scale, good, bad, _ = rest
        require_one_element(
            found_infinite=found, prev_loss_scaling=scale, in_good_steps=good, in_bad_steps=bad
        )
        return x, scale, good, bad
