"""Generation with a cache gives what attention over the whole text does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from one_op_files import Json, legacy_program, run_legacy
from scipy.special import expit
from transformer_cases import attention, batched, f, gelu, i, layer_norm, rms

import xpir
from xpir.dialects.analysis.unsupported import unsupported_ops

BATCH, HEADS, SIZE, ROOM, WIDTH = 2, 2, 8, 6, 5


def close(actual, expected):
    assert_allclose(actual, expected, atol=1e-4)


def packed(k, v, run=4):
    """The cache for keys and values of [batch, room, heads, size]."""
    k, v = k.swapaxes(1, 2), v.swapaxes(1, 2)
    return np.stack([k.reshape(*k.shape[:3], -1, run).swapaxes(2, 3).reshape(k.shape), v])


def rotated(x, cos, sin, halves, parts=1):
    if halves:
        pieces = np.split(x, 2 * parts, -1)
        turned = np.concatenate([pieces[n ^ 1] * (n % 2 * 2 - 1) for n in range(2 * parts)], -1)
    else:
        turned = np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    return x * cos + turned * sin


def one_step(outputs="out cache_kv_out", settings=None, **inputs):
    return run_legacy("masked_multihead_attention", outputs, settings or {}, **inputs)


@pytest.mark.parametrize(("halves", "parts"), [(False, 1), (True, 1), (True, 2)])
def test_one_step_goes_by_each_row_s_length(halves, parts):
    k, v, x, bias = f(3, ROOM, 1, SIZE), f(3, ROOM, 1, SIZE), f(3, 4 * SIZE), f(4, SIZE)
    k[:, 4:] = v[:, 4:] = np.nan
    angles, mask, lengths = f(2, 3, 1, 1, SIZE), f(3, 1, 1, 4), i(3, 1, -1)
    out, cache = one_step(
        settings={"rotary_emb_dims": parts, "use_neox_rotary_style": halves},
        **{"x": x, "cache_kv": packed(k, v), "bias": bias, "src_mask": mask},
        **{"sequence_lengths": lengths[:, None], "rotary_tensor": angles},
    )
    for row, step in enumerate(lengths[:2]):
        heads = x[row].reshape(1, 4, SIZE) + bias
        turned = rotated(heads, *angles[:, row], halves, parts)
        k[row, step], v[row, step] = turned[0, 2], heads[0, 3]
        seen = k[row, : step + 1], v[row, : step + 1]
        close(out[row], attention(turned[:, :2], *seen, bias=mask[row, ..., : step + 1]).ravel())
    close(cache, packed(k, v))


def test_a_mask_tells_the_step_and_float16_keys_lie_in_longer_runs():
    k, v, x = (f(*shape).astype("float16") for shape in [(3, ROOM, 1, 16)] * 2 + [(2, 3, 1, 16)])
    out, cache = one_step(x=x, cache_kv=packed(k, v, 8), src_mask=np.zeros((2, 1, 1, 3), "float16"))
    k[:2, 2], v[:2, 2] = x[:, 1], x[:, 2]
    close(cache, packed(k, v, 8))
    expected = batched(*(each.astype("float32") for each in (x[:, :1], k[:2, :3], v[:2, :3])))
    assert_allclose(out, expected.reshape(2, 16), atol=2e-3)


def test_one_step_takes_and_gives_integers():
    x, scales = np.arange(12, dtype="int32")[None], np.full(12, 0.1, "float32")
    given = {
        "x": x,
        "cache_kv": f(2, 1, 1, 2, 4),
        "sequence_lengths": i(0),
        "qkv_out_scale": scales,
    }
    given |= {"out_shift": np.float32([0, -1, -2, 9]), "out_smooth": np.float32([1, 2, 1, 1])}
    (out,) = one_step("out", {"out_scale": 0.5}, **given)
    assert (out.dtype, out.tolist()) == ("int8", [[51, -13, -64, 127]])


def test_beams_stay_opaque():
    inputs = {"x": f(1, 12), "cache_kv": f(2, 1, 1, 2, 4), "beam_cache_offset": i(0, 0)[None, None]}
    program, _ = legacy_program("masked_multihead_attention", inputs, {}, ["out"])
    assert unsupported_ops(program.module)


def test_json_updates_the_cache_in_place():
    file, x = Json(), f(1, 12)
    operands = [x, np.zeros((2, 1, 1, 1, 4), "float32"), None, None, None, i(0), *[None] * 5]
    given, _ = file.call("masked_multihead_attention_", [*map(file.fed, operands)], {})
    close(file.run([given["cache_kv"]])[0].ravel(), x[0, 4:])


def weights(key_heads=HEADS, hidden=6, gates=1):
    shapes = {"LnScale": [WIDTH], "LnBias": [WIDTH], "QKVW": [HEADS + 2 * key_heads, SIZE, WIDTH]}
    shapes |= {"QKVBias": shapes["QKVW"][:2], "OutLinearW": [HEADS * SIZE, WIDTH]}
    shapes |= dict.fromkeys(["OutLinearBias", "FFNLnScale", "FFNLnBias"], (WIDTH,))
    shapes |= {"FFN1Weight": [WIDTH, hidden * gates], "FFN1Bias": [hidden * gates]}
    shapes |= {"FFN2Weight": [hidden, WIDTH], "FFN2Bias": [WIDTH]}
    return {slot: [f(*shape) / 2 for _ in range(2)] for slot, shape in shapes.items()}


def transformer(x, layers, angles, pre, halves, norm=layer_norm, activation=gelu, prefixes=None):
    """Causal, on one text of [length, width]."""
    for index in range(2):
        w = {slot: each[index] for slot, each in layers.items()}

        def attend(y, w=w, index=index):
            heads = np.einsum("le,hde->lhd", y, w["QKVW"]) + w["QKVBias"]
            turned = rotated(heads, *angles[:, 0, : len(y), None], halves)
            k, v = np.split(turned[:, HEADS:], 2, 1)[0], np.split(heads[:, HEADS:], 2, 1)[1]
            if prefixes:
                k, v = np.concatenate([prefixes[index].swapaxes(1, 2), [k, v]], 1)
            out = attention(turned[:, :HEADS], k, v, np.tri(len(y), len(k), len(k) - len(y)))
            return out.reshape(len(y), -1) @ w["OutLinearW"] + w["OutLinearBias"]

        def feed(y, w=w):
            return activation(y @ w["FFN1Weight"] + w["FFN1Bias"]) @ w["FFN2Weight"] + w["FFN2Bias"]

        for block, name in ((attend, "Ln"), (feed, "FFNLn")):
            scale, shift = w[f"{name}Scale"], w[f"{name}Bias"]
            x = x + block(norm(x) * scale + shift) if pre else norm(x + block(x)) * scale + shift
    return x


X, ANGLES = f(BATCH, 4, WIDTH), f(2, BATCH, 1, 4, SIZE)


def run_stack(inputs, **settings):
    file, slots = Json(), [*weights()]
    slots[4:4] = ["CacheKV", "PreCaches", "RotaryPosEmb", "", "TimeStep", "SeqLengths", "SrcMask"]
    operands = [file.fed(inputs.get(slot)) for slot in ["X", *slots]]
    settings |= {"epsilon": 1e-5, "rotary_emb_dims": 1, "trans_qkvw": True, "ring_id": -1}
    _, made = file.call("fused_multi_transformer_", operands, settings)
    return file.run([made["out"], *file.op("0.split", made["cache_kv_outs"], results=2)])


def test_paddle_3_reads_prompts_of_two_lengths_and_goes_on():
    layers, lengths, rows = weights(key_heads=1, gates=2), i(3, 2), np.arange(BATCH)
    settings = {"pre_layer_norm": True, "act_method": "swiglu", "norm_type": "rmsnorm"}
    settings |= {"gqa_group_size": 1, "use_neox_rotary_style": False}
    given = layers | {"SeqLengths": lengths, "CacheKV": [f(2, BATCH, 1, ROOM, SIZE)] * 2}
    prompts, *caches = run_stack(given | {"X": X[:, :3], "RotaryPosEmb": ANGLES}, **settings)
    given |= {"X": X[rows, lengths, None], "CacheKV": caches, "TimeStep": i(3)}
    given |= {"RotaryPosEmb": ANGLES[:, rows, 0, lengths][:, :, None, None]}
    following = run_stack(given, **settings)[0]

    def swiglu(y):
        return y[:, :6] * expit(y[:, :6]) * y[:, 6:]

    for row, length in enumerate(lengths):
        expected = transformer(X[row], layers, ANGLES[:, row], True, False, rms, swiglu)
        close(prompts[row, :length], expected[:length])
        close(following[row, 0], expected[length])
    assert not prompts[1, 2].any()


@pytest.mark.parametrize("pre", [True, False])
def test_paddle_2_reads_a_prompt_after_a_prefix_and_goes_on(pre):
    layers, prefixes = weights(), [f(2, BATCH, HEADS, 1, SIZE) for _ in range(2)]
    qkv = [np.moveaxis(w, 2, 0).reshape(WIDTH, 3, HEADS, SIZE) for w in layers["QKVW"]]
    settings = {"pre_layer_norm": pre, "rotary_emb_dims": 1, "trans_qkvw": False}

    def run(**inputs):
        inputs, outputs = layers | {"QKVW": qkv} | inputs, {"Out": 1, "CacheKVOut": 2}
        program, feeds = legacy_program("fused_multi_transformer", inputs, settings, outputs)
        return xpir.Executor(program).run(feeds)

    mask = (np.tri(3, 4, 1, "float32") - 1)[None, None].repeat(BATCH, 0) * 1e4
    caches = [f(2, BATCH, HEADS, ROOM, SIZE)] * 2
    given = {"X": X[:, :3], "RotaryPosEmb": ANGLES[..., :3, :], "SrcMask": mask}
    prompts, *caches = run(**given, CacheKV=caches, PreCaches=prefixes)
    given = {"X": X[:, 3:], "RotaryPosEmb": ANGLES[..., 3:, :], "TimeStep": i(4)}
    following = run(**given, CacheKV=caches, SrcMask=np.zeros((BATCH, 1, 1, 5), "float32"))[0]
    for row in range(BATCH):
        own = [each[:, row] for each in prefixes]
        expected = transformer(X[row], layers, ANGLES[:, row], pre, True, prefixes=own)
        close(np.concatenate([prompts[row], following[row]]), expected)
