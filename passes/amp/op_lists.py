"""Which ops Paddle 3 runs low, and which in float32, by default. The names are legacy names."""

from collections.abc import Iterable
from functools import lru_cache

from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import DType
from xpir.errors import XpirError, listing, suggestion

_ALLOWED = """conv2d einsum flash_attn fused_gemm_epilogue fused_rotary_position_embedding linear_v2
    matmul matmul_v2 max_pool2d_with_index mul"""
_ALLOWED_IN_FLOAT16 = """fake_quantize_dequantize_abs_max fused_attention fused_feedforward
    fake_quantize_dequantize_moving_average_abs_max"""
# "pnorm" is Paddle's spelling, and matches no op: p_norm is not blocked.
_BLOCKED_AT_O1 = """acos asin atanh c_softmax_with_cross_entropy
    c_softmax_with_multi_label_cross_entropy cosh cross_entropy cross_entropy2 cumprod cumsum dist
    erfinv exp expm1 frobenius_norm group_norm hsigmoid_loss huber_loss layer_norm log log10 log2
    log_loss log_softmax margin_cross_entropy mean nll_loss pnorm pow reciprocal reduce_mean
    reduce_prod reduce_sum renorm rsqrt sigmoid_cross_entropy_with_logits sinh softmax
    softmax_with_cross_entropy softmin softplus square tan tanh_shrink triplet_margin_loss"""
_BLOCKED_AT_O1_AND_O2 = """bicubic_interp_v2 bilinear_interp_v2 linear_interp_v2 lookup_table
    lookup_table_v2 nearest_interp_v2 scatter trilinear_interp_v2"""


@lru_cache(maxsize=1)
def _spellings(*ops: type[PdOp]) -> dict[str, set[str]]:
    """The ops that each name may mean. `sum` is two: Paddle 3's, and the legacy name of `add_n`."""
    names = " ".join([_ALLOWED, _ALLOWED_IN_FLOAT16, _BLOCKED_AT_O1, _BLOCKED_AT_O1_AND_O2])
    meanings: dict[str, set[str]] = {name: set() for name in names.split()}
    for op in ops:
        if op.has_kernel:
            for spelling in (op.name, op.name.partition(".")[2], *op.legacy_names):
                meanings.setdefault(spelling, set()).add(op.name)
    return meanings


def resolve(names: Iterable[str]) -> frozenset[str]:
    """The full names of the ops in a list, which may use either spelling."""
    meanings, ops = _spellings(*OPS.values()), set[str]()
    for name in names:
        if name not in meanings:
            bare = (known for known in meanings if ("." in known) == ("." in name))
            raise XpirError(f"there is no op '{name}'{suggestion(name, bare)}")
        ops |= meanings[name]
    return frozenset(ops)


def resolve_both(
    allow: Iterable[str], block: Iterable[str]
) -> tuple[frozenset[str], frozenset[str]]:
    allowed, blocked = resolve(allow), resolve(block)
    if both := allowed & blocked:
        raise XpirError(f"{listing(sorted(both))} is in both 'allow' and 'block'; keep it in one")
    return allowed, blocked


def default_allowed(dtype: DType) -> frozenset[str]:
    return resolve(_ALLOWED.split() + (_ALLOWED_IN_FLOAT16.split() if dtype == "float16" else []))


def default_blocked(level: str) -> frozenset[str]:
    lists = {"O1": [_BLOCKED_AT_O1, _BLOCKED_AT_O1_AND_O2], "O2": [_BLOCKED_AT_O1_AND_O2]}
    return resolve(" ".join(lists.get(level, [])).split())
