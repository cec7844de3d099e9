import json
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest

import xpir
from xpir import XpirError, XpirWarning
from xpir.passes.quantize.encodings import ENCODINGS
from xpir.precision import output_error
from xpir.precision.judge import Judge
from xpir.precision.quantization.channelwise import Channelwise
from xpir.precision.quantization.scheme import EightBits, prepared
from xpir.precision.quantization.weights import FittedRounding
from xpir.precision.runs import jit_for
from xpir.tools import tune

SHAPE = (2, 4, 10, 10)
UNEVEN = np.geomspace(0.02, 50, 8).astype("float32")
"""Channel ranges that one scale cannot serve."""


def network(seed=0):
    """One layer of each kind, and each way for a gain to reach a layer's input."""
    b, rng = xpir.Builder(), np.random.default_rng(seed)

    def weight(name, *shape, times=1.0):
        return b.parameter(name, (rng.normal(0, 0.3, shape) * times).astype("float32"))

    h = b.conv2d(b.input("x", [-1, *SHAPE[1:]]), weight("stem", 8, 4, 3, 3), paddings=(1, 1))
    statistics = [b.parameter(n, np.full(8, v, "float32")) for n, v in (("mean", 0.1), ("var", 2))]
    gain, shift = b.parameter("gain", UNEVEN), weight("shift", 8, times=UNEVEN)
    h = b.relu(b.batch_norm(h, *statistics, gain, shift, is_test=True, use_global_stats=True))
    taps = weight("depthwise", 8, 1, 3, 3, times=1 / UNEVEN[:, None, None, None])
    h = b.hardswish(b.depthwise_conv2d(h, taps, groups=8, paddings=(1, 1), strides=(2, 2)))
    gate = b.conv2d(b.mean(h, axis=[2, 3], keepdim=True), weight("gate", 8, 8, 1, 1))
    h = h * (b.sigmoid(gate) * b.parameter("spread", UNEVEN.reshape(8, 1, 1)))
    h = b.conv2d(
        h, weight("grouped", 6, 4, 1, 1) / b.constant(UNEVEN[:4].reshape(4, 1, 1) * 50), groups=2
    )
    h = b.conv2d_transpose(b.tanh(h), weight("up", 6, 5, 2, 2), [], strides=(2, 2))
    h = b.conv2d(b.transpose(h, perm=[0, 2, 3, 1]), weight("last", 7, 5, 2, 2), data_format="NHWC")
    h = b.matmul(b.relu(h), weight("rows", 9, 7), transpose_y=True)
    b.output("y", h @ weight("columns", 9, 3) + weight("bias", 3))
    return b.program()


