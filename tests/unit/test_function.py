import numpy as np
import pytest

import xpir

X = np.float32([[1, 2], [-3, 4], [5, 0.5]])
W = np.float32([[0.5, -1], [0.25, 0.125]])


def dense():
    b = xpir.Builder()
    b.output("y", b.tanh(b.input("x", [-1, 2]) @ b.parameter("w", W) * 0.5))
    return b.program()


def normalising():
    b = xpir.Builder()
    mean = b.parameter("mean", (2,), "zeros", trainable=False)
    variance = b.parameter("variance", (2,), "ones", trainable=False)
    b.output("y", b.batch_norm(b.input("x", [-1, 2]), mean, variance, momentum=0.5))
    return b.program()


def test_backward_takes_the_callers_gradients_and_keeps_only_what_it_needs():
    function = xpir.Function(dense())
    (y,), backward = function.vjp({"x": X})
    function.vjp({"x": -X[:1]})  # a later call must not disturb this one
    gradients = backward(X)
    inner = X * (1 - y**2) / 2
    np.testing.assert_allclose(gradients["x"], inner @ W.T, rtol=1e-5)
    np.testing.assert_allclose(gradients["w"], X.T @ inner, rtol=1e-5)
    assert backward.saved_bytes == X.nbytes + W.nbytes + y.nbytes
    with pytest.raises(xpir.XpirError, match="each of the 1 float outputs"):
        backward()


def test_test_mode_runs_the_forward_ops_alone_and_sees_new_parameters():
    function = xpir.Function(dense())
    function.parameters["w"] = 2 * W
    with xpir.collect_op_stats() as stats:
        (y,) = function({"x": X})
    np.testing.assert_allclose(y, np.tanh(X @ W), rtol=1e-5)
    assert not any(name.endswith("_grad") for name in stats)


def test_without_parameters_and_with_an_unused_input():
    b = xpir.Builder()
    x, _ = b.input("x", [3, 2]), b.input("unused", [1])
    left, right = b.split_with_num(x, 1, num=2)
    b.output("y", b.concat([left * right, right], 1))
    _, backward = xpir.Function(b.program()).vjp({"x": X, "unused": [7.0]})
    gradients = backward(np.ones_like(X))
    assert np.array_equal(gradients["x"], X[:, ::-1] + [0, 1])
    assert gradients["unused"].tolist() == [0]


def test_two_instances_share_no_state():
    program = normalising()
    first, second = xpir.Function(program), xpir.Function(program)
    first.vjp({"x": X})
    first({"x": X})
    np.testing.assert_allclose(first.parameters["mean"], 0.75 * X.mean(0), rtol=1e-6)
    assert not second.parameters["mean"].any()


def test_two_calls_in_a_program_share_no_state(tmp_path):
    b, callee = xpir.Builder(), normalising()
    x = b.input("x", [-1, 2])
    for name, feed in (("a", x), ("b", x * 2)):
        b.output(name, b.run_program(callee, {"x": feed})[0])
    b.program().save(tmp_path / "caller.mlir")
    executor = xpir.Executor(xpir.load(tmp_path))
    executor.run({"x": X})
    np.testing.assert_allclose(executor.parameters["program_0.mean"], X.mean(0) / 2, rtol=1e-6)
    np.testing.assert_allclose(executor.parameters["program_1.mean"], X.mean(0), rtol=1e-6)


@pytest.mark.parametrize("is_test", [False, True])
def test_gradients_flow_through_the_op_unless_it_is_in_test_mode(is_test, tmp_path):
    b = xpir.Builder()
    x = b.input("x", [-1, 2])
    b.output("loss", b.sum(b.run_program(dense(), {"x": x}, is_test)[0] + x, []))
    b.program().save(tmp_path / "caller.json")
    want = 1 + (0 if is_test else xpir.Function(dense()).vjp({"x": X})[1](np.ones_like(X))["x"])
    for program in (b.program(), xpir.load(tmp_path)):
        _, gradient = xpir.Executor(program.apply('append-backward{wrt="x"}')).run({"x": X})
        np.testing.assert_allclose(gradient, want, rtol=1e-5)
