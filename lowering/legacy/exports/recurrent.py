from xpir.dialects import pd_op
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import mapped, spells


@spells(pd_op.RnnOp)
def rnn(op: pd_op.RnnOp) -> Draft:
    """The dropout state is cuDNN's scratch space, which the legacy op only writes."""
    return mapped(op, ["dropout_state_in"])
