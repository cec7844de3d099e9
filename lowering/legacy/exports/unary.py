from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.formats.refusal import fits_float32
from xpir.lowering.legacy.export import Export, exports, exports_expanded
from xpir.lowering.paddle.expansions import already_whole, number_like, on_floats, round_to_even

for op_class in pd_op.FloatResultOp.__subclasses__():
    exports_expanded(op_class, on_floats)
for op_class in (pd_op.FloorOp, pd_op.CeilOp):
    exports_expanded(op_class, already_whole)


@exports(pd_op.CastOp)
def cast(op: pd_op.CastOp, out: Export) -> None:
    out.mapped(op, in_dtype=DTYPE_CODES[tensor_of(op.x).dtype])


@exports(pd_op.ScaleOp)
def scale(op: pd_op.ScaleOp, out: Export) -> SSAValue | None:
    if fits_float32(op, op.bias):
        return out.mapped(op)
    bias = number_like(out, op.x, op.bias)
    if op.bias_after_scale:
        return out(pd_op.AddOp, out(pd_op.ScaleOp, op.x, op.scale), bias)
    return out(pd_op.ScaleOp, out(pd_op.AddOp, op.x, bias), op.scale)


@exports(pd_op.RoundOp)
def rounded(op: pd_op.RoundOp, out: Export) -> SSAValue:
    def away_from_zero(x: SSAValue) -> SSAValue:
        out.legacy("round", X=x).writes(Out=(result := out.temporary(tensor_of(x))))
        return result

    return round_to_even(op, out, away_from_zero)


@exports(pd_op.PowOp)
def power(op: pd_op.PowOp, out: Export) -> SSAValue | None:
    if fits_float32(op, op.y):
        return out.mapped(op)
    return out(pd_op.ElementwisePowOp, op.x, number_like(out, op.x, op.y))
