"""Elementwise ops on tensors that broadcast as numpy's do."""

from xpir.dialects.base import PdOp
from xpir.dialects.fields import operand, result
from xpir.dialects.rules import broadcast, same_dtype
from xpir.dialects.types import BOOLS, DType, Tensor, tensor_of


class BinaryOp(PdOp):
    x = operand()
    y = operand()
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        return Tensor(broadcast(x.shape, y.shape), same_dtype(x, y))


class ComparisonOp(BinaryOp):
    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        return super().infer(x, y).with_dtype("bool")


class AddOp(BinaryOp):
    name = "pd_op.add"
    legacy_names = ("elementwise_add",)


class SubtractOp(BinaryOp):
    name = "pd_op.subtract"
    legacy_names = ("elementwise_sub",)


class MultiplyOp(BinaryOp):
    name = "pd_op.multiply"
    legacy_names = ("elementwise_mul",)


class DivideOp(BinaryOp):
    """`x / y`. Integers round toward zero."""

    name = "pd_op.divide"
    legacy_names = ("elementwise_div",)


class FloorDivideOp(BinaryOp):
    """`x / y`, rounded down."""

    name = "pd_op.floor_divide"
    legacy_names = ("elementwise_floordiv",)


class RemainderOp(BinaryOp):
    """`x` modulo `y`, with the sign of `y`."""

    name = "pd_op.remainder"
    legacy_names = ("elementwise_mod",)


class MaximumOp(BinaryOp):
    name = "pd_op.maximum"
    legacy_names = ("elementwise_max",)


class MinimumOp(BinaryOp):
    name = "pd_op.minimum"
    legacy_names = ("elementwise_min",)


class ElementwisePowOp(BinaryOp):
    """`x` to the power `y`."""

    name = "pd_op.elementwise_pow"


class EqualOp(ComparisonOp):
    name = "pd_op.equal"


class NotEqualOp(ComparisonOp):
    name = "pd_op.not_equal"


class LessThanOp(ComparisonOp):
    name = "pd_op.less_than"


class LessEqualOp(ComparisonOp):
    name = "pd_op.less_equal"


class GreaterThanOp(ComparisonOp):
    name = "pd_op.greater_than"


class GreaterEqualOp(ComparisonOp):
    name = "pd_op.greater_equal"


class WhereOp(PdOp):
    """`x` where `condition` holds, else `y`."""

    name = "pd_op.where"
    condition = operand(BOOLS)
    x = operand()
    y = operand()
    out = result(updates="x")

    def infer(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return Tensor(broadcast(condition.shape, x.shape, y.shape), same_dtype(x, y))

    def kernel_dtype(self) -> DType:
        return tensor_of(self.x).dtype