def samples(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x": rng.uniform(-1, 1, SHAPE).astype("float32")} for _ in range(count)]


def outputs(program, feeds):
    return list(map(xpir.Executor(program, kernels="numpy").run, feeds))


def mean_error(got, want):
    return np.mean(list(map(output_error, got, want)))


@cache
def tuned(dtype="int8", budget=0.3):
    return xpir.tune(network(), samples(16), dtype=dtype, budget=budget)


def unseen_error(program):
    return mean_error(outputs(program, samples(8, 1)), outputs(network(), samples(8, 1)))


@pytest.mark.parametrize(
    ("dtype", "most"),
    [("int8", 0.04), ("symmetric_int8", 0.06), ("weight_only_int8", 0.02), ("float8_e4m3", 0.12)],
)
def test_every_kind_of_layer_is_quantized(dtype, most):
    result = tuned(dtype)
    assert result.meets_budget and result.aggregate == "mean"
    assert result.footprint.low_ops == 8 and result.footprint.low_compute == 1
    assert 0 < unseen_error(result.program) < most
    assert ("pd_op.quantize_linear" in str(result.program)) == (dtype != "weight_only_int8")


def test_equalizing_is_what_saves_uneven_channels(monkeypatch):
    equalized = unseen_error(tuned().program)
    monkeypatch.setattr("xpir.precision.quantization.ranges._STRENGTHS", (0.0,))
    plain = xpir.tune(network(), samples(16), dtype="int8", budget=10)
    assert unseen_error(plain.program) > 4 * equalized


def test_a_tight_budget_keeps_some_layers_in_float32():
    budget = tuned().error * 0.7
    result = tuned(budget=budget)
    assert result.meets_budget and unseen_error(result.program) < budget
    assert 0 < result.footprint.low_ops < 8
    reasons = [reason for island in result.islands for reason in island.values()]
    assert len(reasons) == 8 - result.footprint.low_ops
    assert all("an error of about" in reason for reason in reasons)


@pytest.mark.parametrize("step", [1, 2])
def test_trials_compute_what_the_rewritten_program_does(step):
    program, feeds = prepared(network()), samples(4)
    scheme = EightBits(program, "int8", Judge(program, samples(16), None, "mean"))
    low = frozenset(scheme.model.ops[step - 1 :: step])
    rewritten = outputs(scheme.program(low), feeds)
    gap = mean_error(scheme.emulate(low, feeds), rewritten)
    assert gap < 0.1 * mean_error(rewritten, outputs(program, feeds))


def test_offsets_serve_channels_that_lie_on_either_side_of_zero():
    b, rng = xpir.Builder(), np.random.default_rng(0)
    weight = b.parameter("w", rng.normal(size=(8, 8)).astype("float32"))
    b.output("y", b.input("x", [-1, 8]) @ weight)
    feeds = [{"x": (rng.uniform(0, 1, (4096, 8)) * ([1, -1] * 4)).astype("float32")}]
    result = xpir.tune(b.program(), feeds * 8, dtype="int8", budget=0.3)
    assert result.recipe.entries[0].choice.input.offsets is not None
    (got,), (want,) = outputs(result.program, feeds) + outputs(b.program(), feeds)
    one_zero_point = 2 / 255 / np.sqrt(12) * np.linalg.norm(b.program().parameters["w"])
    assert np.linalg.norm(got - want) < 0.85 * one_zero_point * 64


def test_gradients_rank_layers_as_running_each_alone_does():
    program = prepared(network())
    judge = Judge(program, samples(32), None, "mean")
    scheme = EightBits(program, "int8", judge)
    scheme.measure_terms([])
    feeds, model = samples(16), scheme.model
    for op in model.ops:
        alone = mean_error(scheme.emulate(frozenset([op]), feeds), outputs(program, feeds))
        assert 0.5 < model.error(model.mask([op])) / alone < 2


def test_layers_that_no_gradient_reaches_are_run_alone():
    b, rng = xpir.Builder(), np.random.default_rng(0)
    x = b.input("x", [-1, 8])
    first, second = (b.parameter(n, rng.normal(size=(8, 8)).astype("float32")) for n in "ab")
    b.output("y", x @ first + b.sign(x @ second))
    feeds = [{"x": rng.uniform(-1, 1, (512, 8)).astype("float32")} for _ in range(8)]
    result = xpir.tune(b.program(), feeds, dtype="int8", budget=0.02)
    assert result.meets_budget
    assert [isinstance(each.choice, str) for each in result.recipe.entries] == [False, True]


def test_a_quantizer_stands_in_for_relu6():
    b, rng = xpir.Builder(), np.random.default_rng(0)
    first, second = (rng.normal(size=shape).astype("float32") for shape in ((4, 8), (8, 3)))
    h = b.relu6(b.input("x", [-1, 4]) @ b.parameter("first", first * UNEVEN))
    b.output("y", h @ b.parameter("second", second / np.minimum(UNEVEN, 3)[:, None]))
    feeds = [{"x": rng.uniform(-1, 1, (512, 4)).astype("float32")}]
    program = xpir.tune(b.program(), feeds, dtype="int8", budget=0.3).program
    assert "relu6(" not in str(program) and "multiply(" not in str(program)
    assert mean_error(outputs(program, feeds), outputs(b.program(), feeds)) < 0.03


@pytest.mark.parametrize("kernels", ["numpy", "compiled"])
def test_fitted_rounding_beats_the_nearest_on_correlated_inputs(kernels, monkeypatch):
    monkeypatch.setenv("XPIR_KERNELS", kernels)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 500, 6)) @ rng.normal(size=(2, 6, 150)) + rng.normal(
        0, 0.1, (2, 500, 150)
    )
    exact = rng.uniform(-100, 100, (2, 5, 150))
    top, channelwise = np.full_like(exact, 127), Channelwise(jit_for(network(), {}))
    fitted = FittedRounding(x.mT @ x, ENCODINGS["int8"], channelwise)(exact, -top, top)
    assert np.array_equal(fitted, np.rint(fitted))
    ours, nearest = (
        np.linalg.norm(x @ (each - exact).swapaxes(1, 2)) for each in (fitted, np.rint(exact))
    )
    assert ours < nearest / 4


