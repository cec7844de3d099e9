"""Sorting and searching. NaN counts as the largest value, and the first of equal ones wins."""

from xpir.dialects.attributes import BOOL, DTYPE, I32
from xpir.dialects.base import PdOp, require
from xpir.dialects.fields import attribute, operand, result, scalar_operand
from xpir.dialects.pd_op.reduction import reduced_shape
from xpir.dialects.rules import axis_of, with_size
from xpir.dialects.types import DYNAMIC, NUMBERS, Tensor, known


class ArgExtremeOp(PdOp):
    x = operand(NUMBERS)
    axis = scalar_operand()
    keepdims = attribute(BOOL, False)
    flatten = attribute(BOOL, False)
    dtype = attribute(DTYPE, "int64", choices=("int32", "int64"))
    out = result()

    def infer(self, x: Tensor, axis: int) -> Tensor:
        axes = () if self.flatten else (axis,)
        return Tensor(reduced_shape(x.shape, axes, self.keepdims), self.dtype)


class ArgmaxOp(ArgExtremeOp):
    """The index of the largest element along an axis, or among all elements."""

    name = "pd_op.argmax"
    legacy_names = ("arg_max",)


class ArgminOp(ArgExtremeOp):
    """The index of the smallest element along an axis, or among all elements."""

    name = "pd_op.argmin"
    legacy_names = ("arg_min",)


class ArgsortOp(PdOp):
    """`x` sorted along an axis, and where each element came from."""

    name = "pd_op.argsort"
    x = operand(NUMBERS)
    axis = attribute(I32, -1)
    descending = attribute(BOOL, False)
    stable = attribute(BOOL, False)
    out = result()
    indices = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        axis_of(self.axis, x.rank)
        return x, x.with_dtype("int64")


class TopkOp(PdOp):
    """The `k` largest or smallest elements along an axis, and their indices."""

    name = "pd_op.topk"
    legacy_names = ("top_k_v2", "top_k")
    x = operand(NUMBERS)
    k = scalar_operand()
    axis = attribute(I32, -1)
    largest = attribute(BOOL, True)
    sorted = attribute(BOOL, True)
    out = result()
    indices = result()

    def infer(self, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
        axis = axis_of(self.axis, x.rank)
        size = x.shape[axis] if x.rank else 1
        require(not known(k) or k >= 0, "'k' must not be negative")
        require(not known(k, size) or k <= size, f"'k' is {k}, but the axis has {size} elements")
        shape = with_size(x.shape, axis, int(k) if known(k) else DYNAMIC) if x.rank else ()
        return x.with_shape(shape), Tensor(shape, "int64")


class NonzeroOp(PdOp):
    """The coordinates of the elements that are not zero, a row for each."""

    name = "pd_op.nonzero"
    legacy_names = ("where_index",)
    condition = operand()
    out = result()

    def infer(self, condition: Tensor) -> Tensor:
        return Tensor((DYNAMIC, condition.rank), "int64")
