from collections.abc import Iterable

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.draft import Draft, constant
from xpir.lowering.legacy.export import mapped, spells, with_operands, workaround


@workaround(pd_op.IscloseOp, pd_op.AllcloseOp)
def computed_tolerances(op: pd_op.ClosenessOp, emit: Emitter) -> PdOp | None:
    given = {"rtol": op.rtol, "atol": op.atol}
    wide = {name: emit.cast(v, "float64") for name, v in given.items() if constant(v) is None}
    return with_operands(op, **wide)


@spells(pd_op.IscloseOp, pd_op.AllcloseOp)
def closeness(op: pd_op.ClosenessOp) -> Draft:
    """Its tolerances are text, or float64 tensors."""
    draft = mapped(op, ["rtol", "atol"])
    for name, value in (("rtol", op.rtol), ("atol", op.atol)):
        if (number := constant(value)) is None:
            draft.reads(**{name.title(): value})
        else:
            draft.put(name, repr(number))
    return draft


@workaround(pd_op.BitwiseLeftShiftOp, pd_op.BitwiseRightShiftOp)
def shift(op: pd_op.BitShiftOp, emit: Emitter) -> SSAValue:
    """Paddle 2 has no shifts, so they multiply or divide by a power of two from a table."""
    ops, dtype = Ops(emit), tensor_of(op.x).dtype
    bits = 8 * np.dtype(dtype).itemsize
    x, count = (ops.wrap(value).astype("int64") for value in (op.x, op.y))
    count = ops.where(count < 0, ops.full_like(count, bits), count).clip(0, bits)

    def by_count(numbers: Iterable[int]) -> Expr:
        values = [(number + 2**63) % 2**64 - 2**63 for number in numbers]
        table = ops.assign_value(shape=[bits + 1], values=values, dtype="int64")
        return table.gather_nd(count.unsqueeze([-1]))

    counts = range(bits + 1)
    if isinstance(op, pd_op.BitwiseLeftShiftOp):
        return (x * by_count(2**n for n in counts)).astype(dtype).ir
    # No int64 holds 2^63, so it divides twice.
    shifted = (
        x // by_count(2 ** (n // 2) for n in counts) // by_count(2 ** -(-n // 2) for n in counts)
    )
    if not op.is_arithmetic:
        shifted = shifted.bitwise_and(by_count(2 ** (bits - n) - 1 for n in counts))
    return shifted.astype(dtype).ir
