from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.draft import Draft, constants
from xpir.lowering.legacy.export import mapped, spells


@spells(pd_op.SumOp, pd_op.MeanOp, pd_op.MaxOp, pd_op.MinOp, pd_op.ProdOp)
@spells(pd_op.AmaxOp, pd_op.AminOp)
def reduction(op: pd_op.ReductionOp | pd_op.AllOp) -> Draft:
    x, result = tensor_of(op.x), tensor_of(op.out)
    axes = op.axis if isinstance(op.axis, tuple) else constants(op.axis)
    everything = axes == () or not x.rank
    draft = mapped(op, ["axis"] if everything else []).set(reduce_all=everything)
    if everything:
        draft.set(dim=range(x.rank))
    if result.dtype != x.dtype:
        draft.set(in_dtype=DTYPE_CODES[x.dtype], out_dtype=DTYPE_CODES[result.dtype])
    return draft


@spells(pd_op.AllOp, pd_op.AnyOp)
def logical_reduction(op: pd_op.AllOp) -> Draft:
    """Paddle 2.6 widened `dim` but takes either width. Converters take only the older one."""
    draft = reduction(op)
    return draft.put("dim", draft.attributes["dim"], "INTS")


@spells(pd_op.LogsumexpOp)
def logsumexp(op: pd_op.LogsumexpOp) -> Draft:
    return mapped(op).set(reduce_all=op.reduce_all or not op.axis)
