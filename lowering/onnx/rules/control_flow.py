"""Branches and loops stay as they are, for the writer to spell as If and Loop."""

from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.lowering.onnx.graph import rule


def use_scalar_conditions(root: Operation) -> None:
    """A Loop's condition must be 0-d, and must be so on every trip."""
    for op in list(root.walk()):
        is_trip_end = isinstance(op, pd_op.YieldOp) and isinstance(op.parent_op(), pd_op.WhileOp)
        if isinstance(op, pd_op.WhileOp) or is_trip_end:
            condition = Ops(Emitter.before(op)).wrap(op.operands[0])
            if condition.rank:
                op.operands[0] = condition.reshape([]).ir


# ONNX can neither print nor stop a run.
rule(pd_op.PrintOp)(lambda g, x: x)
rule(pd_op.AssertOp)(lambda g, *_: ())
