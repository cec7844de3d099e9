from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from xpir.dialects import pd_op
from xpir.dialects.analysis.gradient_flow import stop_gradient
from xpir.dialects.core import discardable
from xpir.dialects.core.modules import ops_in
from xpir.passes.core.base import Parameters, Pass


def inline_programs(module: ModuleOp) -> None:
    """Differentiation, lowering and Paddle's formats all work on the inlined body."""
    calls = [op for op in ops_in(module) if isinstance(op, pd_op.RunProgramOp)]
    for call in reversed(calls):  # each before the one that holds it
        if call.is_test:
            stop_gradient(call)
        *ops, last = call.body.block.ops
        for op in ops:
            regions = [*discardable.amp_options(call), *discardable.amp_options(op)]
            op.attributes = call.attributes | op.attributes
            discardable.set_amp_options(op, *regions)
        Rewriter.inline_block(call.body.block, InsertPoint.before(call), call.inputs)
        results = list(last.operands)
        Rewriter.erase_op(last)
        Rewriter.replace_op(call, [], results)


@dataclass(frozen=True)
class InlineProgramsPass(Pass):
    """Replaces each run_program op by its body."""

    name = "inline-programs"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        inline_programs(module)
