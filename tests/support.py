"""What many tests need."""

from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import VecType, compatible_shapes, tensor_of

ROOT = Path(__file__).parent.parent


def run(text, parameters=None, passes="", **feeds):
    """The outputs of a program given as text."""
    return xpir.Executor(xpir.parse(text, parameters).apply(passes)).run(feeds)


def run_op(op_class, *operands, dynamic=False, **fields):
    """The results of one op. Arrays become inputs, and the inferred types must fit the results."""
    module, feeds = ModuleOp([]), {}
    emit = Emitter.at_end(module.body.block)

    def fed(given):
        if isinstance(given, list) and given and isinstance(given[0], np.ndarray):
            return [fed(item) for item in given]
        if not isinstance(given, np.ndarray):
            return given
        feeds[name := f"x{len(feeds)}"] = given
        shape = [-1] * given.ndim if dynamic else given.shape
        return emit(pd_op.DataOp, input_name=name, shape=shape, dtype=given.dtype.name)

    op = emit.op(op_class, *map(fed, operands), **{key: fed(fields[key]) for key in fields})
    values: list[SSAValue] = []
    for result in op.results:
        values += emit.elements(result) if isinstance(result.type, VecType) else [result]
    for col, value in enumerate(values):
        emit(pd_op.FetchOp, value, output_name=f"y{col}", col=col)
    results = xpir.Executor(xpir.Program(module)).run(feeds)
    for value, array in zip(values, results, strict=True):
        assert compatible_shapes(tensor_of(value).shape, array.shape), (value.type, array.shape)
    return results


def run_onnx(program, feeds, folder, opset=None):
    """The outputs of the program's export, which must pass ONNX's full check."""
    import onnx
    import onnxruntime

    from xpir.testing.exported import run_session

    program.save(path := folder / "model.onnx", opset=opset)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return run_session(onnxruntime.InferenceSession(path, options), feeds)
