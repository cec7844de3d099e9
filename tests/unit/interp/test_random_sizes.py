"""Random programs give numpy's results or errors on compiled kernels, at any size."""

import contextlib
import os
import random

import numpy as np
import pytest

import xpir

SEEDS = range(int(os.environ.get("XPIR_RANDOM_PROGRAMS", "6")))
CHANNELS = (3, 8, 20)


def random_program(seed):
    """Images of any batch, height and width flow through it. The builder refuses misfits."""
    pick, rng, b = random.Random(seed).choice, np.random.default_rng(seed), xpir.Builder()
    values = [b.input("x", [-1, pick(CHANNELS), -1, -1])]

    def weight(*shape):
        return b.constant(np.float32(rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))))

    def convolve(x):
        size, groups = pick([1, 3, 5]), pick([1, 1, 2, x.shape[1]])
        channels = x.shape[1] if groups > 1 else pick(CHANNELS)
        filter = weight(channels, max(1, x.shape[1] // groups), size, size)
        window = {"paddings": [pick([size // 2] * 3 + [0])] * 2, "strides": [1, pick([1, 1, 2])]}
        return b.conv2d(x, filter, groups=groups, **window)

    def attend(x):
        rows = b.transpose(x, perm=(0, 2, 3, 1))
        scores = b.softmax(b.matmul(rows @ weight(x.shape[1], x.shape[1]), rows, transpose_y=True))
        return b.transpose(scores @ rows, perm=(0, 3, 1, 2))

    def squeeze_and_excite(x):
        return x * b.sigmoid(b.pool2d(x, [1, 1], pooling_type="avg", adaptive=True))

    steps = [
        *(convolve, convolve, convolve, attend, squeeze_and_excite, b.tanh, b.hardswish),
        lambda x: pick([b.add, b.maximum])(x, pick(values)),
        lambda x: x + weight(x.shape[1], 1, 1),
        lambda x: b.mean(x, [pick([0, 2, 3])], keepdim=True) - x,
        lambda x: b.pool2d(x, [3, 2], paddings=[1, 0], pooling_type=pick(["max", "avg"])),
        lambda x: pick([b.nearest_interp, b.bilinear_interp])(x, scale=(1.0, 2.0)),
        lambda x: b.conv2d_transpose(x, weight(x.shape[1], 3, 2, 2), (), strides=[2, 2]),
        lambda x: b.transpose(x, perm=(0, 1, 3, 2)),
        lambda x: b.flip(x, axis=[pick([1, 3])]),
        lambda x: b.slice(x, [1], [99], axes=[pick([2, 3])]),
        lambda x: b.concat([x, b.relu(x)], 1),
    ]
    while len(values) < 10:
        with contextlib.suppress(xpir.XpirError):
            values.append(pick(steps)(pick(values[-2:])))
    for number, value in enumerate([values[-1], pick(values[1:])]):
        b.output(f"y{number}", value)
    return b.program(), values[0].shape[1]


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_kernels_follow_numpy_as_sizes_change(seed):
    (program, channels), rng = random_program(seed), np.random.default_rng(seed)
    reference, compiled = (xpir.Executor(program, kernels=k) for k in ("numpy", "compiled"))
    sizes = [(2, 9, 17), (1, 1, 1), (0, 4, 4), (2, 0, 3), (3, 2, 7), (1, 12, 1), (2, 9, 17)]
    for batch, height, width in rng.permutation(sizes):
        feeds = {"x": np.float32(rng.normal(size=(batch, channels, height, width)))}
        try:
            expected = reference.run(feeds)
        except xpir.XpirError:  # of two ops that fail, fusion may put the other first
            with pytest.raises(xpir.XpirError, match="check the inputs"):
                compiled.run(feeds)
            continue
        for got, want in zip(compiled.run(feeds), expected, strict=True):
            tolerance = 2e-5 * (1 + np.abs(want[np.isfinite(want)]).max(initial=0))
            np.testing.assert_allclose(got, want, 0, tolerance, strict=True)
