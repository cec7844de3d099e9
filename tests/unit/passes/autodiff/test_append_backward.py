import numpy as np
import pytest
from gradient_cases import Case, f, i
from support import run

import xpir
from xpir.dialects.backward import forward_ops
from xpir.errors import XpirError
from xpir.passes.autodiff.append_backward import AppendBackwardPass

INPUTS = """
%x = pd_op.data(name = "x", shape = [2, 2])
%n = pd_op.data(name = "n", shape = [2], dtype = i64)
"""
FETCH_X = 'pd_op.fetch(%x, name = "y", col = 0)'


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("", "wrt=x", "the program has no output"),
        (
            'pd_op.fetch(%n, name = "y", col = 0)',
            "wrt=x",
            "must be a float, but 'y' from pd_op.data",
        ),
        (FETCH_X, "wrt=xx", "there is no input or parameter 'xx'"),
        (FETCH_X, "wrt=n", "'n' is a tensor<2xi64>, which has no gradient"),
        (FETCH_X, "wrt=x loss=z", "there is no output 'z'"),
        (FETCH_X, "", "depends on no trainable parameter"),
        (
            '%y, %s = pd_op.fake_quantize_abs_max(%x)\npd_op.fetch(%y, name = "y", col = 0)',
            "wrt=x",
            r"pd_op.fake_quantize_abs_max \(.*\) has no gradient rule",
        ),
        (
            """%c = pd_op.full(shape = [1], value = 1, dtype = i1)
            %p = pd_op.full(shape = [1], value = 0.5)
            %y = pd_op.if(%c) then {
              %d, %mask = pd_op.dropout(%x, %p)
              pd_op.yield(%d)
            } otherwise {
              pd_op.yield(%x)
            }
            pd_op.fetch(%y, name = "y", col = 0)""",
            "wrt=x",
            "pd_op.dropout .* would draw other numbers",
        ),
    ],
)
def test_bad_input_is_named(body, options, message):
    with pytest.raises(XpirError, match=message):
        xpir.parse(INPUTS + body).apply(f"append-backward{{{options}}}")


def test_an_op_without_a_rule_may_lie_off_the_path():
    text = """
    %x = pd_op.data(name = "x", shape = [2])
    %q, %s = pd_op.fake_quantize_abs_max(%x)
    %y = pd_op.square(%x)
    pd_op.fetch(%y, name = "y", col = 0)
    pd_op.fetch(%q, name = "q", col = 1)
    """
    *_, gradient = run(text, passes="append-backward{wrt=x}", x=np.float32([1, 2]))
    assert gradient.tolist() == [2, 4]


def test_the_gradient_of_dropout_uses_the_mask_of_the_same_run():
    text = """
    %x = pd_op.data(name = "x", shape = [64])
    %p = pd_op.full(shape = [1], value = 0.5)
    %y, %mask = pd_op.dropout(%x, %p, mode = "upscale_in_train")
    pd_op.fetch(%y, name = "y", col = 0)
    """
    y, gradient = run(text, passes="append-backward{wrt=x}", x=np.ones(64, "float32"))
    assert set(y) == {0, 2}
    assert np.array_equal(y, gradient)


@pytest.mark.parametrize("suffix", ["mlir", "json"])
def test_gradient_ops_know_their_forward_ops_after_saving(tmp_path, suffix):
    """The products differ only in where their results go, and a transpose shares no value."""
    text = """
    %x = pd_op.data(name = "x", shape = [2, 2])
    %a = pd_op.matmul(%x, %x)
    %b = pd_op.matmul(%x, %x)
    %c = pd_op.transpose(%b, perm = [1, 0])
    %d = pd_op.transpose(%a, perm = [1, 0])
    %e = pd_op.subtract(%c, %d)
    pd_op.fetch(%e, name = "e", col = 0)
    """
    path = tmp_path / f"model.{suffix}"
    xpir.parse(text).apply("append-backward{wrt=x}").save(path)
    module = xpir.load(path).module
    places = {op: place for place, op in enumerate(module.ops)}
    assert [places[op] for op in forward_ops(module).values()] == [5, 4, 3, 2, 1]


RUNNING = np.zeros(2), np.ones(2)


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("multiply", (f(0, 3), f(3)), {}),
        ("matmul", (f(0, 2, 3), f(3, 4)), {}),
        ("softmax", (f(0, 3),), {}),
        ("sum", (f(0, 3), [0]), {}),
        ("tile", (f(0, 3), [2, 2]), {}),
        ("gather", (f(2, 3), i(), 0), {}),
        ("embedding", (i(), f(2, 3)), {}),
        ("conv2d", (f(0, 2, 4, 4), f(3, 2, 2, 2)), {}),
        ("conv2d", (f(0, 2, 4, 4), f(3, 2, 2, 2)), {"strides": [2, 2]}),
        ("depthwise_conv2d", (f(0, 2, 4, 4), f(2, 1, 2, 2)), {"groups": 2}),
        ("pool2d", (f(0, 2, 4, 4), [2, 2]), {"pooling_type": "max"}),
        ("bilinear_interp", (f(0, 2, 4, 4),), {"out_h": 3, "out_w": 3}),
        ("layer_norm", (f(0, 2), f(2), f(2)), {}),
        ("group_norm", (f(0, 2, 3), f(2), f(2)), {"groups": 1}),
        ("batch_norm", (f(0, 2), *RUNNING, f(2), f(2)), {"is_test": True}),
    ],
)
def test_an_empty_batch_gives_zeros(name, operands, attributes):
    program, feeds, varied = Case(name, operands, attributes, (0,)).build(np.random.default_rng(0))
    _, *gradients = xpir.Executor(program.apply(AppendBackwardPass(wrt=varied))).run(feeds)
    for name, gradient in zip(varied, gradients, strict=True):
        assert np.array_equal(gradient, np.zeros_like(feeds[name]))
