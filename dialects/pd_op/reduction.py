"""Reductions and scans. An empty list of axes means all of them."""

import math

from xpir.dialects.core.attributes import BOOL, F32, F64, I32, I32S, I64S, OPTIONAL_DTYPE
from xpir.dialects.core.fields import (
    attribute,
    ints_operand,
    operand,
    result,
    scalar_operand,
    vector_operand,
)
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axes_of, axis_of, broadcast, same_dtype, same_shape
from xpir.dialects.core.types import (
    ANY,
    COMPLEX,
    DYNAMIC,
    FLOATS,
    NUMBERS,
    Ints,
    Shape,
    Tensor,
    is_static,
)


def reduced_shape(shape: Shape, axes: Ints, keepdim: bool) -> Shape:
    axes = axes_of(axes, len(shape)) or tuple(range(len(shape)))
    if not is_static(*axes):
        return (DYNAMIC,) * (len(shape) if keepdim else max(len(shape) - len(axes), 0))
    if keepdim:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


class ReductionOp(PdOp):
    x = operand()
    axis = ints_operand()
    keepdim = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        return x.with_shape(reduced_shape(x.shape, axis, self.keepdim))


class SumOp(ReductionOp):
    """The sum, in `dtype` if one is given. Bool and int32 add up to int64."""

    name = "pd_op.sum"
    legacy_names = ("reduce_sum",)
    x = operand(ANY)
    dtype = attribute(OPTIONAL_DTYPE, None)

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        default = "int64" if x.dtype in ("bool", "int32") else x.dtype
        keeps_parts = x.dtype not in COMPLEX or self.dtype in (None, *COMPLEX)
        require(keeps_parts, "a sum of complex numbers needs a complex 'dtype'")
        return super().infer(x, axis).with_dtype(self.dtype or default)


class ReduceAsOp(PdOp):
    """The sum over the axes along which `target` broadcasts to `x`. It has the type of `sum`."""

    name = "pd_op.reduce_as"
    x = operand(ANY)
    target = operand(ANY)
    out = result()

    def infer(self, x: Tensor, target: Tensor) -> Tensor:
        same_shape(x.shape, broadcast(x.shape, target.shape), rule="'target' must fit 'x'")
        return target.with_dtype("int64" if x.dtype in ("bool", "int32") else x.dtype)


class MeanOp(ReductionOp):
    """The mean."""

    name = "pd_op.mean"
    legacy_names = ("reduce_mean",)
    x = operand(ANY)


class MaxOp(ReductionOp):
    """The largest element."""

    name = "pd_op.max"
    legacy_names = ("reduce_max",)


class MinOp(ReductionOp):
    """The smallest element."""

    name = "pd_op.min"
    legacy_names = ("reduce_min",)


def _scanned(x: Tensor, axis: int, flatten: bool) -> Tensor:
    if flatten:
        return x.with_shape([math.prod(x.shape)])
    axis_of(axis, x.rank)
    return x


class CumsumOp(PdOp):
    """Running sums along an axis, or over all elements."""

    name = "pd_op.cumsum"
    x = operand(NUMBERS)
    axis = scalar_operand()
    flatten = attribute(BOOL, False)
    exclusive = attribute(BOOL, False)
    reverse = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, axis: int) -> Tensor:
        return _scanned(x, axis, self.flatten)


class CumprodOp(PdOp):
    """Running products along an axis."""

    name = "pd_op.cumprod"
    x = operand(NUMBERS)
    dim = attribute(I32)
    exclusive = attribute(BOOL, False)
    reverse = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        axis_of(self.dim, x.rank)
        return x


class ProdOp(ReductionOp):
    """The product."""

    name = "pd_op.prod"
    legacy_names = ("reduce_prod",)
    reduce_all = attribute(BOOL, False)

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        return super().infer(x, () if self.reduce_all else axis)


class FixedReductionOp(PdOp):
    """Its axes are an attribute."""

    x = operand()
    axis = attribute(I64S, ())
    keepdim = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x.with_shape(reduced_shape(x.shape, self.axis, self.keepdim))


class TruthReductionOp(FixedReductionOp):
    low_kernels = frozenset()

    def infer(self, x: Tensor) -> Tensor:
        return super().infer(x).with_dtype("bool")


class AllOp(TruthReductionOp):
    """Whether all elements are true."""

    name = "pd_op.all"
    legacy_names = ("reduce_all",)


class AnyOp(TruthReductionOp):
    """Whether any element is true."""

    name = "pd_op.any"
    legacy_names = ("reduce_any",)


