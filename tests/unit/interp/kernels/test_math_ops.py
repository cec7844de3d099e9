"""Elementwise ops, reductions, products, losses and searches, beyond their lit cases."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import run_op

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.op import OPS
from xpir.errors import XpirError
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy.importer import translate

UNARY = [
    op for op in OPS.values() if issubclass(op, pd_op.UnaryOp) and len(op.signature.operands) == 1
]


def floats(values):
    return np.array(values, "float32")


def run_legacy(type, inputs, outputs=("Out",), **attributes):
    variables = {
        slot: Variable(slot, dtype=array.dtype.name, shape=array.shape, need_check_feed=True)
        for slot, array in inputs.items()
    }
    ops = [LegacyOp(type, {s: [s] for s in inputs}, {s: [s] for s in outputs}, attributes)]
    ops += [
        LegacyOp("fetch", {"X": [slot]}, {"Out": ["fetch"]}, {"col": col})
        for col, slot in enumerate(outputs)
    ]
    module = translate(LegacyProgram([LegacyBlock(variables, ops)]), {})
    return xpir.Executor(xpir.Program(module)).run(inputs)


@pytest.mark.parametrize("op", UNARY, ids=lambda op: op.name)
def test_elementwise_ops_take_0d_and_empty_tensors(op):
    x = np.array([5], "int32") if op is pd_op.BitwiseNotOp else floats([0.75])
    (expected,) = run_op(op, x)
    assert_array_equal(run_op(op, x.reshape(()))[0], expected.reshape(()), strict=True)
    assert_array_equal(run_op(op, x[:0], dynamic=True)[0], expected[:0], strict=True)


def test_float32_erf_and_gelu_are_accurate():
    x = np.linspace(-10, 10, 100_000, dtype="float32").reshape(250, 400).T[::2]
    wide = x.astype("float64")
    assert_allclose(run_op(pd_op.ErfOp, x)[0], np.vectorize(math.erf)(wide), rtol=6e-7)
    gelu = wide * np.vectorize(math.erfc)(-wide / math.sqrt(2)) / 2
    assert_allclose(run_op(pd_op.GeluOp, x)[0], gelu, rtol=3e-7, atol=2e-7)
    assert_allclose(run_op(pd_op.GeluOp, wide)[0], gelu, rtol=1e-12)


def test_large_values_do_not_overflow():
    x = floats([-1e30, 1e30])
    for op in (pd_op.GeluOp, pd_op.SoftplusOp, pd_op.MishOp, pd_op.SiluOp):
        assert_array_equal(run_op(op, x)[0], floats([0, 1e30]))
    assert_array_equal(run_op(pd_op.LogsigmoidOp, x)[0], floats([-1e30, 0]))
    assert_array_equal(run_op(pd_op.ErfOp, floats([-np.inf, 1e30, np.nan]))[0], [-1, 1, np.nan])
    rows = floats([[1e30, 1e30], [-np.inf, -np.inf], [np.inf, 0]])
    assert_array_equal(run_op(pd_op.LogsumexpOp, rows, axis=[1])[0], rows[:, 0])


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("k", [0, 1, 5, 80])
@pytest.mark.parametrize("distinct", [4, 10_000])
def test_topk_prefers_the_first_of_equal_elements(largest, k, distinct):
    x = np.random.default_rng(0).integers(0, distinct, (80, 3))
    values, indices = run_op(pd_op.TopkOp, x, k, axis=0, largest=largest, dynamic=True)
    assert_array_equal(indices, np.argsort(-x if largest else x, 0, kind="stable")[:k])
    assert_array_equal(values, np.take_along_axis(x, indices, 0))


def test_nan_is_the_largest_value():
    x = floats([1, np.nan, np.inf, *range(-30, 0)])
    assert run_op(pd_op.TopkOp, x, 3)[1].tolist() == [1, 2, 0]
    assert run_op(pd_op.TopkOp, x, 2, largest=False)[1].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("Ba,ac", [(2, 3), (3, 4)]),
        ("...ij, ...jk -> ...ik", [(2, 1, 2, 3), (5, 3, 4)]),
        ("ii->i", [(3, 3)]),
        ("bi,bj->bij", [(1, 3), (4, 2)]),
        ("i...,i", [(2, 3, 4), (2,)]),
        ("ij,jk,kl->li", [(2, 3), (3, 0), (0, 4)]),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_einsum(equation, shapes, dynamic):
    operands = [np.random.default_rng(0).normal(size=shape) for shape in shapes]
    got = run_op(pd_op.EinsumOp, operands, equation=equation, dynamic=dynamic)[0]
    assert_allclose(got, np.einsum(equation, *operands), strict=True)


@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product([False, True], repeat=2)))
def test_running_products(exclusive, reverse):
    x = np.array([2, 3, 5], "int32")
    spans = [x[n + exclusive :] if reverse else x[: n + 1 - exclusive] for n in range(3)]
    (got,) = run_op(pd_op.CumprodOp, x, dim=-1, exclusive=exclusive, reverse=reverse)
    assert got.tolist() == [span.prod() for span in spans]


def test_a_label_out_of_range_is_an_error():
    with pytest.raises(XpirError, match="the label -1 is out of range for 2 classes"):
        run_op(pd_op.CrossEntropyWithSoftmaxOp, floats([[1, 2]]), np.array([[-1]]))


def test_add_n_does_not_broadcast():
    assert run_op(pd_op.AddNOp, [floats(1), floats([2])])[0].tolist() == [3]
    with pytest.raises(XpirError, match="one shape"):
        run_op(pd_op.AddNOp, [floats([1]), floats([2, 3])], dynamic=True)


def test_legacy_round_takes_a_tie_away_from_zero():
    x = floats([0.5, -2.5, 0.49999997, 2**23 + 1, -np.inf])
    assert run_legacy("round", {"X": x})[0].tolist() == [1, -3, 0, 2**23 + 1, -np.inf]


MATRIX = floats([[3, 4], [0, -2]])


@pytest.mark.parametrize(
    ("type", "inputs", "attributes", "expected"),
    [
        ("top_k", {"X": MATRIX}, {"k": 1}, [[4], [0]]),
        ("top_k", {"X": MATRIX, "K": np.array([2], "int32")}, {"k": 1}, [[4, 3], [0, -2]]),
        ("arg_max", {"X": MATRIX}, {"axis": 1, "dtype": -1}, [1, 0]),
        ("reduce_prod", {"X": MATRIX}, {}, [0, -8]),
        ("frobenius_norm", {"X": MATRIX}, {"dim": [1], "keep_dim": True}, [[5], [2]]),
        ("l1_norm", {"X": MATRIX}, {}, 9),
        ("isinf", {"X": floats([[1, np.inf]])}, {}, [True]),
        ("isfinite", {"X": floats([[1, np.nan]])}, {}, [False]),
        ("minus", {"X": MATRIX, "Y": MATRIX.T}, {}, [[0, 4], [-4, 0]]),
        ("cos_sim", {"X": MATRIX, "Y": floats([[0, 2]])}, {}, [[0.8], [-1]]),
        ("allclose", {"Input": MATRIX, "Other": MATRIX + 1}, {"rtol": "0", "atol": "1.5"}, True),
        (
            "matmul",
            {"X": MATRIX[0], "Y": MATRIX[1]},
            {"transpose_X": True, "transpose_Y": True, "alpha": 0.5},
            [[0, -3], [0, -4]],
        ),
    ],
)
def test_legacy_ops(type, inputs, attributes, expected):
    (got,) = run_legacy(type, inputs, **attributes)
    assert_allclose(got, np.array(expected, got.dtype), rtol=1e-6, strict=True)


def test_the_first_unique_keeps_the_order_of_appearance():
    inputs, outputs = {"X": np.array([7, 2, 7, 5])}, ["Out", "Index", "Count"]
    got = run_legacy("unique_with_counts", inputs, outputs, dtype=2)
    assert [array.tolist() for array in got] == [[7, 2, 5], [0, 1, 0, 2], [2, 1, 1]]


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
def test_legacy_cross_entropy_has_the_shape_of_its_labels(shape):
    inputs = {"X": floats([[0.25, 0.75], [0.5, 0.5]]), "Label": np.array([0, 9]).reshape(shape)}
    (got,) = run_legacy("cross_entropy2", inputs, ["Y"], ignore_index=9)
    assert_allclose(got, floats([math.log(4), 0]).reshape(shape), rtol=1e-6, strict=True)
