from xpir.dialects import pd_op
from xpir.dialects.types import tensor_of
from xpir.lowering.legacy.mapping import Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

for op_class in (pd_op.ExpOp, pd_op.SqrtOp, pd_op.RsqrtOp, pd_op.SquareOp):
    maps(op_class)
maps(pd_op.CastOp, dtype="out_dtype")
maps(pd_op.ScaleOp, scale=Scalar("scale", "ScaleTensor", 1.0))
maps(pd_op.ClipOp, min=Scalar("min", "Min"), max=Scalar("max", "Max"))
POW = maps(pd_op.PowOp, y="factor")


@translates("pow")
def power(op: Translation) -> None:
    if (factor := op.optional_input("FactorTensor")) is None:
        POW.translate(op)
    else:
        exponent = op.cast(op.reshape(factor, ()), tensor_of(op.input()).dtype)
        op.bind(op(pd_op.ElementwisePowOp, op.input(), exponent))
