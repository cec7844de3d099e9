"""The attention ops and norms that only GPUs run, against their definitions in numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from one_op_files import Json, run_json
from scipy.special import logsumexp
from transformer_cases import attention, batched, f, i, layer_norm, rms

Q, K, V, QV = f(2, 3, 4, 2), f(2, 5, 2, 2), f(2, 5, 2, 2), f(2, 3, 4, 2)
V3 = {"softmax_scale": 0.5, "window_size_left": -1, "window_size_right": -1, "softcap": 0.0}


def close(actual, expected):
    assert_allclose(actual, expected, atol=1e-5)


def scores(q, k):
    return np.einsum("...qhd,...khd->...hqk", q, k.repeat(2, -2)) / 2


@pytest.mark.parametrize(
    ("causal", "left", "right", "visible"),
    [
        (False, -1, -1, np.ones((3, 5))),
        (True, -1, -1, np.tri(3, 5, 2)),
        (True, 1, -1, np.tri(3, 5, 2) - np.tri(3, 5, 0)),
        (False, 0, 1, np.tri(3, 5, 3) - np.tri(3, 5, 1)),
    ],
)
def test_flash_attn_v3_aligns_the_last_query_and_key(causal, left, right, visible):
    window = {"is_causal": causal, "window_size_left": left, "window_size_right": right}
    out, log_sums = run_json("flash_attn_v3", Q, K, V, *[None] * 4, **V3 | window)
    close(out, batched(Q, K, V, visible=visible, scale=0.5))
    close(log_sums, logsumexp(scores(Q, K), 3, b=visible))


def test_flash_attn_v3_caps_the_scores_of_keys_and_values():
    settings = V3 | {"is_causal": False, "softcap": 0.7}
    out, _ = run_json("flash_attn_v3", Q, K, V, QV, *[None] * 3, **settings)
    capped = np.tanh((scores(Q, K) + scores(QV, V)) / 0.7) * 0.7
    close(out[0], attention(Q[0] * 0, K[0], V[0], bias=capped[0]))


def test_statistics_stay_float32():
    halves = [x.astype("float16") for x in (Q, K, V)]
    out, log_sums = run_json("flash_attn_v3", *halves, *[None] * 4, **V3, is_causal=False)
    assert (out.dtype, log_sums.dtype) == ("float16", "float32")


@pytest.mark.parametrize(
    ("rest", "causal", "keys"),
    [
        ([None] * 4, "is_causal", 3),
        ([None, i(2, 2), *[None] * 4], "causal", 2),
        ([*[None] * 6, i(2), i(3)], "causal", 3),
    ],
    ids=["3.1", "3.2", "3.3"],
)
def test_flash_attn_v3_varlen(rest, causal, keys):
    q, k, v, file = Q[0], K[0], V[0], Json()
    operands = map(file.fed, [q, k, v, i(0, 1, 3), i(0, 3, 5), *rest])
    results = file.op("1.flash_attn_v3_varlen", *operands, results=2, **V3 | {causal: True})
    out, log_sums = file.run(results)
    close(out[:1], attention(q[:1], k[:keys], v[:keys], scale=0.5))
    close(out[1:], attention(q[1:], k[3:], v[3:], np.tri(2), scale=0.5))
    close(log_sums[:, 1:], logsumexp(scores(q[1:], k[3:]), 2, b=np.tri(2)))


def test_flashmask_hides_ranges_and_blocks():
    q, k, v = f(1, 130, 1, 2), f(1, 130, 1, 2), f(1, 130, 1, 2)
    first_hidden, blocks = np.arange(130, dtype="int32") + 3, i(1, 1, 0, 1).reshape(1, 1, 2, 2)
    operands = q, k, v, first_hidden.reshape(1, 1, 130, 1), blocks
    out, _ = run_json("flashmask_attention_v2", *operands, softmax_scale=0.5, is_causal=True)
    visible = np.tri(130) - np.tri(130, k=-3)
    visible[128:, :128] = 0
    close(out, batched(q, k, v, visible=visible, scale=0.5))


CUDNN = {"scaling_factor": 0.5, "dropout_probability": 0.5, "is_training": False}


def test_cudnn_attention_on_a_padded_batch():
    bias, types = f(1, 1, 3, 5), {"mask_type_str": "padding_causal"}
    operands = Q, K, V, bias, i(0, 3, 5), i(0, 5, 6)
    types |= {"bias_type_str": "post_scale_bias"}
    out, *_ = run_json("fused_dot_product_attention", *operands, **CUDNN | types)
    close(out[0], attention(Q[0], K[0], V[0], np.tri(3, 5), bias[0], 0.5))
    close(out[1], attention(Q[1], K[1], V[1], np.outer([1, 1, 0], [1, 0, 0, 0, 0]), scale=0.5))


def test_the_gradient_op_of_cudnn_attention_drops_what_its_forward_op_did():
    file, name = Json(), "fused_dot_product_attention"
    settings = CUDNN | {"is_training": True, "mask_type_str": "none", "bias_type_str": "none"}
    given, made = file.call(name, [*map(file.fed, [Q, K, V, None, None, None])], settings)
    _, gradients = file.call(f"{name}_grad", given | made | {"out_grad": file.fed(QV)}, settings)
    out, v_grad = file.run([made["out"], gradients["v_grad"]])
    assert not np.allclose(out, batched(Q, K, V, scale=0.5))
    close((v_grad * V).sum(), (out * QV).sum())  # the result is linear in the values


def test_qkv_unpack_mha():
    mask = f(1, 1, 1, 5)
    out = run_json("qkv_unpack_mha", Q[:, :1], K, V, mask)[0]
    close(out, batched(Q[:, :1], K, V, bias=mask[0]))


X, SCALE, SHIFT = f(2, 3, 4), f(4), f(4)


def test_fast_norms():
    y, mean, inverse = run_json("fast_ln", X, SCALE, SHIFT, epsilon=1e-5)
    close(y, layer_norm(X) * SCALE + SHIFT)
    close([mean, inverse], [X.mean(2), (X.var(2) + 1e-5) ** -0.5])
    y, inverse = run_json("fast_rms_norm", X, SCALE, epsilon=1e-5)
    close(y, rms(X) * SCALE)
    close(inverse, ((X * X).mean(2) + 1e-5) ** -0.5)
