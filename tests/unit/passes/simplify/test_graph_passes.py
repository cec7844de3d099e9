"""The graph passes keep a program's results, and do what they say."""

from collections import Counter

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op

IMAGE = {"x": np.random.default_rng(1).standard_normal((2, 4, 6, 5), "float32")}


class Net(xpir.Builder):
    def __init__(self):
        super().__init__()
        self.rng, self.weights = np.random.default_rng(0), 0

    def weight(self, *shape):
        self.weights += 1
        return self.parameter(f"w{self.weights}", self.rng.uniform(0.2, 1, shape).astype("float32"))

    def norm(self, x, channels=4, **options):
        return self.batch_norm(x, *(self.weight(channels) for _ in range(4)), **options)

    def finish(self, *outputs):
        for index, value in enumerate(outputs):
            self.output(f"y{index}", value)
        return self.program()


def start(shape=(-1, 4, 6, 5)):
    b = Net()
    return b, b.input("x", list(shape))


def count(program):
    return Counter(op.name.partition(".")[2] for op in program.module.walk())


def rewritten(program, pipeline, tolerance=0.0, feeds=IMAGE):
    """The new program's ops, once it has given the old one's results in two runs."""
    new = program.apply(pipeline)
    before, after = (xpir.Executor(each) for each in (program, new))
    for _ in range(2):
        for want, got in zip(before.run(feeds), after.run(feeds), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())
    return count(new)


def test_weights_fold_into_a_parameter_and_shapes_into_literals():
    b, x = start((2, 4, 6, 5))
    weight = b.exp(b.transpose(b.weight(3, 5), perm=[1, 0]))
    program = b.finish(x @ weight, b.reshape(x * 2, b.op("shape", x)[0]))
    ops = rewritten(program, "fold-constants")
    assert ops["exp"] == ops["transpose"] == ops["shape"] == 0
    assert list(program.apply("fold-constants").parameters) == ["w1.folded"]


def test_folding_rounds_as_the_ops_would():
    b, x = start()
    low = b.exp(b.cast(b.weight(5), dtype="float16"))
    assert rewritten(b.finish(x + b.cast(low, dtype="float32")), "fold-constants")["cast"] == 0


def test_what_varies_or_would_grow_is_not_folded():
    b, x = start()
    grown = b.tile(b.weight(5), [4000])
    noise = b.dropout(b.weight(5), p=0.5)
    ops = rewritten(b.finish(grown, x + noise, b.op("shape", x)[0]), "fold-constants")
    assert ops["tile"] == ops["dropout"] == ops["shape"] == 1


def test_a_weight_that_is_only_written_stays_declared():
    text = """
    %x = pd_op.data(name = "x", shape = [2])
    %last = pd_builtin.parameter(parameter_name = "last") : tensor<2xf32>
    %unused = pd_builtin.parameter(parameter_name = "unused") : tensor<2xf32>
    pd_builtin.set_parameter(%x, parameter_name = "last")
    """
    program = xpir.parse(text, dict.fromkeys(("last", "unused"), np.zeros(2, "float32")))
    assert list(program.apply("fold-constants").parameters) == ["last"]


def test_updated_weights_are_not_folded():
    b, x = start()
    y = b.norm(b.conv2d(x, b.exp(b.weight(4, 4, 1, 1))), is_test=True)
    trainer = b.finish(b.mean(y, [])).apply("append-backward,append-optimizer{kind=sgd lr=0.1}")
    ops = rewritten(trainer, "fold-into-conv")
    assert ops["exp"] == ops["batch_norm"] == 1


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("conv", "filter", "groups", "channels"),
    [
        ("conv2d", (6, 2, 3, 3), 2, 6),
        ("depthwise_conv2d", (4, 1, 3, 3), 4, 4),
        ("conv2d_transpose", (4, 3, 2, 2), 2, 6),
    ],
)
def test_a_chain_becomes_one_filter_and_one_bias(conv, filter, groups, channels, data_format):
    b, x = start()
    vector = (channels, 1, 1)
    if data_format == "NHWC":
        x, vector = b.transpose(x, perm=[0, 2, 3, 1]), (channels,)
    size = {"output_size": []} if "transpose" in conv else {}
    y = b.op(conv, x, b.weight(*filter), groups=groups, data_format=data_format, **size)[0]
    y = b.norm(b.weight(*vector) + y, channels, is_test=True, data_format=data_format)
    y = b.scale(y * b.weight(*vector), -1.5, bias=0.25, bias_after_scale=False)
    y = b.affine_channel(y, b.weight(channels), b.weight(channels), data_layout=data_format)
    ops = rewritten(b.finish(y + b.weight(1)), "fold-into-conv", 1e-5)
    assert (ops["parameter"], ops["add"], ops[conv]) == (2, 1, 1)
    assert ops["batch_norm"] == ops["multiply"] == ops["scale"] == ops["affine_channel"] == 0


def test_a_shared_filter_stays_right_for_each_user():
    b, x = start()
    filter = b.weight(4, 4, 3, 3)
    first, second = (b.norm(b.conv2d(x, filter), is_test=True) for _ in range(2))
    ops = rewritten(b.finish(first, second, b.conv2d(x, filter)), "fold-into-conv", 1e-5)
    assert ops["batch_norm"] == 0


def test_what_cannot_fold_into_a_convolution():
    b, x = start()
    seen, training, other_axis, by_row = (b.conv2d(x, b.weight(4, 4, 3, 2)) for _ in range(4))
    program = b.finish(
        seen,
        b.norm(seen, is_test=True),
        b.norm(training),
        b.norm(other_axis, is_test=True, data_format="NHWC"),
        by_row * b.weight(4),
    )
    assert rewritten(program, "fold-into-conv") == count(program)


