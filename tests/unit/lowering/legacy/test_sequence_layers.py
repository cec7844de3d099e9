"""Paddle 1's recurrences and text-matching layers, and its gradient ops on sequences."""

import numpy as np
import pytest
from lod_programs import FEEDS, ROWS, op, pool, program, run, saved
from numpy.testing import assert_allclose
from scipy.signal import correlate2d
from scipy.special import expit, softmax
from transformer_cases import f

from xpir.formats.program_desc import LegacyOp

approx = pytest.approx


def dense(*ops, feeds):
    """Runs the ops on inputs of these shapes."""
    shapes = {name: (-1, *x.shape[1:]) for name, x in feeds.items() if "." not in name}
    shapes |= {name: feeds[name].shape for name in shapes if name.startswith("w")}
    return np.array(run(program(*ops, levels=0, **shapes), feeds))


def test_the_gradient_ops_of_sequences():
    ops = [
        op("sequence_conv", "a", X="x", Filter="w", contextLength=2),
        op("sequence_pool", "b", X="a", pooltype="MAX"),
        op("assign", "b@GRAD", X="b"),
        op("sequence_pool_grad", "a@GRAD", "X@GRAD", X="a", **{"Out@GRAD": "b@GRAD"}),
        op("sequence_conv_grad", "out", "Filter@GRAD", X="x", Filter="w", **{"Out@GRAD": "a@GRAD"}),
    ]
    # The largest windows are [4, 2] and [5, 0].
    gradient = dense(*ops, feeds=FEEDS | {"w": np.float32([[10], [1]])})
    assert gradient.tolist() == [42 * 4 + 50 * 5, 42 * 2]


def static_rnn(reverse, *more):
    """Each step doubles the state and adds its row."""
    slots = {"inputs": ["x"], "initial_states": ["h0"], "parameters": []}
    settings = {"ex_states": ["before"], "states": ["h"], "sub_block": 1, "reverse": reverse}
    body = [
        op("scale", "twice", X="before", scale=2.0),
        op("elementwise_add", "h", X="twice", Y="x"),
        op("rnn_memory_helper", "steps", X="h"),
    ]
    ops = [LegacyOp("recurrent", slots, {"outputs": ["steps"]}, settings)]
    if more:
        given = slots | {"outputs": ["steps"], "outputs@GRAD": ["x"]}
        ops.append(LegacyOp("recurrent_grad", given, {more[0]: ["out"]}, settings))
    else:
        ops.append(op("assign", "out", X="steps"))
    return program(*ops, body=body, levels=0, h0=(1,))


STEPS = {"x": ROWS[:3], "h0": np.float32([1])}


def test_static_rnn_runs_either_way():
    assert run(static_rnn(False), STEPS) == [3, 10, 22]
    assert run(static_rnn(True), STEPS) == [25, 12, 4]


def test_the_gradient_op_of_static_rnn():
    assert run(static_rnn(False, "inputs@GRAD"), STEPS) == [1 + 2 * 4 + 4 * 2, 4 + 2 * 2, 2]
    assert run(static_rnn(False, "initial_states@GRAD"), STEPS) == [2 * 17]


def test_no_variable_is_named_as_a_stacked_array_plus_an_index(tmp_path):
    block = saved(static_rnn(False), tmp_path / "model.pdmodel")
    (array,) = next(op for op in block.ops if op.type == "tensor_array_to_tensor").inputs["X"]
    assert not array[-1].isdigit()


def test_dynamic_rnn_gives_each_sequence_its_own_state_and_static_input():
    table = {"RankTable": "table"}
    before = [
        op("lod_rank_table", "table", X="x"),
        op("max_sequence_len", "count", **table),
        op("lod_tensor_to_array", "x_array", X="x", **table),
        op("sequence_pool", "last", X="x", pooltype="LAST"),
        op("reorder_lod_tensor_by_rank", "h", X="last", **table),
        op("reorder_lod_tensor_by_rank", "whole", X="x", **table),
        op("fill_constant", "i", shape=(1,), value=0.0, dtype=3),
        op("less_than", "goes_on", X="i", Y="count"),
    ]
    body = [
        op("read_from_array", "row", X="x_array", I="i"),
        op("shrink_rnn_memory", "state", X="h", I="i", **table),
        op("shrink_rnn_memory", "static", X="whole", I="i", **table),
        op("sequence_pool", "total", X="static", pooltype="SUM"),
        op("elementwise_add", "h", X="state", Y="row"),
        op("elementwise_mul", "product", X="h", Y="total"),
        op("write_to_array", "out_array", X="product", I="i"),
        op("increment", "i", X="i", step=1.0),
        op("less_than", "goes_on", X="i", Y="count"),
    ]
    loop = op("while", Condition="goes_on", sub_block=1)
    rows = op("array_to_lod_tensor", "a", X="out_array", **table)
    rnn = program(*before, loop, rows, op("sequence_reverse", "out", "Y", X="a"), body=body)
    feeds = {"x": ROWS, "x.lod0": np.int64([0, 2, 2, 5])}
    assert run(rnn, feeds) == [9 * 5, 5 * 5, 15 * 10, 10 * 10, 7 * 10]


