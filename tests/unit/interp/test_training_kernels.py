"""The compiled kernels of training, against numpy's."""

import sys

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.dialects.pd_op.window import Window
from xpir.interp.native.codegen import compiler
from xpir.interp.native.routines import Routines
from xpir.interp.native.training import depthwise, kernels, varying_product

from .test_compiled_kernels import fenced, processor  # noqa: F401

ADAM = "append-backward,append-optimizer{kind=adam lr=0.01}"


def fence(array, at_end):
    copy = fenced(array.shape, at_end) if sys.platform == "linux" else np.empty_like(array)
    copy[...] = array
    return copy


@pytest.fixture
def loops(monkeypatch, processor):  # noqa: F811
    for module in (depthwise, kernels, varying_product):
        monkeypatch.setattr(module, "aligned_empty", lambda s: fence(np.full(s, np.nan, "f"), True))
    return kernels.Training(Routines(compiler.Library(compiler.host()), None))


def test_products_of_any_size_and_layout_stay_in_bounds(loops):
    rng = np.random.default_rng(0)

    def matrices(shape, at_end):
        order = rng.permutation(len(shape))
        laid = fence(rng.integers(-4, 5, [shape[axis] for axis in order]).astype("f"), at_end)
        return laid.transpose(np.argsort(order))

    for trial in range(60):
        rows, depth, columns = rng.choice([1, 2, 5, 6, 7, 16, 17, 35, 140, 300], 3)
        batch = rng.integers(1, 4, rng.integers(3))
        x = matrices((*batch, rows, depth), trial % 2)
        y = matrices((*np.where(rng.random(len(batch)) < 0.3, 1, batch), depth, columns), trial % 2)
        like = matrices((*batch, rows, columns), True)
        np.testing.assert_array_equal(loops.product(x, y, like), x @ y)


def test_a_product_lies_as_the_value_that_it_is_the_gradient_of(loops):
    like = np.zeros((2, 5, 3, 4), "f").transpose(0, 2, 1, 3)
    assert (
        loops.product(np.ones((2, 3, 5, 7), "f"), np.ones((7, 4), "f"), like).strides
        == like.strides
    )


def test_shapes_that_do_not_fit_are_refused(loops):
    matrix, other = np.ones((3, 4), "f"), np.ones((3, 5), "f")
    image = np.ones((1, 3, 3, 2), "f")
    for call in (
        lambda: loops.product(matrix, other),
        lambda: loops.by_rows("centred_squares", "mcS", matrix, other[0]),
        lambda: loops.depthwise.filter_gradient(
            image, image, Window.over((3, 3), (2, 2), (1, 1), (0, 0), "EXPLICIT")
        ),
        lambda: loops.elementwise("relu_grad", 1, matrix, other),
    ):
        with pytest.raises(ValueError, match="do not fit"):
            call()


def images(b, size=(9, 11), batch=3):
    h = b.input("x", [batch, 3, *size])
    settings = [
        {"paddings": (1, 1)},
        {"paddings": (2, 0), "dilations": (2, 1)},
        {"paddings": (1, 1), "strides": (2, 1)},
    ]
    for index, (width, options) in enumerate(zip((5, 19, 8), settings, strict=True)):
        h = b.conv2d(h, b.parameter(f"conv{index}", (width, h.shape[1], 3, 3)), **options)
        state = [b.parameter(f"{n}{index}", (width,), "ones", trainable=n in "sb") for n in "mvsb"]
        h = b.relu(b.batch_norm(h, *state))
    for index, options in enumerate(settings):
        h = b.conv2d(h, b.parameter(f"each{index}", (8, 1, 3, 2)), groups=8, **options)
    h = b.conv2d_transpose(h, b.parameter("up", (8, 6, 3, 2)), [], strides=(2, 2))
    h = b.pool2d(b.relu(h), (3, 3), strides=(2, 2), paddings=(1, 1), pooling_type="max")
    return b.pool2d(h, (2, 3), strides=(1, 2), paddings=(0, 1), pooling_type="avg", ceil_mode=True)


