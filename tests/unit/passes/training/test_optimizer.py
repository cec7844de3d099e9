import numpy as np
import pytest
from networks import KINDS, batch, mlp, trainer

import xpir


def textbook_step(kind, w, g, state, t, lr=0.1, decay=0.3):
    """In float64, and arranged as the papers do."""
    if kind == "adamw":
        w = w - lr * decay * w
    else:
        g = g + decay * w
    if kind == "sgd":
        return w - lr * g
    if kind == "momentum":
        state[0] = 0.9 * state[0] + g
        return w - lr * state[0]
    if kind == "adadelta":
        state[0] = 0.95 * state[0] + 0.05 * g**2
        step = g * np.sqrt(state[1] + 1e-6) / np.sqrt(state[0] + 1e-6)
        state[1] = 0.95 * state[1] + 0.05 * step**2
        return w - lr * step
    state[0] = 0.9 * state[0] + 0.1 * g
    state[1] = 0.999 * state[1] + 0.001 * g**2
    return w - lr * state[0] / (1 - 0.9**t) / (np.sqrt(state[1] / (1 - 0.999**t)) + 1e-8)


def linear_loss(shape, dtype, pipeline):
    """The gradient of `w` is the input."""
    b = xpir.Builder()
    w = b.parameter("w", np.ones(shape, dtype))
    b.output("loss", b.sum(w * b.input("g", shape, dtype), []))
    return xpir.Executor(b.program().apply("append-backward", pipeline))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3,), "float32"), ((), "float64"), ((2, 2), "float16")]
)
def test_steps_are_the_textbook_ones(kind, shape, dtype):
    executor = linear_loss(shape, dtype, f"append-optimizer{{kind={kind} lr=0.1 weight_decay=0.3}}")
    rng, w, state = np.random.default_rng(0), np.ones(shape), [0, 0]
    for t in range(1, 5):
        g = np.array(rng.standard_normal(shape), dtype)
        executor.run({"g": g})
        w = textbook_step(kind, w, g.astype("float64"), state, t)
    exact = executor.parameters["w_fp32_master_0" if dtype == "float16" else "w"]
    np.testing.assert_allclose(exact, w, rtol=2e-5)
    assert np.array_equal(executor.parameters["w"], exact.astype(dtype))


@pytest.mark.parametrize(
    ("kind", "then", "suffix"),
    [
        *((kind, "", "json") for kind in KINDS),
        ("adam", "amp{level=O2 loss_scale=64 incr_every_n_steps=2}", "mlir"),
        ("momentum", "amp{level=O2 loss_scale=64 incr_every_n_steps=2}", "json"),
    ],
)
def test_a_saved_run_resumes_exactly(tmp_path, kind, then, suffix):
    program = trainer(kind, "lr=0.05", then)
    first = xpir.Executor(program)
    for step in range(3):
        first.run(batch(step))
    xpir.Program(program.module, first.parameters).save(tmp_path / f"step3.{suffix}")
    resumed = xpir.Executor(xpir.load(tmp_path / f"step3.{suffix}"))
    for step in range(3, 6):
        assert resumed.run(batch(step)) == first.run(batch(step))
    np.testing.assert_equal(resumed.parameters, first.parameters)


def test_a_startup_program_makes_the_initial_state():
    startup = xpir.Executor(
        xpir.parse("""
            %w = pd_op.full(shape = [2], value = 1.0)
            %rate = pd_op.full(shape = [], value = 0.25)
            pd_builtin.set_parameter(%w, parameter_name = "w")
            pd_builtin.set_parameter(%rate, parameter_name = "rate")
        """)
    )
    startup.run()
    main = """
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
        %rate = pd_builtin.parameter(parameter_name = "rate") : tensor<f32>
        %new, %master = pd_op.sgd_(%w, %rate, %w)
        pd_builtin.set_parameter(%new, parameter_name = "w")
    """
    executor = xpir.Executor(xpir.parse(main, startup.parameters))
    executor.run()
    assert executor.parameters["w"].tolist() == [0.75, 0.75]


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("append-optimizer", "put append-backward, without 'wrt', before it"),
        ("append-backward,append-optimizer,append-optimizer", "has an optimizer already"),
        ("append-backward,amp,append-optimizer", "put this pass before amp"),
        ("append-optimizer{kind=adam momentum=0.5}", "adam has no 'momentum'"),
        ("append-optimizer{lr=-1}", "'lr' must be finite, and 0 or more"),
        ("append-optimizer{kind=adadelta rho=2}", "'rho' must lie between 0 and 1"),
    ],
)
def test_mistakes_are_named(pipeline, message):
    with pytest.raises(xpir.XpirError, match=message):
        mlp().apply(pipeline)
