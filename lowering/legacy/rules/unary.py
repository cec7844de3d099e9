from functools import partial

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.rounding import round_away_from_zero
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.mapping import Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

for op_class in (
    *(pd_op.ExpOp, pd_op.Expm1Op, pd_op.LogOp, pd_op.Log2Op, pd_op.Log10Op, pd_op.Log1pOp),
    *(pd_op.SqrtOp, pd_op.RsqrtOp, pd_op.ReciprocalOp, pd_op.SigmoidOp),
    *(pd_op.SinOp, pd_op.CosOp, pd_op.TanOp, pd_op.AsinOp, pd_op.AcosOp, pd_op.AtanOp),
    *(pd_op.SinhOp, pd_op.CoshOp, pd_op.TanhOp, pd_op.AsinhOp, pd_op.AcoshOp),
    *(pd_op.AtanhOp, pd_op.ErfOp, pd_op.ErfinvOp, pd_op.LgammaOp, pd_op.DigammaOp),
    *(pd_op.IsnanOp, pd_op.IsinfOp, pd_op.IsfiniteOp, pd_op.LogicalNotOp),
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
