"""A pass of your own: `xpir-opt MODEL --load examples/fuse_silu.py -p fuse-silu`."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.passes import DcePass, Op, Parameters, Pass, Rewriter, Rule, Value, apply_patterns


class SigmoidGate(Rule):
    x = Value()
    product = Op(pd_op.MultiplyOp, x, Op(pd_op.SigmoidOp, x))

    def result(self, emit: Rewriter) -> SSAValue:
        return emit(pd_op.SiluOp, self.x)


@dataclass(frozen=True)
class FuseSiluPass(Pass):
    """Turns x * sigmoid(x) into one op."""

    name = "fuse-silu"

    clean_up: bool = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        apply_patterns(module, SigmoidGate())
        if self.clean_up:
            DcePass().run(module, parameters)
