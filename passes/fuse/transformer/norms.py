"""Layer norm, RMS norm, and the frozen batch norm of a detector's backbone."""

import math
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import is_static, tensor_of
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import constraint
from xpir.passes.core.terms import Constant, Maybe, OneOf, Op, Repeated, Term, Value
from xpir.passes.fuse.transformer.formulas import (
    Fusion,
    axes_in,
    casts,
    floats,
    holds_one_number,
    scaling_or_shift,
    squared,
)

_MAX_EPSILON = 1e-3
"""Paddle's layer norm and batch norm refuse a larger one."""


def _inverse_root(x: Term[Any]) -> Term[Any]:
    return OneOf(
        Op(pd_op.RsqrtOp, x),
        Op(pd_op.PowOp, x, y=-0.5),
        Op(pd_op.ReciprocalOp, _root(x)),
        Op(pd_op.DivideOp, Constant(1), _root(x)),
    )


def _root(x: Term[Any]) -> Term[Any]:
    return OneOf(Op(pd_op.SqrtOp, x), Op(pd_op.PowOp, x, y=0.5))


def _over_root(x: Term[Any], variance: Term[Any]) -> OneOf:
    return OneOf(
        Op(pd_op.MultiplyOp, casts(_inverse_root(variance)), x),
        Op(pd_op.DivideOp, x, casts(_root(variance))),
    )


def _mean_square(x: Term[Any]) -> OneOf:
    """A sum counts too, if it is divided by the count: by later steps, or as `paddle.var` does."""
    squares = casts(squared(casts(x)))
    total = Op(pd_op.SumOp, squares, keepdim=True)
    sizes = (Op(pd_op.CastOp, Op(pd_op.NumelOp, each)) for each in (Value(), total))
    by_count = Op(pd_op.DivideOp, total, Op(pd_op.DivideOp, *sizes))
    return OneOf(Op(pd_op.MeanOp, squares, keepdim=True), by_count, total)


def _with_features(shape: tuple[int, ...], weighted: SSAValue) -> tuple[int, ...]:
    """An input of a `.pdmodel` has dynamic sizes, but a norm's weight tells the last one."""
    if not shape or is_static(shape[-1]) or tensor_of(weighted).shape[-1:] in ((), (1,)):
        return shape
    return (*shape[:-1], tensor_of(weighted).shape[-1])


class _Norm(Fusion):
    """`variance` is a reduction, and the steps that add epsilon to it.

    A `weight` is matched only if it comes before the division; `NormScale` takes it from there.
    """

    x: Any
    variance: Any
    weight: Any
    out: Any

    def operands(self) -> Sequence[SSAValue]:
        return [self.x, self.weight] if self.weight else [self.x]

    @property
    def axes(self) -> tuple[int, ...]:
        op = self.variance[0].owner
        reduction: Any = op.x.owner if isinstance(op, pd_op.DivideOp) else op
        return axes_in(reduction.axis, self.x) or ()

    @property
    def sizes(self) -> list[int]:
        reader = self.out.get_user_of_unique_use()
        weighted = reader.out if isinstance(reader, pd_op.MultiplyOp) else self.out
        shape = _with_features(self.shapes.static(self.x), weighted)
        return [shape[axis] for axis in self.axes]

    @property
    def epsilon(self) -> float:
        return (self.polynomial(self.variance[-1], self.variance[0]) or [math.nan])[0]

    @constraint
    def is_over_one_axis_or_the_last_ones(self) -> bool:
        count, rank = len(self.axes), tensor_of(self.x).rank
        fits = count == 1 or (count > 1 and self.axes[0] == rank - count)
        return fits and rank > count and is_static(*self.sizes) and all(self.sizes)

    @constraint
    def counts_the_elements_of_x(self) -> bool:
        counted = [op.x for op in self.matched_ops if isinstance(op, pd_op.NumelOp)]
        return not counted or self.shapes[counted[0]] == self.shapes[self.x]

    @constraint
    def adds_only_an_epsilon(self) -> bool:
        reduction = self.variance[0].owner
        found = self.polynomial(self.variance[-1], self.variance[0])
        if found is None or len(found) != 2 or not 0 <= found[0] <= _MAX_EPSILON:
            return False
        count = math.prod(self.sizes) if isinstance(reduction, pd_op.SumOp) else 1
        return math.isclose(found[1] * count, 1, rel_tol=1e-6)

    def result(self, emit: Rewriter) -> SSAValue:
        x = self.read(emit, self.x)
        axis, *others = self.axes
        last = axis if others else -1
        out = self.normalize(x.moveaxis(axis, last)).moveaxis(last, axis)
        return (out * self.read(emit, self.weight) if self.weight else out).ir

    def normalize(self, x: Expr) -> Expr:
        raise NotImplementedError


