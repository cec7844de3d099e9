"""The short cuts that an epilogue takes."""

import ml_dtypes
import numpy as np
import pytest

import xpir
from xpir.interp.native.codegen.compiler import Library

LOW = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def both(b, feeds):
    return [xpir.Executor(b.program(), kernels=k).run(feeds)[0] for k in ("compiled", "numpy")]


@pytest.fixture
def nests(monkeypatch):
    loaded, load = [], Library.load

    def noting(library, description, *others):
        loaded.append(description)
        return load(library, description, *others)

    monkeypatch.setattr(Library, "load", noting)
    return loaded


@pytest.mark.parametrize("dtype", LOW)
@pytest.mark.parametrize(
    ("formula", "roundings"),
    [
        (lambda b, x: b.hardswish(x), 1),
        (lambda b, x: b.clip(x, -2.0, 6.0), 0),
        (lambda b, x: b.clip(x, -2.0, 0.1), 1),
        (lambda b, x: b.scale(x, -1.0), 0),
        (lambda b, x: b.scale(x, 1.0, bias=0.1), 1),
        (lambda b, x: b.scale(x, 0.5), 1),
    ],
)
def test_every_low_value_gets_numpys_bits(dtype, formula, roundings, nests):
    b = xpir.Builder()
    b.output("y", b.cast(formula(b, b.input("x", [256, 256], dtype)), dtype="float32"))
    every = np.arange(1 << 16, dtype=np.uint16).view(LOW[dtype]).reshape(256, 256)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(*both(b, {"x": every}))
    assert "".join(nests).count(f"round_to='{dtype}'") == roundings


def layer(finish):
    b, rng = xpir.Builder(), np.random.default_rng(0)

    def weight(name, *shape):
        return b.parameter(name, rng.uniform(0.5, 2, shape).astype("float32"))

    b.output("y", finish(b, b.conv2d(b.input("x", [2, 4, 3, 5]), weight("w", 6, 4, 1, 1)), weight))
    return both(b, {"x": rng.normal(0, 1, (2, 4, 3, 5)).astype("float32")})


def test_a_run_of_scales_and_shifts_is_one_stage(nests):
    def finish(b, h, weight):
        h = b.batch_norm(
            h + weight("bias", 6, 1, 1), *(weight(f"n{n}", 6) for n in range(4)), is_test=True
        )
        h = weight("gain", 1) * (weight("top", 1, 6, 1, 1) - h) - weight("shift", 1)
        return b.scale(b.scale(h, 3.0, bias=0.5, bias_after_scale=False), 0.25, bias=2.0)

    np.testing.assert_allclose(*layer(finish), rtol=1e-5, atol=1e-5)
    assert "".join(nests).count("Stage(") == 1


@pytest.mark.parametrize(
    "finish",
    [
        lambda b, h, weight: (shared := h * weight("a", 1)) + weight("b", 1) + b.relu(shared),
        lambda b, h, weight: h * weight("a", 3, 5) + weight("b", 6, 1, 1),
        lambda b, h, weight: b.scale(b.scale(b.scale(h, 1e-30), 1e30), 1e30),
        lambda b, h, weight: b.scale(b.scale(b.abs(b.scale(h, 1e30)), 1e-30), 1e-30),
        lambda b, h, weight: b.scale(b.scale(h, 1.0, bias=-np.inf), 2.0),
    ],
)
def test_what_cannot_join_a_run_keeps_its_value(finish):
    got, want = layer(finish)
    np.testing.assert_allclose(got, want, rtol=1e-3)