@pytest.mark.parametrize("dtype", ENCODINGS)
def test_onnx_runtime_gives_what_xpir_predicts(dtype, tmp_path):
    program, feeds = tuned(dtype).program, samples(8, 1)
    program.save(tmp_path / "m.onnx", opset=21)
    onnx.checker.check_model(model := onnx.load(tmp_path / "m.onnx"), full_check=True)
    makers = {node.output[0]: node.op_type for node in model.graph.node}
    makers |= {
        n.output[0]: makers.get(n.input[0]) for n in model.graph.node if n.op_type == "Transpose"
    }
    layers = [
        n for n in model.graph.node if n.op_type in ("Conv", "ConvTranspose", "MatMul", "Gemm")
    ]
    inputs, weights = ([makers.get(node.input[i]) for node in layers] for i in (0, 1))
    counts = (0, 6) if dtype == "weight_only_int8" else (8, 8)
    assert (inputs.count("DequantizeLinear"), weights.count("DequantizeLinear")) == counts

    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    theirs = mean_error([session.run(None, each) for each in feeds], outputs(network(), feeds))
    assert theirs == pytest.approx(unseen_error(program), rel=0.1)


@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
def test_paddles_formats_hold_the_bytes(suffix, tmp_path):
    tuned().program.save(tmp_path / f"m{suffix}")
    loaded = xpir.load(tmp_path / f"m{suffix}")
    assert sum(array.dtype == np.int8 for array in loaded.parameters.values()) == 8
    assert unseen_error(loaded) == pytest.approx(unseen_error(tuned().program), rel=0.05)


@pytest.mark.parametrize("dtype", ENCODINGS)
def test_a_recipe_replays_to_the_same_program(dtype, tmp_path):
    result = tuned(dtype)
    (tmp_path / "r.json").write_text(str(result.recipe))
    again = network().apply(f"quantize{{recipe={tmp_path / 'r.json'}}}")
    assert str(again) == str(result.program)
    np.testing.assert_equal(again.parameters, result.program.parameters)


def test_a_recipe_fits_the_model_in_another_format(tmp_path):
    (tmp_path / "r.json").write_text(str(tuned().recipe))
    network().save(tmp_path / "m.pdmodel")
    again = xpir.load(tmp_path / "m.pdmodel").apply(f"quantize{{recipe={tmp_path / 'r.json'}}}")
    assert unseen_error(again) == unseen_error(tuned().program)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: r.pop("xpir_quantization"), "not a recipe for 8 bits"),
        (lambda r: r.update(xpir_quantization=2), "upgrade xpir"),
        (lambda r: r.update(dtype=["int4"]), "'dtype' must be one of"),
        (lambda r: r.update(layers=[1]), "is damaged"),
        (lambda r: r["layers"].pop(), "7 float32 layers, but this one has 8"),
        (lambda r: r["layers"][0].pop("steps"), "'steps' is missing"),
        (lambda r: r["layers"][0]["steps"].pop(), "other weights"),
        (lambda r: r["layers"][0]["input"].update(step=0), "'step' of .* is out of range"),
        (
            lambda r: r["layers"][0]["input"].update(zero_point=300),
            "'zero_point' of .* is out of range",
        ),
        (lambda r: r["layers"][0]["input"].update(offsets=[1]), "other weights"),
        (lambda r: r["layers"][0].update(result={"step": 1}), "'zero_point' is missing"),
        (lambda r: r["layers"][0].update(levels="AAAA"), "is damaged"),
    ],
)
def test_a_damaged_recipe_is_refused(damage, message, tmp_path):
    damage(recipe := json.loads(str(tuned().recipe)))
    (tmp_path / "r.json").write_text(json.dumps(recipe))
    with pytest.raises(XpirError, match=message):
        network().apply(f"quantize{{recipe={tmp_path / 'r.json'}}}")


def test_a_recipe_refuses_other_weights(tmp_path):
    (tmp_path / "r.json").write_text(str(tuned().recipe))
    retrained = network()
    retrained.parameters["up"] = retrained.parameters["up"] * np.float32(1.01)
    with pytest.raises(XpirError, match="other weights than 'conv2d_transpose#0'"):
        retrained.apply(f"quantize{{recipe={tmp_path / 'r.json'}}}")


def test_dead_inputs_and_weights_give_no_nan():
    b = xpir.Builder()
    x = b.input("x", [-1, 4])
    dead = b.linear(b.relu(x - 100), 4)
    b.output("y", b.linear(x, 4) + dead + x @ b.parameter("zeros", (4, 4), "zeros"))
    feeds = {"x": np.random.default_rng(0).normal(size=(64, 4)).astype("float32")}
    result = xpir.tune(b.program(), feeds, dtype="int8", budget=0.05)
    assert result.meets_budget and result.footprint.low_ops == 3


def test_a_model_without_layers_stays_as_it_is():
    b = xpir.Builder()
    b.output("y", b.exp(b.input("x", SHAPE)))
    with pytest.warns(XpirWarning, match="stays in float32"):
        xpir.tune(b.program(), samples(1), dtype="int8")