class LayerNorm(_Norm):
    x, weight = floats(), floats()
    mean = Op(pd_op.MeanOp, casts(x), keepdim=True)
    centered = Op(pd_op.SubtractOp, casts(x), casts(mean))
    spread = Op(pd_op.VarOp, casts(x), keepdim=True, where=lambda op: op.correction == 0)
    variance = Repeated(scaling_or_shift, OneOf(_mean_square(centered), spread))
    out = _over_root(Maybe(pd_op.MultiplyOp, casts(centered), weight), variance)

    @constraint
    def mean_is_over_the_same_axes(self) -> bool:
        return axes_in(self.mean.axis, self.x) == self.axes

    def normalize(self, x: Expr) -> Expr:
        return x.layer_norm(epsilon=self.epsilon, begin_norm_axis=x.rank - len(self.axes))


class RmsNorm(_Norm):
    x, weight = floats(), floats()
    variance = Repeated(scaling_or_shift, _mean_square(x))
    out = _over_root(Maybe(pd_op.MultiplyOp, casts(x), weight), variance)

    def normalize(self, x: Expr) -> Expr:
        return x.rms_norm(normalized_shape=self.sizes, epsilon=self.epsilon)


class _NormWeight(Fusion):
    """A weight that is applied after a norm becomes its operand."""

    x: Any
    norm: Any
    moved: Any
    weight: Any

    def operands(self) -> Sequence[SSAValue]:
        return [self.x, self.weight]

    @property
    def normalized_shape(self) -> tuple[int, ...]:
        if isinstance(self.norm, pd_op.RmsNormOp):
            return tuple(self.norm.normalized_shape)
        shape = self.shapes.static(self.x)
        shape = shape if self.moved else _with_features(shape, self.weight)
        return shape[axis_of(self.norm.begin_norm_axis, len(shape)) :]

    @constraint
    def has_a_number_for_each_feature(self) -> bool:
        shape, wanted = tensor_of(self.weight).shape, self.normalized_shape
        rank = tensor_of(self.x).rank
        if len(shape) > rank or not is_static(*wanted) or (self.moved and len(wanted) > 1):
            return False
        shape, wanted = ((1,) * (rank - len(each)) + each for each in (shape, wanted))
        return shape == (tuple(wanted[axis] for axis in self.moved.perm) if self.moved else wanted)

    @constraint
    def nothing_else_reads_the_norm(self) -> bool:
        before = self.matched_ops[1 : self.matched_ops.index(self.norm) + 1]
        statistics = self.norm.results[1:]
        return all(op.results[0].has_one_use() for op in before) and not any(
            each.uses for each in statistics
        )

    def with_weights(self, emit: Rewriter, *weights: Expr | None) -> SSAValue:
        x, attributes = self.read(emit, self.x), self.norm.attribute_values()
        out = x.ops.op(type(self.norm), x, *weights, **attributes)[0]
        return (out.permute(*self.moved.perm) if self.moved else out).ir


