from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells, workaround


@spells(pd_op.CastOp)
def cast(op: pd_op.CastOp) -> Draft:
    return mapped(op).set(in_dtype=DTYPE_CODES[tensor_of(op.x).dtype])


@workaround(pd_op.DigammaOp)
def digamma(op: pd_op.DigammaOp, emit: Emitter) -> SSAValue:
    """Paddle 2.6 gives NaN at 0, where Paddle 3 gives an infinity."""
    x = Ops(emit).wrap(op.x).astype(tensor_of(op.out).dtype)
    return x.equal(0).where(-x.reciprocal(), x.digamma()).ir
