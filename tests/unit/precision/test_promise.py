"""The budget must hold on inputs that the tuner never saw, in the form that is deployed."""

import json
from pathlib import Path

import numpy as np
import pytest

import xpir
from xpir import XpirError
from xpir.precision import diagnose, output_error
from xpir.precision.block_lists import with_truncated_weights
from xpir.precision.emulator import Emulator
from xpir.precision.judge import Judge, Row, signal
from xpir.precision.perturbation import can_perturb, perturbed
from xpir.precision.runs import Runs
from xpir.precision.sixteen_bits import SixteenBits

ALL_LOW = "auto-cast{level=O2 promote=false}"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def built(body, shape):
    b = xpir.Builder()
    b.output("y", body(b, b.input("x", shape)))
    return b.program()


def error_of(program, reference, feeds):
    return output_error(Runs(program)(feeds), Runs(reference)(feeds))


def two_layers(b, x):
    return b.linear(b.tanh(b.linear(x, 16)), 16)


def test_error_behind_a_saturated_softmax_is_seen():
    def classifier(b, x):
        h = b.linear(x, 16) + 40 - 40
        return b.softmax(b.matmul(h, b.parameter("w", normal(16, 2) * 4)))

    program = built(classifier, (1, 16))
    unseen = [{"x": normal(1, 16, seed=seed)} for seed in range(100)]
    low, wide = Runs(program.apply(ALL_LOW)), Runs(program)
    errors = [output_error(low(feeds), wide(feeds)) for feeds in unseen]
    assert min(errors) < 1e-6 and max(errors) > 0.02
    tuned = xpir.tune(program, unseen[np.argmin(errors)], budget=0.01)
    run = Runs(tuned.program)
    assert tuned.meets_budget
    assert max(output_error(run(feeds), wide(feeds)) for feeds in unseen) < 0.01


def test_a_small_row_is_not_hidden_by_large_ones():
    program = built(lambda b, x: b.matmul(x + 8 - 8, b.parameter("w", normal(16, 16))), (-1, 16))
    batch = normal(8, 16) * 4
    batch[0] /= 100
    assert error_of(program.apply(ALL_LOW), program, {"x": batch}) < 0.002
    tuned = xpir.tune(program, {"x": batch})
    assert error_of(tuned.program, program, {"x": batch[:1]}) < 0.01


def test_samples_without_rows_are_no_evidence():
    program, empty = built(two_layers, (-1, 16)), {"x": normal(0, 16)}
    with pytest.raises(XpirError, match="empty for every sample"):
        xpir.tune(program, empty)
    assert xpir.tune(program, [empty, {"x": normal(1, 16)}]).support.samples == 1


def test_less_evidence_takes_more_headroom_and_the_verdict_says_so():
    program = built(two_layers, (1, 16))
    feeds = [{"x": normal(1, 16, seed=seed)} for seed in range(32)]
    one, many = xpir.tune(program, feeds[:1]), xpir.tune(program, feeds)
    assert one.support.headroom > many.support.headroom
    assert "1 sample and 23 perturbed copies" in one.verdict() and "up to 50%" in one.verdict()
    assert "32 samples, unseen" in many.verdict() and "up to 3%" in many.verdict()


def test_the_mean_lets_more_run_low_than_the_worst():
    program = built(lambda b, x: b.matmul(x + 1 - 1, b.parameter("w", normal(16, 16))), (1, 16))
    feeds = [{"x": normal(1, 16, seed=seed) / (30 if seed == 0 else 1)} for seed in range(24)]
    worst, mean = (xpir.tune(program, feeds, budget=0.003, aggregate=a) for a in ("worst", "mean"))
    assert worst.footprint.low_ops < mean.footprint.low_ops
    assert mean.error == pytest.approx(np.mean(mean.footprint.errors))
    assert max(mean.footprint.errors) > 0.003 > mean.bound
    assert mean.trade_off[0] == (0, 0) and mean.trade_off[-1][0] == 1
    with pytest.raises(XpirError, match="'worst' or 'mean'"):
        xpir.tune(program, feeds, aggregate="median")


@pytest.mark.parametrize(
    "hard", [range(8), range(6, 8), range(8, 24)], ids=["samples", "held out", "copies"]
)
def test_easy_rows_of_one_kind_do_not_lower_the_bound_of_a_mean(hard):
    feeds = [{"x": normal(1, 16, seed=seed)} for seed in range(8)]
    judge = Judge(built(two_layers, (1, 16)), feeds, None, "mean")
    assert judge.bound({case: [Row(0.1 * (case in hard), 0, 0)] for case in judge.cases}) >= 0.1


