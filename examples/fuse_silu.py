"""A pass of your own: `xpir-opt MODEL --load examples/fuse_silu.py -p fuse-silu`."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.passes import DcePass, Parameters, Pass, Pattern, Rewriter, apply_patterns


class SigmoidGate(Pattern[pd_op.MultiplyOp]):
    def rewrite(self, op: pd_op.MultiplyOp, emit: Rewriter) -> SSAValue | None:
        for value, gate in ((op.x, op.y.owner), (op.y, op.x.owner)):
            if isinstance(gate, pd_op.SigmoidOp) and gate.x is value:
                return emit(pd_op.SiluOp, value)
        return None


@dataclass(frozen=True)
class FuseSiluPass(Pass):
    """Turns x * sigmoid(x) into one op."""

    name = "fuse-silu"

    clean_up: bool = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        apply_patterns(module, SigmoidGate())
        if self.clean_up:
            DcePass().run(module, parameters)
