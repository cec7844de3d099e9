"""Holds each gradient op's decomposition, with dynamic sizes, against the op as it runs.

That is its kernel or else its decomposition for static sizes, which test_gradient_rules.py holds
against finite differences.
"""

import numpy as np
import pytest
from gradient_cases import CASES

import xpir
from xpir.dialects.core.op import OPS
from xpir.dialects.pd_op import GradOp
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS
from xpir.dialects.pd_op.primitives import Irreducible
from xpir.passes.autodiff.append_backward import AppendBackwardPass
from xpir.passes.decompose.registry import decomposition_of
from xpir.passes.decompose.rewriting import decompose

FIRST_CASES = {
    gradient: case
    for case in reversed(CASES)
    if (gradient := GRADIENT_OPS.get(OPS[f"pd_op.{case.name}"]))
    and (decomposition_of(gradient) or gradient in GRADIENT_OPS)
    and case.name != "set_value"  # xpir never emits its gradient op
}
TOLERANCES = {"float32": 1e-5, "float16": 2e-3}


def test_each_gradient_op_has_a_decomposition_or_is_irreducible():
    for name, op in OPS.items():
        if name.startswith("pd_op.") and issubclass(op, GradOp):
            assert op.has_trait(Irreducible) != bool(decomposition_of(op)), name


def derived(case, dtype, order):
    program, feeds, varied = case.build(np.random.default_rng(0), dynamic=True, dtype=dtype)
    for loss in ["loss", f"{varied[0]}@GRAD"][:order]:
        program = program.apply(AppendBackwardPass(wrt=tuple(varied), loss=loss))
    return program, feeds


def takes(op, dtype):
    fields = op.forward.signature.operands
    return dtype == "float32" or (
        not FIRST_CASES[op].is_complex and any(dtype in field.dtypes for field in fields)
    )


RUNS = [(op, dtype) for op in FIRST_CASES for dtype in TOLERANCES if takes(op, dtype)]


@pytest.mark.parametrize(("gradient", "dtype"), RUNS, ids=[f"{op.name}-{t}" for op, t in RUNS])
def test_a_decomposition_gives_the_results_of_its_op(gradient, dtype):
    program, feeds = derived(FIRST_CASES[gradient], dtype, 1 + (gradient in GRADIENT_OPS))
    expected = xpir.Executor(program).run(feeds)
    tested = {op for op in (gradient, GRADIENT_OPS.get(gradient)) if op and decomposition_of(op)}
    decompose(program.module, lambda op: type(op) in tested)
    program.module.verify()
    assert tested.isdisjoint(type(op) for op in program.module.walk())
    for found, wanted in zip(xpir.Executor(program).run(feeds), expected, strict=True):
        assert found.dtype == wanted.dtype and np.isfinite(wanted).all()
        np.testing.assert_allclose(found, wanted, atol=TOLERANCES[dtype] * np.abs(wanted).max())
