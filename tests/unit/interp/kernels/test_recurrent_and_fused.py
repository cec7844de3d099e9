"""Each op against its definition, written out step by step."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from support import run, run_op

from xpir.dialects import pd_op
from xpir.errors import XpirError

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def step(mode, x, h, c, w, u, b, d):
    ours, theirs = (np.split(v, GATES[mode]) for v in (w @ x + b, u @ h + d))
    sums = np.add(ours, theirs)
    if mode == "LSTM":
        c = expit(sums[1]) * c + expit(sums[0]) * np.tanh(sums[2])
        return expit(sums[3]) * np.tanh(c), c
    if mode == "GRU":
        candidate = np.tanh(ours[2] + expit(sums[0]) * theirs[2])
        return expit(sums[1]) * h + (1 - expit(sums[1])) * candidate, c
    return np.tanh(sums[0]) if mode == "RNN_TANH" else np.maximum(sums[0], 0), c


@pytest.mark.parametrize("mode", GATES)
@pytest.mark.parametrize("directions", [1, 2])
def test_rnn_runs_each_sequence_for_its_own_length(mode, directions):
    draw, size, cells = np.random.default_rng(0).standard_normal, 3, 2 * directions
    x, lengths, rows = draw((4, 3, 2)), np.array([4, 0, 2]), GATES[mode] * size
    widths = [2] * directions + [size * directions] * directions
    matrices = [draw((rows, n)) for width in widths for n in (width, size)]
    biases, states = list(draw((2 * cells, rows))), draw((2, cells, 3, size))
    used = list(states[: 1 + (mode == "LSTM")])
    fields = {"mode": mode, "is_bidirec": directions == 2, "hidden_size": size, "num_layers": 2}
    out, _, *finals, _ = run_op(
        pd_op.RnnOp, x, used, matrices + biases, lengths, dynamic=True, **fields
    )
    for sample, length in enumerate(lengths):
        sequence = x[:length, sample]
        for layer in range(2):
            outputs = np.zeros((length, directions, size))
            for side in range(directions):
                cell = layer * directions + side
                state, own = states[:, cell, sample], slice(2 * cell, 2 * cell + 2)
                for t in range(length)[:: 1 - 2 * side]:
                    state = step(mode, sequence[t], *state, *matrices[own], *biases[own])
                    outputs[t, side] = state[0]
                for final, expected in zip(finals, state, strict=False):
                    np.testing.assert_allclose(final[cell, sample], expected)
            sequence = outputs.reshape(length, directions * size)
        np.testing.assert_allclose(out[:length, sample], sequence)
        assert not out[length:, sample].any()


@pytest.mark.parametrize("transposed", [False, True])
def test_attention_with_a_cache_and_a_mask(transposed):
    draw = np.random.default_rng(0).standard_normal
    x, w, cache, mask, out = map(draw, [(1, 3, 4), (3, 2, 2, 4), (2, 1, 2, 1, 2), (3, 4), (4, 4)])
    feeds = {"x": x, "w": w.reshape(12, 4).T if transposed else w, "c": cache, "m": mask, "o": out}
    text = "".join(
        f'%{name} = pd_op.data(name = "{name}", shape = {list(array.shape)}, dtype = f64)\n'
        for name, array in feeds.items()
    )
    text += f"""
        %r:20 = pd_op.fused_attention(%x, %w, %o, cache_kv = %c, src_mask = %m, num_heads = 2,
            transpose_qkv_wb = {str(transposed).lower()}, is_test = true, dropout_rate = 0.25,
            attn_dropout_implementation = "upscale_in_train", ln_epsilon = 0.0)
        pd_op.fetch(%r#19, name = "y", col = 0)
        pd_op.fetch(%r#18, name = "cache", col = 1)"""
    y, new_cache = run(text, **feeds)

    projected = np.einsum("bse,khde->kbhsd", x, w)
    keys, values = seen = np.concatenate([cache, projected[1:]], 3)
    shares = softmax(np.einsum("bhsd,bhtd->bhst", projected[0], keys) / 2**0.5 + mask, -1)
    summed = x + 0.75 * np.einsum("bhst,bhtd->bshd", shares, values).reshape(x.shape) @ out
    expected = (summed - summed.mean(-1, keepdims=True)) / summed.std(-1, keepdims=True)
    np.testing.assert_allclose(y, expected)
    np.testing.assert_allclose(new_cache, seen)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("pd_op.array_read(%array, %zero)", "nothing was written at position 0"),
        ("pd_op.array_read(%array, %two)", "position 2 is out of range for an array of length 2"),
        ("pd_op.assert(%no, data = %data)", r"the model's own assertion failed on \[2\]"),
    ],
)
def test_faults_at_run_time_say_what_happened(op, message):
    text = """
        %zero = pd_op.full_int_array(value = [0])
        %one = pd_op.full_int_array(value = [1])
        %two = pd_op.full_int_array(value = [2])
        %no = pd_op.equal(%one, %two)
        %data = pd_builtin.combine(%two)
        %empty = pd_op.create_array()
        %array = pd_op.array_write_(%empty, %one, %one)
    """
    with pytest.raises(XpirError, match=message):
        run(text + op)
