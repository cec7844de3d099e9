"""Programs with complex values, through the parts of xpir that otherwise see only real ones."""

import json

import numpy as np
import pytest
from support import run

import xpir
from xpir.precision import diagnose, output_error

SPECTROGRAM = """
%x = pd_op.data(name = "x", shape = [-1, 64])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<64x64xf32>
%filter = pd_builtin.parameter(parameter_name = "filter") : tensor<33xcomplex<f32>>
%mel = pd_builtin.parameter(parameter_name = "mel") : tensor<33x8xf32>
%h = pd_op.matmul(%x, %w)
%spectrum = pd_op.fft_r2c(%h, axes = [1], forward = true, onesided = true)
%filtered = pd_op.multiply(%spectrum, %filter)
%size = pd_op.abs(%filtered)
%power = pd_op.multiply(%size, %size)
%y = pd_op.matmul(%power, %mel)
pd_op.fetch(%y, name = "y", col = 0)
pd_op.fetch(%filtered, name = "filtered", col = 1)
"""

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 64)).astype("float32")
WEIGHTS = {
    "w": 4 * RNG.normal(size=(64, 64)).astype("float32"),
    "filter": np.exp(1j * RNG.normal(size=33)).astype("complex64"),
    "mel": RNG.uniform(0, 0.001, (33, 8)).astype("float32"),
}


@pytest.fixture
def program():
    return xpir.parse(SPECTROGRAM, WEIGHTS)


@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
def test_it_runs_from_each_format(program, suffix, tmp_path):
    program.save(path := tmp_path / f"model{suffix}")
    y, filtered = xpir.Executor(xpir.load(path)).run({"x": X})
    expected = np.fft.rfft(X @ WEIGHTS["w"]) * WEIGHTS["filter"]
    assert filtered.dtype == np.complex64
    np.testing.assert_allclose(filtered, expected, atol=1e-3)
    np.testing.assert_allclose(y, abs(expected) ** 2 @ WEIGHTS["mel"], rtol=1e-4)


def test_the_power_spectrum_is_blamed_and_tuned(program):
    assert diagnose(program, [{"x": X}], "auto-cast{level=O2}").first_fault.cause.kind == "overflow"
    tuned = xpir.tune(program, [{"x": X}], budget=0.01)
    assert 0 < tuned.error <= 0.01


def test_an_error_in_the_imaginary_part_counts():
    assert output_error([np.complex64([3 + 4j])], [np.complex64([3])]) == pytest.approx(4 / 3)


def test_a_complex_weight_gets_a_gradient_but_no_optimizer(program):
    derived = program.apply("append-backward")
    assert "filter@GRAD" in str(derived)
    with pytest.raises(xpir.XpirError, match="sgd_"):
        derived.apply("append-optimizer{kind=sgd}")


def test_another_op_on_complex_numbers_stays_opaque(program, tmp_path):
    program.save(path := tmp_path / "model.json")
    path.write_text(path.read_text().replace('"1.multiply"', '"1.maximum"', 1))
    loaded = xpir.load(path)
    loaded.save(again := tmp_path / "again.json")
    ops = json.loads(again.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    assert "1.maximum" in [op["#"] for op in ops]
    with pytest.raises(xpir.XpirError, match="maximum"):
        xpir.Executor(loaded).run({"x": X})


LEGACY_PRODUCT = """blocks {
  vars { name: "x" need_check_feed: true
         type { lod_tensor { tensor { data_type: FP64 dims: [2] } } } }
  vars { name: "z" need_check_feed: true
         type { lod_tensor { tensor { data_type: COMPLEX64 dims: [2] } } } }
  ops {
    type: "elementwise_mul"
    inputs { parameter: "X" arguments: "x" } inputs { parameter: "Y" arguments: "z" }
    outputs { parameter: "Out" arguments: "y" }
  }
  ops { type: "fetch" inputs { parameter: "X" arguments: "y" } }
}"""


def test_a_legacy_op_promotes_a_real_operand():
    (y,) = run(LEGACY_PRODUCT, x=[2, 3], z=[1j, 1 - 1j])
    assert (y.dtype, y.tolist()) == (np.complex128, [2j, 3 - 3j])
