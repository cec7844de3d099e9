"""The transformer ops give their definitions' results, also in each format."""

import numpy as np
import pytest
from transformer_cases import CASES, Case, f

import xpir

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def run(program, feeds):
    return xpir.Executor(program).run(feeds)[0]


def names(program):
    return {op.name.removeprefix("pd_op.") for op in program.module.walk()}


@each_case
@pytest.mark.parametrize("dynamic", [(), (0, 1)])
def test_results(case, dynamic):
    program, feeds = case.program(dynamic=dynamic)
    np.testing.assert_allclose(run(program, feeds), case.expected, atol=1e-5)


@each_case
@pytest.mark.parametrize("suffix", ["json", "pdmodel"])
def test_float32_ops_are_written_as_their_parts(case, suffix, tmp_path):
    program, feeds = case.program(dynamic=(0, 1))
    program.save(tmp_path / f"m.{suffix}")
    saved = xpir.load(tmp_path / f"m.{suffix}")
    assert case.name not in names(saved)
    np.testing.assert_allclose(run(saved, feeds), case.expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "release", "written"),
    [
        ("flash_attn", "3.0", "1.flash_attn"),
        ("fused_rms_norm_quant", "3.0", "1.rms_norm"),
        ("fused_rms_norm_quant", "3.3", "1.fused_rms_norm_quant"),
        ("rms_norm", "3.0", "1.rsqrt"),
        ("rms_norm", "3.3", "1.rms_norm"),
    ],
)
def test_json_keeps_the_float16_ops_that_its_release_has(name, release, written, tmp_path):
    case = next(case for case in CASES if case.name == name)
    program, feeds = case.program("float16")
    program.save(tmp_path / "m.json", paddle_version=release)
    assert f'"{written}"' in (tmp_path / "m.json").read_text()
    np.testing.assert_allclose(run(xpir.load(tmp_path / "m.json"), feeds), case.expected, atol=0.01)


def test_dropout_drops_its_share_and_other_elements_in_each_run():
    ones = np.ones((100, 100), "float32")
    program, feeds = Case("fused_dropout_add", ones, {"x": ones, "y": 0 * ones, "p": 0.2}).program()
    executor = xpir.Executor(program)
    first, second = (executor.run(feeds)[0] for _ in range(2))
    assert set(first.flat) == {0, 1.25}
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.02)
    assert (first + second == 0).mean() == pytest.approx(0.04, abs=0.015)
    assert (first[:, 1:] + first[:, :-1] == 0).mean() == pytest.approx(0.04, abs=0.015)


def test_the_gradient_of_attention_drops_what_the_op_dropped():
    """The result is linear in `v`, so its sum is that of `v` times its gradient."""
    b, feeds = xpir.Builder(), {name: f(1, 6, 2, 4) for name in "qkv"}
    out, *saved = b.op(
        "flash_attn", *(qkv := [b.input(n, [1, 6, 2, 4]) for n in "qkv"]), dropout=0.5
    )
    gradient = b.op("flash_attn_grad", *qkv, out, *saved[1:], None, out.full_like(1), dropout=0.5)
    b.output("total", out.sum([]))
    b.output("again", (gradient[2] * qkv[2]).sum([]))
    total, again = xpir.Executor(b.program()).run(feeds)
    assert total == pytest.approx(again, abs=1e-4)


@pytest.mark.parametrize(
    ("fields", "shares"),
    [
        ({}, [0.1 / 0.6, 0, 0.5 / 0.6]),
        ({"mode": "non-truncated", "seed": 3}, [0.3 / 0.8, 0, 0.5 / 0.8]),
        ({"threshold": np.full(4000, 0.4)}, [0, 0, 1]),
        ({"topp_seed": np.arange(4000)}, [0.1 / 0.6, 0, 0.5 / 0.6]),
    ],
)
def test_top_p_draws_in_proportion(fields, shares):
    x = np.tile(np.array([0.3, 0.2, 0.5], "float32"), (4000, 1))
    drawn = run(*Case("top_p_sampling", x, {"x": x, "ps": np.full(4000, 0.6), **fields}).program())
    np.testing.assert_allclose((drawn == x).mean(0), shares, atol=0.04)
