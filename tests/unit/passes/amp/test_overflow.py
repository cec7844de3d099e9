"""No choice of precision turns a finite weight or constant into inf."""

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.passes.amp.recipe import Recipe

X = np.float32([[1e-3, 2e-3], [3e-3, -1e-3]])
LARGE = np.float32([[1e5, 1], [2, -3e5]])


def moved(b, x):
    weight = b.transpose(b.reshape(b.parameter("large", LARGE.ravel()), [2, 2]), perm=[1, 0])
    return b.matmul(x, b.concat(b.split(weight, [1, 1], 0), 0))


def masked(b, x):
    return b.softmax(b.where(x < 1.0, b.full_like(x, -1e9), x))


READERS = {
    "weight": lambda b, x: b.matmul(x, b.parameter("large", LARGE)),
    "moved weight": moved,
    "constant": lambda b, x: b.matmul(x, b.full(shape=[2, 2], value=1e5)),
    "integer constant": lambda b, x: b.matmul(
        x, b.cast(b.full(shape=[2, 2], value=10**5, dtype="int64"), dtype="float32")
    ),
    "fill": masked,
    "padding": lambda b, x: b.softmax(b.pad(x, 1e5, paddings=[0, 0, 0, 1])),
}
PIPELINES = [
    "auto-cast{level=O1}",
    "auto-cast{level=O2}",
    "auto-cast{level=O2 promote=false}",
    "convert-to-mixed-precision",
    "auto-cast{recipe=RECIPE}",
]


def network(reader):
    b = xpir.Builder()
    hidden = b.matmul(b.input("x", [2, 2]), b.parameter("small", np.eye(2, dtype=np.float32)))
    b.output("y", b.mean(reader(b, hidden), []))
    return b.program()


def matmul_dtypes(program):
    return [tensor_of(op.x).dtype for op in program.module.walk() if type(op) is pd_op.MatmulOp]


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("reader", READERS)
def test_what_reads_a_large_number_stays_in_float32(reader, pipeline, tmp_path):
    (recipe := tmp_path / "recipe.json").write_text(str(Recipe("float16", {})))
    program = network(READERS[reader])
    low = program.apply(pipeline.replace("RECIPE", f'"{recipe}"'))
    assert matmul_dtypes(low)[0] == "float16"
    assert all(np.isfinite(array).all() for array in low.parameters.values())
    got, want = (xpir.Executor(each).run({"x": X})[0] for each in (low, program))
    np.testing.assert_allclose(got, want, 5e-3)


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("reader", READERS)
def test_so_it_does_in_a_builders_auto_cast_block(reader, level):
    b = xpir.Builder()
    with b.auto_cast(level=level):
        b.output("y", b.mean(READERS[reader](b, b.input("x", [2, 2])), []))
    got, want = (xpir.Executor(p).run({"x": X})[0] for p in (b.program(), network(READERS[reader])))
    np.testing.assert_allclose(got, want, 5e-3)


def test_a_weight_that_a_loop_carries_is_kept():
    text = """
    %x = pd_op.data(name = "x", shape = [2, 2])
    %w = pd_builtin.parameter(parameter_name = "large") : tensor<2x2xf32>
    %yes = pd_op.full(shape = [1], value = 1, dtype = i1)
    %y, %kept = pd_op.while(%yes, %x, %w) body {
    ^bb0(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>):
      %no = pd_op.logical_not(%yes)
      %product = pd_op.matmul(%a, %b)
      pd_op.yield(%no, %product, %b)
    }
    pd_op.fetch(%y, name = "y", col = 0)
    """
    low = xpir.parse(text, {"large": LARGE}).apply("auto-cast{level=O2}")
    np.testing.assert_allclose(xpir.Executor(low).run({"x": X})[0], X @ LARGE, 1e-6)


def test_training_keeps_such_a_weight_and_needs_no_master_for_it():
    training = network(READERS["weight"]).apply("append-backward,append-optimizer,amp{level=O2}")
    dtypes = {name: array.dtype.name for name, array in training.parameters.items()}
    assert (dtypes["small"], dtypes["large"]) == ("float16", "float32")
    np.testing.assert_allclose(xpir.Executor(training).run({"x": X})[0], (X @ LARGE).mean(), 5e-3)


def test_bfloat16_has_the_range_and_open_bounds_do_not_count():
    assert (
        matmul_dtypes(network(READERS["weight"]).apply("auto-cast{dtype=bfloat16}"))
        == ["bfloat16"] * 2
    )
    clipped = network(lambda b, x: b.clip(x, 0.0, 3.4e38)).apply("auto-cast{level=O2}")
    [clip] = [op for op in clipped.module.ops if isinstance(op, pd_op.ClipOp)]
    assert tensor_of(clip.out).dtype == "float16"


def test_the_inference_preset_can_show_what_paddle_would_do():
    low = network(READERS["weight"]).apply("convert-to-mixed-precision{let_overflow=true}")
    assert np.isinf(low.parameters["large"]).sum() == 2
