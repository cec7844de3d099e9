"""An op with a decomposition and nothing else runs, differentiates, shards and is saved."""

import json

import numpy as np
import pytest

import xpir
from xpir.dialects.core.op import OPS
from xpir.extension import F32, PdOp, attribute, decomposition, operand, result
from xpir.interp.registry import KERNELS

X = np.array([[-9.0, 0.5], [2.0, 40.0]], np.float32)
CAPPED = 3 * np.tanh(X / 3)


def define(name, function):
    class Op(PdOp):
        x = operand()
        limit = attribute(F32, 3.0)
        out = result()

        def infer(self, x):
            return x

    op_class = type(Op)("UsersOp", (Op,), {"name": name})
    decomposition(op_class)(function)
    return op_class


@pytest.fixture(autouse=True)
def forget_users_ops():
    yield
    for registry in (OPS, KERNELS):
        registry.pop("my.cap", None)


def program(function=lambda x, *, limit: (x / limit).tanh() * limit, dtype="f32"):
    define("my.cap", function)
    return xpir.parse(f"""
        %x = pd_op.data(name = "x", shape = [-1, 2], dtype = {dtype})
        %y = my.cap(%x)
        pd_op.fetch(%y, name = "y", col = 0)""")


def test_it_runs_and_is_counted_as_one_kernel():
    executor = xpir.Executor(program())
    for rows in (2, 1, 2):
        np.testing.assert_allclose(executor.run({"x": X[:rows]})[0], CAPPED[:rows], 1e-6)
    assert {name: dict(counts) for name, counts in executor.op_stats.items()} == {
        "my.cap": {"float32": 3}
    }


@pytest.mark.parametrize("passes", ["", "decompose"])
def test_it_rounds_once(passes):
    x = np.linspace(-4, 4, 200, dtype=np.float16).reshape(-1, 2)
    (y,) = xpir.Executor(program(dtype="f16").apply(passes)).run({"x": x})
    np.testing.assert_array_equal(y, (np.tanh(x.astype(np.float32) / 3) * 3).astype(np.float16))


def test_it_has_a_gradient():
    _, backward = xpir.Function(program()).vjp({"x": X})
    np.testing.assert_allclose(backward(np.ones_like(X))["x"], np.cosh(X / 3) ** -2, atol=1e-6)


def test_it_is_sharded_without_gathering_its_operand(tmp_path):
    (tmp_path / "plan.json").write_text(
        json.dumps({"mesh": {"dp": 2}, "tensors": {"x": ["dp", None]}})
    )
    text = str(program().apply(f'shard{{plan="{tmp_path / "plan.json"}"}}'))
    assert "pd_op.tanh" in text
    assert "all_gather" not in text.partition("pd_op.tanh")[0]


def test_keep_leaves_it():
    assert "my.cap" in str(program().apply("decompose{keep=my.cap}"))


def test_a_decomposition_of_the_wrong_type_is_named():
    with pytest.raises(xpir.XpirError, match=r"my.cap .*returns tensor<f32>, not tensor<\?x2xf32>"):
        program(lambda x: x.sum([])).apply("decompose")


def test_a_decomposition_that_uses_its_own_op_is_stopped():
    with pytest.raises(xpir.XpirError, match="leads back to it"):
        program(lambda x, *, op: x.ops.op(type(op), x)[0]).apply("decompose")
