from xpir.dialects import pd_op
from xpir.lowering.legacy.translation import Translation, translates


@translates("fetch")
def fetch(op: Translation) -> None:
    op(pd_op.FetchOp, op.input(), output_name=op.source.inputs["X"][0], col=op.attribute("col", 0))
