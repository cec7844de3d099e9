from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.export import Export, constants, exports
from xpir.lowering.paddle.expansions import NEWER_OPS

for op_class in (pd_op.VarOp, pd_op.StdOp):
    exports(op_class)(NEWER_OPS[op_class])


@exports(pd_op.SumOp, pd_op.MeanOp, pd_op.MaxOp, pd_op.MinOp, pd_op.ProdOp)
@exports(pd_op.AllOp, pd_op.AnyOp, pd_op.AmaxOp, pd_op.AminOp)
def reduction(op: pd_op.ReductionOp | pd_op.AllOp, out: Export) -> None:
    x, result = tensor_of(op.x), tensor_of(op.out)
    axes = op.axis if isinstance(op.axis, tuple) else constants(op.axis)
    everything = axes == () or not x.rank
    draft = out.draft(op, ["axis"] if everything else []).set(reduce_all=everything)
    if everything:
        draft.set(dim=range(x.rank))
    if result.dtype != x.dtype:
        draft.set(in_dtype=DTYPE_CODES[x.dtype], out_dtype=DTYPE_CODES[result.dtype])
    draft.writes_results(op)


@exports(pd_op.LogsumexpOp)
def logsumexp(op: pd_op.LogsumexpOp, out: Export) -> None:
    out.mapped(op, reduce_all=op.reduce_all or not op.axis)
