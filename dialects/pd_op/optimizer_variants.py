"""The weight updates that are neither SGD, momentum, Adadelta nor Adam."""

from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects.core.attributes import BOOL, F32, F32S, I64, STRS
from xpir.dialects.core.fields import (
    Operand,
    attribute,
    operand,
    optional,
    result,
    vector_operand,
)
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.types import BOOLS, FLOATS, Tensor, Type
from xpir.dialects.pd_op.optimizer import OptimizerOp, require_like, require_one_element

_FLOAT16 = frozenset({"float16"})
_SINGLE_NUMBERS = ("beta1_pow", "beta2_pow", "skip_update", "n")


class UpdateOp(OptimizerOp):
    """Each result has the type of the operand that it updates."""

    def infer(self, *operands: Any) -> tuple[Type, ...]:
        given = dict(zip((field.name for field in self.signature.operands), operands, strict=True))
        self._check_operands(dict(given))
        return tuple(given[str(field.updates)] for field in self.signature.results)

    def _check_operands(self, given: dict[str, Any]) -> None:
        require_one_element(**{name: given.pop(name, None) for name in _SINGLE_NUMBERS})
        param, rate = given.pop("param"), given.pop("learning_rate")
        self._check(param, rate, given.pop("master_param", None), **given)


class AdagradOp(UpdateOp):
    """A step along `grad`, over the root of the sum of its squares so far."""

    name = "pd_op.adagrad_"
    legacy_names = ("adagrad",)
    low_kernels = _FLOAT16
    param = operand(FLOATS)
    grad = operand(FLOATS)
    moment = operand(FLOATS)
    learning_rate = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    epsilon = attribute(F32, 1e-6)
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    moment_out = result(updates="moment")
    master_param_out = result(updates="master_param")


class AdamaxOp(UpdateOp):
    """A step along the gradients' running mean, over their decaying maximum."""

    name = "pd_op.adamax_"
    legacy_names = ("adamax",)
    low_kernels = _FLOAT16
    param = operand(FLOATS)
    grad = operand(FLOATS)
    learning_rate = operand(FLOATS)
    moment = operand(FLOATS)
    inf_norm = operand(FLOATS)
    beta1_pow = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    beta1 = attribute(F32, 0.9)
    beta2 = attribute(F32, 0.999)
    epsilon = attribute(F32, 1e-8)
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    moment_out = result(updates="moment")
    inf_norm_out = result(updates="inf_norm")
    master_param_out = result(updates="master_param")


class AsgdOp(UpdateOp):
    """A step along `d / n`, the mean of the last gradients, in which `grad` replaces `y`."""

    name = "pd_op.asgd_"
    param = operand(FLOATS)
    grad = operand(FLOATS)
    learning_rate = operand(FLOATS)
    d = operand(FLOATS)
    y = operand(FLOATS)
    n = operand()
    master_param = optional(operand(FLOATS))
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    d_out = result(updates="d")
    y_out = result(updates="y")
    master_param_out = result(updates="master_param")


class LambOp(UpdateOp):
    """Adam's step with weight decay, scaled to the norm of `param`."""

    name = "pd_op.lamb_"
    legacy_names = ("lamb",)
    param = operand(FLOATS)
    grad = operand(FLOATS)
    learning_rate = operand(FLOATS)
    moment1 = operand(FLOATS)
    moment2 = operand(FLOATS)
    beta1_pow = operand(FLOATS)
    beta2_pow = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    skip_update = optional(operand(BOOLS))
    weight_decay = attribute(F32)
    beta1 = attribute(F32, 0.9)
    beta2 = attribute(F32, 0.999)
    epsilon = attribute(F32, 1e-6)
    always_adapt = attribute(BOOL, False)
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    moment1_out = result(updates="moment1")
    moment2_out = result(updates="moment2")
    beta1_pow_out = result(updates="beta1_pow")
    beta2_pow_out = result(updates="beta2_pow")
    master_param_out = result(updates="master_param")


class RmspropOp(UpdateOp):
    """A step with momentum along `grad`, over the root of its running square or variance."""

    name = "pd_op.rmsprop_"
    legacy_names = ("rmsprop",)
    low_kernels = _FLOAT16
    param = operand(FLOATS)
    mean_square = operand(FLOATS)
    grad = operand(FLOATS)
    moment = operand(FLOATS)
    learning_rate = operand(FLOATS)
    mean_grad = optional(operand(FLOATS))
    master_param = optional(operand(FLOATS))
    epsilon = attribute(F32, 1e-10)
    decay = attribute(F32, 0.9)
    momentum = attribute(F32, 0.0)
    centered = attribute(BOOL, False)
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    moment_out = result(updates="moment")
    mean_square_out = result(updates="mean_square")
    mean_grad_out = result(updates="mean_grad")
    master_param_out = result(updates="master_param")

    def _check_operands(self, given: dict[str, Any]) -> None:
        require(given["mean_grad"] or not self.centered, "'centered' needs 'mean_grad'")
        super()._check_operands(given)


class RpropOp(UpdateOp):
    """A step against the sign of `grad`, with a rate for each element that grows while it holds."""

    name = "pd_op.rprop_"
    param = operand(FLOATS)
    grad = operand(FLOATS)
    prev = operand(FLOATS)
    learning_rate = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    learning_rate_range = operand(FLOATS)
    etas = operand(FLOATS)
    multi_precision = attribute(BOOL, False)
    param_out = result(updates="param")
    prev_out = result(updates="prev")
    learning_rate_out = result(updates="learning_rate")
    master_param_out = result(updates="master_param")

    def _check_operands(self, given: dict[str, Any]) -> None:
        del given["learning_rate_range"], given["etas"]
        self._check(given.pop("param"), None, given.pop("master_param"), **given)


