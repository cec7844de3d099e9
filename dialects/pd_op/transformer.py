"""The small fused ops of transformers: norms, rotary embedding, masked softmax and sampling."""

import math

from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import BOOL, F32, F64, I32, I64, I64S, STR
from xpir.dialects.core.fields import attribute, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import (
    axis_of,
    broadcast,
    quotient,
    require_rank,
    same_dtype,
    same_shape,
)
from xpir.dialects.core.traits import Random
from xpir.dialects.core.types import DYNAMIC, FLOATS, INDICES, DType, Tensor, widened
from xpir.dialects.pd_op.attention import SEED_TYPE
from xpir.dialects.pd_op.norm import norm_parameter, require_parameters

_DROPOUT_MODES = ("downgrade_in_infer", "upscale_in_train")
_COMPUTE_DTYPES: dict[str, DType] = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


class RmsNormOp(PdOp):
    """`x / sqrt(mean(x ** 2) + epsilon) * scale`, over as many last axes as `normalized_shape`."""

    name = "pd_op.rms_norm"
    x = operand(FLOATS)
    scale = optional(operand(FLOATS))
    normalized_shape = attribute(I64S)
    epsilon = attribute(F64, 1e-5)
    y = result()
    invvar = result()

    def infer(self, x: Tensor, scale: Tensor | None) -> tuple[Tensor, Tensor]:
        shape = tuple(self.normalized_shape)
        same_shape(x.shape[-len(shape) :], shape, rule="'x' must end in 'normalized_shape'")
        require_parameters(x, math.prod(shape), scale)
        return x, Tensor(x.shape[: -len(shape)], widened(x.dtype))


