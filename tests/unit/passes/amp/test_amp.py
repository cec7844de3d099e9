import numpy as np
import pytest
from networks import KINDS, batch, mlp, trainer

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core import discardable
from xpir.dialects.core.emitter import Emitter

SCALING = {"loss_scaling_0", "num_good_steps_0", "num_bad_steps_0"}


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", ["level=O1", "level=O2", "level=O2 dynamic=false"])
@pytest.mark.parametrize(("name", "poison"), [("y", 1e8), ("x", np.nan)])
def test_a_step_that_overflows_changes_no_state(kind, options, name, poison):
    amp = f"amp{{{options} loss_scale=128}}"
    executor = xpir.Executor(trainer(kind, "lr=0.1 weight_decay=0.1", amp))
    start = executor.parameters
    executor.run(batch(0))
    before, feeds = executor.parameters, batch(1)
    assert changed(start, before) >= {"gain", "mean", "linear_0.w_0"}
    feeds[name] = np.full_like(feeds[name], poison)
    executor.run(feeds)
    assert changed(before, executor.parameters) <= SCALING
    assert executor.parameters["loss_scaling_0"] == (128 if "dynamic" in options else 64)
    executor.run(batch(2))
    assert "gain" in changed(before, executor.parameters)


def test_the_scale_follows_runs_of_good_and_bad_steps():
    up, down = "incr_every_n_steps=2 incr_ratio=4", "decr_every_n_nan_or_inf=2 decr_ratio=0.25"
    amp = f"amp{{loss_scale=2 {up} {down}}}"
    executor, scales = xpir.Executor(trainer("sgd", then=amp)), []
    for good in (1, 0, 1, 1, 0, 1, 0, 0, 0, 0):
        executor.run(batch(0) | ({} if good else {"y": np.full((8, 1), np.inf, "float32")}))
        scales.append(executor.parameters["loss_scaling_0"].item())
    assert scales == [2, 2, 2, 8, 8, 8, 8, 2, 2, 1]


@pytest.mark.parametrize("kind", ["sgd", "adamw"])
@pytest.mark.parametrize(
    "options",
    [
        "level=OD loss_scale=128",
        "level=O1 loss_scale=128",
        "level=O2 loss_scale=128 master_grad=true",
        "level=O2 loss_scale=128 promote=false",
        "level=O2 dtype=bfloat16",
    ],
)
def test_losses_stay_near_the_float32_ones(kind, options):
    def losses(then):
        executor = xpir.Executor(trainer(kind, "lr=0.05 weight_decay=0.1", then))
        return np.array([executor.run(batch(step))[0] for step in range(6)])

    low, exact = losses(f"amp{{{options}}}"), losses("")
    assert low.dtype == "float32"
    assert not np.array_equal(low, exact)
    np.testing.assert_allclose(low, exact, rtol=0.05 if "bfloat16" in options else 0.01)


def test_bfloat16_runs_no_scaling_op():
    executor = xpir.Executor(trainer("adam", then="amp{level=O2 dtype=bfloat16}"))
    executor.run(batch(0))
    assert executor.op_stats["pd_op.matmul_grad"] == {"bfloat16": 2}
    assert not [name for name in executor.op_stats if "scal" in name or "finite" in name]
    assert not SCALING & executor.parameters.keys()


def gradient_of_w(build, pipeline, x):
    b = xpir.Builder()
    b.output("loss", build(b, b.input("x", x.shape), b.parameter("w", np.ones((1, 1), "float32"))))
    program = b.program().apply('append-backward{wrt="w"}', pipeline)
    return xpir.Executor(program).run({"x": x})[1].item()


def test_scaling_saves_a_gradient_that_would_underflow():
    def tiny(b, x, w):
        return b.sum(x @ w, []) * 2.0**-26

    x = np.ones((1, 1), "float32")
    assert gradient_of_w(tiny, "amp{loss_scale=1 dynamic=false}", x) == 0
    assert gradient_of_w(tiny, "amp", x) == 2.0**-26


