from xpir.dialects import pd_op
from xpir.lowering.legacy.export import Export, exports


@exports(pd_op.RnnOp)
def rnn(op: pd_op.RnnOp, out: Export) -> None:
    """The dropout state is cuDNN's scratch space, which the legacy op only writes."""
    out.mapped(op, "dropout_state_in")
