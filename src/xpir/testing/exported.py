"""Runs an exported file in ONNX Runtime, and finds the op at which it parts from xpir."""

import ctypes
import math
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe
from xpir.dialects.core.traits import Quantizer
from xpir.dialects.core.types import COMPLEX, LOW_FLOATS, Array, Tensor, tensors_in, type_of
from xpir.errors import XpirError, XpirWarning, listing, needing_extra
from xpir.executor import Executor
from xpir.passes.core.value_names import computing_ops
from xpir.precision.metrics import relative_error
from xpir.program import Program
from xpir.testing.numerics import Feeds, NumericsError, changes

_TOLERANCE = 1e-3
"""The engine adds in other orders and approximates functions in its own way."""
_ROUNDING_TOLERANCE = 0.05
"""One flipped rounding spreads, and the engine skips some roundings between float16 nodes."""


def verify_onnx(
    program: Program,
    feeds: Sequence[Feeds],
    *,
    opset: int | None = None,
    tolerance: float | None = None,
) -> float:
    """Exports the program and runs it in ONNX Runtime on each of `feeds`.

    Returns the largest relative L2 error of an output, or raises `NumericsError` with the first op
    that differs. The default tolerance is 0.001, or 0.05 for low precision and quantized programs.
    """
    __tracebackhide__ = True
    if tolerance is None:
        tolerance = _ROUNDING_TOLERANCE if _rounds_coarsely(program) else _TOLERANCE
    session, executor, worst = _session(program, opset), Executor(program), 0.0
    for each in feeds:
        wanted = executor.run(each)
        if not any(np.isfinite(array).any() for array in wanted):
            message = "the export is checked on no finite value; give the program other inputs"
            warnings.warn(message, XpirWarning, stacklevel=2)
        got = run_session(session, each)
        names = [f"output {col} '{name}'" for col, name in enumerate(program.output_names)]
        for name, how in _changes(names, wanted, got, tolerance).items():
            shapes = listing(f"{key} {list(np.shape(array))}" for key, array in each.items())
            culprit = _first_changed_op(program, each, opset, tolerance)
            raise NumericsError(f"ONNX Runtime changes {name} on {shapes}: {how}{culprit}")
        worst = max([worst, *map(relative_error, got, wanted)])
    return worst


def run_session(session: Any, feeds: Feeds) -> list[Array]:
    """Runs an `InferenceSession`, also on bfloat16, which numpy does not have."""
    import onnxruntime

    def given(name: str, type: str) -> Any:
        if type != "tensor(bfloat16)":
            return onnxruntime.OrtValue.ortvalue_from_numpy(np.array(feeds[name], order="C"))
        bits = np.array(feeds[name], DTYPES["bfloat16"].numpy, order="C").view(np.uint16)
        code = DTYPES["bfloat16"].onnx_code
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, code)

    def taken(value: Any) -> Array:
        if value.data_type() != "tensor(bfloat16)":
            return np.array(value.numpy())
        data = ctypes.string_at(value.data_ptr(), 2 * math.prod(value.shape()))
        return np.frombuffer(data, DTYPES["bfloat16"].numpy).reshape(value.shape())

    values = {each.name: given(each.name, each.type) for each in session.get_inputs()}
    try:
        return [taken(value) for value in session.run_with_ort_values(None, values)]
    except Exception as error:  # its errors have no common base
        raise NumericsError(f"ONNX Runtime cannot run the export: {error}") from None


def _session(program: Program, opset: int | None) -> Any:
    with needing_extra("onnx", "checking an ONNX export"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", XpirWarning)  # saving the file gives them
        program.save(path := Path(folder, "model.onnx"), opset=opset)
        try:
            return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise NumericsError(f"ONNX Runtime cannot load the export: {error}") from None


def _rounds_coarsely(program: Program) -> bool:
    return any(
        op.has_trait(Quantizer, value_if_unregistered=False)
        or any(each.dtype in LOW_FLOATS for r in op.results for each in tensors_in(type_of(r)))
        for op in program.module.walk()
    )


def _changes(
    names: Sequence[str], wanted: list[Array], got: list[Array], tolerance: float
) -> dict[str, str]:
    ours, theirs = (dict(zip(names, arrays, strict=True)) for arrays in (wanted, got))
    return changes(ours, theirs, tolerance)


def _first_changed_op(program: Program, feeds: Feeds, opset: int | None, tolerance: float) -> str:
    """The end of a message. It exports the program again, with every op's result as an output."""
    watched, ops = _with_every_result(program)
    try:
        wanted, got = Executor(watched).run(feeds), run_session(_session(watched, opset), feeds)
    except XpirError:
        return ""
    for index, how in _changes([*map(str, range(len(ops)))], wanted, got, tolerance).items():
        return f"; the first op to differ is {describe(ops[int(index)])}: {how}"
    return "; no op differs when each is an output, so look at those that the engine fuses"


def _with_every_result(program: Program) -> tuple[Program, list[Operation]]:
    """A copy whose outputs are the results of its ops in order, and the original op of each."""
    module = program.module.clone()
    originals = dict(zip(module.ops, program.module.ops, strict=True))
    computing = {op for op, _ in computing_ops(module)}
    values = [
        (value, originals[op])
        for op in module.ops
        if op in computing or op.regions
        for value in op.results
        if value.uses and isinstance(type := type_of(value), Tensor) and type.dtype not in COMPLEX
    ]
    for op in list(module.ops):
        if isinstance(op, pd_op.FetchOp | builtin.ShadowOutputOp):
            Rewriter.replace_op(op, [], op.operands[: len(op.results)])
    emit = Emitter.at_end(module.body.block)
    for col, (value, _) in enumerate(values):
        emit(pd_op.FetchOp, value, output_name=f"watched.{col}", col=col)
    return Program(module, program.parameters), [op for _, op in values]
