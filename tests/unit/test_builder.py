import threading

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core import discardable
from xpir.dialects.core.locations import Location


def ops(builder, op_class):
    return [op for op in builder.program().module.ops if isinstance(op, op_class)]


def test_types_are_inferred_and_operators_compute():
    b = xpir.Builder()
    x = b.input("x", [-1, 2])
    y = (1 - x @ b.parameter("w", np.float32([[1, 2], [3, 4]])) * 2) / 4 + x
    left, right = b.split_with_num(y, 1, num=2)
    assert (y.shape, left.shape, y.dtype) == ((-1, 2), (-1, 1), "float32")
    b.output("y", b.concat([right, -left], 1))
    assert xpir.Executor(b.program()).run({"x": [[1, 0]]})[0].tolist() == [[-0.75, -0.75]]


def test_initializers_follow_the_seed():
    def weights(seed):
        b = xpir.Builder(seed)
        b.parameter("filter", (64, 8, 5, 5), "kaiming")
        return b.program().parameters["filter"]

    assert np.array_equal(weights(1), weights(1))
    assert not np.array_equal(weights(1), weights(2))
    assert weights(1).std() == pytest.approx(0.1, rel=0.03)


def test_at_od_only_allowed_ops_run_low():
    b = xpir.Builder()
    x, half = b.input("x", [1, 1, 4, 4]), b.input("half", [1, 2, 2, 2], "float16")
    with b.auto_cast(level="OD"):
        conv = b.conv2d(x, b.parameter("filter", (2, 1, 3, 3)))
        added = conv + half
        linear = b.linear(added, 3)
    assert [value.dtype for value in (conv, added, linear)] == ["float16", "float32", "float32"]
    b.output("y", linear)
    executor = xpir.Executor(b.program())
    executor.run({"x": np.ones(x.shape, "float32"), "half": np.ones(half.shape, "float16")})
    assert executor.op_stats["pd_op.matmul"] == {"float16": 1}
    assert executor.op_stats["pd_op.add"] == {"float32": 2}


@pytest.mark.parametrize("level", ["OD", "O1", "O2"])
def test_the_block_computes_what_the_pass_does(level):
    def network(level):
        b = xpir.Builder()
        x = b.input("x", [3, 4])
        with b.auto_cast(level=level):
            h = b.layer_norm(b.relu(b.linear(x, 8)), b.parameter("gain", (8,), "normal"))
            y = b.softmax(b.linear(h, 5))
        b.output("y", b.cast(y, dtype="float32"))
        return b.program()

    feeds = {"x": np.random.default_rng(0).random((3, 4), "float32")}
    built, passed = network(level), network("O0").apply(f"auto-cast{{level={level}}}")
    assert np.array_equal(xpir.Executor(built).run(feeds), xpir.Executor(passed).run(feeds))


def test_blocks_nest_and_the_innermost_wins():
    b = xpir.Builder()
    x = b.input("x", [2, 2])
    with b.auto_cast(dtype="bfloat16", allow=["exp"]), b.name_scope("outer"):
        assert b.exp(x).dtype == "bfloat16"
        with b.auto_cast(block=["exp"]):
            assert b.exp(x).dtype == "float32"
        with b.auto_cast(enable=False), b.name_scope("inner"):
            assert (x @ x).dtype == "float32"
            with b.auto_cast():
                assert (x @ x).dtype == "bfloat16"
    assert (x @ x).dtype == "float32"
    disabled = ops(b, pd_op.MatmulOp)[0]
    assert not discardable.amp_enabled(disabled)
    origin = Location.of(disabled.location)
    assert (origin.scope, origin.file) == ("/outer/inner/", __file__)


def test_a_block_holds_for_its_own_thread():
    b, seen = xpir.Builder(), []
    x = b.input("x", [2, 2])
    with b.auto_cast():
        other = threading.Thread(target=lambda: seen.append((x @ x).dtype))
        other.start()
        other.join()
        seen.append((x @ x).dtype)
    assert seen == ["float32", "float16"]


def test_recompute_blocks_mark_their_ops():
    b = xpir.Builder()
    x = b.input("x", [2])
    for _ in range(2):
        with b.recompute():
            x = b.exp(x)
            with b.exclude_from_recompute():
                x = b.relu(x)
    assert len({discardable.recompute_region(op) for op in ops(b, pd_op.ExpOp)} - {None}) == 2
    assert all(discardable.EXCLUDE_FROM_RECOMPUTE in op.attributes for op in ops(b, pd_op.ReluOp))
    assert not any(
        discardable.EXCLUDE_FROM_RECOMPUTE in op.attributes for op in ops(b, pd_op.ExpOp)
    )


def test_a_mistake_names_the_line_and_leaves_the_builder_usable():
    b = xpir.Builder()
    x = b.input("x", [2, 3])
    with pytest.raises(xpir.XpirError, match=r"test_builder\.py:\d+\): the contracted sizes"):
        x @ x
    with pytest.raises(AttributeError, match="did you mean 'relu'"):
        b.reluu(x)
    with pytest.raises(xpir.XpirError, match="another builder"):
        xpir.Builder().relu(x)
    assert ops(b, pd_op.MatmulOp) == []


def test_a_number_may_stand_on_either_side_of_an_operator():
    b = xpir.Builder()
    x = b.input("x", [2])
    b.output("y", 8 / x + x**2 - x**x)
    assert xpir.Executor(b.program()).run({"x": [1.0, 4.0]})[0].tolist() == [8, -238]


@pytest.mark.parametrize("use", [lambda n: n * 0.5, lambda n: 0.5 - n, lambda n: n / 2.5])
def test_a_fraction_beside_integers_is_not_truncated(use):
    with pytest.raises(xpir.XpirError, match="cast it to a float type"):
        use(xpir.Builder().input("n", [2], "int64"))


def test_an_operand_that_is_no_tensor_is_named():
    b = xpir.Builder()
    x = b.input("x", [2, 4])
    with pytest.raises(xpir.XpirError, match=r"fetch: 'x' takes a tensor .* not a list"):
        b.output("y", b.split_with_num(x, 1, num=2))
    with pytest.raises(xpir.XpirError, match=r"takes a tensor .* not a str"):
        b.concat([x, "y"], 0)
