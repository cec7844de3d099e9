from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.core.op import PdOp
from xpir.dialects.pd_kernel import KernelOp, KeyAttr
from xpir.lowering import fusion  # noqa: F401  (importing it registers the pass)
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.simplify.inline import inline_programs


class BindKernel(Pattern[PdOp]):
    def rewrite(self, op: PdOp, emit: Rewriter) -> KernelOp | None:
        return KernelOp.of(op, KeyAttr.of(op)) if op.has_kernel else None


@dataclass(frozen=True)
class LowerToKernelPass(Pass):
    """Gives each op the key of the kernel that runs it."""

    name = "lower-to-kernel"
    _runs_on_shards = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        inline_programs(module)
        apply_patterns(module, BindKernel(), once=True)
