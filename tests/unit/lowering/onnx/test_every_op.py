"""Every op gives xpir's results in ONNX Runtime, but for those that are listed as refused."""

import os
import warnings
from itertools import product

import numpy as np
import pytest
from op_cases import WITH_CASES, calls, mapped, program_of
from support import run_onnx

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import is_random
from xpir.dialects.core.types import COMPLEX, tensor_of

REFUSED = {"svd", "eig", "eigvals", "eigh", "eigvalsh", "lstsq", "poisson"}
FORMS = [(17, False), (13, True), (23, True)]
"""The opset, and whether sizes and the numbers that Paddle takes as operands are dynamic."""
ALL = "XPIR_ALL_ONNX_CASES" in os.environ
"""Every case in every form takes minutes, so two for each op are the default."""


def with_real_ends(program, feeds):
    """Complex inputs and outputs become pairs of real numbers."""
    for op in list(program.module.ops):
        if isinstance(op, pd_op.DataOp) and op.dtype in COMPLEX:
            z, emit = feeds[op.input_name], Emitter.before(op)
            pair = feeds[op.input_name] = np.stack([z.real, z.imag], -1)
            fields = {"input_name": op.input_name, "shape": (*op.shape, 2)}
            given = emit(pd_op.DataOp, **fields, dtype=pair.dtype.name)
            op.out.replace_all_uses_with(emit(pd_op.AsComplexOp, given))
            program.module.body.block.erase_op(op)
        elif isinstance(op, pd_op.FetchOp) and tensor_of(op.x).dtype in COMPLEX:
            op.operands[0] = Emitter.before(op)(pd_op.AsRealOp, op.x)
            op.refresh_types()
    return program, feeds


def is_exported(program, feeds, folder, opset):
    """An export must be right; a refusal must list the ops."""
    with warnings.catch_warnings(action="ignore"):
        expected = xpir.Executor(program).run(feeds)
        try:
            exported = run_onnx(program, feeds, folder, opset)
        except xpir.XpirError as error:
            if "cannot express these ops" not in str(error):
                raise
            return False
    for got, want in zip(exported, expected, strict=True):
        assert got.dtype == want.dtype
        if not any(map(is_random, program.module.ops)):
            np.testing.assert_allclose(got * 1, want * 1, rtol=1e-4, atol=1e-4, strict=True)
        elif want.dtype.kind == "f":  # the masks that an rnn keeps for its gradient are left out
            assert got.shape == want.shape
    return True


@pytest.mark.parametrize(
    "op",
    [op for op in WITH_CASES if op.signature.results and calls()[op]],
    ids=lambda op: op.name.removeprefix("pd_op."),
)
def test_an_op_gives_the_same_results(op, tmp_path):
    def single(array):
        return array.astype("float32") if array.dtype.kind == "f" else array

    cases, exported = calls()[op], []
    trials = [(cases[0], FORMS[0]), (cases[-1], FORMS[1 + WITH_CASES.index(op) % 2])]
    for (operands, attributes, _), (opset, dynamic) in product(cases, FORMS) if ALL else trials:
        program, feeds = program_of(op, mapped(single, operands), attributes, dynamic)
        exported.append(is_exported(*with_real_ends(program, feeds), tmp_path, opset))
    assert any(exported) != (op.name.removeprefix("pd_op.") in REFUSED)
