from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from xpir.dialects import builtin
from xpir.dialects.analysis.queries import updates
from xpir.dialects.core.traits import is_removable
from xpir.passes.core.base import Parameters, Pass


def remove_dead_ops(module: ModuleOp, keep: type[Operation] | tuple[()] = ()) -> None:
    # Paddle can update only a parameter that the program declares, even if nothing reads it.
    updated = updates(module)
    for op in list(module.walk(reverse=True, region_first=True)):
        needed = any(result.uses for result in op.results) or op.has_trait(IsTerminator)
        needed |= isinstance(op, builtin.ParameterOp) and op.parameter_name in updated
        if not needed and not isinstance(op, keep) and is_removable(op):
            op.detach()
            op.erase()


@dataclass(frozen=True)
class DcePass(Pass):
    """Removes ops and parameters that no output depends on. Inputs stay."""

    name = "dce"
    _runs_on_shards = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        remove_dead_ops(module)
