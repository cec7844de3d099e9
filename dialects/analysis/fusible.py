"""Which ops a fused kernel may hold."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.types import LOW_FLOATS, Tensor, tensor_of, type_of
from xpir.dialects.pd_op.quantize import FLOAT8_GRIDS

HEADS = (
    *(pd_op.Conv2dOp, pd_op.DepthwiseConv2dOp, pd_op.MatmulOp, pd_op.LinearV2Op),
    *(pd_op.Pool2dOp, pd_op.SoftmaxOp, pd_op.LayerNormOp, pd_op.Conv2dTransposeOp),
    *(pd_op.NearestInterpOp, pd_op.BilinearInterpOp, pd_op.BicubicInterpOp),
    *(pd_op.LogSoftmaxOp, pd_op.SumOp, pd_op.MeanOp, pd_op.MaxOp),
    *(pd_op.RmsNormOp, pd_op.FusedRmsNormExtOp, pd_op.FusedRmsNormQuantOp),
)
"""The ops that can only come first in a group, unless it is attention."""

ELEMENTWISE = (
    *(pd_op.AddOp, pd_op.SubtractOp, pd_op.MultiplyOp, pd_op.DivideOp, pd_op.MaximumOp),
    *(pd_op.MinimumOp, pd_op.CastOp, pd_op.ScaleOp, pd_op.ClipOp, pd_op.AbsOp, pd_op.SquareOp),
    *(pd_op.SqrtOp, pd_op.RsqrtOp, pd_op.ExpOp, pd_op.TanhOp, pd_op.SigmoidOp, pd_op.SiluOp),
    *(pd_op.SwishOp, pd_op.GeluOp, pd_op.ReluOp, pd_op.Relu6Op, pd_op.LeakyReluOp, pd_op.PreluOp),
    *(pd_op.HardsigmoidOp, pd_op.HardswishOp, pd_op.BatchNormOp, pd_op.GeluGradOp),
    *(pd_op.DropoutOp, pd_op.QuantizeLinearOp, pd_op.DequantizeLinearOp),
    *(pd_op.LogOp, pd_op.PowOp, pd_op.SwigluOp),
    pd_op.FakeQuantizeMovingAverageAbsMaxOp,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp,
)

NAMES = frozenset(op.name for op in (*HEADS, *ELEMENTWISE))
_ON_SCORES = (
    *(pd_op.AddOp, pd_op.SubtractOp, pd_op.MultiplyOp, pd_op.DivideOp, pd_op.MaximumOp),
    *(pd_op.MinimumOp, pd_op.CastOp, pd_op.ScaleOp, pd_op.ClipOp, pd_op.TanhOp, pd_op.DropoutOp),
)
"""The ops that may stand between the two products of attention, besides its softmax."""
_FLOATS = LOW_FLOATS | {"float32"}


def data_of(op: PdOp) -> Sequence[SSAValue]:
    """The operands of an elementwise op that are not its parameters."""
    is_binary = isinstance(op, pd_op.BinaryOp | pd_op.GeluGradOp | pd_op.SwigluOp)
    return op.operands if is_binary else op.operands[:1]


def _has_compiled_form(op: PdOp) -> bool:
    match op:
        case pd_op.BatchNormOp():
            return not op.uses_batch_statistics
        case pd_op.FakeQuantizeMovingAverageAbsMaxOp():
            return op.is_test
        case pd_op.DropoutOp():
            return op.is_test and op.mode == "upscale_in_train"
        case pd_op.LinearQuantizationOp():
            is_plain = op.quant_axis < 0 and not op.only_observer and op.qmax not in FLOAT8_GRIDS
            return op.is_test and is_plain
        case pd_op.PowOp():
            return op.y in (2, 3)
        case pd_op.SwigluOp():
            return op.y is not None
        case pd_op.FusedRmsNormQuantOp():
            return op.residual is None
        case pd_op.LogSoftmaxOp():
            return op.axis in (-1, tensor_of(op.x).rank - 1)
        case pd_op.SumOp() | pd_op.MeanOp() | pd_op.MaxOp():
            x, axes = tensor_of(op.x), tuple(constant_value(op.axis) or ())
            return axes in ((-1,), (x.rank - 1,)) and x.dtype == tensor_of(op.out).dtype
        case _:
            return True


def can_start(op: PdOp) -> bool:
    if op.name not in NAMES or any(result.uses for result in op.results[1:]):
        return False
    if not _has_compiled_form(op):
        return False
    fields = zip(op.operands, op.operand_fields(), strict=True)
    data = [op.results[0], *(value for value, field in fields if not field.stands_for_attribute)]
    return (
        all(isinstance(type_of(value), Tensor) for value in op.operands)
        and all(tensor_of(value).dtype in _FLOATS for value in data)
        and tensor_of(op.results[0]).rank > 0
    )


def can_follow(op: PdOp, earlier: Collection[SSAValue]) -> bool:
    """For an op that can start. Its parameters are prepared before the loop, so none is earlier."""
    data, shape = data_of(op), tensor_of(op.results[0]).shape
    return (
        isinstance(op, ELEMENTWISE)
        and {tensor_of(value).shape for value in data if value in earlier} == {shape}
        and not any(value in earlier for value in op.operands[len(data) :])
    )


def is_attention(groups: Sequence[Sequence[PdOp]]) -> bool:
    """Whether these are a product, a softmax and a product, each with the ops that follow it.

    Each must take the result of the one before, as its first operand and in no other way.
    """
    match groups:
        case [
            [pd_op.MatmulOp() as scores, *before],
            [pd_op.SoftmaxOp() as softmax, *after],
            [pd_op.MatmulOp(transpose_x=False) as weighted, *_],
        ]:
            ranks = {tensor_of(op.results[0]).rank for op in (scores, weighted)}
            return (
                ranks == {rank := tensor_of(softmax.x).rank}
                and softmax.axis in (-1, rank - 1)
                and all(tensor_of(v).rank > 2 for v in (scores.x, scores.y, weighted.y))
                and all(isinstance(op, _ON_SCORES) for op in (*before, *after))
                and all(
                    earlier[-1].results[0].has_one_use()
                    and earlier[-1].results[0] is later[0].operands[0]
                    for earlier, later in pairwise(groups)
                )
            )
        case _:
            return False
