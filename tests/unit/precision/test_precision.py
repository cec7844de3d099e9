import json
import math

import numpy as np
import pytest

import xpir
from xpir import XpirError, XpirWarning
from xpir.passes.amp.low_set import run_low
from xpir.passes.core.value_names import computing_ops
from xpir.precision import diagnose, output_error
from xpir.precision.emulator import Emulator

SHAPE = (4, 24, 32)


def softmax_by_hand(b, h):
    powers = b.exp(h + 14)
    return powers / b.sum(powers, [-1], keepdim=True) * 32


def masked_softmax(b, h):
    mask = b.parameter("mask", np.where(np.tri(24, 32, -1), 0, -1e9).astype("float32"))
    return b.softmax(h + mask) * 8


def padded(b, h):
    return h * b.constant(np.arange(24).reshape(24, 1) % 3 > 0)


def positions(b, h):
    steps = b.cumsum(b.full_like(h, 1.0), 1) + 5000
    return h + b.cos(steps)


# Each is a stretch that float16 breaks, with the cause that must be named.
HAZARDS = {
    "exp": (softmax_by_hand, "overflow"),
    "squared_scale": (lambda b, h: b.sqrt(b.square(h * 3000)) / 3000, "overflow"),
    "mask": (masked_softmax, "mask"),
    "long_sum": (lambda b, h: h / b.sum(b.abs(h) + 100, [1, 2], keepdim=True) * 7e4, "long sum"),
    "log_epsilon": (lambda b, h: b.log(padded(b, b.sigmoid(h)) + 1e-10) * 0.1, "constant"),
    "lost_addend": (lambda b, h: (h + 8 + 1e-3 - (h + 8)) * 1000 * h, "constant"),
    "tiny": (lambda b, h: h * 1e-7 * 1e7, "underflow"),
    "tiny_square": (lambda b, h: b.sqrt(b.square(h * 2e-4)) * 5e3, "underflow"),
    "offset": (lambda b, h: h + 700 - 700, "cancellation"),
    "one_less_cosine": (lambda b, h: (1 - b.cos(h * 0.05)) * 800, "cancellation"),
    "positions": (positions, "index"),
    "log_near_one": (lambda b, h: b.log(h * 2e-3 + 1) * 500, "sensitive"),
    "fast_wave": (lambda b, h: b.sin(h + 300), "sensitive"),
}


def network(stretch, repeats=1):
    b = xpir.Builder()
    h = b.linear(b.tanh(b.linear(b.input("x", SHAPE), 32)), 32)
    for _ in range(repeats):
        with b.name_scope("stretch"):
            h = stretch(b, h)
        h = b.linear(b.tanh(b.linear(h, 32)), 32)
    b.output("y", h)
    return b.program()