def test_low_precision_convolutions_fold_only_when_asked():
    b, x = start()
    program = b.finish(b.norm(b.conv2d(x, b.weight(4, 4, 3, 3)), is_test=True))
    low = program.apply("auto-cast{level=O2}")
    assert rewritten(low, "fold-into-conv")["batch_norm"] == 1
    assert rewritten(low, "fold-into-conv{low_precision=true}", 4e-3)["batch_norm"] == 0


def test_only_the_edges_of_a_chain_are_transposed():
    b, x = start()
    y = b.relu(b.norm(b.conv2d(x, b.weight(4, 4, 3, 3), paddings=(1, 1))))
    gate = b.sigmoid(b.pool2d(y, [1, 1], adaptive=True, pooling_type="avg"))
    y = b.prelu(y * gate + x + b.weight(4, 1, 1) - b.weight(5), b.weight(4), mode="channel")
    y = b.group_norm(b.concat([y, x], -3), groups=2)
    y = b.concat([b.bilinear_interp(y, out_h=3, out_w=7)] * 2, 2)
    y = b.conv2d_transpose(y, b.weight(8, 2, 2, 2), [], strides=(2, 1))
    program = b.finish(y, b.op("shape", gate)[0])
    assert rewritten(program, "channels-last,fold-constants", 1e-5)["transpose"] == 2
    ops = program.apply("channels-last").module.ops
    assert {getattr(op, "data_format", "NHWC") for op in ops} == {"NHWC"}


def test_an_op_that_cannot_turn_sees_nchw():
    b, x = start()
    y = b.softmax(b.conv2d(x, b.weight(4, 4, 1, 1)), axis=1)
    y = b.conv2d(y, b.weight(3, 4, 1, 1))
    assert rewritten(b.finish(y), "channels-last", 1e-5)["transpose"] == 4


def test_gradients_survive_a_change_of_layout():
    b, x = start()
    program = b.finish(b.mean(b.tanh(b.norm(b.conv2d(x, b.weight(4, 4, 3, 3)))), []))
    want, got = (
        xpir.Executor(program.apply(first, "append-backward{wrt=w1}")).run(IMAGE)[1]
        for first in ("", "channels-last")
    )
    np.testing.assert_allclose(got, want, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("mode", ["downgrade_in_infer", "upscale_in_train"])
def test_identities_change_no_bit(mode, dtype):
    b, x = start()
    y = b.dropout(b.cast(x, dtype=dtype), p=0.3, is_test=True, mode=mode)
    y = b.reshape(b.flatten(b.concat([y], 1), start_axis=1, stop_axis=2), [-1, 10])
    copied = b.reshape(b.unsqueeze(y, [0]), [0, -1])
    ops = rewritten(b.finish(y, copied, b.dropout(x, p=0.3)), "remove-identities")
    assert (ops["dropout"], ops["concat"], ops["flatten"], ops["unsqueeze"]) == (1, 0, 0, 1)


def test_casts_that_round_go_only_when_asked():
    b, x = start()
    wide = b.cast(b.cast(x, dtype="float16"), dtype="float32")
    moved = b.cast(b.transpose(wide, perm=[0, 1, 3, 2]), dtype="float16")
    program = b.finish(wide, moved)
    assert rewritten(program, "clean-casts")["cast"] == 2
    cleaned = program.apply("clean-casts{round_trips=true}")
    np.testing.assert_array_equal(xpir.Executor(cleaned).run(IMAGE)[0], IMAGE["x"])
    assert [op.dtype for op in cleaned.module.ops if isinstance(op, pd_op.CastOp)] == ["float16"]


@pytest.mark.parametrize("transpose", [False, True])
def test_simplify_folds_a_norm_and_a_scale_behind_moves_into_a_matmul(transpose):
    b, x = start()
    weight = b.weight(*((4, 120) if transpose else (120, 4)))
    y = b.matmul(b.flatten(x, stop_axis=3), weight, transpose_y=transpose) + b.weight(4)
    heads = b.transpose(b.reshape(b.norm(y, is_test=True), [0, 2, 2]), perm=[0, 2, 1])
    ops = rewritten(b.finish(b.scale(heads, 0.5, bias=1.0)), "simplify", 1e-6)
    assert (ops["matmul"], ops["add"], ops["batch_norm"], ops["scale"]) == (1, 1, 0, 0)


def test_simplify_copies_no_shared_matrix():
    b, x = start()
    weight = b.weight(5, 5)
    ops = rewritten(b.finish(b.scale(b.matmul(x, weight), 2.0), b.matmul(x, weight)), "simplify")
    assert (ops["parameter"], ops["scale"]) == (1, 1)


@pytest.mark.parametrize(("padding", "left"), [(0, (0, 1)), (1, (1, 2))])
def test_simplify_folds_a_shift_of_the_input_only_without_padding(padding, left):
    b, x = start()
    y = b.conv2d(
        x * b.weight(1) + b.weight(1), b.weight(4, 2, 3, 3), groups=2, paddings=[padding] * 2
    )
    ops = rewritten(b.finish(y + b.weight(4, 1, 1)), "simplify", 1e-6)
    assert (ops["multiply"], ops["add"]) == left


def test_a_fold_that_would_overflow_a_low_weight_is_not_made():
    b, x = start()
    small = b.cast(b.scale(x, 1e-4), dtype="float16")
    y = b.conv2d(small, b.parameter("large", np.full((4, 4, 1, 1), 1000, "float16")))
    ops = rewritten(b.finish(b.scale(y, 100.0)), "fold-into-conv{low_precision=true}")
    assert ops["scale"] == 2
