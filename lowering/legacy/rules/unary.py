from functools import partial

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.rounding import round_away_from_zero
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.mapping import Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

for op_class in (
    *pd_op.FloatResultOp.__subclasses__(),
    *pd_op.PredicateOp.__subclasses__(),
    *(pd_op.AbsOp, pd_op.SignOp, pd_op.FloorOp, pd_op.CeilOp, pd_op.TruncOp),
    *(pd_op.SquareOp, pd_op.LogitOp, pd_op.BitwiseNotOp),
):
    maps(op_class)
maps(pd_op.CastOp, dtype="out_dtype")
maps(pd_op.ScaleOp, scale=Scalar("scale", "ScaleTensor", 1.0))
maps(pd_op.ClipOp, min=Scalar("min", "Min"), max=Scalar("max", "Max"))
maps(pd_op.IncrementOp, value="step")
maps(pd_op.RoundOp, decimals=None)
POW = maps(pd_op.PowOp, y="factor")


@translates("pow")
def power(op: Translation) -> None:
    if (factor := op.optional_input("FactorTensor")) is None:
        POW.translate(op)
    else:
        exponent = op.cast(op.reshape(factor, ()), tensor_of(op.input()).dtype)
        op.bind(op(pd_op.ElementwisePowOp, op.input(), exponent))


def overall(test: type[PdOp], reduction: type[PdOp], op: Translation) -> None:
    """The first generation of these tests gives one answer for the whole tensor."""
    op.bind(op.reshape(op(reduction, op(test, op.input())), [1]))


translates("isnan")(partial(overall, pd_op.IsnanOp, pd_op.AnyOp))
translates("isinf")(partial(overall, pd_op.IsinfOp, pd_op.AnyOp))
translates("isfinite")(partial(overall, pd_op.IsfiniteOp, pd_op.AllOp))


@translates("round")
def rounded(op: Translation) -> None:
    op.bind(round_away_from_zero(op, op.input()))
