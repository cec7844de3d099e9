"""The decomposition of one step of a recurrent network."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import plus
from xpir.passes.decompose.registry import decomposition


def _activated(x: Expr, activation: int) -> Expr:
    return x.ops.op(("sigmoid", "tanh", "relu")[activation - 1], x)[0] if activation else x


@decomposition(pd_op.GruUnitOp)
def gru_unit(
    input: Expr, previous: Expr, weight: Expr, bias: Expr | None, *, op: pd_op.GruUnitOp
) -> tuple[Expr, Expr, Expr]:
    """`weight` is not split by columns: its memory holds the gates' matrix, then the other."""
    x, size = plus(input, bias), weight.size(0)
    squares = weight.reshape_to([3, size, size])
    of_gates, of_candidate = squares[:2].reshape_to([size, size * 2]), squares[2]
    gates = _activated(x[:, : size * 2] + previous @ of_gates, op.gate_activation)
    update, reset = gates.split_with_num(1, num=2)
    kept = reset * previous
    candidate = _activated(x[:, size * 2 :] + kept @ of_candidate, op.activation)
    start, end = (candidate, previous) if op.origin_mode else (previous, candidate)
    return x.ops.concat([gates, candidate], 1), kept, start + update * (end - start)
