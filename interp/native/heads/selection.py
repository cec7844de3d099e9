"""Describes a fused kernel by its types and weights, and fits each call's operands to it.

Whatever does not fit raises `Unsupported`, and is left to the numpy kernels and their errors.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.fusible import data_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import LOW_FLOATS, Array, Ints, Shape, is_static, tensor_of
from xpir.dialects.pd_op.activation import slope_shape
from xpir.interp.buffers import aligned_empty
from xpir.interp.copying import copy
from xpir.interp.kernels.norm import _affine
from xpir.interp.native.codegen.builder import Target
from xpir.interp.native.codegen.sizes import Size, given
from xpir.interp.native.nests.epilogue import Epilogue, Source, Stage
from xpir.interp.native.nests.formulas import FORMULAS
from xpir.interp.native.nests.loops import Nest
from xpir.interp.registry import KERNELS, keywords_of

_FLOAT32 = np.dtype(np.float32)


class Unsupported(ValueError):
    """No compiled kernel fits."""


def expect(condition: object) -> None:
    if not condition:
        raise Unsupported


@dataclass(frozen=True, eq=False)
class Argument:
    """An array that compiled code reads: `prepare` of some of the kernel's operands."""

    values: tuple[SSAValue, ...]
    prepare: Callable[..., Array] | None = None

    @staticmethod
    def holding(array: Array) -> "Argument":
        return Argument((), lambda: array)

    def of(self, arrays: Mapping[SSAValue, Array]) -> Array:
        operands = [arrays[value] for value in self.values]
        return self.prepare(*operands) if self.prepare else operands[0]

    def then(self, step: Callable[[Array], Array]) -> "Argument":
        first = self.prepare
        return Argument(self.values, (lambda *arrays: step(first(*arrays))) if first else step)


