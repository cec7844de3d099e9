"""Every op gives xpir's results in ONNX Runtime, or is refused for a stated reason."""

import itertools
import warnings

import numpy as np
import pytest
from op_cases import WITH_CASES, calls, mapped, program_of
from support import run_onnx

import xpir
from xpir.dialects.core.traits import is_pure

NO_FORM = set()


def agrees(program, feeds, folder, opset, tolerance):
    """Whether it could be checked: a refusal must come from `save`, and name its reason."""
    with warnings.catch_warnings(action="ignore"):
        expected = xpir.Executor(program).run(feeds)
        try:
            exported = run_onnx(program, feeds, folder, opset)
        except xpir.XpirError as error:
            if "cannot express these ops" not in str(error):
                raise
            return False
    is_random = not is_pure(list(program.module.ops)[-len(expected) - 1]) and any(
        getattr(op, "is_random", False) for op in program.module.ops
    )
    for got, want in zip(exported, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if not is_random:
            np.testing.assert_allclose(got * 1, want * 1, rtol=tolerance, atol=tolerance)
    return True


@pytest.mark.parametrize("op", WITH_CASES, ids=lambda op: op.name.removeprefix("pd_op."))
def test_an_op_gives_the_same_results(op, tmp_path):
    forms = itertools.cycle([(17, False), (13, True), (23, True), (18, False)])
    exported = []
    for (operands, attributes, _), (opset, dynamic) in zip(calls()[op] * 2, forms, strict=False):
        single = mapped(lambda a: a.astype("float32") if a.dtype.kind == "f" else a, operands)
        try:
            program, feeds = program_of(op, single, attributes, dynamic)
        except xpir.XpirError:
            continue
        exported.append(agrees(program, feeds, tmp_path, opset, 1e-4))
    assert any(exported) != (op.name in NO_FORM)
