"""Random valid programs keep their results through every exact pass and every format."""

import os
import random

import numpy as np
import pytest
from support import run_onnx

import xpir
from xpir.dialects.core.types import is_static

SEEDS = range(int(os.environ.get("XPIR_RANDOM_PROGRAMS", "12")))
EXACT_PASSES = (
    "canonicalize clean-casts cse dce fold-constants fold-shapes inline-programs remove-identities"
)
REORDERING_PASSES = "channels-last fold-into-conv simplify"
"""They may add in another order."""


class Generator:
    """Tries random ops on the values so far. The builder refuses those that do not fit."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.b = xpir.Builder()
        self.feeds = {"image": self.array(2, 4, 4, 4), "rows": self.array(2, 4)}
        batch = self.random.choice([2, -1])
        self.values = [self.b.input(n, [batch, *a.shape[1:]]) for n, a in self.feeds.items()]
        self.weights = 0

    def array(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype("float32")

    def weight(self, *shape, offset=0):
        self.weights += 1
        return self.b.parameter(f"w{self.weights}", self.array(*shape) + offset)

    def step(self):
        b, pick, weight = self.b, self.random.choice, self.weight
        x, y = pick(self.values[-3:]), pick(self.values)
        rank = len(x.shape)
        axis = self.random.randrange(-rank, rank)
        # Roundings magnify the last bit, so only values that no pass can change are rounded.
        exact = pick([*self.values[:2], weight(4)])
        return pick(
            [
                lambda: pick([b.relu, b.tanh, b.sigmoid, b.abs, b.assign])(x),
                lambda: pick([b.add, b.subtract, b.multiply, b.maximum])(x, y),
                lambda: b.tanh(x) + b.tanh(x),
                lambda: x + pick([weight(4), weight(4, 1, 1), weight(1), b.exp(weight(1, 4))]),
                lambda: x * pick([weight(1, 4, 1, 1), weight(4), 1.0, -0.5]),
                lambda: b.scale(x, pick([1.0, 2.0]), bias=pick([0.0, 1.0]), bias_after_scale=False),
                lambda: b.cast(b.cast(x, dtype=pick(["float32", "float64"])), dtype="float32"),
                lambda: b.cast(b.cast(exact, dtype=pick(["float16", "int32"])), dtype="float32"),
                lambda: b.where(b.less_than(exact, exact * exact), exact, exact * 2.0),
                lambda: b.transpose(x, perm=self.random.sample(range(rank), rank)),
                lambda: b.reshape(x, pick([[0] * rank, [-1, 4], [0, -1], [-1, 4, 2, 2]])),
                lambda: b.squeeze(b.unsqueeze(x, [axis]), [axis]),
                lambda: b.concat([x, pick([x, y])], axis),
                lambda: pick(b.split_with_num(x, axis, num=2)),
                lambda: b.slice(x, [pick([0, -1])], [3], axes=[axis % rank]),
                lambda: b.softmax(x, axis=axis),
                lambda: pick([b.max, b.mean])(x, [axis], keepdim=True),
                lambda: b.matmul(x, weight(4, 4), transpose_y=pick([False, True])),
                *[lambda: self.convolve(pick([x, self.values[0]]))] * 3,
                lambda: b.pool2d(x, [2, 2], pooling_type=pick(["max", "avg"])),
            ]
        )()

    def convolve(self, x):
        groups, size = self.random.choice([1, 2, 4]), self.random.choice([1, 3])
        filter = self.weight(4, 4 // groups, size, size) * 0.25
        x = self.b.conv2d(x, filter, groups=groups, paddings=[size // 2] * 2)
        if self.random.random() < 0.5:
            self.values.append(x)
        statistics = [self.weight(4, offset=offset) for offset in (0, 2, 0, 0)]
        return self.b.batch_norm(x, *statistics, is_test=True)

    def program(self):
        while len(self.values) < 16:
            try:
                value = self.step()
            except xpir.XpirError:
                continue
            # What else is dynamic might not fit when it runs.
            if all(map(is_static, value.shape[1:])) and min(value.shape[1:], default=1) > 0:
                self.values.append(value)
        for index, value in enumerate([self.values[-1], *self.random.sample(self.values, 3)]):
            self.b.output(f"y{index}", value)
        return self.b.program()


def runnable(seed):
    """A program, its feeds and its results. A dynamic batch may turn out not to fit."""
    for attempt in range(100):
        generator = Generator(100 * seed + attempt)
        program = generator.program()
        try:
            return program, generator.feeds, xpir.Executor(program).run(generator.feeds)
        except xpir.XpirError as error:
            if "check the inputs" not in str(error):
                raise
    raise AssertionError("no program fits its inputs")


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_and_formats_keep_the_results(tmp_path, seed):
    program, feeds, expected = runnable(seed)
    passes = f"{EXACT_PASSES} {REORDERING_PASSES}".split()
    variants = {name: program.apply(name) for name in passes}
    random.Random(seed).shuffle(passes)
    variants["all"] = program.apply(passes)
    for source in (program, variants["all"]):
        for suffix in ("mlir", "json", "pdmodel", "pbtxt"):
            source.save(path := tmp_path / f"{len(variants)}.{suffix}")
            variants[path.name] = xpir.load(path)
    for name, variant in variants.items():
        for ours, theirs in zip(xpir.Executor(variant).run(feeds), expected, strict=True):
            tolerance = 1e-5 * (1 + np.abs(theirs).max(initial=0))
            np.testing.assert_allclose(ours, theirs, 0, tolerance, err_msg=name, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_onnx_runtime_agrees(tmp_path, seed):
    program, feeds, expected = runnable(seed)
    exported = run_onnx(program, feeds, tmp_path, opset=13 + seed % 11)
    for ours, theirs in zip(exported, expected, strict=True):
        tolerance = 1e-5 * (1 + np.abs(theirs).max(initial=0))
        np.testing.assert_allclose(ours, theirs, 0, tolerance, strict=True)
