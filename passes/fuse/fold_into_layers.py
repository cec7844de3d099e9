"""Folds what scales and shifts the channels of a convolution or a matmul into its weights.

The patterns write the new weights as ops on the old ones, and constant folding then computes
them. So a shared filter is never changed, and text without weights is rewritten all the same.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import DYNAMIC, FLOATS, LOW_FLOATS, is_static, tensor_of, widened
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.core.constants import Constants
from xpir.passes.simplify.dce import remove_dead_ops
from xpir.passes.simplify.fold_constants import fold_constants

OpT = TypeVar("OpT", bound=Operation)
Linear: TypeAlias = pd_op.ConvOp | pd_op.TransposedOp | pd_op.MatmulOp
_Move: TypeAlias = pd_op.ReshapingOp | pd_op.TransposeOp

_CONVOLUTIONS = (pd_op.ConvOp, pd_op.TransposedOp)


@dataclass
class Layer:
    """A linear op and perhaps its bias, with the arithmetic on vectors that changes them."""

    op: Linear
    bias: SSAValue | None = None

    def __post_init__(self) -> None:
        self.type = tensor_of(self.op.out)
        self.weight = self.op.operands[1]
        is_last = isinstance(self.op, pd_op.MatmulOp) or channels_last(self.op.data_format)
        self.axis = self.type.rank - 1 if is_last else 1
        self.channels = self.type.shape[self.axis]

    def has_channels_of(self, data_format: str) -> bool:
        return self.axis == (self.type.rank - 1 if channels_last(data_format) else 1)

    def is_per_channel(self, value: SSAValue) -> bool:
        shape = tensor_of(value).shape
        if len(shape) > self.type.rank or not is_static(*shape):
            return False
        along = ((1,) * (self.type.rank - len(shape)) + shape)[self.axis]
        return math.prod(shape) == along and along in (1, self.channels)

    def vector(self, emit: Rewriter, value: SSAValue) -> SSAValue:
        """One number, or one for each channel, in at least float32."""
        wide = emit.cast(value, widened(self.type.dtype))
        return wide if tensor_of(wide).rank == 1 else emit(pd_op.ReshapeOp, wide, [-1])

    def rebuilt(
        self, emit: Rewriter, gain: SSAValue | None, shift: SSAValue | None
    ) -> SSAValue | None:
        """The layer times `gain`, plus `shift`, which are vectors; `None` if a weight overflows."""
        out, bias = self.op.out, self.bias and self.vector(emit, self.bias)
        if gain:
            image, _, *others = self.op.arguments()
            filter = emit.cast(self._scaled_filter(emit, gain), self.type.dtype)
            if _overflows(emit, filter):
                return None
            out = emit(type(self.op), image, filter, *others, **self.op.attribute_values())
            out.owner.location = self.op.location  # pyright: ignore[reportAttributeAccessIssue]
            bias = bias and emit(pd_op.MultiplyOp, bias, gain)
        if (bias := emit(pd_op.AddOp, bias, shift) if bias and shift else bias or shift) is None:
            return out
        shape = [-1 if axis == self.axis else 1 for axis in range(self.type.rank)]
        if isinstance(self.op, pd_op.MatmulOp):  # engines fuse a matmul with a vector
            shape = [-1]
        bias = emit.cast(emit(pd_op.ReshapeOp, bias, shape), self.type.dtype)
        return None if _overflows(emit, bias) else emit(pd_op.AddOp, out, bias)

    def _scaled_filter(self, emit: Rewriter, gain: SSAValue) -> SSAValue:
        shape = tensor_of(self.weight).shape
        filter = emit.cast(self.weight, widened(self.type.dtype))
        has_channels_last = isinstance(self.op, pd_op.MatmulOp) and not self.op.transpose_y
        if tensor_of(gain).shape == (1,) or has_channels_last:
            return emit(pd_op.MultiplyOp, filter, gain)
        if not isinstance(self.op, pd_op.TransposedOp):
            spread = [-1] + [1] * (len(shape) - 1)
            return emit(pd_op.MultiplyOp, filter, emit(pd_op.ReshapeOp, gain, spread))
        groups = self.op.groups
        filter = emit(pd_op.ReshapeOp, filter, [groups, shape[0] // groups, shape[1], -1])
        gain = emit(pd_op.ReshapeOp, gain, [groups, 1, -1, 1])
        return emit(pd_op.ReshapeOp, emit(pd_op.MultiplyOp, filter, gain), shape)


def _overflows(emit: Rewriter, weight: SSAValue) -> bool:
    array = emit.constant(weight) if tensor_of(weight).dtype in LOW_FLOATS else None
    return array is not None and not np.isfinite(array).all()


class _Folding(Pattern[OpT]):
    def __init__(
        self, constants: Constants, kinds: tuple[type[Linear], ...], low_precision: bool
    ) -> None:
        self._constants, self._kinds, self._low_precision = constants, kinds, low_precision

    def constant(self, *values: SSAValue) -> bool:
        return all(value in self._constants for value in values)

    def layer(self, value: SSAValue, user: Operation) -> Layer | None:
        """The layer that gives `value`, if nothing but `user` sees it."""
        op = value.owner
        if not isinstance(op, (*self._kinds, pd_op.AddOp)) or not _feeds_only(op, user):
            return None
        if tensor_of(value).dtype in LOW_FLOATS and not self._low_precision:
            return None
        if not isinstance(op, pd_op.AddOp):
            return Layer(op) if self._has_fixed_weight(op) else None
        for out, bias in ((op.x, op.y), (op.y, op.x)):
            layer = self.layer(out, op) if isinstance(out.owner, self._kinds) else None
            if layer and layer.is_per_channel(bias) and self.constant(bias):
                return Layer(layer.op, bias)
        return None

    def _has_fixed_weight(self, op: Linear) -> bool:
        type = tensor_of(weight := op.operands[1])
        # A shared matrix, such as a tied embedding, is too large to copy for the sake of one op.
        if isinstance(op, pd_op.MatmulOp) and not (type.rank == 2 and weight.has_one_use()):
            return False
        return type.dtype in FLOATS and is_static(*type.shape) and self.constant(weight)


class FoldBatchNorm(_Folding[pd_op.BatchNormOp]):
    def rewrite(self, op: pd_op.BatchNormOp, emit: Rewriter) -> SSAValue | None:
        if op.uses_batch_statistics or any(result.uses for result in op.results[1:]):
            return None
        layer = self.layer(op.x, op)
        if not layer or not layer.has_channels_of(op.data_format):
            return None
        if not self.constant(*op.operands[1:]):
            return None
        variance = emit(pd_op.ScaleOp, layer.vector(emit, op.variance), 1.0, bias=op.epsilon)
        gain = emit(pd_op.RsqrtOp, variance)
        if op.scale:
            gain = emit(pd_op.MultiplyOp, layer.vector(emit, op.scale), gain)
        mean = emit(pd_op.MultiplyOp, layer.vector(emit, op.mean), gain)
        if op.bias:
            shift = emit(pd_op.SubtractOp, layer.vector(emit, op.bias), mean)
        else:
            shift = emit(pd_op.ScaleOp, mean, -1.0)
        return layer.rebuilt(emit, gain, shift)


class FoldAffineChannel(_Folding[pd_op.AffineChannelOp]):
    def rewrite(self, op: pd_op.AffineChannelOp, emit: Rewriter) -> SSAValue | None:
        layer = self.layer(op.x, op)
        if not layer or not layer.has_channels_of(op.channel_format):
            return None
        if not self.constant(op.scale, op.bias):
            return None
        return layer.rebuilt(emit, layer.vector(emit, op.scale), layer.vector(emit, op.bias))


class FoldScale(_Folding[pd_op.ScaleOp]):
    """It looks through reshapes and transposes, as between attention's queries and their scale."""

    def rewrite(self, op: pd_op.ScaleOp, emit: Rewriter) -> SSAValue | None:
        user: pd_op.ScaleOp | _Move = op
        moves: list[_Move] = []
        while isinstance(move := user.x.owner, _Move) and _feeds_only(move, user):
            moves.append(user := move)
        numbers = _gain_and_shift(op)
        if not numbers or not (layer := self.layer(user.x, user)):
            return None
        dtype, (gain, shift) = widened(layer.type.dtype), numbers
        out = layer.rebuilt(
            emit, emit.scalar(gain, dtype), emit.scalar(shift, dtype) if shift else None
        )
        for move in reversed(moves) if out else ():
            types, attributes = [tensor_of(move.out)], move.attribute_values()
            out = emit(type(move), out, *move.arguments()[1:], result_types=types, **attributes)
        return out


