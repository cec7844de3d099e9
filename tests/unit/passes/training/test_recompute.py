import tracemalloc

import numpy as np
import pytest
from networks import batch, encoder, mlp

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core import discardable

TRAIN = "append-backward,append-optimizer{kind=momentum lr=0.1}"
AMP = "amp{level=O1 loss_scale=64}"


def trained(program, feeds):
    executor = xpir.Executor(program, seed=3)
    losses = [executor.run(feeds) for _ in range(3)]
    return executor, (losses, executor.parameters)


@pytest.mark.parametrize(
    ("plain", "recomputing"),
    [
        ("", "recompute"),
        ("", "recompute,recompute,cse,canonicalize"),
        (AMP, f"{AMP},recompute"),
        (AMP, f"recompute,{AMP}"),
        ("amp{level=O2 dtype=bfloat16}", "recompute,amp{level=O2 dtype=bfloat16},cse"),
    ],
)
def test_training_is_the_same_to_the_bit_with_dropout(plain, recomputing):
    program, feeds = encoder(layers=2, dropout=0.3)
    before, expected = trained(program.apply(TRAIN, plain), feeds)
    after, got = trained(program.apply(TRAIN, recomputing), feeds)
    np.testing.assert_equal(got, expected)
    assert after.op_stats["pd_op.dropout"] == before.op_stats["pd_op.dropout"]
    for name in ("pd_op.softmax", "pd_op.gelu"):
        assert after.op_stats[name] == {k: 2 * n for k, n in before.op_stats[name].items()}


def frozen_norms():
    b, rng = xpir.Builder(), np.random.default_rng(0)
    h = b.input("x", [2, 3, 5, 5])
    for layer in range(2):
        with b.recompute():
            h = b.conv2d(h, b.parameter(f"filter{layer}", (6, h.shape[1], 1, 1)))
            state = [
                b.parameter(f"{name}{layer}", rng.uniform(0.5, 2, 6).astype("f"), trainable=False)
                for name in "mvsb"
            ]
            h = b.tanh(b.batch_norm(h, *state, is_test=True))
    b.output("loss", b.mean(h, []))
    return b.program(), {"x": rng.standard_normal((2, 3, 5, 5), "float32")}


@pytest.mark.parametrize("network", [lambda: encoder(2, tokens=270, width=44), frozen_norms])
def test_compiled_training_is_the_same_to_the_bit(network, monkeypatch):
    """Without their gradients' claims on them, the first ops of a region could fuse further."""
    monkeypatch.setenv("XPIR_KERNELS", "compiled")
    program, feeds = network()
    expected, got = (trained(program.apply(TRAIN, each), feeds)[1] for each in ("", "recompute"))
    np.testing.assert_equal(got, expected)


def test_running_statistics_are_updated_once(tmp_path):
    program = mlp()
    for op in program.module.ops:
        if not isinstance(op, pd_op.MeanOp | pd_op.FetchOp):
            discardable.mark_recompute(op, "all")
    program.apply(TRAIN, "recompute").save(tmp_path / "model.json")
    executor, got = trained(xpir.load(tmp_path / "model.json").apply("cse"), batch(0))
    np.testing.assert_equal(got, trained(program.apply(TRAIN), batch(0))[1])
    assert executor.op_stats["pd_op.batch_norm"] == {"float32": 6}


@pytest.mark.parametrize(("kernels", "share"), [("numpy", 0.2), ("compiled", 0.5)])
def test_peak_memory_falls_on_a_deep_encoder(kernels, share):
    """At this size, setting up compiled kernels takes as much memory as a layer does."""
    program, feeds = encoder(layers=12, tokens=256, width=16)

    def peak(pipeline):
        training = program.apply(TRAIN, pipeline)
        xpir.Executor(training, kernels=kernels).run(feeds)  # so that compiling does not count
        executor = xpir.Executor(training, kernels=kernels)
        tracemalloc.start()
        try:
            executor.run(feeds)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak("recompute") < share * peak("")


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("recompute", "no backward pass; put append-backward"),
        ("append-backward,recompute", "no op of the forward pass is marked"),
        ("append-backward,recompute{scope=layer}", "no name scope matches 'layer'"),
    ],
)
def test_mistakes_are_named(pipeline, message):
    with pytest.raises(xpir.XpirError, match=message):
        mlp().apply(pipeline)
