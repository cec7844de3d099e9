"""Operands for each forward op: those of the lit programs and of the gradient cases."""

import functools

import numpy as np
from gradient_cases import CASES, F, Z
from support import ROOT
from xdsl.dialects.builtin import ModuleOp

import xpir
from xpir.dialects import BUILT_IN_OPS, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import OPS
from xpir.dialects.core.types import VecType, type_of
from xpir.dialects.pd_op.gradients.base import GradOp

FORWARD = [
    op
    for name, op in OPS.items()
    if name.startswith("pd_op.") and name in BUILT_IN_OPS and not issubclass(op, GradOp)
]
WITH_CASES = [op for op in FORWARD if op.has_kernel and not issubclass(op, pd_op.TensorArrayOp)]
NEED_STATIC_OPERANDS = (
    *(pd_op.UnbindOp, pd_op.GatherNdOp, pd_op.SqueezeOp, pd_op.FlashmaskAttentionOp),
)
"""Those decide the rank, the number or the meaning of their results."""


def flattened(emit, values):
    return [
        tensor
        for value in values
        if type_of(value) is not None
        for tensor in (emit.elements(value) if isinstance(value.type, VecType) else [value])
    ]


def mapped(function, given):
    """Applies a function to an operand's arrays."""
    if isinstance(given, list):
        return [mapped(function, item) for item in given]
    return function(given) if isinstance(given, np.ndarray | F | Z) else given


def calls_in(program):
    """The class, the operands' values and the attributes of each of a program's ops."""
    block = program.module.body.block
    ops, emit = [op for op in block.ops if type(op) in WITH_CASES], Emitter.at_end(block)
    tensors = {value: flattened(emit, [value]) for op in ops for value in op.operands}
    values = list(dict.fromkeys(part for parts in tensors.values() for part in parts))
    first = sum(isinstance(op, pd_op.FetchOp) for op in block.ops)
    for col, value in enumerate(values, first):
        emit(pd_op.FetchOp, value, output_name=f"operand{col}", col=col)
    arrays = dict(zip(values, xpir.Executor(program).run({})[first:], strict=True))

    def given(field, value):
        if value is None:
            return None
        parts = [arrays[part] for part in tensors[value]]
        if field.form is Form.INTS:
            return [int(number) for part in parts for number in part.ravel()]
        return {Form.VECTOR: parts}.get(field.form) or (
            parts[0].item() if field.form is Form.SCALAR else parts[0]
        )

    for op in ops:
        yield type(op), [*map(given, op.signature.operands, op.arguments())], op.attribute_values()


@functools.cache
def calls():
    """By op, the operands, the attributes and the type of each case."""
    rng, found = np.random.default_rng(0), {op: [] for op in WITH_CASES}

    def drawn(given):
        if isinstance(given, Z):
            return np.asarray(drawn(given.part) + 1j * drawn(given.part))
        if isinstance(given, F):
            return np.asarray(rng.uniform(given.low, given.high, given.shape))
        return given

    for case in CASES:
        if (op := OPS[f"pd_op.{case.name}"]) in found:
            found[op].append(
                ([mapped(drawn, given) for given in case.operands], case.attributes, "float64")
            )
    for path in sorted((ROOT / "tests/lit/dialects/pd_op").glob("*.mlir")):
        text = path.read_text()
        if "xpir-run %s" in text and "// -----" not in text and "pd_op.data" not in text:
            for op, operands, attributes in calls_in(xpir.parse(text)):
                found[op].append((operands, attributes, "float32"))
    return found


def program_of(op_class, operands, attributes, dynamic):
    """If `dynamic`, so are all sizes, and the numbers that Paddle takes as operands."""
    module, feeds = ModuleOp([]), {}
    dynamic = dynamic and op_class not in NEED_STATIC_OPERANDS
    emit = Emitter.at_end(module.body.block)

    def fed(array, is_dynamic=dynamic):
        feeds[name := f"x{len(feeds)}"] = array
        shape = [-1] * array.ndim if is_dynamic else array.shape
        return emit(pd_op.DataOp, input_name=name, shape=shape, dtype=array.dtype.name)

    def operand(field, given):
        if dynamic and field.stands_for_attribute and given not in (None, [], ()):
            return fed(np.array(given), is_dynamic=False)
        return mapped(fed, given)

    op = emit.op(op_class, *map(operand, op_class.signature.operands, operands), **attributes)
    for col, value in enumerate(flattened(emit, op.results)):
        emit(pd_op.FetchOp, value, output_name=f"y{col}", col=col)
    return xpir.Program(module), feeds