PAIRS = {"x": f(5, 2), "x.lod0": np.int64([0, 3, 5]), "y": f(5, 2), "y.lod0": np.int64([0, 1, 5])}
PAIRS["w"] = f(2, 2, 2)
MATCH = op("match_matrix_tensor", "maps", X="x", Y="y", W="w")
MAPS = [
    np.einsum("id,dce,je->cij", PAIRS["x"][rows], PAIRS["w"], PAIRS["y"][columns])
    for rows, columns in ((slice(3), slice(1)), (slice(3, 5), slice(1, 5)))
]


def test_match_matrix_tensor_gives_a_sequence_of_numbers_for_each_pair():
    assert dense(MATCH, pool("maps"), feeds=PAIRS) == approx([x.sum() for x in MAPS], abs=1e-5)


def test_var_conv_2d_pads_each_map_by_itself():
    conv, w = op("var_conv_2d", "out", X="maps", ROW="x", COLUMN="y", W="w2"), f(2, 2, 3)
    conv.attributes |= {"InputChannel": 2, "KernelH": 2, "KernelW": 3, "StrideW": 2}
    padded = (np.pad(x, [(0, 0), (1, 0), (1, 1)]) for x in MAPS)
    sums = [sum(correlate2d(x[c], w[c], "valid") for c in range(2))[:, ::2].ravel() for x in padded]
    out = dense(MATCH, conv, feeds=PAIRS | {"w2": w.reshape(1, 12)})
    assert_allclose(out, np.concatenate(sums), atol=1e-5)


def test_topk_pooling_divides_by_k_even_where_a_line_is_shorter():
    slots = {"X": "maps", "ROW": "x", "COLUMN": "y"}
    pooling = op("sequence_topk_avg_pooling", "out", **slots, channel_num=2, topks=(1, 3))
    lines = [-np.sort(-x.swapaxes(0, 1)) for x in MAPS]
    means = [np.stack([x[..., 0], x[..., :3].sum(2) / 3], 2).ravel() for x in lines]
    assert_allclose(dense(MATCH, pooling, feeds=PAIRS), np.concatenate(means), atol=1e-5)


def test_attention_lstm():
    weights = {"w0": f(2, 1), "w1": f(2, 1), "w2": f(1, 1) ** 2, "w3": f(2, 4), "w4": f(1, 4)}
    slots = ["C0", "AttentionWeight", "AttentionScalar", "LSTMWeight", "LSTMBias"]
    lstm = op("attention_lstm", "out", "Hidden", X="x", **dict(zip(slots, weights, strict=True)))
    c0, score, factor, weight, bias = weights.values()
    expected = []
    for rows, memory in zip((ROWS[:3, 0], ROWS[3:, 0]), c0[:, 0], strict=True):
        hidden = 0
        for _ in rows:
            mean = softmax(np.maximum(rows * score[0] + memory * score[1], 0) * factor[0]) @ rows
            forget, write, output, candidate = [hidden, mean] @ weight + bias[0]
            memory = expit(forget) * memory + expit(write) * np.tanh(candidate)
            expected.append(hidden := expit(output) * np.tanh(memory))
    assert_allclose(dense(lstm, feeds=FEEDS | weights), expected, atol=1e-5)


IDS = op("cast", "ids", X="x", in_dtype=5, out_dtype=3)


def test_fused_embeddings():
    feeds = FEEDS | {"w": f(6, 4), "w2": f(1, 4), "w3": f(1, 7)}
    pooling = op("fused_embedding_seq_pool", "out", W="w", Ids="ids", padding_idx=4)
    sums = [feeds["w"][[1, 2]].sum(0), feeds["w"][[3, 5]].sum(0)]
    assert_allclose(dense(IDS, pooling, feeds=feeds), np.ravel(sums), atol=1e-6)
    slots = {"Ids": "ids", "Embeddings": "w", "WeightH": "w2", "Bias": "w3"}
    fused = dense(IDS, op("fused_embedding_fc_lstm", "out", "Hidden", **slots), feeds=feeds)
    gates = op("lookup_table", "gates", W="w", Ids="ids")
    lstm = op("lstm", "out", "Hidden", Input="gates", Weight="w2", Bias="w3")
    feeds["w3"][:, :4] = 0
    assert_allclose(fused, dense(IDS, gates, lstm, feeds=feeds), atol=1e-6)


def test_fusions_that_expand_or_pool():
    fc = op("fusion_seqexpand_concat_fc", "out", X="x y", FCWeight="w", fc_activation="relu")
    feeds = FEEDS | {"y": np.float32([[2], [1]]), "w": np.float32([[1], [-1]])}
    assert dense(fc, feeds=feeds).tolist() == [0, 2, 0, 2, 4]
    pools = op("fusion_seqpool_cvm_concat", "out", X="x", CVM="x")
    out = dense(pools, feeds={"x": np.float32([[1, 3, 5], [2, 4, 6]]), "x.lod0": np.int64([0, 2])})
    assert out == approx([np.log(4), np.log(8 / 4), 11])
