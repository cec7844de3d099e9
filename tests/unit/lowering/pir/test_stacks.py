"""Paddle 3's backward pass through a loop and a branch. record_stacks.py saved it."""

import json
from pathlib import Path

import numpy as np
import pytest

import xpir
from xpir.dialects.analysis.unsupported import unsupported_ops

PATH = Path(__file__).with_name("stacks.json")


def function(x, count):
    h = x
    for _ in range(count):
        h = np.cos(h) * x
    return np.exp(np.sin(h)) if count > 2 else h * h


@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
def test_the_gradient_is_the_derivative(count, suffix, tmp_path):
    xpir.load(PATH).save(path := tmp_path / f"model{suffix}")
    y, gradient = xpir.Executor(xpir.load(path)).run({"x": [0.9], "count": [count]})
    exact = function(0.9 + 1e-20j, count)
    np.testing.assert_allclose([y[0], gradient[0]], [exact.real, exact.imag * 1e20])


def test_a_stack_that_nothing_fills_stays_opaque():
    text = PATH.read_text().replace("2.tuple_push", "2.another_push")
    assert "tuple_pop" in str(unsupported_ops(xpir.parse(text).module))


def test_the_stack_of_an_inner_loop_stays_opaque():
    document = json.loads(PATH.read_text())
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]
    backward = [op for op in ops if op["#"] == "1.while"][1]["regions"][0]["blocks"][0]["ops"]
    test = next(op for op in backward if op["#"] == "2.has_elements")
    backward.insert(0, test | {"O": [test["O"][0] | {"%": 999}]})
    assert "tuple_pop" in str(unsupported_ops(xpir.parse(json.dumps(document)).module))