def test_weights_alone_are_rounded_in_onnx_runtime(tmp_path):
    b = xpir.Builder()
    b.output("y", b.linear(b.input("x", [-1, 128]), 128))
    feeds = {"x": np.random.default_rng(0).normal(size=(32, 128)).astype("float32")}
    program = xpir.tune(b.program(), feeds, dtype="weight_only_int8").program
    program.save(path := tmp_path / "m.onnx")
    assert path.stat().st_size < 1.5 * 128 * 128
    theirs = onnxruntime.InferenceSession(path).run(None, feeds)
    assert output_error(theirs, xpir.Executor(program).run(feeds)) < 1e-5


def test_a_quantized_program_is_refused():
    with pytest.raises(XpirError, match="quantized already"):
        xpir.tune(tuned().program, samples(1), dtype="int8")


def test_a_training_program_is_refused():
    b = xpir.Builder()
    b.output("loss", b.mean(b.linear(b.input("x", SHAPE), 4), []))
    training = b.program().apply("append-backward,append-optimizer")
    with pytest.raises(XpirError, match="export the model for inference"):
        xpir.tune(training, samples(1), dtype="int8")


def test_the_command_writes_a_model_a_recipe_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    network().save("model.mlir")
    np.savez("x.npz", x=np.concatenate([each["x"] for each in samples(16)]))
    command = ["model.mlir", "--inputs", "x.npz", "--dtype", "float8_e4m3"]
    files = ["-o", "m.onnx", "--recipe", "r.json", "--report", "r.html"]
    assert tune.main([*command, "--budget", "0.3", *files]) == 0
    assert "8 of 8 layers and 100.0% of the compute in float8_e4m3" in capsys.readouterr().out
    assert "QuantizeLinear" in {node.op_type for node in onnx.load("m.onnx").graph.node}
    assert "every layer" in (tmp_path / "r.html").read_text()
    assert tune.main([*command, "--diagnose"]) == 1
    assert "are for 16 bits" in capsys.readouterr().err


def test_compiled_calibration_finds_what_numpys_does(monkeypatch):
    def calibrated(kernels):
        monkeypatch.setenv("XPIR_KERNELS", kernels)
        program = prepared(network())
        scheme = EightBits(program, "int8", Judge(program, samples(16), None, "mean"))
        scheme.measure_terms([])
        models = scheme.model, scheme.result_model(scheme.unrounded(scheme.model.ops))
        inputs = [entry.choice.input for entry in scheme.recipe(scheme.model.ops, {}).entries]
        terms = [model.error(model.mask([op])) for model in models for op in model.ops]
        return [each.step / (1 if each.gains is None else each.gains) for each in inputs], terms

    (steps, terms), (wanted_steps, wanted_terms) = calibrated("compiled"), calibrated("numpy")
    np.testing.assert_allclose(np.hstack(steps), np.hstack(wanted_steps), rtol=1e-3)
    np.testing.assert_allclose(terms, wanted_terms, rtol=0.05)


@pytest.mark.parametrize("shape", [(1, 1, 1), (70, 9, 11), (33, 24, 8), (5, 25, 20)])
def test_compiled_moments_of_taps_are_numpys(shape, monkeypatch):
    monkeypatch.setenv("XPIR_KERNELS", "compiled")
    patches = np.random.default_rng(0).normal(size=shape).astype("float32")
    sums, products = Channelwise(jit_for(network(), {})).compiled.tap_moments(patches, patches[0])
    moved = patches - patches[0]
    np.testing.assert_allclose(sums, moved.sum(0).T, atol=1e-3)
    np.testing.assert_allclose(products, np.einsum("ptc,puc->ctu", moved, moved), atol=1e-3)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_compiled_extremes_show_what_is_not_finite(special, monkeypatch):
    monkeypatch.setenv("XPIR_KERNELS", "compiled")
    pixels = np.random.default_rng(0).normal(size=(300, 11)).astype("float32")
    pixels[150, 10] = special
    low, high = Channelwise(jit_for(network(), {})).extremes(pixels)
    np.testing.assert_array_equal(high - low, np.ptp(pixels, axis=0))


def test_the_number_of_threads_changes_nothing(monkeypatch):
    monkeypatch.setenv("XPIR_KERNELS", "compiled")
    feeds = [{"x": np.tile(each["x"], (40, 1, 1, 1))} for each in samples(4)]
    monkeypatch.setattr("xpir.precision.quantization.scheme._NANOSECONDS_PER_THREAD", 1)
    found = set()
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        result = xpir.tune(network(), feeds, dtype="int8", budget=0.3)
        found.add((str(result.recipe), result.footprint.errors))
    assert len(found) == 1
