"""GELU, SiLU and SwiGLU."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import constraint
from xpir.passes.core.terms import Op, Repeated
from xpir.passes.fuse.transformer.formulas import Fusion, casts, floats, scaling, scaling_or_shift

_SLOPE = math.sqrt(2 / math.pi)


class Gelu(Fusion):
    """`x * (1 + erf(x / sqrt(2))) / 2` or its form with `tanh`, wherever the numbers stand."""

    x = floats()
    curve = Op(pd_op.ErfOp | pd_op.TanhOp)
    gate = Repeated(scaling_or_shift, curve)
    gated = Repeated(scaling, x)
    out = Repeated(scaling, Op(pd_op.MultiplyOp, gate, gated))

    def operands(self) -> Sequence[SSAValue]:
        return [self.x]

    @constraint
    def has_the_curve_of_gelu(self) -> bool:
        if isinstance(self.curve, pd_op.ErfOp):
            return self.is_formula(self.curve.x, self.x, 0, math.sqrt(0.5))
        return self.is_formula(self.curve.x, self.x, 0, _SLOPE, 0, _SLOPE * 0.044715)

    @constraint
    def gate_runs_from_0_to_1(self) -> bool:
        factor = self.factor(self.gated) * self.factor(self.out)
        half = 0.5 / factor if factor else math.nan
        return self.is_formula(self.gate[-1], self.gate[0], half, half)

    def result(self, emit: Rewriter) -> SSAValue:
        return self.read(emit, self.x).gelu(approximate=isinstance(self.curve, pd_op.TanhOp)).ir


class Silu(Fusion):
    x = floats()
    out = Op(pd_op.MultiplyOp, casts(Op(pd_op.SigmoidOp, casts(x))), casts(x))

    def operands(self) -> Sequence[SSAValue]:
        return [self.x]

    def result(self, emit: Rewriter) -> SSAValue:
        return self.read(emit, self.x).silu().ir


class Swiglu(Fusion):
    gate, up = floats(), floats()
    activation = Op(pd_op.SiluOp | pd_op.SwishOp, casts(gate))
    out = Op(pd_op.MultiplyOp, casts(activation), up)

    def operands(self) -> Sequence[SSAValue]:
        return [self.gate, self.up]

    @constraint
    def nothing_else_reads_the_activation(self) -> bool:
        return self.activation.out.has_one_use()

    @constraint
    def nothing_is_broadcast(self) -> bool:
        return self.type.rank > 0 and self.shapes[self.gate] == self.shapes[self.up]

    def result(self, emit: Rewriter) -> SSAValue:
        return self.read(emit, self.gate).swiglu(self.read(emit, self.up)).ir
