"""Each forward op gives the same results after `decompose` as before."""

import warnings

import numpy as np
import pytest
from op_cases import FORWARD, calls, mapped, program_of

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.op import OPS
from xpir.dialects.core.types import compatible_shapes, tensor_of
from xpir.dialects.pd_op.primitives import Core, Irreducible
from xpir.passes.decompose.registry import decomposition_of

COMPOSITE = [op for op in FORWARD if decomposition_of(op)]
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "complex64": 2e-5}
SPECIAL = [0, -0.0, 1, -1, 0.5, -2.5, 1e-20, -1e-6, 0.999, 7.3, -30, 200, np.inf, -np.inf, np.nan]


def is_primitive(op):
    return op.has_trait(Core) or op.has_trait(Irreducible)


def check(op_class, operands, attributes, dtype, dynamic):
    def converted(array):
        return array.astype(dtype) if array.dtype.kind == "f" else array

    program, feeds = program_of(op_class, mapped(converted, operands), attributes, dynamic)
    decomposed = program.apply("decompose")
    left = [op for op in decomposed.module.walk() if op.dialect_name() == "pd_op"]
    assert {op.name for op in left if not is_primitive(op)} == set()
    fetches = [op for op in left if isinstance(op, pd_op.FetchOp)]
    with warnings.catch_warnings(action="ignore"):
        expected, actual = (xpir.Executor(p, seed=1).run(feeds) for p in (program, decomposed))
    for fetch, want, got in zip(fetches, expected, actual, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert compatible_shapes(tensor_of(fetch.operands[0]).shape, got.shape)
        tolerance = TOLERANCES.get(want.dtype.name, 1e-10 if dtype == "float64" else 2e-5)
        np.testing.assert_allclose(got * 1, want * 1, rtol=tolerance, atol=tolerance)


def named(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name.removeprefix("pd_op."))


def test_every_op_is_core_or_irreducible_or_has_a_decomposition():
    for op in FORWARD:
        assert op.has_trait(Core) + op.has_trait(Irreducible) + (op in COMPOSITE) == 1, op.name


@named(COMPOSITE)
def test_a_decomposition_gives_the_results_of_its_op(op):
    assert calls()[op], "the op needs a lit case or a gradient case"
    low = "float32" if op in (pd_op.ComplexOp, pd_op.AngleOp, pd_op.NextafterOp) else "float16"
    has_lit_case = any(wide == "float32" for *_, wide in calls()[op])
    for operands, attributes, wide in calls()[op]:
        check(op, operands, attributes, wide, dynamic=True)
        if wide == "float32" or not has_lit_case:
            check(op, operands, attributes, low, dynamic=False)


@named([op for op in COMPOSITE if issubclass(op, pd_op.UnaryOp | pd_op.BinaryOp)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_elementwise_decomposition_holds_at_special_values(op, dtype):
    operands = np.meshgrid(*[np.array(SPECIAL)] * len(op.signature.operands))
    check(op, list(operands), {}, dtype, dynamic=False)


@pytest.mark.parametrize("name", ["expm1", "log1p", "erfinv"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_results_keep_their_relative_precision(name, dtype):
    x = np.outer([1, -1], np.geomspace(1e-30, 0.99, 200)).astype(dtype)
    program, feeds = program_of(OPS[f"pd_op.{name}"], [x], {}, dynamic=False)
    want, got = (xpir.Executor(p).run(feeds)[0] for p in (program, program.apply("decompose")))
    np.testing.assert_allclose(got, want, rtol=30 * np.finfo(dtype).eps)


def test_decompositions_hold_for_an_empty_batch():
    checked = 0
    for op in COMPOSITE:
        operands, attributes, dtype = calls()[op][0]
        first = next((each for each in operands if isinstance(each, np.ndarray)), np.zeros(()))

        def emptied(array, batch=first.shape[:1]):
            return array[:0] if batch and array.shape[:1] == batch else array

        operands = mapped(emptied, operands)
        try:
            program, feeds = program_of(op, operands, attributes, dynamic=False)
            xpir.Executor(program).run(feeds)
        except xpir.XpirError:
            continue  # the op itself refuses these sizes
        check(op, operands, attributes, dtype, dynamic=True)
        checked += first.ndim > 0
    assert checked > 100