class NormScale(_NormWeight):
    x, weight = floats(), floats()
    norm = Op(pd_op.LayerNormOp | pd_op.RmsNormOp, casts(x), where=lambda op: len(op.operands) == 1)
    moved = Maybe(pd_op.TransposeOp, norm)
    out = Op(pd_op.MultiplyOp, casts(moved), weight)

    def result(self, emit: Rewriter) -> SSAValue:
        is_flat = isinstance(self.norm, pd_op.LayerNormOp)
        shape = [math.prod(self.normalized_shape)] if is_flat else self.normalized_shape
        return self.with_weights(emit, self.read(emit, self.weight).reshape_to(shape))


class NormShift(_NormWeight):
    x, weight = floats(), floats()
    norm = Op(pd_op.LayerNormOp, casts(x), bias=None)
    moved = Maybe(pd_op.TransposeOp, norm)
    out = Op(pd_op.AddOp, casts(moved), weight)

    @constraint
    def scale_has_the_same_type(self) -> bool:
        return not self.norm.scale or tensor_of(self.norm.scale).dtype == self.type.dtype

    @constraint
    def shift_is_constant(self) -> bool:
        """On a single row, a residual has the shape of a bias."""
        is_vector = tensor_of(self.weight).rank < self.type.rank
        return is_vector or self.constant(self.weight) is not None

    def result(self, emit: Rewriter) -> SSAValue:
        scale = self.norm.scale and self.read(emit, self.norm.scale)
        return self.with_weights(emit, scale, self.read(emit, self.weight).ravel())


def _reshaped(x: Term[Any]) -> Maybe[Any]:
    return Maybe(pd_op.ReshapeOp | pd_op.UnsqueezeOp, x)


def _vector() -> Value:
    return Value(where=lambda value: tensor_of(value).rank == 1)


class FrozenBatchNorm(Fusion):
    """`x * factor + (bias - mean * factor)`, where `factor = scale / sqrt(variance + epsilon)`."""

    x = floats()
    mean, variance, scale, bias = (_vector() for _ in range(4))
    smoothed = Repeated(scaling_or_shift, _reshaped(variance))
    slope = _over_root(_reshaped(scale), smoothed)
    offset = Op(pd_op.SubtractOp, _reshaped(bias), Op(pd_op.MultiplyOp, _reshaped(mean), slope))
    product = Op(pd_op.MultiplyOp, x, _reshaped(slope))
    out = Op(pd_op.AddOp, product, _reshaped(offset))

    def operands(self) -> Sequence[SSAValue]:
        return [self.x, self.mean, self.variance, self.scale, self.bias]

    @constraint
    def is_over_the_channels_of_images(self) -> bool:
        if self.type.rank != 4 or tensor_of(self.x).rank != 4 or self.type.dtype != "float32":
            return False
        channels = tensor_of(self.x).shape[1]
        spread = {(1, channels, 1, 1), (channels, 1, 1)}
        if any(tensor_of(each).shape != (channels,) for each in self.operands()[1:]):
            return False
        given = [
            (op, {tensor_of(each).shape for each in op.operands if not holds_one_number(each)})
            for op in self.matched_ops
            if isinstance(op, pd_op.BinaryOp)
        ]
        shape = tensor_of(self.x).shape
        return is_static(channels) and all(
            shapes - {shape} <= spread if op in (self.out, self.product) else len(shapes) <= 1
            for op, shapes in given
        )

    @constraint
    def statistics_are_constant(self) -> bool:
        """A batch norm gives them no gradient."""
        return all(self.constant(each) is not None for each in (self.mean, self.variance))

    @constraint
    def adds_only_an_epsilon(self) -> bool:
        found = self.polynomial(self.smoothed[-1], self.smoothed[0])
        return found is not None and found[1:] == [1] and 0 <= found[0] <= _MAX_EPSILON

    def result(self, emit: Rewriter) -> SSAValue:
        epsilon = (self.polynomial(self.smoothed[-1], self.smoothed[0]) or [math.nan])[0]
        x, *weights = (self.read(emit, each) for each in self.operands())
        return x.batch_norm(*weights, epsilon=epsilon, is_test=True, use_global_stats=True).ir
