"""The gradients of attention and of the other fused ops of transformers."""

from xpir.dialects.pd_op import attention, transformer
from xpir.dialects.pd_op.gradients.base import gradient

_FORWARD_ONLY = ("return_softmax", "is_test", "rng_name")
_SAVED = "out softmax_lse seed_offset"
_OFFSETS = "cu_seqlens_q cu_seqlens_k"
_LONGEST = "max_seqlen_q max_seqlen_k"

FlashAttnGradOp = gradient(
    attention.FlashAttnOp,
    f"q k v {_SAVED} attn_mask out_grad",
    "q_grad k_grad v_grad",
    without=_FORWARD_ONLY,
)
FlashAttnQkvpackedGradOp = gradient(
    attention.FlashAttnQkvpackedOp,
    f"qkv {_SAVED} attn_mask out_grad",
    "qkv_grad",
    without=_FORWARD_ONLY,
)
FlashAttnUnpaddedGradOp = gradient(
    attention.FlashAttnUnpaddedOp,
    f"q k v {_OFFSETS} {_SAVED} attn_mask out_grad {_LONGEST}",
    "q_grad k_grad v_grad",
    without=_FORWARD_ONLY,
)
FlashAttnVarlenQkvpackedGradOp = gradient(
    attention.FlashAttnVarlenQkvpackedOp,
    f"qkv {_OFFSETS} {_SAVED} attn_mask out_grad {_LONGEST}",
    "qkv_grad",
    without=_FORWARD_ONLY,
)
FlashmaskAttentionGradOp = gradient(
    attention.FlashmaskAttentionOp,
    f"q k v startend_row_indices {_SAVED} out_grad",
    "q_grad k_grad v_grad",
    without=_FORWARD_ONLY,
)
MemoryEfficientAttentionGradOp = gradient(
    attention.MemoryEfficientAttentionOp,
    f"query key value bias {_OFFSETS} output logsumexp seed_and_offset output_grad {_LONGEST}",
    "query_grad key_grad value_grad bias_grad",
    without=("is_test",),
)
RmsNormGradOp = gradient(transformer.RmsNormOp, "x scale invvar y_grad", "x_grad scale_grad")
FusedRmsNormExtGradOp = gradient(
    transformer.FusedRmsNormExtOp, "x scale invvar y_grad", "x_grad scale_grad"
)
FusedRmsNormQuantGradOp = gradient(
    transformer.FusedRmsNormQuantOp,
    "x bias residual norm_weight norm_bias inv_var out_grad",
    "x_grad norm_weight_grad norm_bias_grad",
    without=("quant_round_type", "quant_max_bound", "quant_min_bound"),
)
FusedBiasDropoutResidualLayerNormGradOp = gradient(
    transformer.FusedBiasDropoutResidualLayerNormOp,
    "x residual bias ln_scale ln_bias ln_mean ln_variance bias_dropout_residual_out "
    "dropout_mask_out y_grad",
    "x_grad residual_grad bias_grad ln_scale_grad ln_bias_grad",
)
FusedDropoutAddGradOp = gradient(
    transformer.FusedDropoutAddOp, "seed_offset out_grad", "x_grad y_grad", without=("seed",)
)
FusedRotaryPositionEmbeddingGradOp = gradient(
    transformer.FusedRotaryPositionEmbeddingOp,
    "sin cos position_ids out_q_grad out_k_grad? out_v_grad?",
    "q_grad k_grad v_grad",
    like={"k_grad": "out_k_grad", "v_grad": "out_v_grad"},
)
FusedSoftmaxMaskGradOp = gradient(transformer.FusedSoftmaxMaskOp, "out out_grad")
FusedSoftmaxMaskUpperTriangleGradOp = gradient(
    transformer.FusedSoftmaxMaskUpperTriangleOp, "out out_grad"
)
