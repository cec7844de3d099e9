"""Sorting and searching. NaN counts as the largest value, and the first of equal ones wins."""

from xpir.dialects.core.attributes import BOOL, DTYPE, I32, I32S, I64
from xpir.dialects.core.fields import attribute, operand, optional, result, scalar_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axis_of, require_rank, same_shape, with_size
from xpir.dialects.core.types import DYNAMIC, INDICES, NUMBERS, Ints, Tensor, is_static
from xpir.dialects.pd_op.reduction import reduced_shape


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
        require(not is_static(k) or k >= 0, "'k' must not be negative")
        require(
            not is_static(k, size) or k <= size, f"'k' is {k}, but the axis has {size} elements"
        )
        shape = with_size(x.shape, axis, int(k) if is_static(k) else DYNAMIC) if x.rank else ()
        return x.with_shape(shape), Tensor(shape, "int64")


class NonzeroOp(PdOp):
    """The coordinates of the elements that are not zero, a row for each."""

    name = "pd_op.nonzero"
    legacy_names = ("where_index",)
    condition = operand()
    out = result()

    def infer(self, condition: Tensor) -> Tensor:
        return Tensor((DYNAMIC, condition.rank), "int64")


class OrderStatisticOp(PdOp):
    x = operand(NUMBERS)
    axis = attribute(I32, -1)
    keepdim = attribute(BOOL, False)
    out = result()
    indices = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        shape = reduced_shape(x.shape, (self.axis,), self.keepdim)
        return x.with_shape(shape), Tensor(shape, "int64")


class KthvalueOp(OrderStatisticOp):
    """The `k`-th smallest element along an axis, counting from 1, and its index."""

    name = "pd_op.kthvalue"
    k = attribute(I64, 1)

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        size = x.shape[axis_of(self.axis, x.rank)] if x.rank else 1
        require(self.k > 0, "'k' must be positive")
        require(
            not is_static(size) or self.k <= size,
            f"'k' is {self.k}, but the axis has {size} elements",
        )
        return super().infer(x)


class ModeOp(OrderStatisticOp):
    """The smallest of the most frequent elements along an axis, and its last index."""

    name = "pd_op.mode"


class RunningExtremeOp(PdOp):
    low_kernels = frozenset()
    x = operand(NUMBERS)
    axis = attribute(I32, -1)
    dtype = attribute(DTYPE, "int64", choices=("int32", "int64"))
    out = result()
    indices = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        axis_of(self.axis, x.rank)
        return x, x.with_dtype(self.dtype)


class CummaxOp(RunningExtremeOp):
    """The running maximum along an axis, and the last index where it occurred."""

    name = "pd_op.cummax"


class CumminOp(RunningExtremeOp):
    """The running minimum along an axis, and the last index where it occurred."""

    name = "pd_op.cummin"


class SearchsortedOp(PdOp):
    """Where each of `values` would go in its row of `sorted_sequence`."""

    name = "pd_op.searchsorted"
    low_kernels = frozenset()
    sorted_sequence = operand(NUMBERS)
    values = operand(NUMBERS)
    out_int32 = attribute(BOOL, False)
    right = attribute(BOOL, False)
    out = result()

    def infer(self, sorted_sequence: Tensor, values: Tensor) -> Tensor:
        require(sorted_sequence.rank, "'sorted_sequence' must not be 0-d")
        if sorted_sequence.rank > 1:
            same_shape(sorted_sequence.shape[:-1], values.shape[:-1], rule="the rows must pair up")
        return values.with_dtype("int32" if self.out_int32 else "int64")


def _distinct(x: Tensor, axis: Ints) -> Tensor:
    require(len(axis) <= 1, "it takes at most one axis")
    return x.with_shape(
        with_size(x.shape, axis_of(axis[0], x.rank), DYNAMIC) if axis else [DYNAMIC]
    )


class UniqueOp(PdOp):
    """The distinct elements or slices, their first indices, the inverse map and their counts."""

    name = "pd_op.unique"
    x = operand(NUMBERS)
    return_index = attribute(BOOL, False)
    return_inverse = attribute(BOOL, False)
    return_counts = attribute(BOOL, False)
    axis = attribute(I32S, ())
    dtype = attribute(DTYPE, "int64", choices=("int32", "int64"))
    is_sorted = attribute(BOOL, False)
    out = result()
    indices = result()
    inverse = result()
    counts = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        integers = Tensor((DYNAMIC,), self.dtype)
        return _distinct(x, self.axis), integers, integers, integers


class UniqueConsecutiveOp(PdOp):
    """The first of each run of equal elements or slices, the inverse map and the run lengths."""

    name = "pd_op.unique_consecutive"
    low_kernels = frozenset()
    x = operand(NUMBERS)
    return_inverse = attribute(BOOL, False)
    return_counts = attribute(BOOL, False)
    axis = attribute(I32S, ())
    dtype = attribute(DTYPE, "int64")
    out = result()
    index = result()
    counts = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        integers = Tensor((DYNAMIC,), "int64" if self.dtype == "int64" else "int32")
        return _distinct(x, self.axis), integers, integers


class BincountOp(PdOp):
    """How often each number from 0 on occurs, or the sum of its weights."""

    name = "pd_op.bincount"
    low_kernels = frozenset()
    x = operand(INDICES)
    weights = optional(operand(NUMBERS))
    minlength = scalar_operand()
    out = result()

    def infer(self, x: Tensor, weights: Tensor | None, minlength: int) -> Tensor:
        require_rank(x, 1)
        if weights is None:
            return Tensor((DYNAMIC,), "int64")
        same_shape(x.shape, weights.shape)
        return Tensor((DYNAMIC,), "float32" if weights.dtype == "float32" else "float64")