def samples(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x": rng.standard_normal(SHAPE, np.float32)} for _ in range(count)]


def error_on(program, reference, feeds):
    return output_error(xpir.Executor(program).run(feeds), xpir.Executor(reference).run(feeds))


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_is_named_and_fixed(name):
    stretch, kind = HAZARDS[name]
    program = network(stretch)
    tuned = xpir.tune(program, samples(1))
    fault = tuned.diagnosis.first_fault
    assert tuned.diagnosis.error > 0.01
    assert (fault.place.scope, fault.cause.kind) == ("/stretch/", kind)
    assert tuned.meets_budget
    assert error_on(tuned.program, program, samples(1, seed=1)[0]) < 0.01
    assert {place.scope for island in tuned.islands for place in island} == {"/stretch/"}


def test_every_repeat_of_a_hazard_is_fixed():
    def unit_rows(b, h):
        kept = padded(b, h)
        return h + kept / b.sqrt(b.sum(b.square(kept), [-1], keepdim=True) + 1e-12)

    tuned = xpir.tune(network(unit_rows, repeats=6), samples(1))
    assert tuned.meets_budget
    assert len(tuned.islands) == 6
    assert tuned.footprint.low_compute > 0.95


def test_a_sound_model_has_no_fault_and_runs_all_low():
    tuned = xpir.tune(network(lambda b, h: b.gelu(h)), samples(1))
    assert not tuned.diagnosis.faults
    assert not tuned.islands
    assert (tuned.footprint.low_compute, tuned.footprint.casts) == (1, 2)
    assert {array.dtype.name for array in tuned.program.parameters.values()} == {"float16"}


def test_the_error_is_split_into_own_and_inherited():
    report = diagnose(network(HAZARDS["tiny"][0]), samples(1))
    shrinks, grows = (op for op in report.ops if op.place.scope == "/stretch/")
    assert shrinks.own_error > 0.1 > 100 * shrinks.inherited_error
    assert grows.inherited_error > 0.1 > 100 * grows.own_error
    assert sum(shrinks.shares().values()) == 1
    assert 0.1 < shrinks.shares()["underflow"] < 0.9
    assert json.loads(report.to_json())["first_fault"] == shrinks.place.name


def test_bfloat16_has_the_range_but_not_the_digits():
    assert not diagnose(network(HAZARDS["tiny"][0]), samples(1), dtype="bfloat16").faults
    tuned = xpir.tune(network(lambda b, h: h + 60 - 60), samples(1), dtype="bfloat16", budget=0.03)
    assert tuned.diagnosis.first_fault.cause.kind == "cancellation"
    assert tuned.meets_budget
    assert "bf16" in str(tuned.program)


def test_a_mixed_model_is_diagnosed_against_its_widening_and_tuned():
    program = network(softmax_by_hand)
    mixed = program.apply("auto-cast{level=O2 promote=false}")
    assert diagnose(mixed, samples(1)).first_fault.place.name == "exp#0"
    assert error_on(xpir.tune(mixed, samples(1)).program, program, samples(1)[0]) < 0.01


def test_underflowing_gradients_are_found_and_loss_scaling_mends_them():
    b = xpir.Builder()
    y = b.linear(b.tanh(b.linear(b.input("x", SHAPE), 32)), 32)
    b.output("loss", b.mean(b.square(y), []) * 1e-4)
    training = "append-backward,append-optimizer{kind=sgd lr=0.1}"
    plain = diagnose(b.program(), samples(2), f"auto-cast{{level=O1}},{training}")
    assert plain.first_fault.cause.kind == "underflow"
    assert plain.first_fault.place.op.endswith("_grad")
    assert not diagnose(b.program(), samples(2), f"{training},amp{{loss_scale=1e6}}").faults


LOOP = """
%x = pd_op.data(name = "x", shape = [4, 24, 32])
%zero = pd_op.full(shape = [1], value = 0, dtype = i64)
%one = pd_op.full(shape = [1], value = 1, dtype = i64)
%end = pd_op.full(shape = [1], value = 3, dtype = i64)
%go = pd_op.less_than(%zero, %end)
%n, %y = pd_op.while(%go, %zero, %x) body {
^bb0(%i: tensor<1xi64>, %h: tensor<4x24x32xf32>):
  %factor = pd_op.full(shape = [1], value = 1.0)
  %a = pd_op.tanh(%h)
  %b = pd_op.sin(%a)
  %c = pd_op.scale(%b, %factor, bias = 900.0)
  %d = pd_op.scale(%c, %factor, bias = -900.0)
  %next = pd_op.add(%i, %one)
  %again = pd_op.less_than(%next, %end)
  pd_op.yield(%again, %next, %d)
}
pd_op.fetch(%y, name = "y", col = 0)
"""


def test_ops_in_a_loop_are_diagnosed_and_tuned():
    tuned = xpir.tune(xpir.parse(LOOP), samples(1))
    assert tuned.diagnosis.first_fault.place.name == "scale#1"
    assert tuned.meets_budget
    assert list(tuned.recipe.float32) == ["scale#0", "scale#1"]


def test_trials_compute_what_the_rewritten_program_does():
    def stretch(b, h):
        left, right = b.split_with_num(b.layer_norm(h, begin_norm_axis=2), 2, num=2)
        return b.concat([b.relu(left), b.softmax(right)], 2) + b.uniform(SHAPE, -1.0, 1.0)

    program, feeds, rng = network(stretch), samples(2), np.random.default_rng(0)
    emulator = Emulator(program, "float16")
    for _ in range(5):
        low, copy = {op for op in emulator.capable if rng.random() < 0.6}, program.apply()
        pairs = zip(emulator.ops, list(computing_ops(copy.module)), strict=True)
        run_low(copy.module, copy.parameters, "float16", {c for op, (c, _) in pairs if op in low})
        for sample, outputs in zip(feeds, emulator.run(feeds, low), strict=True):
            np.testing.assert_array_equal(outputs[0], xpir.Executor(copy).run(sample)[0])


def test_a_tighter_budget_keeps_more_in_float32_and_the_answer_repeats():
    program = network(lambda b, h: b.gelu(h), repeats=3)
    loose, tight, again = (xpir.tune(program, samples(1), budget=b) for b in (0.01, 7e-4, 7e-4))
    assert 0 < tight.footprint.low_ops < loose.footprint.low_ops
    assert tight.error < tight.bound <= 7e-4
    assert str(tight.recipe) == str(again.recipe)


def test_shape_arithmetic_stays_in_float32():
    def stretch(b, h):
        size = b.cast(b.cast(b.shape(h), dtype="float32") * 0.5 * 2, dtype="int32")
        return b.reshape(b.reshape(h, size), SHAPE)

    assert list(xpir.tune(network(stretch), samples(1)).recipe.float32) == ["scale#0", "scale#1"]


def test_samples_are_held_out_and_learnt_from_if_they_fail():
    b = xpir.Builder()
    x = b.input("x", SHAPE)
    b.output("y", b.linear(b.tanh(b.linear(x - b.mean(x, [-1], keepdim=True), 32)), 32))
    program, feeds = b.program(), samples(4)
    assert xpir.tune(program, feeds[:3]).held_out_error is None
    assert 0 < xpir.tune(program, feeds).held_out_error < 0.01
    feeds[3]["x"] += 500
    tuned = xpir.tune(program, feeds)
    assert tuned.meets_budget
    assert tuned.held_out_error is None
    assert "subtract#0" in tuned.recipe.float32


def test_a_budget_that_cannot_be_met_warns_and_gives_the_best_found():
    with pytest.warns(XpirWarning, match="Nothing meets the budget"):
        tuned = xpir.tune(network(lambda b, h: h), samples(1), budget=1e-7)
    assert not tuned.meets_budget
    assert 1e-7 < tuned.error < tuned.diagnosis.error


def test_a_users_metric_decides():
    def largest_difference(outputs, references):
        return np.abs(outputs[0] - references[0]).max()

    program, feeds = network(lambda b, h: b.gelu(h)), samples(1)
    tuned = xpir.tune(program, feeds, budget=1.5e-3, metric=largest_difference)
    outputs = (xpir.Executor(each).run(feeds[0]) for each in (tuned.program, program))
    assert tuned.error == largest_difference(*outputs) <= 1.5e-3
    assert tuned.islands


def test_the_recipe_replays_and_can_be_edited(tmp_path):
    program, path = network(HAZARDS["offset"][0]), tmp_path / "recipe.json"
    tuned, replay = xpir.tune(program, samples(1)), f'auto-cast{{recipe="{path}"}}'
    path.write_text(str(tuned.recipe))
    assert str(program.apply(replay)) == str(tuned.program)
    with pytest.raises(XpirError, match="made for a program with other ops"):
        network(positions).apply(replay)

    stated = json.loads(path.read_text())
    path.write_text(json.dumps(stated | {"float32": {"matmul#0": ""}}))
    dtypes = [array.dtype.name for array in program.apply(replay).parameters.values()]
    assert dtypes.count("float32") == 1
    for change, message in [
        ({"float32": {"matmul#9": ""}}, "names matmul#9, which the program does not have"),
        ({"float32": ["matmul#0"]}, "'float32' must be like"),
        ({"xpir_recipe": 3}, "upgrade xpir"),
        ({"dtype": "int8"}, "float16 or bfloat16"),
        ({"dtpye": "float16"}, "did you mean 'dtype'"),
    ]:
        path.write_text(json.dumps(stated | change))
        with pytest.raises(XpirError, match=message):
            program.apply(replay)


def test_the_block_lists_mend_the_model_and_say_where_they_are_coarser():
    program = network(lambda b, h: b.exp((h + 700 - 700) * 0.5))
    lists = xpir.tune(program, samples(1)).block_lists
    convert = lists.convert_to_mixed_precision
    assert (convert.block, convert.allow, convert.also_blocked) == (
        ["scale"],
        ["exp"],
        {"scale": 1},
    )
    assert "1 more scale" in str(lists)
    blocked = f"auto-cast{{level=O2 promote=false block={','.join(lists.auto_cast.block)}}}"
    assert error_on(program.apply(blocked), program, samples(1)[0]) < 0.01


@pytest.mark.parametrize(
    ("feeds", "options", "message"),
    [
        ([], {}, "there are no samples"),
        ([np.ones(SHAPE)], {}, "must map input names to arrays"),
        ([*samples(1), {"x": np.ones((3, 3), "float32")}], {}, r"sample 2 of 2: .* shape \[3, 3\]"),
        ({"x": np.full(SHAPE, np.nan, "float32")}, {}, "even in float32: 'matmul#0'"),
        (samples(1), {"budget": 0}, "above 0"),
        (samples(1), {"budget": math.nan}, "above 0"),
        (samples(1), {"dtype": "int4"}, "int4"),
    ],
)
def test_bad_input_is_refused(feeds, options, message):
    with pytest.raises(XpirError, match=message):
        xpir.tune(network(lambda b, h: h), feeds, **options)


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([3.0, 4.5], [3.0, 4.0], 0.1),
        ([3e30, 4.5e30], [3e30, 4e30], 0.1),
        ([3e-25, 4.5e-25], [3e-25, 4e-25], 0.1),
        ([3.0, np.nan], [3.0, 4.0], math.inf),
        ([7, 8, 9, 1], [7, 8, 9, 1000], 0.25),
        ([7, 9], [7, 8, 9], 0.2),
        ([[4.0, 0.0]], [[0.0, 3.0], [4.0, 0.0]], 0.6),
        ([], [1.0], 1),
    ],
)
def test_the_default_metric(got, want, error):
    dtype = "int64" if isinstance(want[0], int) else "float32"
    assert output_error([np.array(got, dtype)], [np.array(want, dtype)]) == pytest.approx(error)
