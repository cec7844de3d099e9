"""Questions about a whole program: its inputs, outputs and parameters."""

from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.modules import ops_in, ops_of
from xpir.dialects.core.types import Tensor, tensor_of
from xpir.dialects.pd_kernel import KernelOp
from xpir.dialects.pd_op.io import INNER_SUFFIX, OFFSETS_SUFFIX

OpT = TypeVar("OpT", bound=Operation)


def outermost(module: ModuleOp, op_class: type[OpT]) -> list[OpT]:
    """The ops of a class that are in no branch or loop."""
    return [op for op in ops_of(module.body.block) if isinstance(op, op_class)]


def inputs(module: ModuleOp) -> dict[str, pd_op.DataOp]:
    return {op.input_name: op for op in outermost(module, pd_op.DataOp)}


def sequence_inputs(module: ModuleOp) -> dict[str, str]:
    """For each input that has a second one for the offsets of its sequences, the name of that.

    With two levels, the outer offsets divide the sequences of the inner ones.
    """
    types = {name: tensor_of(op.out) for name, op in inputs(module).items()}
    vectors = {name for name, type in types.items() if (type.rank, type.dtype) == (1, "int64")}
    found: dict[str, str] = {}
    for name in (name for name, type in types.items() if type.rank):
        outer, inner = name + OFFSETS_SUFFIX, name + INNER_SUFFIX
        if outer in vectors:
            found |= {name: inner, inner: outer} if inner in vectors else {name: outer}
    return found


def outputs(module: ModuleOp) -> list[tuple[str, SSAValue]]:
    """The names and values that a run returns, in order."""
    fetches = sorted(outermost(module, pd_op.FetchOp), key=lambda op: op.col)
    return [(op.output_name, op.x) for op in fetches] or [
        (op.output_name, op.value) for op in outermost(module, builtin.ShadowOutputOp)
    ]


def parameter_ops(module: ModuleOp) -> list[builtin.ParameterOp]:
    return [op for op in ops_in(module) if isinstance(op, builtin.ParameterOp)]


def updates(module: ModuleOp) -> dict[str, SSAValue]:
    """What a run stores in each parameter that it changes."""
    return {op.parameter_name: op.value for op in outermost(module, builtin.SetParameterOp)}


def gather_parameters(module: ModuleOp) -> None:
    """Leaves one op for each parameter, outside all regions."""
    first: dict[str, builtin.ParameterOp] = {}
    block = module.body.block
    for op in parameter_ops(module):
        if (kept := first.setdefault(op.parameter_name, op)) is not op:
            Rewriter.replace_op(op, [], kept.results)
        elif op.parent is not block and (top := block.find_ancestor_op_in_block(op)):
            op.detach()
            block.insert_op_before(op, top)


def is_lowered(module: ModuleOp) -> bool:
    return KernelOp in map(type, ops_in(module))


def parameter_types(module: ModuleOp) -> dict[str, Tensor]:
    return {op.parameter_name: tensor_of(op.out) for op in parameter_ops(module)}
