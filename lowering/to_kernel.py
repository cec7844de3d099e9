from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.alike import OncePerCase
from xpir.dialects.core.modules import Properties, clone, converted, ops_in, same_kind
from xpir.dialects.core.op import PdOp, family
from xpir.dialects.pd_kernel import KernelOp, KeyAttr
from xpir.interp.registry import KERNELS
from xpir.lowering import fusion  # noqa: F401  (importing it registers the pass)
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.simplify.inline import inline_programs
from xpir.passes.training.sparse_updates import expand_lazy_updates


def lowered(module: ModuleOp) -> ModuleOp:
    """A copy of a valid module in which each op has its kernel."""
    if not {pd_op.RunProgramOp, *family(pd_op.SingleAdamOp)}.isdisjoint(map(type, ops_in(module))):
        module = clone(module)
        inline_programs(module)
        expand_lazy_updates(module)
    properties_for = OncePerCase(_kernel_properties)

    def bind(op: Operation) -> tuple[type[Operation], Properties]:
        if isinstance(op, PdOp) and op.has_kernel:
            return KernelOp, properties_for(op).copy()
        if type(op) is KernelOp:
            _require_kernel(op.source)
        return same_kind(op)

    return converted(module, bind)


def _kernel_properties(op: PdOp) -> Properties:
    _require_kernel(op)
    return KernelOp.properties_for(op, KeyAttr.of(op))


def _require_kernel(op: PdOp) -> None:
    """Where an op has none of its own, its decomposition serves as one."""
    if op.name not in KERNELS:
        from xpir.passes.decompose.registry import load_decompositions

        load_decompositions()


@dataclass(frozen=True)
class LowerToKernelPass(Pass):
    """Gives each op the key of the kernel that runs it."""

    name = "lower-to-kernel"
    _runs_on_shards = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        verify(module)
        body = lowered(module).body
        module.body.detach_block(0)
        body.move_blocks(module.body)