@pytest.mark.parametrize(
    ("options", "expected"),
    [("level=O1", 2049), ("level=O2", 2048), ("level=O2 master_grad=true", 2049)],
)
def test_the_type_in_which_a_shared_weight_sums_its_gradients(options, expected):
    def shared(b, x, w):
        return b.sum(x @ w, []) + b.sum((x * 2048) @ w, [])

    pipeline = f"amp{{{options} loss_scale=1 dynamic=false}}"
    assert gradient_of_w(shared, pipeline, np.ones((1, 1), "float32")) == expected


def test_master_weights_gather_steps_too_small_for_the_weights():
    b = xpir.Builder()
    b.output("loss", b.sum(b.input("x", [1, 1]) @ b.parameter("w", np.ones((1, 1), "float32")), []))
    pipeline = f"append-backward,append-optimizer{{lr={2**-13}}},amp{{level=O2 loss_scale=8}}"
    executor, weights = xpir.Executor(b.program().apply(pipeline)), []
    for _ in range(4):
        executor.run({"x": [[1]]})
        weights.append(executor.parameters["w"].item())
    assert weights == [1, 1, 1 - 2**-11, 1 - 2**-11]
    assert executor.parameters["w_fp32_master_0"] == 1 - 2**-11


def test_a_loss_made_of_gradients_is_scaled_once():
    b = xpir.Builder()
    b.output("y", b.sum(b.tanh(b.linear(b.input("x", [8, 4]), 3)), []))
    inner = b.program().apply('append-backward{wrt="x"}')
    first, second = (op for op in inner.module.ops if isinstance(op, pd_op.FetchOp))
    emit = Emitter.before(second)
    second.operands[0] = emit(pd_op.MeanOp, emit(pd_op.SquareOp, second.x), [])
    second.refresh_types()
    first.col, second.col = 1, 0
    program, feeds = inner.apply('append-backward{wrt="linear_0.w_0"}'), {"x": batch(0)["x"]}
    low = xpir.Executor(program.apply("amp{level=O2 loss_scale=256}")).run(feeds)
    for ours, exact in zip(low, xpir.Executor(program).run(feeds), strict=True):
        np.testing.assert_allclose(ours, exact, atol=0.01 * np.abs(exact).max())


BRANCH = """
    %yes = pd_op.full(shape = [], value = 1, dtype = i1)
    %y = pd_op.if(%yes) : tensor<2x2xf32> then {
      %product = pd_op.matmul(%h, %w)
      pd_op.yield(%product)
    } otherwise {
      pd_op.yield(%h)
    }
"""
LOOP = """
    %zero = pd_op.full(shape = [], value = 0, dtype = i64)
    %three = pd_op.full(shape = [], value = 3, dtype = i64)
    %start = pd_op.less_than(%zero, %three)
    %count, %y = pd_op.while(%start, %zero, %h) : tensor<i64>, tensor<2x2xf32> body {
    ^bb0(%i: tensor<i64>, %carried: tensor<2x2xf32>):
      %product = pd_op.matmul(%carried, %w)
      %next = pd_op.tanh(%product)
      %j = pd_op.increment(%i)
      %again = pd_op.less_than(%j, %three)
      pd_op.yield(%again, %j, %next)
    }
"""
USERS_CASTS = """
    %half = pd_op.cast(%h, dtype = f16)
    %half_w = pd_op.cast(%w, dtype = f16)
    %product = pd_op.matmul(%half, %half_w)
    %power = pd_op.exp(%product)
    %y = pd_op.cast(%power, dtype = f32)
"""


@pytest.mark.parametrize("middle", [BRANCH, LOOP, USERS_CASTS], ids=["if", "while", "casts"])
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("end", ["pd_op.square(%y)", "pd_op.assign(%y)"])
def test_gradients_stay_right(middle, level, end):
    text = f"""
        %x = pd_op.data(name = "x", shape = [2, 2])
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
        %h = pd_op.matmul(%x, %w)
        {middle}
        %loss = {end}
        pd_op.fetch(%loss, name = "loss", col = 0)
    """
    x, w = np.random.default_rng(0).random((2, 2, 2), "float32")
    program = xpir.parse(text, {"w": w}).apply("append-backward{wrt=x,w}")
    executor = xpir.Executor(program.apply(f"amp{{level={level} loss_scale=64}}"))
    np.testing.assert_allclose(
        executor.run({"x": x}), xpir.Executor(program).run({"x": x}), rtol=0.01
    )
    assert executor.op_stats["pd_op.matmul_grad"].keys() == {"float16"}


