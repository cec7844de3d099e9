from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

maps(
    pd_op.FusedAttentionOp,
    qkv_weight="QKVW",
    qkv_bias="QKVBias",
    cache_kv="CacheKV",
    out_linear_weight="OutLinearW",
    ln_scale_2="Ln2Scale",
    ln_bias_2="Ln2Bias",
    ln_var="LnVariance",
    qkv_out="QKVOut",
    qkv_bias_out="QKVBiasOut",
    qk_out="QKOut",
    qktv_out="QKTVOut",
    fmha_out="FMHAOut",
    ln_mean_2="Ln2Mean",
    ln_var_2="Ln2Variance",
    cache_kv_out="CacheKVOut",
    out="Y",
)
maps(
    pd_op.FusedFeedforwardOp,
    dropout1_prob="dropout1_rate",
    dropout2_prob="dropout2_rate",
    dropout1_seed_val="dropout1_seed",
    dropout2_seed_val="dropout2_seed",
)
BN_ADD_ACTIVATION = maps(pd_op.FusedBnAddActivationOp, out="Y")


@translates("fused_bn_add_activation")
def fused_bn_add_activation(op: Translation) -> None:
    """Early versions name the running statistics only as outputs."""
    mean, variance = (
        op.optional_input(slot) or op.names.read(op.source.outputs[f"{slot}Out"][0])
        for slot in ("Mean", "Variance")
    )
    BN_ADD_ACTIVATION.translate(op, mean=mean, variance=variance)
