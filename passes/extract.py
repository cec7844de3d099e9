from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter as IrRewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.emitter import Emitter
from xpir.dialects.module import inputs, outputs, suggest_name
from xpir.dialects.types import VecType, tensor_of, to_paddle_shape
from xpir.errors import XpirError, suggestion
from xpir.passes.base import Parameters, Pass
from xpir.passes.value_names import op_names, result_names


@dataclass(frozen=True)
class ExtractPass(Pass):
    """Cuts out the stretch between named values, as a program of its own.

    It keeps those of the program's inputs that it still needs, and updates no weights.
    """

    name = "extract"

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    """The program's own, if there are none."""

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        block, named = module.body.block, _NamedValues(module)
        ends = [(name, named.value(name)) for name in self.outputs] or outputs(module)
        starts = {named.value(name): name for name in self.inputs}
        fed: dict[SSAValue, SSAValue] = {}
        for value, name in reversed(starts.items()):
            if not isinstance(value.owner, pd_op.DataOp) and block.first_op:
                type = tensor_of(value)
                data = pd_op.DataOp(
                    input_name=name, shape=to_paddle_shape(type.shape), dtype=type.dtype
                )
                block.insert_op_before(data, block.first_op)
                suggest_name(data.out, name)
                value.replace_all_uses_with(data.out)
                fed[value] = data.out
        emit = Emitter.at_end(block)
        needed: set[Operation] = {
            emit.op(pd_op.FetchOp, fed.get(value, value), output_name=name, col=col)
            for col, (name, value) in enumerate(ends)
        }
        for op in reversed(list(block.ops)):
            if op not in needed and not any(result.uses for result in op.results):
                IrRewriter.erase_op(op)
        for value, name in starts.items():
            if not fed.get(value, value).uses:
                raise XpirError(
                    f"{self.name}: the outputs do not depend on '{name}'; leave it out of 'inputs'"
                )


class _NamedValues:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._ends = dict(outputs(module)) | {name: op.out for name, op in inputs(module).items()}
        self._results = {
            name: (op, index)
            for op, op_name in op_names(module).items()
            for index, name in enumerate(result_names(op, op_name))
        }

    def value(self, name: str) -> SSAValue:
        if name in self._ends:
            return self._ends[name]
        if name not in self._results:
            raise XpirError(
                f"extract: there is no value '{name}'{suggestion(name, self._results)}; "
                "xpir-run --list-values shows the names"
            )
        op, index = self._results[name]
        if op.parent_op() is not self._module:
            raise XpirError(f"extract: '{name}' is in a loop or a branch; name a value outside it")
        return [tensor for result in op.results for tensor in _tensors(result, op)][index]


def _tensors(result: SSAValue, op: Operation) -> list[SSAValue]:
    if not isinstance(result.type, VecType):
        return [result]
    for use in result.uses:
        if isinstance(use.operation, builtin.SplitOp):
            return list(use.operation.outputs)
    split = builtin.SplitOp(result)
    assert op.parent is not None
    op.parent.insert_op_after(split, op)
    return list(split.outputs)