def test_the_bound_of_a_mean_mostly_holds_for_skewed_errors():
    feeds = [{"x": normal(1, 16, seed=seed)} for seed in range(32)]
    judge = Judge(built(two_layers, (1, 16)), feeds, None, "mean")
    draws = np.random.default_rng(0).exponential(1.0, (300, 32))
    bounds = [judge.bound({case: [Row(x, 0, 0)] for case, x in enumerate(each)}) for each in draws]
    assert np.mean(np.array(bounds) >= 1) > 0.9


def test_perturbation_keeps_ranges_padding_and_settings():
    picture = normal(1, 3, 16, 16)
    feeds = {
        "x": picture,
        "rows": normal(4, 16) * (np.arange(16) < 8),
        "size": np.float32([16, 16]),
    }
    varied = perturbed(feeds, np.random.default_rng(0))
    assert not np.allclose(varied["x"], picture, atol=0.01)
    assert picture.min() <= varied["x"].min() and varied["x"].max() <= picture.max()
    assert not varied["rows"][:, 8:].any() and varied["size"] is feeds["size"]
    assert not can_perturb({"ids": np.arange(100), "positions": np.arange(100.0)})


def test_the_budget_holds_once_batch_norms_are_folded():
    """Folding makes this filter subnormal."""

    def block(b, x):
        h = b.conv2d(x * 2000, b.parameter("w", normal(4, 3, 3, 3) * 0.01))
        stats = {"mean": 0, "variance": 1, "scale": 2e-5, "bias": 0}
        weights = (b.parameter(name, np.full(4, value, "float32")) for name, value in stats.items())
        return b.batch_norm(h, *weights, is_test=True)[0]

    program, feeds = built(block, (1, 3, 8, 8)), {"x": normal(1, 3, 8, 8)}
    low, fold = program.apply(ALL_LOW), "fold-into-conv{low_precision=true}"
    assert (
        error_of(low, program, feeds) < 0.002 and error_of(low.apply(fold), program, feeds) > 0.02
    )
    tuned = xpir.tune(program, feeds)
    assert error_of(tuned.program.apply(fold), program, feeds) < 0.01


def normalized(b, x):
    h = b.linear(x, 64) * 100
    return h / b.p_norm(h, axis=1, keepdim=True)


def added_to_one_row(b, x):
    index = b.parameter("index", np.zeros(5000, "int64"))
    return b.index_add(b.constant(np.zeros((1, 2), "float32")), index, b.abs(x) * 0 + 1)


def averaged(b, x):
    return b.pool2d(x + 1, [256, 256], pooling_type="avg")


@pytest.mark.parametrize(
    ("body", "shape", "op", "on_a_gpu"),
    [
        (normalized, (2, 16), "p_norm#0", 0),
        (added_to_one_row, (5000, 2), "index_add#0", 2048),
        (averaged, (1, 1, 256, 256), "pool2d#0", 0),
    ],
)
def test_kernels_that_compute_in_half_are_named_and_avoided(body, shape, op, on_a_gpu):
    program, feeds = built(body, shape), {"x": normal(*shape)}
    assert np.all(Runs(program.apply(ALL_LOW), on_a_gpu=True)(feeds)[0] == on_a_gpu)
    tuned = xpir.tune(program, feeds)
    assert "GPU kernel" in tuned.recipe.float32[op]
    fault = tuned.diagnosis.first_fault
    assert (fault.place.name, fault.cause.kind) == (op, "half kernel")


