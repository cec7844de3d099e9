from xpir.dialects import pd_op
from xpir.lowering.legacy.export import Export, constant, exports


@exports(pd_op.IscloseOp, pd_op.AllcloseOp)
def closeness(op: pd_op.ClosenessOp, out: Export) -> None:
    """Its tolerances are text, or float64 tensors."""
    draft = out.draft(op, ["rtol", "atol"])
    for name, value in (("rtol", op.rtol), ("atol", op.atol)):
        if (number := constant(value)) is None:
            draft.reads(**{name.title(): out.cast(value, "float64")})
        else:
            draft.put(name, repr(number))
    draft.writes_results(op)
