"""Blocks that Paddle runs as one GPU kernel. Most of their results are kept for the gradient."""

import math

from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import BOOL, F32, I32, STR
from xpir.dialects.core.fields import Attr, attribute, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import broadcast, require_rank, same_dtype, same_shape
from xpir.dialects.core.traits import Random
from xpir.dialects.core.types import (
    DYNAMIC,
    FLOATS,
    INDICES,
    Shape,
    Tensor,
    compatible_shapes,
    is_static,
    widened,
)
from xpir.dialects.pd_op.norm import norm_parameter, require_parameters

_FLOAT16 = frozenset({"float16"})


def _dropout_mode() -> Attr[str]:
    return attribute(STR, "downgrade_in_infer", choices=("downgrade_in_infer", "upscale_in_train"))


def _require_shape(name: str, tensor: Tensor | None, shape: Shape) -> None:
    require(not tensor or compatible_shapes(tensor.shape, shape), f"'{name}' must be {list(shape)}")


def _require_settings(ring_id: int, *rates: float) -> None:
    require(ring_id == -1, "'ring_id' must be -1; export the model from one device")
    require(all(0 <= rate <= 1 for rate in rates), "a dropout rate must be from 0 to 1")


class FusedAttentionOp(PdOp):
    """Multi-head self-attention with its projections, dropouts, residual and layer norm."""

    name = "pd_op.fused_attention"
    traits = traits_def(Random())
    low_kernels = _FLOAT16
    x = operand(FLOATS)
    ln_scale = optional(norm_parameter())
    ln_bias = optional(norm_parameter())
    qkv_weight = operand(FLOATS)
    qkv_bias = optional(operand(FLOATS))
    cache_kv = optional(operand(FLOATS))
    src_mask = optional(operand(FLOATS))
    out_linear_weight = operand(FLOATS)
    out_linear_bias = optional(operand(FLOATS))
    ln_scale_2 = optional(norm_parameter())
    ln_bias_2 = optional(norm_parameter())
    num_heads = attribute(I32, -1)
    transpose_qkv_wb = attribute(BOOL, False)
    pre_layer_norm = attribute(BOOL, False)
    epsilon = attribute(F32, 1e-5)
    attn_dropout_rate = attribute(F32, 0.5)
    is_test = attribute(BOOL, False)
    attn_dropout_fix_seed = attribute(BOOL, False)
    attn_dropout_seed = attribute(I32, 0)
    attn_dropout_implementation = _dropout_mode()
    dropout_rate = attribute(F32, 0.5)
    dropout_fix_seed = attribute(BOOL, False)
    dropout_seed = attribute(I32, 0)
    dropout_implementation = _dropout_mode()
    ln_epsilon = attribute(F32, 1e-5)
    add_residual = attribute(BOOL, True)
    ring_id = attribute(I32, -1)
    ln_mean = result()
    ln_var = result()
    ln_out = result()
    qkv_out = result()
    qkv_bias_out = result()
    transpose_out_2 = result()
    qk_out = result()
    qktv_out = result()
    softmax_out = result()
    attn_dropout_mask_out = result()
    attn_dropout_out = result()
    src_mask_out = result()
    fmha_out = result()
    out_linear_out = result()
    dropout_mask_out = result()
    ln_mean_2 = result()
    ln_var_2 = result()
    bias_dropout_residual_out = result()
    cache_kv_out = result()
    out = result()

    @property
    def is_random(self) -> bool:
        return not self.is_test and bool(self.attn_dropout_rate or self.dropout_rate)

    def infer(
        self,
        x: Tensor,
        ln_scale: Tensor | None,
        ln_bias: Tensor | None,
        weight: Tensor,
        bias: Tensor | None,
        cache: Tensor | None,
        mask: Tensor | None,
        out_weight: Tensor,
        out_bias: Tensor | None,
        *second_norm: Tensor | None,
    ) -> tuple[Tensor | None, ...]:
        _require_settings(self.ring_id, self.attn_dropout_rate, self.dropout_rate)
        same_dtype(x, weight, bias, cache, mask, out_weight, out_bias)
        require_rank(x, 3)
        batch, length, width = x.shape
        require_parameters(x, width, ln_scale, ln_bias, *second_norm)
        heads, size, projected = self._heads(weight, width)
        _require_shape("qkv_bias", bias, projected)
        _require_shape("out_linear_weight", out_weight, (heads * size, width))
        _require_shape("out_linear_bias", out_bias, (width,))
        _require_shape("cache_kv", cache, (2, batch, heads, DYNAMIC, size))
        seen = length + cache.shape[3] if cache else length
        scores = x.with_shape((batch, heads, length, seen))
        if mask:
            fitted = broadcast(mask.shape, scores.shape)
            same_shape(fitted, scores.shape, rule="'src_mask' must broadcast to the scores")
        qkv, statistic = x.with_shape((batch, length, *projected)), _statistic(x)
        norm = (statistic, statistic, x)
        return (
            *(norm if self.pre_layer_norm else (None,) * 3),
            *(qkv, qkv if bias else None, x.with_shape((3, batch, heads, length, size))),
            *(scores, x.with_shape((batch, heads, length, size)), scores),
            *(_mask(scores, self.is_test), scores, scores if mask else None),
            *(x.with_shape((batch, length, heads, size)), x, _mask(x, self.is_test)),
            *((None,) * 3 if self.pre_layer_norm else norm),
            x.with_shape((2, batch, heads, seen, size)) if cache else None,
            x,
        )

    def _heads(self, weight: Tensor, width: int) -> tuple[int, int, Shape]:
        """Their number and size, and the shape of one position's projection."""
        if not self.transpose_qkv_wb:
            _require_shape("qkv_weight", weight, (3, DYNAMIC, DYNAMIC, width))
            return weight.shape[1], weight.shape[2], weight.shape[:3]
        _require_shape("qkv_weight", weight, (width, DYNAMIC))
        columns = weight.shape[1]
        require(
            self.num_heads > 0 and not (is_static(columns) and columns % (3 * self.num_heads)),
            "3 * 'num_heads' must divide the columns of 'qkv_weight'",
        )
        return self.num_heads, columns // (3 * self.num_heads), (columns,)