def _feeds_only(op: Operation, user: Operation) -> bool:
    is_alike = op.parent is user.parent and op.attributes == user.attributes
    return is_alike and op.results[0].has_one_use()


def _gain_and_shift(op: pd_op.ScaleOp) -> tuple[float, float] | None:
    (factor,) = constant_value(op.scale) or (DYNAMIC,)
    if not is_static(factor):
        return None
    return factor, op.bias if op.bias_after_scale else op.bias * factor


class FoldInputScale(_Folding[pd_op.ConvOp]):
    """Folds what scales and shifts a convolution's whole input by one number each."""

    def rewrite(self, op: pd_op.ConvOp, emit: Rewriter) -> SSAValue | None:
        dtype = tensor_of(op.out).dtype
        if dtype in LOW_FLOATS or not self._has_fixed_weight(op):
            return None
        # A border of zeros would not be shifted.
        padding = op.window(tensor_of(op.input), tensor_of(op.filter)).padding
        can_shift = all(pair == (0, 0) for pair in padding)
        x, user, gain, shift = op.input, op, 1.0, 0.0
        while (step := self._step(x, user, emit)) and (can_shift or not step[2]):
            user, x, gain, shift = x.owner, step[0], gain * step[1], shift + gain * step[2]
        if x is op.input:
            return None
        filter = emit(pd_op.ScaleOp, op.filter, gain)
        out = emit(type(op), x, filter, **op.attribute_values())
        if not shift:
            return out
        layer = Layer(out.owner)  # pyright: ignore[reportArgumentType]
        sums = emit(pd_op.SumOp, op.filter, list(range(1, layer.type.rank)))
        return layer.rebuilt(emit, None, emit(pd_op.ScaleOp, sums, shift))

    def _step(
        self, value: SSAValue, user: Any, emit: Rewriter
    ) -> tuple[SSAValue, float, float] | None:
        """An `x`, a gain and a shift that give `value`."""
        op = value.owner
        if not isinstance(op, pd_op.ScaleOp | pd_op.AddOp | pd_op.MultiplyOp) or not _feeds_only(
            op, user
        ):
            return None
        if isinstance(op, pd_op.ScaleOp):
            numbers = _gain_and_shift(op)
            return numbers and (op.x, *numbers)
        for x, other in ((op.x, op.y), (op.y, op.x)):
            is_number = x.type == value.type and math.prod(tensor_of(other).shape) == 1
            if is_number and (array := emit.constant(other)) is not None:
                number = array.item()
                return (x, 1.0, number) if isinstance(op, pd_op.AddOp) else (x, number, 0.0)
        return None


