from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from xpir.dialects import builtin
from xpir.dialects.analysis.queries import updates
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.traits import is_removable
from xpir.passes.core.base import Parameters, Pass


def remove_dead_ops(module: ModuleOp, keep: type[Operation] | tuple[()] = ()) -> None:
    # Paddle can update only a parameter that the program declares, even if nothing reads it.
    updated = updates(module)
    for op in reversed(ops_in(module)):
        if (
            any(result.first_use for result in op.results)
            or op.has_trait(IsTerminator)
            or isinstance(op, keep)
        ):
            continue
        is_updated = isinstance(op, builtin.ParameterOp) and op.parameter_name in updated
        if not is_updated and is_removable(op):
            op.detach()
            op.erase()


@dataclass(frozen=True)
class DcePass(Pass):
    """Removes ops and parameters that no output depends on. Inputs stay."""

    name = "dce"
    _runs_on_shards = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        remove_dead_ops(module)
