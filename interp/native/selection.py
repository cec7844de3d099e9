"""Chooses the loop nest for a fused kernel's actual operands, and checks that they fit it.

Whatever does not fit raises `Unsupported`, and is left to the numpy kernels and their errors.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.fusible import data_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import LOW_FLOATS, Array, Ints, Shape, tensor_of
from xpir.dialects.pd_op.activation import slope_shape
from xpir.interp.buffers import aligned_empty
from xpir.interp.kernels.norm import _affine
from xpir.interp.native.builder import Walk
from xpir.interp.native.formulas import FORMULAS
from xpir.interp.native.loops import Epilogue, Nest, Source, Stage
from xpir.interp.registry import KERNELS


class Unsupported(ValueError):
    """No compiled kernel fits."""


def expect(condition: object) -> None:
    if not condition:
        raise Unsupported


@dataclass(frozen=True, eq=False)
class Argument:
    """An array that compiled code reads: `prepare` of some of the kernel's operands.

    Its shape and strides must follow from theirs alone.
    """

    values: tuple[SSAValue, ...]
    prepare: Callable[..., Array] | None = None

    def of(self, arrays: Mapping[SSAValue, Array]) -> Array:
        operands = [arrays[value] for value in self.values]
        return self.prepare(*operands) if self.prepare else operands[0]

    def then(self, step: Callable[[Array], Array]) -> "Argument":
        first = self.prepare
        return Argument(self.values, (lambda *arrays: step(first(*arrays))) if first else step)


def steps(array: Array) -> Ints:
    """The strides in elements."""
    expect(array.dtype == np.float32 and not any(stride % 4 for stride in array.strides))
    return tuple(stride // 4 for stride in array.strides)


def copy_in_order(array: Array, order: Sequence[int]) -> Array:
    """An aligned copy, with the axes in that order."""
    source = array.transpose(order)
    copy = aligned_empty(source.shape)
    copy[...] = source
    return copy


@dataclass(frozen=True)
class Head:
    """What comes before the epilogue."""

    nest: Callable[[Epilogue], Nest]
    arguments: Sequence[Argument]
    shape: Shape
    order: Ints
    """The result's axes, as they lie in memory."""
    depth: int = 1
    """The multiplications for each element of the result."""
    channel_axes: int = 1
    finish: Sequence[tuple[type[PdOp], Argument]] = ()
    """The steps that complete the op, before its result is rounded."""


def operands_of(op: PdOp, shape: Shape) -> list[SSAValue | Argument]:
    """What an elementwise op's formula takes, when its result has that shape."""
    match op:
        case pd_op.BatchNormOp():
            axis = len(shape) - 1 if channels_last(op.data_format) else 1
            spread = (shape[axis], *[1] * (len(shape) - axis - 1))
            given = [argument is not None for argument in op.arguments()[1:]]

            def term(which: int, *arrays: Array) -> Array:
                expect(all(array.size == shape[axis] for array in arrays))
                rest = iter(arrays)
                parameters: Any = [next(rest) if present else None for present in given]
                return _plain_nans(_affine(*parameters, epsilon=op.epsilon)[which]).reshape(spread)

            return [op.x, *(Argument(tuple(op.operands[1:]), partial(term, n)) for n in (1, 2))]
        case pd_op.PreluOp():
            slopes = slope_shape(shape, op.mode, op.data_format)
            return [op.x, Argument((op.alpha,), lambda alpha: _plain_nans(alpha).reshape(slopes))]
        case pd_op.ScaleOp() | pd_op.ClipOp():
            return [op.x, *(Argument((value,), _scalar) for value in op.operands[1:])]
        case pd_op.FakeQuantizeMovingAverageAbsMaxOp():
            return [op.x, Argument((op.in_scale,), _scalar)]
        case _:
            return list(op.operands)


def _scalar(array: Array) -> Array:
    return _plain_nans(array.astype(np.float32)).reshape(())


def _plain_nans(array: Array) -> Array:
    """Without payloads, against which rounding to bfloat16 would have to guard."""
    return np.where(np.isnan(array), np.nan, array)


def stage_of(op: PdOp, operands: Sequence[Source | int], formula: type[PdOp]) -> Stage:
    dtype = tensor_of(op.results[0]).dtype
    is_rounded = dtype in LOW_FLOATS and not KERNELS[op.name].exact
    offered = op.attribute_values() | {"is_rounded": is_rounded}
    parameters = inspect.signature(FORMULAS[formula]).parameters.values()
    return Stage(
        formula,
        tuple(operands),
        tuple((p.name, offered[p.name]) for p in parameters if p.kind is p.KEYWORD_ONLY),
        dtype if is_rounded else None,
        any(tensor_of(value).dtype != dtype for value in data_of(op)),
    )


class EpilogueBuilder:
    """Collects the stages, and the arrays that they read."""

    def __init__(self, head: Head, arrays: Mapping[SSAValue, Array]) -> None:
        self.arguments = list(head.arguments)
        self._head, self._arrays = head, arrays
        self._sizes = [head.shape[axis] for axis in head.order]
        self._split = len(self._sizes) - head.channel_axes
        self._channels = math.prod(self._sizes[self._split :])
        self._stages: list[Stage] = []
        self._known: dict[SSAValue | Argument, Source | int] = {}

    def build(self, first: PdOp | None, others: Sequence[PdOp]) -> Epilogue:
        if first:
            rows = math.prod(self._sizes[: self._split])
            value = Source(0, Walk.of([rows], [self._channels]), has_channels=True)
            for formula, argument in self._head.finish:
                value = self._add(Stage(formula, (value, self._source(argument))))
            rounding = stage_of(first, [value], pd_op.CastOp)
            self._known[first.results[0]] = self._add(rounding) if rounding.round_to else value
        for op in others:
            operands = list(map(self._operand, operands_of(op, self._head.shape)))
            self._known[op.results[0]] = self._add(stage_of(op, operands, type(op)))
        return Epilogue(self._channels, tuple(self._stages))

    def _add(self, stage: Stage) -> int:
        self._stages.append(stage)
        return len(self._stages) - 1

    def _operand(self, operand: SSAValue | Argument) -> Source | int:
        if operand not in self._known:
            argument = operand if isinstance(operand, Argument) else Argument((operand,))
            self._known[operand] = self._source(argument)
        return self._known[operand]

    def _source(self, argument: Argument) -> Source:
        shape, order, split = self._head.shape, self._head.order, self._split

        def walks(array: Array) -> tuple[Walk, Walk]:
            strides = steps(np.broadcast_to(array, shape).transpose(order))
            rows = Walk.of(self._sizes[:split], strides[:split])
            return rows, Walk.of(self._sizes[split:], strides[split:])

        def reorder(array: Array) -> Array:
            sizes = (1,) * (len(shape) - array.ndim) + array.shape
            whole = [shape[a] if a in order[split:] else size for a, size in enumerate(sizes)]
            return copy_in_order(np.broadcast_to(array, whole), order).transpose(np.argsort(order))

        rows, channels = walks(argument.of(self._arrays))
        if not channels.stays and channels.axes != ((self._channels, 1),):
            argument = argument.then(reorder)
            rows, channels = walks(argument.of(self._arrays))
        self.arguments.append(argument)
        return Source(len(self.arguments), rows, not channels.stays)
