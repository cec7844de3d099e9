from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects.core.op import PdOp
from xpir.dialects.pd_kernel import KernelOp, KeyAttr
from xpir.interp.registry import KERNELS
from xpir.lowering import fusion  # noqa: F401  (importing it registers the pass)
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.simplify.inline import inline_programs
from xpir.passes.training.sparse_updates import expand_lazy_updates


class BindKernel(Pattern[PdOp]):
    def rewrite(self, op: PdOp, emit: Rewriter) -> KernelOp | None:
        return KernelOp.of(op, KeyAttr.of(op)) if op.has_kernel else None


def _lacks_kernel(op: Operation) -> bool:
    """Whether it has none of its own, so that its decomposition must serve as one."""
    source = op.source if isinstance(op, KernelOp) else op
    return isinstance(source, PdOp) and source.has_kernel and source.name not in KERNELS


@dataclass(frozen=True)
class LowerToKernelPass(Pass):
    """Gives each op the key of the kernel that runs it."""

    name = "lower-to-kernel"
    _runs_on_shards = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        inline_programs(module)
        expand_lazy_updates(module)
        if any(_lacks_kernel(op) for op in module.walk()):
            from xpir.passes.decompose.registry import load_decompositions

            load_decompositions()
        apply_patterns(module, BindKernel(), once=True)
