"""Compiled copies, joined into one call, against numpy's."""

import numpy as np
import pytest

from xpir.interp.native.batches import Batches
from xpir.interp.native.codegen import compiler


def drawn_view(draw, shape, dtype):
    """An array with guard elements on all sides, and a view into it with any strides."""
    order = draw.permutation(len(shape))
    whole = draw.integers(1, 100, [2 * shape[axis] + 2 for axis in order]).astype(dtype)
    steps = draw.choice([1, 1, 1, 2, -1], len(shape))
    index = [
        slice(1, 1 + shape[axis] * step, step) if step > 0 else slice(shape[axis], 0, -1)
        for axis, step in zip(order, steps, strict=True)
    ]
    return whole, lambda array: array[*index, ...].transpose(np.argsort(order))


@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
def test_copies_touch_just_what_numpy_does(dtype):
    batches, draw = Batches(None, compiler.Library(compiler.host()), True), np.random.default_rng(0)
    calls, checks = [], []
    for _ in range(200):
        shape = draw.choice([1, 2, 3, 19], draw.integers(0, 4)).tolist()
        to, view = drawn_view(draw, shape, dtype)
        held, source_view = drawn_view(
            draw, [n if draw.random() < 0.8 else 1 for n in shape], dtype
        )
        if call := batches.copy(view(to), source_view(held)):
            view(want := to.copy())[...] = source_view(held)
            calls.append(call)
            checks.append((to, want))
    (joined,) = batches.joined(calls)
    joined()
    assert len(checks) > 100
    for got, want in checks:
        np.testing.assert_array_equal(got, want)
