"""A chain gives the bits and the errors of its kernels, called one by one."""

import os
import re

import numpy as np
import pytest
from random_networks import random_network

import xpir
from xpir.dialects.analysis.queries import inputs
from xpir.interp.native import chains, launch
from xpir.interp.replay import segments


@pytest.fixture
def ran(monkeypatch):
    """For each run of a chain, its length, or 0 if it has left the work to its steps."""
    lengths, run = [], chains.Chain.run

    def watched(chain, slots):
        lengths.append(run(chain, slots) * len(chain.steps))
        return lengths[-1] > 0

    monkeypatch.setattr(chains.Chain, "run", watched)
    monkeypatch.setattr(segments.Segment, "replay", lambda *_: False)
    monkeypatch.setattr(segments, "_RECORDED_AT", 2)
    for module in (chains, launch):
        monkeypatch.setattr(module, "WORTH_SHARING", 0)
    return lengths


def assert_same(program, stream, threads=1):
    single, chained = (xpir.Executor(program, kernels="compiled", threads=n) for n in (1, threads))
    single._plan._main.shortcut, results = None, []
    for feeds in stream:
        try:
            want = single.run(feeds)
        except xpir.XpirError as error:
            with pytest.raises(xpir.XpirError, match=re.escape(str(error))):
                chained.run(feeds)
            continue
        results += zip(chained.run(feeds), want, strict=True)
    for got, want in results:  # at the end, since no later run may change a result
        np.testing.assert_array_equal(got, want, strict=True)
    assert chained.op_stats == single.op_stats


def noise(*shape):
    return np.float32(np.random.default_rng(shape).normal(size=shape))


def mobile_block():
    b = xpir.Builder()
    x, skip = (b.input(name, [-1, 8, -1, -1]) for name in ("x", "skip"))

    def convolve(x, *shape, **window):
        return b.conv2d(x, b.parameter(f"w{shape}", noise(*shape) / 4), **window)

    wide = b.hardswish(convolve(x, 24, 8, 1, 1))
    wide = b.relu(convolve(wide, 24, 1, 3, 3, groups=24, paddings=[1, 1]))
    mean = b.pool2d(wide, [1, 1], pooling_type="avg", adaptive=True)
    gate = b.sigmoid(convolve(b.relu(convolve(mean, 3, 24, 1, 1)), 24, 3, 1, 1))
    b.output("gate", gate)
    y = convolve(gate * wide, 8, 24, 1, 1) + skip
    b.output("y", b.pool2d(y, [3, 3], strides=[1, 1], pooling_type="max"))
    return b.program()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("passes", ["cse", "auto-cast{level=O2}"])
def test_a_block_is_one_call_at_every_size(ran, threads, passes):
    shapes = [(2, 8, 5, 7), (1, 8, 3, 3), (3, 8, 9, 40), (1, 8, 4, 3), (5, 8, 20, 21)]
    stream = [{"x": noise(*shape), "skip": noise(*shape) / 2} for shape in shapes]
    assert_same(mobile_block().apply(passes), stream, threads)
    assert all(ran) and sum(ran) >= 8 * (len(shapes) - 1)


@pytest.mark.parametrize(
    ("x", "skip"),
    [
        ((2, 8, 5, 7), (1, 8, 1, 7)),  # broadcast
        ((1, 8, 5, 7), (4, 8, 5, 7)),
        ((2, 8, 5, 7), (2, 8, 5, 6)),  # an error
        ((2, 8, 1, 7), (2, 8, 1, 7)),  # too low for the window
        ((0, 8, 5, 7), (0, 8, 5, 7)),
    ],
)
def test_operands_that_do_not_fit_go_step_by_step(ran, x, skip):
    usual = {"x": noise(2, 8, 5, 7), "skip": noise(2, 8, 5, 7)}
    assert_same(mobile_block(), [usual, usual, {"x": noise(*x), "skip": noise(*skip)}, usual])
    assert ran == [8, 0, 8]


@pytest.mark.parametrize("seed", range(100, 100 + int(os.environ.get("XPIR_RANDOM_PROGRAMS", 8))))
def test_random_networks(ran, seed):
    program = random_network(seed)
    channels = inputs(program.module)["x"].usual_shape[1]
    sizes = [(2, 9, 17), (1, 1, 1), (3, 2, 7), (0, 4, 4), (1, 12, 1), (2, 11, 13), (1, 6, 6)]
    assert_same(program, [{"x": noise(n, channels, *size)} for n, *size in sizes], 1 + seed % 2)
