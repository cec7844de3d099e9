from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.analysis.verifier import verify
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
    shared: dict[Hashable, Properties] = {}
    """Ops that differ only in their values share their properties, which are slow to build."""

    def bind(op: Operation) -> tuple[type[Operation], Properties]:
        if not (isinstance(op, PdOp) and op.has_kernel):
            if type(op) is KernelOp:
                _require_kernel(op.source)
            return same_kind(op)
        key = KeyAttr.of(op)
        kind = (op.name, id(key), *op.properties, *map(id, op.properties.values()))
        if kind not in shared:
            _require_kernel(op)
            shared[kind] = KernelOp.properties_for(op, key)
        return KernelOp, shared[kind].copy()

    return converted(module, bind)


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
