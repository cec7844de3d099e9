"""What ONNX Runtime and TensorRT need of an int8 file."""

from collections import Counter
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import xpir
from xpir.precision import output_error


def network():
    """A block of MobileNetV3, and a classifier."""
    b, rng = xpir.Builder(), np.random.default_rng(0)

    def weight(name, *shape):
        return b.parameter(name, rng.normal(0, 0.4, shape).astype("float32"))

    def conv(x, name, *shape, **fields):
        filter = weight(name, *shape)
        return b.conv2d(x, filter, **fields) + weight(f"{name}.bias", shape[0], 1, 1)

    x = b.hardswish(conv(b.input("x", [-1, 3, 24, 24]), "stem", 8, 3, 3, 3, paddings=(1, 1)))
    h = b.relu6(conv(x, "expand", 16, 8, 1, 1))
    h = b.hardswish(conv(h, "depthwise", 16, 1, 3, 3, groups=16, paddings=(1, 1)))
    h = x + conv(h, "project", 8, 16, 1, 1)
    b.output(
        "y", b.flatten(h, start_axis=1, stop_axis=3) @ weight("head", 4608, 5) + weight("bias", 5)
    )
    return b.program()


def samples(count, seed):
    rng = np.random.default_rng(seed)
    return [{"x": rng.uniform(-1, 1, (4, 3, 24, 24)).astype("float32")} for _ in range(count)]


@cache
def tuned(dtype="int8", budget=0.3):
    return xpir.tune(network(), samples(8, 0), dtype=dtype, budget=budget)


def session(program, folder, **settings):
    """With the counts of the operators that it runs."""
    program.save(folder / "m.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "fused.onnx"), 3
    for key, value in settings.items():
        options.add_session_config_entry(f"session.{key}", value)
    made = onnxruntime.InferenceSession(folder / "m.onnx", options)
    return made, Counter(node.op_type for node in onnx.load(folder / "fused.onnx").graph.node)


def stored(folder):
    graph = onnx.load(folder / "m.onnx").graph
    return graph, {each.name: numpy_helper.to_array(each) for each in graph.initializer}


def test_every_layer_becomes_an_integer_kernel(tmp_path):
    _, counts = session(tuned().program, tmp_path)
    assert (counts["QLinearConv"], counts["QGemm"]) == (4, 1)


@pytest.mark.parametrize("is_disabled", "01")
@pytest.mark.parametrize("source", ["tuned", "m.pdmodel"])
def test_onnx_runtime_gives_the_same_bits_with_them_and_without(is_disabled, source, tmp_path):
    program = exported = tuned().program
    if source != "tuned":
        program.save(tmp_path / source)
        exported = xpir.load(tmp_path / source)
    theirs, _ = session(exported, tmp_path, disable_quant_qdq=is_disabled)
    ours = xpir.Executor(program, kernels="numpy")
    for feeds in samples(16, 1):
        np.testing.assert_array_equal(theirs.run(None, feeds), ours.run(feeds))


def test_results_stay_in_float32_where_the_budget_needs_it(tmp_path):
    budget = 0.55 * tuned().bound
    result = tuned(budget=budget)
    made, counts = session(result.program, tmp_path)
    assert result.meets_budget and counts["QLinearConv"] < 4
    exact = xpir.Executor(network(), kernels="numpy")
    assert np.mean([output_error(made.run(None, x), exact.run(x)) for x in samples(8, 1)]) < budget


def test_the_symmetric_form_is_signed_and_has_no_zero_point(tmp_path):
    """TensorRT takes nothing else."""
    session(tuned("symmetric_int8").program, tmp_path)
    graph, arrays = stored(tmp_path)
    zeros = [arrays[node.input[2]] for node in graph.node if node.op_type.endswith("izeLinear")]
    assert len(zeros) == 3 * 5
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)


@pytest.mark.parametrize(
    ("row", "groups", "dtype"),
    [
        ([127, 1, -127, -1], 1, "int8"),
        ([127, -127, 0, 127], 1, "int8"),
        ([127, 2, 0, 0], 1, "uint8"),
        ([0, 0, -64, -65], 1, "uint8"),
        ([127], 16, "int8"),
    ],
)
def test_weights_are_signed_unless_x86_would_saturate(row, groups, dtype, tmp_path):
    b, channels = xpir.Builder(), len(row) * groups
    levels = np.broadcast_to(np.array(row, "int8")[:, None, None], (16, len(row), 3, 3))

    def rounded(x, largest):
        scale = b.constant([largest])
        return b.dequantize_linear(b.quantize_linear(x, scale, quant_axis=-1), scale, quant_axis=-1)

    weight = b.dequantize_linear(b.parameter("w", levels.copy()), b.constant([127.0] * 16))
    x = rounded(b.input("x", [1, channels, 3, 3]), 127.0)
    b.output("y", rounded(b.conv2d(x, weight, groups=groups), 127.0 * 2048))
    made, counts = session(b.program(), tmp_path)
    assert counts["QLinearConv"] == 1
    assert [a.dtype for a in stored(tmp_path)[1].values() if a.ndim == 4] == [dtype]
    feeds = {"x": np.full((1, channels, 3, 3), 127, "float32")}
    np.testing.assert_array_equal(made.run(None, feeds), xpir.Executor(b.program()).run(feeds))


@pytest.mark.parametrize("suffix", [".json", ".pdmodel"])
def test_paddles_files_have_only_quantizers_of_8_bits(suffix, tmp_path):
    tuned().program.save(tmp_path / f"m{suffix}")
    ops = list(xpir.load(tmp_path / f"m{suffix}").module.walk())
    assert {op.qmax for op in ops if op.name == "pd_op.quantize_linear"} == {127}
