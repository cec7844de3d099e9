"""Random networks on images, and a check that compiled kernels run them as numpy's do."""

import contextlib
import itertools
import random

import numpy as np
import pytest

import xpir
from xpir.dialects.analysis.queries import inputs
from xpir.tools.arrays import random_feeds

CHANNELS = (3, 8, 20)


def random_network(seed):
    """Images of any batch, height and width flow through it. The builder refuses misfits."""
    pick, rng, b = random.Random(seed).choice, np.random.default_rng(seed), xpir.Builder()
    numbers = itertools.count()
    values = [b.input("x", [-1, pick(CHANNELS), -1, -1])]

    def weight(*shape):
        values = np.float32(rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])))
        return b.parameter(f"w{next(numbers)}", values)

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
    return b.program()


def assert_kernels_agree(program, sizes, error=None):
    """Each size is a batch, a height and a width. Both paths give results, or both an error."""
    reference, compiled = (xpir.Executor(program, kernels=k) for k in ("numpy", "compiled"))
    for seed, (batch, height, width) in enumerate(sizes):
        shapes = {
            name: (batch, op.usual_shape[1], height, width)
            for name, op in inputs(program.module).items()
            if len(op.usual_shape) == 4 and op.usual_shape[1] in CHANNELS
        }
        feeds = {name: x * 4 - 2 for name, x in random_feeds(program, shapes, 2, seed).items()}
        try:
            expected = reference.run(feeds)
        except xpir.XpirError as fault:
            if isinstance(fault.__cause__, MemoryError):  # fused attention needs less
                continue
            # Of two ops that fail, fusion may put the other first.
            with pytest.raises(xpir.XpirError, match=error):
                compiled.run(feeds)
            continue
        for got, want in zip(compiled.run(feeds), expected, strict=True):
            tolerance = 2e-5 * (1 + np.abs(want[np.isfinite(want)]).max(initial=0))
            np.testing.assert_allclose(got, want, 0, tolerance, strict=True)