class FoldPerChannel(_Folding[pd_op.AddOp | pd_op.MultiplyOp]):
    def rewrite(self, op: pd_op.AddOp | pd_op.MultiplyOp, emit: Rewriter) -> SSAValue | None:
        for out, other in ((op.x, op.y), (op.y, op.x)):
            layer = self.layer(out, op)
            if not (layer and layer.is_per_channel(other) and self.constant(other)):
                continue
            if isinstance(op, pd_op.MultiplyOp):
                return layer.rebuilt(emit, layer.vector(emit, other), None)
            if layer.bias:
                return layer.rebuilt(emit, None, layer.vector(emit, other))
        return None


_AFTER = (FoldBatchNorm, FoldAffineChannel, FoldScale, FoldPerChannel)


def fold_into_layers(module: ModuleOp, parameters: Parameters) -> None:
    """Folds into convolutions from both sides, and into matmuls."""
    for patterns in (_AFTER, (FoldInputScale, *_AFTER)):
        _fold(module, parameters, patterns, (*_CONVOLUTIONS, pd_op.MatmulOp))
    fold_constants(module, parameters)


def fold_after_convolutions(module: ModuleOp, parameters: Parameters, low_precision: bool) -> None:
    """It leaves the new weights as ops on the old ones."""
    _fold(module, parameters, _AFTER, _CONVOLUTIONS, low_precision)


def _fold(
    module: ModuleOp,
    parameters: Parameters,
    patterns: Sequence[type[_Folding[Any]]],
    kinds: tuple[type[Linear], ...],
    low_precision: bool = False,
) -> None:
    constants = Constants(module, None, growth=sys.maxsize)
    instances = [each(constants, kinds, low_precision) for each in patterns]
    apply_patterns(module, *instances, parameters=parameters, once=True)
    remove_dead_ops(module)


@dataclass(frozen=True)
class FoldIntoConvPass(Pass):
    """Folds batch norms, scales and biases into the convolution before them. It changes rounding.

    Convolutions in a 16-bit type are left alone unless `low_precision` is set.
    """

    name = "fold-into-conv"

    low_precision: bool = False

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        fold_after_convolutions(module, parameters, self.low_precision)
        fold_constants(module, parameters)
