"""The emulator's compiled kernels, against the programs that they stand for."""

import numpy as np
import pytest

import xpir
from xpir.interp.native.codegen.compiler import Library
from xpir.passes.amp.low_set import run_low
from xpir.passes.core.value_names import computing_ops, kind_of
from xpir.precision import output_error
from xpir.precision.arithmetic import Arithmetic
from xpir.precision.emulator import Emulator
from xpir.precision.runs import jit_for
from xpir.precision.survey import Survey

FOLD = "fold-into-conv{low_precision=true}"


def network():
    b, rng = xpir.Builder(), np.random.default_rng(0)

    def weight(name, *shape, low=-1.0):
        return b.parameter(name, rng.uniform(low, 1, shape).astype("float32"))

    def normalised(h, name):
        return b.batch_norm(h, *(weight(f"{name}{n}", 8, low=0.3) for n in range(4)), is_test=True)

    x = b.input("x", [-1, 3, 6, 7])
    h = b.hardswish(normalised(b.conv2d(x, weight("stem", 8, 3, 3, 3), paddings=(1, 1)), "first"))
    window = weight("window", 8, 1, 3, 3)
    (mixed,) = b.op("depthwise_conv2d", h, window, groups=8, paddings=(1, 1))
    mixed = normalised(mixed + b.reshape(weight("bias", 8), (1, 8, 1, 1)), "second")
    h = h + mixed * b.hardsigmoid(mixed)
    b.output("y", b.abs(b.flatten(h, stop_axis=3) @ weight("last", 336, 5)))
    return b.program()


def sample(seed, scale=1.0):
    return {"x": np.random.default_rng(seed).normal(0, scale, (16, 3, 6, 7)).astype("float32")}


def rewritten(program, emulator, low):
    copy = program.apply()
    pairs = zip(emulator.ops, list(computing_ops(copy.module)), strict=True)
    run_low(copy.module, copy.parameters, emulator.dtype, {c for op, (c, _) in pairs if op in low})
    return copy


def assert_rounds_alike(got, want, other):
    """Another order of sums may tip a rounding, and so change a few rows."""
    assert np.median(abs(got - want)) < 0.02 * np.median(abs(other - want))


def emulator_on(kernels, monkeypatch, program, dtype="float16"):
    monkeypatch.setenv("XPIR_KERNELS", kernels)
    return Emulator(program, dtype)


@pytest.mark.parametrize("kernels", ["numpy", "compiled"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_any_low_set_gives_the_rewritten_programs_outputs(kernels, dtype, monkeypatch):
    program, rng = network(), np.random.default_rng(1)
    emulator = emulator_on(kernels, monkeypatch, program, dtype)
    for share in (1, 0.8, 0.5, 0.5, 0.3, 1):
        low = {op for op in emulator.capable if rng.random() < share}
        (want,) = xpir.Executor(rewritten(program, emulator, low), kernels="numpy").run(sample(0))
        (exact,) = xpir.Executor(program, kernels="numpy").run(sample(0))
        (got,) = emulator.runner(low)(sample(0))
        assert_rounds_alike(got, want, exact)


@pytest.mark.parametrize("kernels", ["numpy", "compiled"])
@pytest.mark.parametrize("wide", ["", "batch_norm", "hardswish", "matmul"])
def test_the_folded_form_is_that_of_fold_into_conv(kernels, wide, monkeypatch):
    emulator = emulator_on(kernels, monkeypatch, program := network())
    low = {op for op in emulator.capable if kind_of(op) != wide}
    folded = rewritten(program, emulator, low).apply(FOLD)
    (want,) = xpir.Executor(folded, kernels="numpy").run(sample(0))
    (exact,) = xpir.Executor(program, kernels="numpy").run(sample(0))
    (got,) = emulator.runner(low, folded=True)(sample(0))
    assert_rounds_alike(got, want, exact)


def test_a_gpus_depthwise_sums_are_the_same_when_compiled(monkeypatch):
    program = network()
    plain, compiled = (emulator_on(each, monkeypatch, program) for each in ("numpy", "compiled"))
    low = {op for op in plain.capable if kind_of(op) == "depthwise_conv2d"}
    (want,), (usual,) = (plain.runner(low, on_a_gpu=gpu)(sample(0)) for gpu in (True, False))
    (got,) = compiled.runner(low, on_a_gpu=True)(sample(0))
    assert_rounds_alike(got, want, usual)


def test_another_low_set_compiles_nothing(monkeypatch):
    emulator, rng = emulator_on("compiled", monkeypatch, network()), np.random.default_rng(0)
    loaded, load = [], Library.load

    def noting(library, description, *others):
        loaded.append(description)
        return load(library, description, *others)

    monkeypatch.setattr(Library, "load", noting)
    emulator.runner(emulator.capable)(sample(0))
    first = set(loaded)
    for folded in (False, True, False, True):
        low = {op for op in emulator.capable if rng.random() < 0.7}
        emulator.runner(low, folded=folded)(sample(0))
    assert len(first) > 3
    assert set(loaded) == first


@pytest.mark.parametrize("scale", [1, 1e4, np.inf])
def test_a_survey_sees_large_values_in_a_late_sample(scale, monkeypatch):
    program, samples = network(), [sample(0), sample(1), sample(2), sample(3, scale), sample(4)]
    plain, compiled = (
        Survey(emulator_on(each, monkeypatch, program), samples) for each in ("numpy", "compiled")
    )
    assert compiled.out_of_range.keys() == plain.out_of_range.keys()
    assert compiled.already_non_finite == plain.already_non_finite
    assert bool(plain.out_of_range or plain.already_non_finite) == (scale > 1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("special", [0, 2.0**-25, 2.0**-14, 1e-39, 7e4, np.inf, np.nan])
def test_compiled_statistics_are_numpys(dtype, special, monkeypatch):
    monkeypatch.setenv("XPIR_KERNELS", "compiled")
    plain, compiled = Arithmetic(dtype, None), Arithmetic(dtype, jit_for(network(), {}))
    rng = np.random.default_rng(0)
    wide = (rng.normal(0, 1, (3, 41, 37)) * 10 ** rng.uniform(-10, 2, 37)).astype("float32")
    wide[0, :5], wide[1, 2] = 0, special
    ideal = np.asfortranarray(wide * np.float32(1.01))
    low = plain.narrow(ideal)
    np.testing.assert_array_equal(compiled.narrow(ideal), low)
    assert compiled.magnitudes(wide[:, ::2]) == plain.magnitudes(wide[:, ::2])
    assert compiled.errors(low, ideal, wide) == pytest.approx(plain.errors(low, ideal, wide), 1e-4)


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("rows", [1, 16])
def test_a_tuned_programs_errors_are_those_of_an_executor(is_random, rows):
    b = xpir.Builder()
    h = b.linear(b.input("x", [rows, 3, 6, 7]), 9)
    b.output("y", b.tanh(h + b.uniform([9], -1.0, 1.0) if is_random else h))
    program, samples = b.program(), [{"x": sample(seed)["x"][:rows]} for seed in range(6)]
    tuned = xpir.tune(program, samples)
    low, wide = (xpir.Executor(each, kernels="numpy") for each in (tuned.program, program))
    errors = [output_error(low.run(feeds), wide.run(feeds)) for feeds in samples]
    assert min(errors) > 0
    assert tuned.footprint.errors == pytest.approx(errors, rel=0.01)
