from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from xpir.dialects.core.modules import ops_in, remade
from xpir.dialects.core.op import PdOp
from xpir.dialects.pd_kernel import KernelOp, KeyAttr
from xpir.interp.registry import KERNELS
from xpir.lowering import fusion  # noqa: F401  (importing it registers the pass)
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.simplify.inline import inline_programs
from xpir.passes.training.sparse_updates import expand_lazy_updates


def _bind_kernels(module: ModuleOp) -> None:
    """Ops that differ only in their values share their properties, which are slow to build."""
    shared: dict[Hashable, dict[str, Attribute]] = {}
    for op in ops_in(module):
        if not (isinstance(op, PdOp) and op.has_kernel):
            continue
        key = KeyAttr.of(op)
        kind = (op.name, id(key), *op.properties, *map(id, op.properties.values()))
        if kind not in shared:
            shared[kind] = KernelOp.properties_for(op, key)
        Rewriter.replace_op(op, remade(op, KernelOp, op.operands, shared[kind]))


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
        if any(_lacks_kernel(op) for op in ops_in(module)):
            from xpir.passes.decompose.registry import load_decompositions

            load_decompositions()
        _bind_kernels(module)