class CorrectedAdamOp(UpdateOp):
    """Paddle keeps its powers either as single numbers or in the shape of `param`."""

    low_kernels = _FLOAT16
    beta1 = attribute(F32, 0.9)
    beta2 = attribute(F32, 0.999)
    epsilon = attribute(F32, 1e-8)
    multi_precision = attribute(BOOL, False)

    def _check_operands(self, given: dict[str, Any]) -> None:
        like = {name: given[name] for name in ("grad", "moment1", "moment2")}
        self._check(given["param"], given["learning_rate"], given["master_param"], **like)


class NadamOp(CorrectedAdamOp):
    """Adam's step with Nesterov's momentum, which grows by `momentum_decay`."""

    name = "pd_op.nadam_"
    param = operand(FLOATS)
    grad = operand(FLOATS)
    learning_rate = operand(FLOATS)
    momentum_decay_pow = operand(FLOATS)
    beta2_pow = operand(FLOATS)
    mu_product = operand(FLOATS)
    moment1 = operand(FLOATS)
    moment2 = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    momentum_decay = attribute(F32, 0.004)
    param_out = result(updates="param")
    momentum_decay_pow_out = result(updates="momentum_decay_pow")
    beta2_pow_out = result(updates="beta2_pow")
    mu_product_out = result(updates="mu_product")
    moment1_out = result(updates="moment1")
    moment2_out = result(updates="moment2")
    master_param_out = result(updates="master_param")


class RadamOp(CorrectedAdamOp):
    """Adam's step, rectified; it ignores the running square until enough steps have fed that."""

    name = "pd_op.radam_"
    param = operand(FLOATS)
    grad = operand(FLOATS)
    learning_rate = operand(FLOATS)
    beta1_pow = operand(FLOATS)
    beta2_pow = operand(FLOATS)
    rho = operand(FLOATS)
    moment1 = operand(FLOATS)
    moment2 = operand(FLOATS)
    master_param = optional(operand(FLOATS))
    param_out = result(updates="param")
    beta1_pow_out = result(updates="beta1_pow")
    beta2_pow_out = result(updates="beta2_pow")
    rho_out = result(updates="rho")
    moment1_out = result(updates="moment1")
    moment2_out = result(updates="moment2")
    master_param_out = result(updates="master_param")


class MergedUpdateOp(OptimizerOp):
    """Updates several parameters, with one learning rate for all or one for each."""

    low_kernels = _FLOAT16
    param: Operand[SSAValue] = vector_operand(FLOATS)
    grad = vector_operand(FLOATS)
    velocity = vector_operand(FLOATS)
    learning_rate = vector_operand(FLOATS)
    master_param = optional(vector_operand(FLOATS))
    mu = attribute(F32)
    multi_precision = attribute(BOOL, False)
    rescale_grad = attribute(F32, 1.0)
    param_out = result(updates="param")
    velocity_out = result(updates="velocity")
    master_param_out = result(updates="master_param")

    def infer(self, param: list[Tensor], *vectors: Any) -> tuple[Type, ...]:
        grad, velocity, rates, masters = vectors
        rates = rates * len(param) if len(rates) == 1 else rates
        given = [grad, velocity, rates, masters, *self._settings()]
        require(
            all(len(each) == len(param) for each in given if each),
            "each vector and each list must have an item for each parameter",
        )
        for index, one in enumerate(param):
            master = masters and masters[index]
            self._check(one, rates[index], master, grad=grad[index], velocity=velocity[index])
        return param, velocity, masters

    def _settings(self) -> list[Any]:
        """The attributes that have an item for each parameter."""
        raise NotImplementedError


class MergedMomentumOp(MergedUpdateOp):
    """The step of `momentum_` for each of several parameters."""

    name = "pd_op.merged_momentum_"
    legacy_names = ("merged_momentum",)
    use_nesterov = attribute(BOOL, False)
    regularization_method = attribute(STRS, ())
    regularization_coeff = attribute(F32S, ())

    def _settings(self) -> list[Any]:
        return [self.regularization_method, self.regularization_coeff]


class LarsMomentumOp(MergedUpdateOp):
    """A step with momentum, at a rate scaled by each parameter's norm over its gradient's."""

    name = "pd_op.lars_momentum_"
    legacy_names = ("lars_momentum",)
    lars_coeff = attribute(F32, 0.001)
    lars_weight_decay = attribute(F32S, (0.0005,))
    epsilon = attribute(F32, 0.0)

    def _settings(self) -> list[Any]:
        return [self.lars_weight_decay]


class AverageAccumulatesOp(PdOp):
    """Adds `param` to the sums from which `ModelAverage` takes a mean of recent weights."""

    name = "pd_op.average_accumulates_"
    legacy_names = ("average_accumulates",)
    auto_casts = False
    param = operand(FLOATS)
    in_sum_1 = operand(FLOATS)
    in_sum_2 = operand(FLOATS)
    in_sum_3 = operand(FLOATS)
    in_num_accumulates = operand({"int64"})
    in_old_num_accumulates = operand({"int64"})
    in_num_updates = operand({"int64"})
    average_window = attribute(F32, 0.0)
    max_average_window = attribute(I64, 2**63 - 1)
    min_average_window = attribute(I64, 10000)
    out_sum_1 = result(updates="in_sum_1")
    out_sum_2 = result(updates="in_sum_2")
    out_sum_3 = result(updates="in_sum_3")
    out_num_accumulates = result(updates="in_num_accumulates")
    out_old_num_accumulates = result(updates="in_old_num_accumulates")
    out_num_updates = result(updates="in_num_updates")

    def infer(self, param: Tensor, *state: Tensor) -> tuple[Type, ...]:
        require_like(param, in_sum_1=state[0], in_sum_2=state[1], in_sum_3=state[2])
        return state
