"""A case or more for each transformer op, with its result by the op's definition in numpy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erf, expit, softmax

import xpir

RANDOM = np.random.default_rng(0)


def f(*shape):
    return RANDOM.normal(size=shape).round(1).astype("float32")


def i(*values):
    return np.array(values, "int32")


@dataclass(frozen=True)
class Case:
    name: str
    expected: np.ndarray
    fields: dict

    def program(self, dtype="float32", dynamic=()):
        """The program and its feeds. The `dynamic` axes of its tensors of rank 3 on are open."""
        b, feeds, fields = xpir.Builder(), {}, dict(self.fields)
        for name, array in self.fields.items():
            if isinstance(array, np.ndarray):
                feeds[name] = array.astype(dtype) if array.dtype.kind == "f" else array
                open_axes = dynamic if array.ndim > 2 else ()
                shape = [-1 if axis in open_axes else n for axis, n in enumerate(array.shape)]
                fields[name] = b.input(name, shape, feeds[name].dtype.name)
        b.output("out", b.op(self.name, **fields)[0])
        return b.program(), feeds


CASES = []


def case(name, expected, **fields):
    CASES.append(Case(name, expected, fields))


def attention(q, k, v, visible=True, bias=0, scale=None):
    """On one sequence of [length, heads, size]."""
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.einsum("qhd,khd->hqk", q, k) * (scale or q.shape[2] ** -0.5) + bias
    weights = np.exp(scores) * visible
    shares = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    return np.einsum("hqk,khd->qhd", shares, v)


def batched(*qkv, **settings):
    return np.stack([attention(*each, **settings) for each in zip(*qkv, strict=True)])


def rms(x, axes=-1, epsilon=1e-5):
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)


def layer_norm(x):
    return rms(x - x.mean(-1, keepdims=True))


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


q, k, v, mask = f(2, 3, 4, 2), f(2, 5, 2, 2), f(2, 5, 2, 2), f(1, 1, 3, 5)
case("flash_attn", batched(q, k, v, visible=np.tri(3, 5)), q=q, k=k, v=v, causal=True)
case("flash_attn", batched(q, k, v), q=q, k=k, v=v, dropout=0.5, is_test=True)
case("flash_attn", batched(q, k, v, bias=mask[0]), q=q, k=k, v=v, attn_mask=mask)
few = {"k": k[:, :2], "v": v[:, :2]}
case("flash_attn", batched(q, *few.values(), visible=np.tri(3, 2)), q=q, **few, causal=True)
qkv = f(2, 3, 4, 2, 2)
parts = qkv[:, :, :2].reshape(2, 3, 4, 2), qkv[:, :, 2], qkv[:, :, 3]
case("flash_attn_qkvpacked", batched(*parts, visible=np.tri(3)), qkv=qkv, causal=True)

offsets = {"cu_seqlens_q": i(0, 1, 3), "cu_seqlens_k": i(0, 3, 5)}
longest = {"max_seqlen_q": 3, "max_seqlen_k": 3}


def two_sequences(first, second, keys=3):
    one = attention(q[0, :1], k[0, :keys], v[0, :keys], first, scale=0.5)
    return np.concatenate([one, attention(q[0, 1:], k[0, 3:], v[0, 3:], second, scale=0.5)])


ragged = offsets | longest | {"scale": 0.5, "causal": True}
case(
    "flash_attn_unpadded", two_sequences(np.tri(1, 3), np.tri(2)), q=q[0], k=k[0], v=v[0], **ragged
)
short = attention(*(x[0, :2] for x in parts), scale=0.5)
case(
    "flash_attn_varlen_qkvpacked",
    np.concatenate([short, np.zeros((1, 4, 2)), attention(*(x[1] for x in parts), scale=0.5)]),
    **{"qkv": qkv.reshape(6, 4, 2, 2), "cu_seqlens_q": i(0, 2, 5), "cu_seqlens_k": i(0, 2, 5)},
    **longest | {"scale": 0.5},
)
for causal, bounds, visible in (
    (True, [[2], [2], [3]], [[1, 0, 0], [1, 1, 0], [0, 0, 1]]),
    (True, [[1, 2], [3, 3], [3, 3]], [[1, 0, 0], [0, 1, 0], [1, 1, 1]]),
    (False, [[2, 0], [3, 1], [3, 1]], [[1, 0, 0], [1, 1, 1], [0, 1, 1]]),
    (False, [[1, 2, 0, 0], [3, 3, 0, 1], [3, 3, 1, 2]], [[1, 0, 1], [0, 1, 0], [1, 1, 1]]),
):
    case(
        "flashmask_attention",
        batched(*parts, visible=np.array(visible)),
        **dict(zip("qkv", parts, strict=True)),
        startend_row_indices=np.tile(i(*bounds), (2, 1, 1, 1)),
        causal=causal,
    )
case(
    "memory_efficient_attention",
    batched(q, k, v, visible=np.tri(3, 5), bias=mask[0]),
    **{"query": q, "key": k, "value": v, "bias": mask, "causal": True} | longest,
)
case(
    "memory_efficient_attention",
    two_sequences(True, np.tri(2), keys=2)[None],
    **{"query": q[:1], "key": k[:1], "value": v[:1]} | ragged,
    causal_diagonal=i(2, 0),
    seqlen_k=i(2, 2),
)
inside = np.outer(np.arange(3) < 2, np.arange(5) < 4)
case(
    "variable_length_memory_efficient_attention",
    batched(q, k, v, visible=inside, bias=mask[0], scale=0.5).swapaxes(1, 2),
    **{"query": q.swapaxes(1, 2), "key": k.swapaxes(1, 2), "value": v.swapaxes(1, 2)},
    **{"seq_lens": i(2, 2), "kv_seq_lens": i(4, 4), "mask": mask, "scale": 0.5},
)

x, y, scale, shift, bias, wide = f(2, 2, 4), f(2, 2, 4), f(4), f(4), f(4), f(2, 4)
affine = {"norm_weight": scale, "norm_bias": shift, "begin_norm_axis": 2, "epsilon": 1e-5}
int8 = {"quant_scale": 0.5, "quant_max_bound": 127, "quant_min_bound": -127}
case("rms_norm", rms(x) * scale, x=x, scale=scale, normalized_shape=[4])
case("rms_norm", rms(x, (1, 2)) * wide, x=x, scale=wide, normalized_shape=[2, 4])
case("fused_rms_norm_ext", rms(x) * scale, x=x, scale=scale)
summed = {"x": x, "bias": bias, "residual": y}
case("fused_rms_norm_quant", rms(x + y + bias) * scale + shift, **summed, **affine)
rounded = ((rms(x) * scale + shift) * 63.5).round().clip(-127, 127).astype("int8")
case("fused_rms_norm_quant", rounded, x=x, **affine, **int8)
normal = layer_norm(x + 2 * y + bias) * scale + shift
case("fused_bias_residual_layernorm", normal, **summed, **affine, residual_alpha=2)
case("fused_bias_residual_layernorm", x + y + bias, **summed, begin_norm_axis=2)
gate, value = np.split(x + bias, 2, -1)
case("fused_bias_act", gelu(x + bias), x=x, bias=bias)
case("fused_bias_act", gelu(gate) * value, x=x, bias=bias, act_method="geglu")
case("fused_bias_act", gate * expit(gate) * value, x=x, bias=bias, act_method="swiglu")
case(
    "fused_bias_act",
    (gelu(i([1, -2, 3, 4]) * scale) + shift) * bias,
    **{"x": i([1, -2, 3, 4]), "dequant_scales": scale, "shift": shift, "smooth": bias},
    compute_dtype="fp32",
)
normal = layer_norm((x + bias) / 2 + y) * scale
case("fused_bias_dropout_residual_layer_norm", normal, **summed, ln_scale=scale, is_test=True)
case("fused_dropout_add", x / 2 + y, x=x, y=y, is_test=True, mode="downscale_in_infer")
scores = f(1, 2, 3, 3)
case("fused_softmax_mask", softmax(scores + mask[..., :3], -1), x=scores, mask=mask[..., :3])
case("fused_softmax_mask_upper_triangle", softmax(scores - 1e4 * np.tri(3, k=-1).T, -1), x=scores)


def rotated(x, angles, neighbours):
    """As complex numbers. `angles` is [batch, length, pairs]."""
    pairs = (x[..., ::2], x[..., 1::2]) if neighbours else np.split(x, 2, -1)
    z = (pairs[0] + 1j * pairs[1]) * np.exp(1j * angles[:, :, None])
    return np.stack([z.real, z.imag], -1 if neighbours else -2).reshape(x.shape)


heads, angles, positions = f(2, 3, 2, 4), f(5, 2), np.array([[4, 0, 1], [2, 2, 3]])
usual = rotated(heads, np.arange(3)[None, :, None] / np.array([1, 100]), True)
case("fused_rotary_position_embedding", usual, q=heads)
case(
    "fused_rotary_position_embedding", usual.swapaxes(0, 1), q=heads.swapaxes(0, 1), time_major=True
)
for neighbours, table in ((True, angles.repeat(2, 1)), (False, np.tile(angles, 2)[None, :, None])):
    case(
        "fused_rotary_position_embedding",
        rotated(heads, angles[positions], neighbours),
        **{"q": heads, "sin": np.sin(table), "cos": np.cos(table), "position_ids": positions},
        use_neox_rotary_style=neighbours,
    )
shares = np.array([[0.1, 0.7, 0.2], [0.5, 0.1, 0.4]], "float32")
for mode in ("truncated", "non-truncated"):
    case("top_p_sampling", np.array([[0.7], [0.5]]), x=shares, ps=shares[0, 1:], mode=mode)