def test_a_program_that_scales_its_loss_keeps_that_scaling():
    scaled = trainer("momentum", then="amp{level=O0 loss_scale=64 dynamic=true}")
    executor, exact = xpir.Executor(scaled.apply("amp{level=O2}")), xpir.Executor(scaled)
    for step in range(3):
        np.testing.assert_allclose(executor.run(batch(step)), exact.run(batch(step)), rtol=0.01)
    assert executor.op_stats["pd_op.check_finite_and_unscale_"] == {"float32": 3}
    assert executor.op_stats["pd_op.matmul_grad"] == {"float16": 6}
    with pytest.raises(xpir.XpirError, match="scales its loss already"):
        scaled.apply("amp{loss_scale=2}")


@pytest.mark.parametrize("suffix", ["mlir", "json"])
def test_marks_survive_saving(tmp_path, suffix):
    program = mlp()
    regions = [
        discardable.AmpOptions(allow=("exp",), scope="/a/"),
        discardable.AmpOptions(enable=False),
    ]
    matmul = next(op for op in program.module.ops if isinstance(op, pd_op.MatmulOp))
    discardable.set_amp_options(matmul, *regions)
    discardable.mark_recompute(matmul, "first")
    discardable.exclude_from_recompute(matmul)
    program.save(tmp_path / f"model.{suffix}")
    loaded = xpir.load(tmp_path / f"model.{suffix}").module
    again = next(op for op in loaded.ops if isinstance(op, pd_op.MatmulOp))
    assert again.attributes == matmul.attributes
    assert discardable.amp_options(again) == regions


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("amp", "amp: the program has no backward pass; put append-backward before"),
        ("append-backward,lower-to-kernel,amp", "before lower-to-kernel"),
        ("amp{loss_scale=0}", "'loss_scale' must be above 0"),
        ("amp{decr_ratio=1}", "'decr_ratio' must be above 0 and below 1"),
        ("auto-cast{block_values=gian}", "there is no value 'gian' .did you mean 'gain'"),
        ("amp-region{scope=head enable=false}", "no name scope matches 'head'"),
        ("amp-region{scope=head}", "nothing to set"),
        ("amp-region{scope=head allow=exp block=exp}", "in both 'allow' and 'block'"),
        ('auto-cast{recipe="r.json" level=O1}', "a recipe decides everything; leave out level"),
    ],
)
def test_mistakes_are_named(pipeline, message):
    with pytest.raises(xpir.XpirError, match=message):
        mlp().apply(pipeline)


@pytest.mark.parametrize(
    ("mark", "message"),
    [
        ("{enabled = false}", "has no option 'enabled' .did you mean 'enable'"),
        ('{enable = "no"}', "'enable' must be bool"),
        ('{allow = ["expp"]}', "pd_op.exp .*there is no op 'expp'"),
        ("false", "must hold options"),
    ],
)
def test_a_bad_mark_is_named(mark, message):
    text = f'%x = pd_op.data(name = "x", shape = [2])\n%y = pd_op.exp(%x) {{amp = {mark}}}'
    with pytest.raises(xpir.XpirError, match=message):
        xpir.parse(text).apply("auto-cast")


def test_a_weight_whose_gradient_is_never_scaled_needs_no_check():
    text = """
        %x = pd_op.data(name = "x", shape = [2])
        %c = pd_op.data(name = "c", shape = [1], dtype = i1)
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
        %loss, %unused = pd_op.while(%c, %x, %w) body {
        ^bb0(%a: tensor<2xf32>, %b: tensor<2xf32>):
          %stop = pd_op.logical_not(%c)
          %next = pd_op.sin(%a)
          pd_op.yield(%stop, %next, %b)
        }
        pd_op.fetch(%loss, name = "loss", col = 0)"""
    program = xpir.parse(text, {"w": np.ones(2, "float32")})
    executor = xpir.Executor(program.apply("append-backward,append-optimizer{kind=sgd},amp"))
    executor.run({"x": [1, 2], "c": [True]})
    assert executor.parameters["w"].tolist() == [1, 1]