def steps(array: Array) -> list[int]:
    """The strides in elements."""
    expect(array.flags.aligned)
    return [stride // 4 for stride in array.strides]


def copy_in_order(array: Array, order: Sequence[int]) -> Array:
    """An aligned copy, with the axes in that order."""
    source = array.transpose(order)
    copy(result := aligned_empty(source.shape), source)
    return result


def in_order(array: Array, order: Sequence[int]) -> Array:
    """`array` itself if it is contiguous with its axes in that order, or else a copy that is."""
    return array if array.transpose(order).flags.c_contiguous else copy_in_order(array, order)


@dataclass(frozen=True)
class Site:
    """Where a kernel runs. `arrays` are the operands of its first call."""

    arrays: Mapping[SSAValue, Array]
    constants: Collection[SSAValue]
    target: Target
    is_general: bool = False
    """Whether layers that differ only in their channels are to share a function."""
    packs_filter: bool = True


def result_sizes(op: PdOp, order: Ints, channel_axes: int = 1) -> list[Size]:
    """They come first in a kernel's list. Only channels and axes of size 1 are fixed."""
    shape, sizes = tensor_of(op.results[0]).shape, list[Size]()
    for place, (axis, size) in enumerate(zip(order, given(), strict=False)):
        is_channel = place >= len(order) - channel_axes
        sizes.append(
            shape[axis] if is_static(shape[axis]) and (is_channel or shape[axis] == 1) else size
        )
    expect(0 not in sizes)
    return sizes


class Fit(NamedTuple):
    """What a head makes of one call's operands."""

    sizes: Shape
    """The result's, as its axes lie in memory."""
    arrays: Sequence[Array] = ()
    """For the nest to read. Where an input serves as it is, it is that very array."""
    more_sizes: Sequence[int] = ()
    """They follow the result's in the list that the kernel is given."""
    depth: int = 1
    """The multiplications for each element of the result."""


Measure: TypeAlias = Callable[[Shape], tuple[Shape, Ints, int]]
"""From the shape of an input to a fit's `sizes`, `more_sizes` and `depth`."""


@dataclass(frozen=True)
class Contiguous:
    """The fit of a nest that reads one input, which is contiguous with its axes in `order`."""

    order: Ints
    measure: Measure

    def __call__(self, x: Array) -> Fit:
        sizes, more, depth = self.measure(x.transpose(self.order).shape)
        return Fit(sizes, [in_order(x, self.order)], more, depth)


@dataclass(frozen=True)
class Head:
    """What comes before the epilogue."""

    nest: Callable[[Epilogue], Nest]
    sizes: Sequence[Size]
    """The result's, as its axes lie in memory."""
    order: Ints
    """Which axes those are."""
    fit: Callable[..., Fit]
    """Takes the arrays of `inputs`."""
    inputs: Sequence[SSAValue]
    weights: Sequence[Argument] = ()
    """The nest reads them after a fit's arrays, and is specialised to their shapes."""
    channel_axes: int = 1
    finish: Sequence[tuple[type[PdOp], Argument]] = ()
    """The steps that complete the op, before its result is rounded."""
    origins: Sequence[SSAValue] | None = None
    """The input from which each of a fit's arrays comes, unless there is one for each."""
    doubt: Array | None = None
    """One element, which the nest makes NaN if this call's result has to be computed on numpy."""
    is_light: bool = False
    """Whether it does too little arithmetic to repay a function of its own."""


@dataclass(frozen=True)
class Broadcast:
    """An argument of the epilogue, which reads it as contiguous in the result's order."""

    argument: Argument
    varies: tuple[bool, ...]
    """Along which of the result's axes, as they lie in memory."""

    def laid_out(self, array: Array, sizes: Sequence[Any], order: Ints) -> Array:
        """`array` itself if it lies as the epilogue expects, or else a copy that does."""
        wanted = tuple([n if varies else 1 for n, varies in zip(sizes, self.varies, strict=True)])
        missing = len(order) - array.ndim
        view = (array[(None,) * missing] if missing else array).transpose(order)
        is_plain = isinstance(array, np.ndarray) and array.dtype == _FLOAT32
        if is_plain and view.shape == wanted and view.flags.c_contiguous:
            return array
        copy(result := aligned_empty(wanted), view)
        return result


def operands_of(op: PdOp) -> list[SSAValue | Argument]:
    """What an elementwise op's formula takes."""
    shape = tuple(n if is_static(n) else -1 for n in tensor_of(op.results[0]).shape)
    match op:
        case pd_op.BatchNormOp():
            axis = len(shape) - 1 if channels_last(op.data_format) else 1
            spread = (shape[axis], *[1] * (len(shape) - axis - 1))
            given = [argument is not None for argument in op.arguments()[1:]]

            def term(which: int, *arrays: Array) -> Array:
                expect(all(array.size == arrays[0].size for array in arrays))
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
        case pd_op.LinearQuantizationOp():
            return [op.x, Argument((op.scale,), _scalar)]
        case pd_op.DropoutOp():
            return [op.x]
        case _:
            return list(op.operands)


def _scalar(array: Array) -> Array:
    return _plain_nans(array.astype(np.float32)).reshape(())


def _plain_nans(array: Array) -> Array:
    """Without payloads, against which rounding to bfloat16 would have to guard."""
    return np.where(np.isnan(array), np.nan, array)


def stage_of(
    op: PdOp, operands: Sequence[Source | int], formula: type[PdOp], may_be_rounded: bool = False
) -> Stage:
    dtype = tensor_of(op.results[0]).dtype
    is_rounded = dtype in LOW_FLOATS and not KERNELS[op.name].exact
    offered = op.attribute_values() | {"is_rounded": is_rounded or may_be_rounded}
    return Stage(
        formula,
        tuple(operands),
        tuple((name, offered[name]) for name in keywords_of(FORMULAS[formula])),
        dtype if is_rounded else None,
        any(tensor_of(value).dtype != dtype for value in data_of(op)),
    )


def varying_axes(
    argument: Argument, arrays: Mapping[SSAValue, Array], order: Ints
) -> tuple[bool, ...]:
    """An operand goes by its type, since a size that is 1 in this call need not be in the next."""
    shape = argument.of(arrays).shape if argument.prepare else tensor_of(argument.values[0]).shape
    expect(len(shape) <= len(order))
    shape = (1,) * (len(order) - len(shape)) + shape
    return tuple(not is_static(shape[axis]) or shape[axis] != 1 for axis in order)


def alike_axes(sizes: Sequence[Size], patterns: Sequence[Sequence[bool]]) -> int:
    """How many of the last axes each array either varies along, all of them, or none."""
    long = [axis for axis, size in enumerate(sizes) if size != 1]
    for axis in reversed(long):
        if any(varies[axis] != varies[long[-1]] for varies in patterns):
            return len(sizes) - 1 - axis
    return len(sizes)
