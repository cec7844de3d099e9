"""Elementwise ops on tensors that broadcast as numpy's do."""

from xdsl.irdl import traits_def
from xdsl.traits import Commutative, Pure

from xpir.dialects.core.attributes import BOOL
from xpir.dialects.core.fields import attribute, operand, result, scalar_operand
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import broadcast, same_dtype, same_shape
from xpir.dialects.core.types import ANY, BOOLS, FLOATS, INTEGERS, DType, Tensor, tensor_of


class BinaryOp(PdOp):
    x = operand()
    y = operand()
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        return Tensor(broadcast(x.shape, y.shape), same_dtype(x, y))


class ArithmeticOp(BinaryOp):
    x = operand(ANY)
    y = operand(ANY)


class ComparisonOp(BinaryOp):
    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        return super().infer(x, y).with_dtype("bool")


class AddOp(ArithmeticOp):
    """`x + y`."""

    name = "pd_op.add"
    traits = traits_def(Pure(), Commutative())
    legacy_names = ("elementwise_add",)


class SubtractOp(ArithmeticOp):
    """`x - y`."""

    name = "pd_op.subtract"
    legacy_names = ("elementwise_sub",)


class MultiplyOp(ArithmeticOp):
    """`x * y`."""

    name = "pd_op.multiply"
    traits = traits_def(Pure(), Commutative())
    legacy_names = ("elementwise_mul",)


class DivideOp(ArithmeticOp):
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
    """The larger element."""

    name = "pd_op.maximum"
    legacy_names = ("elementwise_max",)


class MinimumOp(BinaryOp):
    """The smaller element."""

    name = "pd_op.minimum"
    legacy_names = ("elementwise_min",)


class ElementwisePowOp(BinaryOp):
    """`x` to the power `y`."""

    name = "pd_op.elementwise_pow"


class EqualOp(ComparisonOp):
    """`x == y`."""

    name = "pd_op.equal"
    traits = traits_def(Pure(), Commutative())


class NotEqualOp(ComparisonOp):
    """`x != y`."""

    name = "pd_op.not_equal"
    traits = traits_def(Pure(), Commutative())


class LessThanOp(ComparisonOp):
    """`x < y`."""

    name = "pd_op.less_than"


class LessEqualOp(ComparisonOp):
    """`x <= y`."""

    name = "pd_op.less_equal"


class GreaterThanOp(ComparisonOp):
    """`x > y`."""

    name = "pd_op.greater_than"


class GreaterEqualOp(ComparisonOp):
    """`x >= y`."""

    name = "pd_op.greater_equal"


class WhereOp(PdOp):
    """`x` where `condition` holds, else `y`."""

    name = "pd_op.where"
    condition = operand(BOOLS)
    x = operand(ANY)
    y = operand(ANY)
    out = result(updates="x")

    def infer(self, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return Tensor(broadcast(condition.shape, x.shape, y.shape), same_dtype(x, y))

    def kernel_dtype(self) -> DType:
        return tensor_of(self.x).dtype


class FmaxOp(BinaryOp):
    """The larger element, passing over NaN."""

    name = "pd_op.fmax"
    legacy_names = ("elementwise_fmax",)


class FminOp(BinaryOp):
    """The smaller element, passing over NaN."""

    name = "pd_op.fmin"
    legacy_names = ("elementwise_fmin",)


class HeavisideOp(BinaryOp):
    """0 where `x` is negative, `y` where it is zero, else 1."""

    name = "pd_op.heaviside"
    legacy_names = ("elementwise_heaviside",)


class CopysignOp(BinaryOp):
    """The magnitude of `x` with the sign of `y`."""

    name = "pd_op.copysign"


class Atan2Op(BinaryOp):
    """The angle whose tangent is `x / y`. It does not broadcast, and integers give float64."""

    name = "pd_op.atan2"

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        same_shape(x.shape, y.shape)
        return super().infer(x, y).with_dtype(x.dtype if x.dtype in FLOATS else "float64")


class LogicalOp(ComparisonOp):
    """Takes any element type, with all but zero as true."""


class BitwiseOp(BinaryOp):
    x = operand(INTEGERS | BOOLS)
    y = operand(INTEGERS | BOOLS)


class BitShiftOp(BinaryOp):
    x = operand(INTEGERS)
    y = operand(INTEGERS)
    is_arithmetic = attribute(BOOL, True)


class LogicalAndOp(LogicalOp):
    """Whether both elements are true."""

    name = "pd_op.logical_and"
    traits = traits_def(Pure(), Commutative())


class LogicalOrOp(LogicalOp):
    """Whether either element is true."""

    name = "pd_op.logical_or"
    traits = traits_def(Pure(), Commutative())


class LogicalXorOp(LogicalOp):
    """Whether just one of the elements is true."""

    name = "pd_op.logical_xor"
    traits = traits_def(Pure(), Commutative())


class BitwiseAndOp(BitwiseOp):
    """`x & y`."""

    name = "pd_op.bitwise_and"
    traits = traits_def(Pure(), Commutative())


class BitwiseOrOp(BitwiseOp):
    """`x | y`."""

    name = "pd_op.bitwise_or"
    traits = traits_def(Pure(), Commutative())


class BitwiseXorOp(BitwiseOp):
    """`x ^ y`."""

    name = "pd_op.bitwise_xor"
    traits = traits_def(Pure(), Commutative())


class BitwiseLeftShiftOp(BitShiftOp):
    """`x << y`."""

    name = "pd_op.bitwise_left_shift"


class BitwiseRightShiftOp(BitShiftOp):
    """`x >> y`, which keeps the sign if `is_arithmetic`."""

    name = "pd_op.bitwise_right_shift"


class LerpOp(PdOp):
    """`x + weight * (y - x)`."""

    name = "pd_op.lerp"
    x = operand(FLOATS)
    y = operand(FLOATS)
    weight = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        return Tensor(broadcast(x.shape, y.shape, weight.shape), same_dtype(x, y, weight))


class ClosenessOp(PdOp):
    low_kernels = frozenset({"float16"})
    x = operand()
    y = operand()
    rtol = scalar_operand()
    atol = scalar_operand()
    equal_nan = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, y: Tensor, rtol: float, atol: float) -> Tensor:
        same_dtype(x, y)
        return Tensor(same_shape(x.shape, y.shape), "bool")


class IscloseOp(ClosenessOp):
    """`abs(x - y) <= atol + rtol * abs(y)`."""

    name = "pd_op.isclose"


class AllcloseOp(ClosenessOp):
    """Whether `isclose` holds for all elements."""

    name = "pd_op.allclose"

    def infer(self, x: Tensor, y: Tensor, rtol: float, atol: float) -> Tensor:
        return super().infer(x, y, rtol, atol).with_shape(())


class EqualAllOp(PdOp):
    """Whether the two tensors have the same shape and elements."""

    name = "pd_op.equal_all"
    low_kernels = frozenset()
    x = operand()
    y = operand()
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        same_dtype(x, y)
        return Tensor((), "bool")
