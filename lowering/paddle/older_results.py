"""What ops gave in older releases of Paddle, in terms of what they give now."""

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops


def residuals_before_3_2(emit: Emitter, op: pd_op.LstsqOp) -> SSAValue:
    """Every driver gave them, if there were more equations than unknowns."""
    x, y, solution = map(Ops(emit).wrap, (op.x, op.y, op.solution))
    if op.driver == "gels":
        return op.residuals
    if -1 not in x.shape[-2:] and x.shape[-2] > x.shape[-1]:
        return ((x @ solution - y) ** 2).sum([-2]).ir
    return emit.op(pd_op.LstsqOp, op.x, op.y, op.rcond, driver="gels").residuals