class AmaxOp(FixedReductionOp):
    """The largest element. Unlike `max`, it shares its gradient among ties."""

    name = "pd_op.amax"
    legacy_names = ("reduce_amax",)
    low_kernels = frozenset()


class AminOp(FixedReductionOp):
    """The smallest element. Unlike `min`, it shares its gradient among ties."""

    name = "pd_op.amin"
    legacy_names = ("reduce_amin",)
    low_kernels = frozenset()


class LogsumexpOp(FixedReductionOp):
    """`log(sum(exp(x)))`, without overflow."""

    name = "pd_op.logsumexp"
    x = operand(FLOATS)
    axis = attribute(I32S, ())
    reduce_all = attribute(BOOL, False)

    def infer(self, x: Tensor) -> Tensor:
        axes = () if self.reduce_all else self.axis
        return x.with_shape(reduced_shape(x.shape, axes, self.keepdim))


class MeanAllOp(PdOp):
    """The mean of all elements."""

    name = "pd_op.mean_all"
    legacy_names = ("mean",)
    low_kernels = frozenset({"float16"})
    x = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x.with_shape(())


class AddNOp(PdOp):
    """The elementwise sum of tensors of one shape."""

    name = "pd_op.add_n"
    legacy_names = ("sum",)
    inputs = vector_operand(NUMBERS | COMPLEX)
    out = result()

    def infer(self, inputs: list[Tensor]) -> Tensor:
        require(inputs, "it needs a tensor to add")
        shapes = [tensor.shape for tensor in inputs]
        # Programs from before 0-d tensors add the results of reductions to tensors of shape [1].
        return Tensor(
            same_shape(*(s or (1,) for s in shapes)) if any(shapes) else (), same_dtype(*inputs)
        )


class PNormOp(PdOp):
    """The vector norm of order `porder` along an axis, or of all elements if `asvector`."""

    name = "pd_op.p_norm"
    x = operand(FLOATS)
    porder = attribute(F32, 2.0)
    axis = attribute(I32, -1)
    epsilon = attribute(F32, 1e-12)
    keepdim = attribute(BOOL, False)
    asvector = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        axes = () if self.asvector else (self.axis,)
        return x.with_shape(reduced_shape(x.shape, axes, self.keepdim))


class NormOp(PdOp):
    """`x / norm` and `norm`, which is `sqrt(sum(x * x) + epsilon)` along an axis."""

    name = "pd_op.norm"
    x = operand(FLOATS)
    axis = attribute(I32)
    epsilon = attribute(F32, 1e-10)
    is_test = attribute(BOOL, False)
    out = result()
    norm = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, x.with_shape(reduced_shape(x.shape, (self.axis,), keepdim=True))


class SquaredL2NormOp(PdOp):
    """The sum of the squares of all elements, in a tensor of shape [1]."""

    name = "pd_op.squared_l2_norm"
    x = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x.with_shape([1])


class FrobeniusNormOp(PdOp):
    """The square root of the sum of squares."""

    name = "pd_op.frobenius_norm"
    low_kernels = frozenset()
    x = operand(FLOATS)
    axis = ints_operand()
    keep_dim = attribute(BOOL, False)
    reduce_all = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, axis: Ints) -> Tensor:
        return x.with_shape(reduced_shape(x.shape, () if self.reduce_all else axis, self.keep_dim))


class DistOp(PdOp):
    """The norm of order `p` of all elements of `x - y`."""

    name = "pd_op.dist"
    x = operand(FLOATS)
    y = operand(FLOATS)
    p = attribute(F32, 2.0)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        broadcast(x.shape, y.shape)
        return Tensor((), same_dtype(x, y))


class ClipByNormOp(PdOp):
    """`x`, scaled down if need be so that its Euclidean norm is at most `max_norm`."""

    name = "pd_op.clip_by_norm"
    x = operand(FLOATS)
    max_norm = attribute(F32)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require(self.max_norm > 0, "'max_norm' must be positive")
        return x


class SpreadOp(FixedReductionOp):
    x = operand(FLOATS)
    unbiased = attribute(BOOL, True)
    correction = attribute(F64, 1.0)


class VarOp(SpreadOp):
    """The sum of squared deviations from the mean, over the count less `correction`."""

    name = "pd_op.var"


class StdOp(SpreadOp):
    """The square root of `var`."""

    name = "pd_op.std"


class LogcumsumexpOp(PdOp):
    """`log(cumsum(exp(x)))`, without overflow."""

    name = "pd_op.logcumsumexp"
    x = operand(FLOATS)
    axis = attribute(I32, -1)
    flatten = attribute(BOOL, False)
    exclusive = attribute(BOOL, False)
    reverse = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return _scanned(x, self.axis, self.flatten)