def test_a_depthwise_convolution_rounds_each_partial_sum():
    image, filter = normal(1, 2, 9, 8).astype("float16"), normal(4, 1, 3, 3).astype("float16")

    def layer(b, x):
        weight = b.parameter("w", filter.astype("float32"))
        return b.depthwise_conv2d(
            x, weight, groups=2, strides=[2, 1], paddings=[1, 0], dilations=[1, 2]
        )

    low = built(layer, image.shape).apply(ALL_LOW)
    (got,) = Runs(low, on_a_gpu=True)({"x": image.astype("float32")})
    padded, want = np.pad(image[0], [(0, 0), (1, 1), (0, 0)]), np.zeros((4, 5, 4), "float16")
    for c, y, x, i, j in np.ndindex(4, 5, 4, 3, 3):
        term = np.float32(padded[c // 2, 2 * y + i, x + 2 * j]) * np.float32(filter[c, 0, i, j])
        want[c, y, x] = np.float32(want[c, y, x]) + term
    np.testing.assert_array_equal(got[0], want)


def test_blame_goes_by_the_share_of_the_error_and_only_over_the_budget():
    def body(b, x):
        harmless = (b.linear(x, 16) + 900 - 900) * 0.001
        return harmless + (b.linear(x, 16) + 100 - 100)

    program, feeds = built(body, (4, 16)), {"x": normal(4, 16)}
    found = diagnose(program, feeds)
    assert [op.place.name for op in found.faults] == ["scale#4"]
    assert found.first_fault.alone == pytest.approx(found.error, rel=0.1)
    assert sum(op.share for op in found.ops) == pytest.approx(1)
    within = diagnose(program, feeds, budget=0.1)
    assert not within.faults and "scale" not in within.verdict()


def test_an_overflowing_scale_is_no_long_sum():
    program = built(lambda b, x: b.linear(x, 16) * 6e4 * 1e-4, (4, 16))
    assert diagnose(program, {"x": normal(4, 16)}).first_fault.cause.kind == "overflow"


def test_measured_terms_predict_the_error():
    program = built(lambda b, x: two_layers(b, b.linear(x, 16) + 20 - 20), (8, 16))
    judge = Judge(program, [{"x": normal(8, 16)}], None, "worst")
    scheme = SixteenBits(program, Emulator(program, "float16"), judge)
    assert scheme.measure_terms(judge.cases)
    for low in (scheme.model.ops, scheme.model.ops[-4:]):
        measured = signal(judge.run(scheme.program(low), judge.cases))
        assert scheme.model.error(scheme.model.mask(low)) == pytest.approx(measured, rel=0.4)


def test_the_preset_keeps_a_scale_with_a_large_constant_in_float32():
    program = built(lambda b, x: b.tanh(x * 1e5), (4,))
    low = program.apply("convert-to-mixed-precision{let_overflow=true}")
    executor = xpir.Executor(low)
    executor.run({"x": normal(4)})
    assert executor.op_stats["pd_op.scale"].get("float32") == 1
    assert executor.op_stats["pd_op.tanh"].get("float16") == 1


def saved(program, path):
    path.parent.mkdir()
    program.save(path)
    return xpir.load(path)


def test_lists_are_printed_only_if_they_keep_the_budget(tmp_path):
    def body(b, x):
        spread = b.matmul(x + 300, b.parameter("w", np.eye(16, dtype="float32"))) - 300
        return two_layers(b, spread)

    feeds = {"x": normal(4, 16)}
    program = saved(built(body, (4, 16)), tmp_path / "a/m.pdmodel")
    text = str(xpir.tune(program, feeds).block_lists)
    assert text.count("No lists") == 2 and "black_list" not in text

    sound = built(two_layers, (4, 16))
    assert "reads only .pdmodel" in str(xpir.tune(sound, feeds).block_lists)
    lists = xpir.tune(saved(sound, tmp_path / "b/m.pdmodel"), feeds).block_lists
    assert "convert_to_mixed_precision(" in str(lists)
    assert lists.auto_cast.error < lists.convert_to_mixed_precision.error < 0.01


def test_lists_that_block_every_layer_are_not_printed():
    program = built(lambda b, x: b.tanh(b.sin(b.linear(x * 1e5, 16) * 1e-5)), (4, 16))
    tuned = xpir.tune(program, {"x": normal(4, 16)})
    assert tuned.meets_budget
    assert tuned.block_lists.auto_cast.problem == "they would block every layer"


def test_auto_cast_gets_the_names_that_it_looks_up():
    program = built(lambda b, x: two_layers(b, b.reshape(x + 700, (4, 16)) - 700), (2, 32))
    assert "reshape" in xpir.tune(program, {"x": normal(2, 32)}).block_lists.auto_cast.block


def test_the_converter_truncates_weights():
    weights = np.float32([1 + 2**-10 * 0.9, -1 - 2**-10 * 0.9, 0.5])
    program = built(lambda b, x: x * b.parameter("w", weights), (3,))
    low = with_truncated_weights(program.apply(ALL_LOW), program)
    assert low.parameters["w"].tolist() == [1, -1, 0.5]


@pytest.mark.parametrize(("first", "second"), [("pdmodel", "json"), ("json", "pdmodel")])
def test_a_recipe_replays_in_another_format(tmp_path, first, second):
    def body(b, x):
        h = b.reshape(b.linear(x, 32) + 700, (4, 32)) - 700
        return two_layers(b, b.swiglu(h))

    feeds, path = {"x": normal(2, 2, 16)}, tmp_path / "recipe.json"
    program = saved(built(body, (2, 2, 16)), tmp_path / f"a/m.{first}")
    tuned = xpir.tune(program, feeds)
    path.write_text(str(tuned.recipe))
    converted = saved(program, tmp_path / f"b/m.{second}")
    replayed = converted.apply(f'auto-cast{{recipe="{path}"}}')
    assert error_of(replayed, program, feeds) < 0.01 < tuned.diagnosis.error
    assert {array.dtype.name for array in replayed.parameters.values()} == {"float16"}


def test_a_recipe_of_version_1_still_replays():
    stored = Path(__file__).parents[2] / "stored"
    assert json.loads((stored / "recipe.json").read_text())["xpir_recipe"] == 1
    low = xpir.load(stored / "model.mlir").apply(f'auto-cast{{recipe="{stored / "recipe.json"}"}}')
    assert "f16" in str(low)
