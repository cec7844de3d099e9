from xpir.dialects import pd_op
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, never_written, spells
from xpir.lowering.legalize import IllegalOp

_OTHER_LAYOUT = "its 'MedianIndex' has another shape"

never_written(pd_op.NanmedianGradOp, reason=_OTHER_LAYOUT)


@spells(pd_op.NanmedianOp)
def nanmedian(op: pd_op.NanmedianOp) -> Draft:
    if op.medians.uses:
        raise IllegalOp(_OTHER_LAYOUT)
    return mapped(op)
