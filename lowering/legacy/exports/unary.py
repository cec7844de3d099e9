from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells


@spells(pd_op.CastOp)
def cast(op: pd_op.CastOp) -> Draft:
    return mapped(op).set(in_dtype=DTYPE_CODES[tensor_of(op.x).dtype])