def tokens(b, size=(7, 12), batch=3):
    x, width = b.input("x", [batch, *size]), size[1]
    query, key, value = (
        b.transpose(b.reshape(b.linear(x, width), (0, 0, 2, -1)), perm=(0, 2, 1, 3))
        for _ in range(3)
    )
    mixed = b.softmax(b.matmul(query, key, transpose_y=True)) @ value
    x = x + b.reshape(b.transpose(mixed, perm=(0, 2, 1, 3)), (0, 0, width))
    x = b.layer_norm(
        x, b.parameter("scale", (width,)), b.parameter("bias", (width,)), begin_norm_axis=2
    )
    x = b.matmul(x, b.parameter("tied", (21, width)), transpose_y=True)
    x = b.linear_v2(x, b.parameter("last", (21, 9)), b.parameter("shift", (9,)))
    return b.layer_norm(x, begin_norm_axis=1)


def built(network, pipeline, **sizes):
    b, rng = xpir.Builder(), np.random.default_rng(0)
    y = network(b, **sizes)
    b.output("loss", b.mean(b.square(y - b.input("target", y.shape)), []))
    program = b.program()
    shapes = {op.input_name: op.shape for op in program.module.ops if op.name == "pd_op.data"}
    return program.apply(pipeline), {n: rng.normal(0, 1, s).astype("f") for n, s in shapes.items()}


def trained(program, feeds, steps, **options):
    executor = xpir.Executor(program, **options)
    for _ in range(steps):
        executor.run(feeds)
    return dict(executor.parameters)


@pytest.mark.parametrize("network", [images, tokens])
def test_gradients_are_numpys(network, loops):
    program, feeds = built(network, "")
    weights = [op.parameter_name for op in program.module.ops if getattr(op, "trainable", False)]
    program = program.apply(f"append-backward{{wrt=x,{','.join(weights)}}}")
    got, want = (xpir.Executor(program, kernels=k).run(feeds) for k in ("compiled", "numpy"))
    assert len(want) > 8
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6 + 1e-4 * abs(theirs).max())


@pytest.mark.parametrize("kind", ["adam", "adamw", "momentum"])
def test_updates_are_numpys(kind):
    def layer(b):
        return b.linear(b.input("x", [4, 100]), 90)

    program, feeds = built(layer, f"append-backward,append-optimizer{{kind={kind} lr=0.1}}")
    for op in [op for op in program.module.ops if isinstance(op, pd_op.MomentumOp)][:1]:
        op.use_nesterov = True
    got, want = (trained(program, feeds, 3, kernels=k) for k in ("compiled", "numpy"))
    for name, array in want.items():
        np.testing.assert_allclose(got[name], array, atol=1e-3 * abs(array).max())


@pytest.mark.parametrize(("network", "size"), [(images, (24, 24)), (tokens, (96, 64))])
def test_neither_threads_nor_resuming_change_a_bit(network, size):
    program, feeds = built(network, ADAM, size=size, batch=8)
    whole = trained(program, feeds, 6, kernels="compiled", threads=1)
    half = xpir.Program(program.module, trained(program, feeds, 3, kernels="compiled", threads=2))
    resumed = trained(half, feeds, 3, kernels="compiled", threads=3)
    for name, array in whole.items():
        np.testing.assert_array_equal(resumed[name], array, name)


@pytest.mark.parametrize(("rows", "is_released"), [(4, True), (-1, False)])
def test_a_term_is_released_only_if_it_has_the_sums_shape(rows, is_released):
    b = xpir.Builder()
    h = b.input("x", [rows, 3]) @ b.parameter("w", (3, 5))
    b.output("loss", b.mean(h + b.input("other", [rows, 5]), []))
    program = b.program().apply("append-backward{wrt=w}")
    fused = program.apply("lower-to-kernel,fuse-kernels").module
    groups = [len(op.kernels()) for op in fused.walk() if op.name == "pd_kernel.fused"]
    assert (2 in groups) == is_released
    feeds = {"x": np.ones((4 if is_released else 1, 3), "f"), "other": np.ones((4, 5), "f")}
    got, want = (xpir.Executor(program, kernels=k).run(feeds) for k in ("compiled", "numpy"))
    np.testing.assert_allclose(got[1], want[1], 1e-6)