class FusedRmsNormExtOp(PdOp):
    """`rms_norm` over the last axis. The result has the type of `scale`."""

    name = "pd_op.fused_rms_norm_ext"
    low_kernels = frozenset({"bfloat16"})
    x = operand(FLOATS)
    scale = operand(FLOATS)
    epsilon = attribute(F32, 1e-5)
    y = result()
    invvar = result()

    def infer(self, x: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        same_shape((DYNAMIC,), x.shape[-1:], scale.shape, rule="'scale' must fit the last axis")
        return x.with_dtype(scale.dtype), Tensor((math.prod(x.shape[:-1]),), widened(x.dtype))


class QuantizingOp(PdOp):
    """An op whose result is int8 if `quant_scale` is positive. Round type 0 takes ties to even."""

    quant_scale = attribute(F32, -1.0)
    quant_round_type = attribute(I32, 0)
    quant_max_bound = attribute(F32, 0.0)
    quant_min_bound = attribute(F32, 0.0)

    def _quantized(self, out: Tensor) -> Tensor:
        if self.quant_scale <= 0:
            return out
        fits = -128 <= self.quant_min_bound <= self.quant_max_bound <= 127
        require(fits, "its bounds must be those of int8; xpir has no float8 form of it")
        return out.with_dtype("int8")


def _require_sum(x: Tensor, bias: Tensor | None, residual: Tensor | None, axis: int) -> None:
    require_parameters(x, math.prod(x.shape[axis:]), bias)
    if residual:
        same_shape(x.shape, residual.shape, rule="'residual' must have the shape of 'x'")


class FusedRmsNormQuantOp(QuantizingOp):
    """The RMS norm of `x`, or of `x + residual + bias`. Before Paddle 3.3 it is named rms_norm."""

    name = "pd_op.fused_rms_norm_quant"
    legacy_names = ("rms_norm",)
    x = operand(FLOATS)
    bias = optional(operand(FLOATS))
    residual = optional(operand(FLOATS))
    norm_weight = operand(FLOATS)
    norm_bias = optional(operand(FLOATS))
    epsilon = attribute(F32, 1e-6)
    begin_norm_axis = attribute(I32, 1)
    out = result()
    residual_out = result()
    inv_var = result()

    def infer(
        self, x: Tensor, bias: Tensor | None, residual: Tensor | None, *affine: Tensor | None
    ) -> tuple[Tensor, ...]:
        axis = axis_of(self.begin_norm_axis, x.rank)
        _require_sum(x, bias, residual, axis)
        require_parameters(x, math.prod(x.shape[axis:]), *affine)
        return self._quantized(x), x, Tensor(x.shape[:axis], widened(x.dtype))


class FusedBiasResidualLayernormOp(QuantizingOp):
    """The layer norm of `x`, or of `x + residual_alpha * residual + bias`.

    With a residual and no norm parameters, it is that sum. With an int8 result, `variance` is the
    inverse deviation.
    """

    name = "pd_op.fused_bias_residual_layernorm"
    x = operand(FLOATS)
    bias = optional(operand(FLOATS))
    residual = optional(operand(FLOATS))
    norm_weight = optional(norm_parameter())
    norm_bias = optional(norm_parameter())
    epsilon = attribute(F32, 1e-5)
    residual_alpha = attribute(F32, 1.0)
    begin_norm_axis = attribute(I32, 1)
    out = result()
    residual_out = result()
    mean = result()
    variance = result()

    def infer(
        self, x: Tensor, bias: Tensor | None, residual: Tensor | None, *affine: Tensor | None
    ) -> tuple[Tensor, ...]:
        axis = axis_of(self.begin_norm_axis, x.rank)
        _require_sum(x, bias, residual, axis)
        require_parameters(x, math.prod(x.shape[axis:]), *affine)
        statistic = Tensor((math.prod(x.shape[:axis]),), widened(x.dtype))
        return x if residual and not any(affine) else self._quantized(x), x, statistic, statistic


class FusedBiasActOp(QuantizingOp):
    """`(act(x * dequant_scales + bias) + shift) * smooth`. A gated `act` halves the last axis."""

    name = "pd_op.fused_bias_act"
    x = operand(FLOATS | {"int32"})
    bias = optional(operand(FLOATS))
    dequant_scales = optional(norm_parameter())
    shift = optional(operand(FLOATS))
    smooth = optional(operand(FLOATS))
    act_method = attribute(STR, "gelu", choices=("gelu", "relu", "geglu", "swiglu"))
    compute_dtype = attribute(STR, "default", choices=("default", *_COMPUTE_DTYPES))
    out = result()

    def infer(self, x: Tensor, bias: Tensor | None, scales: Tensor | None, *_: object) -> Tensor:
        if x.dtype == "int32":
            is_complete = scales and self.compute_dtype != "default"
            require(is_complete, "an int32 'x' needs 'dequant_scales' and a 'compute_dtype'")
            x = x.with_dtype(_COMPUTE_DTYPES[self.compute_dtype])
        width = x.shape[axis_of(-1, x.rank) :]
        require_parameters(x, math.prod(width), bias, scales)
        if self.act_method.endswith("glu"):
            half = quotient(math.prod(width), 2, "a gated activation needs an even last axis")
            x = x.with_shape((*x.shape[:-1], half))
        return self._quantized(x)


class FusedBiasDropoutResidualLayerNormOp(PdOp):
    """`layer_norm(residual + dropout(x + bias))` over the last axis."""

    name = "pd_op.fused_bias_dropout_residual_layer_norm"
    traits = traits_def(Random())
    low_kernels = frozenset({"float16"})
    x = operand(FLOATS)
    residual = operand(FLOATS)
    bias = optional(operand(FLOATS))
    ln_scale = optional(norm_parameter())
    ln_bias = optional(norm_parameter())
    dropout_rate = attribute(F32, 0.5)
    is_test = attribute(BOOL, False)
    dropout_fix_seed = attribute(BOOL, True)
    dropout_seed = attribute(I32, 1)
    dropout_implementation = attribute(STR, "downgrade_in_infer", choices=_DROPOUT_MODES)
    ln_epsilon = attribute(F32, 1e-5)
    y = result()
    bias_dropout_residual_out = result()
    dropout_mask_out = result()
    ln_mean = result()
    ln_variance = result()

    @property
    def is_random(self) -> bool:
        return not self.is_test and self.dropout_rate > 0

    def infer(self, x: Tensor, residual: Tensor, *parameters: Tensor | None) -> tuple[Tensor, ...]:
        _require_sum(x, None, residual, -1)
        require_parameters(x, math.prod(x.shape[-1:]), *parameters)
        statistic = Tensor((math.prod(x.shape[:-1]),), widened(same_dtype(x, residual)))
        return x, x, x.with_dtype("uint8"), statistic, statistic


class FusedDropoutAddOp(PdOp):
    """`dropout(x) + y`. The mask follows from `seed_offset`."""

    name = "pd_op.fused_dropout_add"
    traits = traits_def(Random())
    x = operand(FLOATS)
    y = operand(FLOATS)
    seed_tensor = optional(operand(INDICES))
    p = attribute(F32, 0.5)
    is_test = attribute(BOOL, False)
    mode = attribute(STR, "upscale_in_train", choices=(*_DROPOUT_MODES, "downscale_in_infer"))
    seed = attribute(I32, 0)
    fix_seed = attribute(BOOL, False)
    out = result()
    seed_offset = result()

    @property
    def is_random(self) -> bool:
        return not self.is_test and self.p > 0

    def infer(self, x: Tensor, y: Tensor, seed: Tensor | None) -> tuple[Tensor, Tensor]:
        require(0 <= self.p <= 1, "'p' must lie between 0 and 1")
        return Tensor(same_shape(x.shape, y.shape), same_dtype(x, y)), SEED_TYPE


class FusedRotaryPositionEmbeddingOp(PdOp):
    """Rotates pairs of features of [batch, length, heads, size] by an angle for each position.

    Paddle's "neox" style pairs neighbours, and the other pairs the two halves.
    """

    name = "pd_op.fused_rotary_position_embedding"
    q = operand(FLOATS)
    k = optional(operand(FLOATS))
    v = optional(operand(FLOATS))
    sin = optional(operand(FLOATS))
    cos = optional(operand(FLOATS))
    position_ids = optional(operand(INDICES))
    use_neox_rotary_style = attribute(BOOL, True)
    time_major = attribute(BOOL, False)
    rotary_emb_base = attribute(F32, 10000.0)
    out_q = result()
    out_k = result()
    out_v = result()

    def infer(
        self, q: Tensor, k: Tensor | None, v: Tensor | None, *angles: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        require_rank(q, 4, name="q")
        same_dtype(q, k, v)
        for x in filter(None, (k, v)):
            rule = "'q', 'k' and 'v' may differ only in their heads"
            same_shape(x.shape, (*q.shape[:2], DYNAMIC, q.shape[3]), rule=rule)
        quotient(q.shape[3], 2, "the head size must be even")
        for table in filter(None, angles[:2]):
            shape = (DYNAMIC, q.shape[3]) if table.rank == 2 else (1, DYNAMIC, 1, q.shape[3])
            rule = "'sin' and 'cos' must be [length, size] or [1, length, 1, size]"
            same_shape(table.shape, shape, rule=rule)
        if positions := angles[2]:
            require_rank(positions, 2, name="position_ids")
        return q, k, v


class FusedSoftmaxMaskOp(PdOp):
    """`softmax(x + mask)` over the last axis."""

    name = "pd_op.fused_softmax_mask"
    low_kernels = frozenset({"float16"})
    x = operand(FLOATS)
    mask = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor, mask: Tensor) -> Tensor:
        same_shape(broadcast(x.shape, mask.shape), x.shape, rule="'mask' must broadcast to 'x'")
        return x


class FusedSoftmaxMaskUpperTriangleOp(PdOp):
    """The softmax of each row of [batch, heads, length, length], up to the diagonal."""

    name = "pd_op.fused_softmax_mask_upper_triangle"
    x = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require_rank(x, 4)
        return x


class TopPSamplingOp(PdOp):
    """Draws a column of each row of probabilities, among the likeliest that add up to `ps`.

    "truncated" cuts the last of them down to that sum. None below `threshold` is drawn, unless all
    are. The `k` likeliest are returned too.
    """

    name = "pd_op.top_p_sampling"
    traits = traits_def(Random())
    low_kernels = frozenset({"float16"})
    x = operand(FLOATS)
    ps = operand(FLOATS)
    threshold = optional(operand(FLOATS))
    topp_seed = optional(operand(INDICES))
    seed = attribute(I64, -1)
    k = attribute(I32, 0)
    mode = attribute(STR, "truncated")
    out = result()
    ids = result()
    topk_scores = result()
    topk_ids = result()

    def infer(self, x: Tensor, *per_row: Tensor | None) -> tuple[Tensor | None, ...]:
        require_rank(x, 2)
        for each in filter(None, per_row):
            rule = "'ps', 'threshold' and 'topp_seed' must have a number for each row"
            same_shape((math.prod(each.shape),), x.shape[:1], rule=rule)
        one, top = (x.with_shape((x.shape[0], count)) for count in (1, max(self.k, 0)))
        return one, one.with_dtype("int64"), top, top.with_dtype("int64")