def _statistic(x: Tensor) -> Tensor:
    return Tensor((math.prod(x.shape[:-1]),), widened(x.dtype))


def _mask(x: Tensor, is_test: bool) -> Tensor | None:
    return None if is_test else x.with_dtype("uint8")


class FusedFeedforwardOp(PdOp):
    """Two linear layers with their activation, dropouts, residual and layer norm."""

    name = "pd_op.fused_feedforward"
    traits = traits_def(Random())
    low_kernels = _FLOAT16
    x = operand(FLOATS)
    dropout1_seed = optional(operand(INDICES))
    dropout2_seed = optional(operand(INDICES))
    linear1_weight = operand(FLOATS)
    linear1_bias = optional(operand(FLOATS))
    linear2_weight = operand(FLOATS)
    linear2_bias = optional(operand(FLOATS))
    ln1_scale = optional(norm_parameter())
    ln1_bias = optional(norm_parameter())
    ln2_scale = optional(norm_parameter())
    ln2_bias = optional(norm_parameter())
    pre_layer_norm = attribute(BOOL, False)
    ln1_epsilon = attribute(F32, 1e-5)
    ln2_epsilon = attribute(F32, 1e-5)
    act_method = attribute(STR, "gelu", choices=("gelu", "relu"))
    dropout1_prob = attribute(F32, 0.5)
    dropout2_prob = attribute(F32, 0.5)
    dropout1_implementation = _dropout_mode()
    dropout2_implementation = _dropout_mode()
    is_test = attribute(BOOL, False)
    dropout1_fix_seed = attribute(BOOL, False)
    dropout2_fix_seed = attribute(BOOL, False)
    dropout1_seed_val = attribute(I32, 0)
    dropout2_seed_val = attribute(I32, 0)
    add_residual = attribute(BOOL, True)
    ring_id = attribute(I32, -1)
    out = result()
    dropout1_mask = result()
    dropout2_mask = result()
    ln1_mean = result()
    ln1_variance = result()
    ln2_mean = result()
    ln2_variance = result()
    linear1_out = result()
    ln1_out = result()
    dropout1_out = result()
    dropout2_out = result()

    @property
    def is_random(self) -> bool:
        return not self.is_test and bool(self.dropout1_prob or self.dropout2_prob)

    def infer(
        self,
        x: Tensor,
        seed1: Tensor | None,
        seed2: Tensor | None,
        weight1: Tensor,
        bias1: Tensor | None,
        weight2: Tensor,
        bias2: Tensor | None,
        *norms: Tensor | None,
    ) -> tuple[Tensor | None, ...]:
        _require_settings(self.ring_id, self.dropout1_prob, self.dropout2_prob)
        same_dtype(x, weight1, bias1, weight2, bias2)
        require(x.rank >= 2, "'x' must have rank 2 or more")
        *outer, width = x.shape
        require_parameters(x, width, *norms)
        _require_shape("linear1_weight", weight1, (width, DYNAMIC))
        _require_shape("linear1_bias", bias1, weight1.shape[1:])
        _require_shape("linear2_weight", weight2, (weight1.shape[1], width))
        _require_shape("linear2_bias", bias2, (width,))
        hidden = x.with_shape((*outer, weight1.shape[1]))
        statistics = (Tensor(tuple(outer), widened(x.dtype)),) * 2
        return (
            *(x, _mask(hidden, self.is_test), _mask(x, self.is_test)),
            *((*statistics, None, None) if self.pre_layer_norm else (None, None, *statistics)),
            *(hidden, x if self.pre_layer_norm else None, hidden, x),
        )


class FusedBnAddActivationOp(PdOp):
    """`relu(batch_norm(x) + z)` on channels-last tensors, always by the batch's statistics."""

    name = "pd_op.fused_bn_add_activation"
    low_kernels = _FLOAT16
    x = operand(FLOATS)
    z = operand(FLOATS)
    scale = operand(FLOATS, narrows=False)
    bias = operand(FLOATS, narrows=False)
    mean = operand(FLOATS, narrows=False)
    variance = operand(FLOATS, narrows=False)
    momentum = attribute(F32, 0.9)
    epsilon = attribute(F32, 1e-5)
    act_type = attribute(STR, "relu", choices=("relu",))
    out = result()
    mean_out = result(updates="mean")
    variance_out = result(updates="variance")
    saved_mean = result()
    saved_variance = result()
    reserve_space = result()

    def infer(
        self, x: Tensor, z: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        require(2 <= x.rank <= 5, "'x' must have rank 2 to 5")
        out = Tensor(same_shape(x.shape, z.shape), same_dtype(x, z))
        require_parameters(x, out.shape[-1], scale, bias, mean, variance)
        saved = Tensor(out.shape[-1:], widened(x.dtype))
        return out, mean, variance, saved, saved, Tensor((DYNAMIC,), "uint8")
