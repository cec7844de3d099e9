"""Work is shared between ops that are alike, and no others."""

import math

import pytest
from xdsl.ir import Block

from xpir.dialects import BUILT_IN_OPS, pd_op
from xpir.dialects.core import attributes, op
from xpir.dialects.core.alike import OncePerCase
from xpir.dialects.core.fields import operand, result
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import Tensor, tensor_of, to_ir


def values(*shapes):
    return Block(arg_types=[to_ir(Tensor(shape, "float32")) for shape in shapes]).args


def test_a_function_runs_once_for_each_class_attributes_and_types():
    x, twin, other = values((2, 3), (2, 3), (3, 2))
    ops = [
        pd_op.SoftmaxOp(x),
        pd_op.SoftmaxOp(twin),
        pd_op.SoftmaxOp(other),
        pd_op.SoftmaxOp(x, axis=0),
        pd_op.LogSoftmaxOp(x),
        pd_op.SoftmaxOp(x, result_types=[None]),
    ]
    assert list(map(OncePerCase(ops.index), ops)) == [0, 0, 2, 3, 4, 5]


def test_a_users_op_is_inferred_each_time():
    shapes = [(1,), (2,)]

    class Fickle(PdOp):
        x = operand()
        out = result()

        def infer(self, x):
            return x.with_shape(shapes.pop())

    (x,) = values((3,))
    assert [tensor_of(Fickle(x).out).shape for _ in range(2)] == [(2,), (1,)]


def test_what_inference_remembers_is_bounded(monkeypatch):
    monkeypatch.setattr(op, "_MOST_INFERRED", 8)
    for size, x in enumerate(values(*((size,) for size in range(1000, 1030))), 1000):
        assert tensor_of(pd_op.ReluOp(x).out).shape == (size,)
    assert len(op._INFERRED) <= 8


def test_an_infer_that_reads_the_graph_says_so():
    for op_class in filter(lambda each: each._remembers_types(), map(OPS.get, BUILT_IN_OPS)):
        names = set(op_class.infer.__code__.co_names)
        assert "results" not in names or "signature" in names, op_class
        assert not names & {"owner", "uses", "parent", "get_toplevel_object"}, op_class
        if "constant_value" in names:
            assert op_class.signature.first_numbers is not None, op_class


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        (attributes.F32, 0.0, -0.0),
        (attributes.F64S, [0.0], [-0.0]),
        (attributes.SCALAR, 1, 1.0),
        (attributes.SCALARS, [1, math.inf], [1.0, math.inf]),
    ],
)
def test_equal_numbers_that_differ_keep_their_own_attributes(kind, first, second):
    read = [kind.read(kind.encode(value)) for value in (first, second, first)]
    assert [repr(each) for each in read] == [repr(kind.coerce(v)) for v in (first, second, first)]


def test_a_text_is_no_list_of_texts_even_after_that_list():
    attributes.STRS.encode(["a", "b"])
    with pytest.raises(TypeError):
        attributes.STRS.encode("ab")
