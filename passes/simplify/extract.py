from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter as IrRewriter

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import suggest_name
from xpir.errors import XpirError, blaming
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.core.value_names import NamedValues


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
        with blaming(self.name):
            self._extract(module)

    def _extract(self, module: ModuleOp) -> None:
        block, named = module.body.block, NamedValues(module)
        ends = [(name, named.outside_regions(name)) for name in self.outputs] or outputs(module)
        starts = {named.outside_regions(name): name for name in self.inputs}
        fed: dict[SSAValue, SSAValue] = {}
        for value, name in reversed(starts.items()):
            if not isinstance(value.owner, pd_op.DataOp):
                fed[value] = Emitter.at_start(block).input_like(name, value)
                suggest_name(fed[value], name)
                value.replace_all_uses_with(fed[value])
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
                raise XpirError(f"the outputs do not depend on '{name}'; leave it out of 'inputs'")
