"""A fused kernel, compiled once and ready to call with operands of any size."""

import ctypes
import math
import operator
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects.core.types import Array, Ints, InvalidOp, Shape, tensor_of
from xpir.dialects.pd_kernel import UNPACKED, FusedOp
from xpir.interp.buffers import Buffer, aligned_empty
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.codegen.sizes import Holder
from xpir.interp.native.heads import registry
from xpir.interp.native.heads.selection import (
    Argument,
    Broadcast,
    Contiguous,
    Measure,
    Site,
    Unsupported,
    expect,
    varying_axes,
)
from xpir.interp.native.heads.stages import EpilogueBuilder
from xpir.interp.native.nests.loops import AnyChannels
from xpir.interp.native.thread_pool import WORTH_SHARING, Team

T = TypeVar("T")

_MOST_CALLS = 16
"""The layouts of operands that a kernel remembers. After a global pooling, few ever occur."""

_FLOAT32 = np.dtype(np.float32)
_layout = operator.attrgetter("shape", "strides")

_Reader = Callable[[Sequence[Array], Any], Array]
"""Makes an array for the table, from the operands and the result's sizes."""


class Fitted(NamedTuple):
    """What the operands' shapes and strides decide."""

    sizes: Shape
    """The result's, as its axes lie in memory."""
    numbers: Ints
    """The end of the table."""
    is_shared: bool
    copies: list[tuple[int, _Reader]]
    """Which of the arrays have to be made anew for each call, and how."""


class Link(NamedTuple):
    """A kernel whose call follows from the shapes of its operands, if they lie as its result does.

    Operands go by their positions, and axes as they lie in memory.
    """

    address: int
    order: Ints
    ranks: dict[int, int]
    """Of the operands that the code reads."""
    arrays: list[int | Array]
    """What the code reads: operands, and arrays that were made from constants."""
    subject: int
    measure: Measure
    """It takes the shape of the operand `subject`."""
    number_count: int
    broadcasts: list[tuple[int, tuple[bool, ...]]]
    """The operands of the epilogue, and the axes along which each must be as long as the result."""
    fixed: dict[int, int]
    """The sizes of the result that the code takes for granted."""
    buffer: Buffer | None
    steps: int
    """The cost of the epilogue, for each element."""


class Launch:
    """Raises `ValueError` or `InvalidOp` if the op has no compiled form."""

    def __init__(
        self,
        op: FusedOp,
        operands: Sequence[Array],
        constants: Collection[SSAValue],
        buffer: Buffer | None,
        library: Library,
        team: Team | None,
        compile: bool,
        epilogue_builder: Callable[..., EpilogueBuilder] = EpilogueBuilder,
        general: bool = False,
    ) -> None:
        """Without `compile`, it raises `NotCached` instead of compiling.

        A `general` kernel is a little slower, and shares its code with layers of other sizes.
        """
        self._values = values = op.captured()
        self._buffer, self._team = buffer, team
        self._allocate = buffer.empty if buffer else aligned_empty
        arrays = dict(zip(values, operands, strict=True))
        expect(
            all(arrays[v].size for v in values if v in constants and "float" in tensor_of(v).dtype)
        )
        site = Site(arrays, constants, library.target, general, UNPACKED not in op.attributes)
        ops = [kernel.source for kernel in op.kernels()]
        head, first, others = registry.head_of(ops, site)
        origins = head.inputs if head.origins is None else head.origins
        builder = epilogue_builder(head, arrays, 1 + len(origins) + len(head.weights), constants)
        nest = head.nest(builder.build(first, others))
        read = [*head.weights, *builder.broadcasts]
        if (general or head.is_light) and isinstance(nest, AnyChannels):
            nest = nest.general(hold := Holder(1 + len(origins) + len(read), library.target.lanes))
            read.append(Argument.holding(np.array(hold.numbers, np.int64)))
        self._function = library.load(repr(nest), nest.emit, compile)
        self.address: int = self._function.address

        self._head, self._steps, self.doubt = head, 4 * len(others), head.doubt
        self._axes = tuple(np.argsort(head.order).tolist())
        self._fixed = [(axis, n) for axis, n in enumerate(head.sizes) if isinstance(n, int)]
        self._inputs = picker([values.index(value) for value in head.inputs])
        varying = [n for n, value in enumerate(values) if value not in constants]
        self._varying, self._ranks = picker(varying), [tensor_of(values[n]).rank for n in varying]
        self.computes_from = {values.index(v) for v in head.inputs if origins and v not in origins}
        """The operands whose elements are read, and not only copied, before the code runs."""
        self._prepared: list[Array] = []
        """The arrays that are made from constants alone."""
        self._readers: list[tuple[int, _Reader]] = []
        """They make the other arrays that follow a fit's."""
        self._read: list[Argument | Broadcast] = []
        """What each of those makes."""
        self._origins = [values.index(value) for value in origins]
        """Where each array comes from, among the operands and then the prepared ones."""
        for each in read:
            self._add_array(each, arrays, constants)
        self._arrays = picker(self._origins)
        self._calls: dict[tuple[Any, ...], Fitted] = {}
        """For layouts in which the head reads its inputs where they lie."""
        self._table: Any = None
        self._fill: Any = None

    def _add_array(
        self,
        each: Argument | Broadcast,
        arrays: Mapping[SSAValue, Array],
        constants: Collection[SSAValue],
    ) -> None:
        argument = each.argument if isinstance(each, Broadcast) else each
        is_fixed, sizes = all(value in constants for value in argument.values), self._head.sizes
        if isinstance(each, Broadcast):
            axes = zip(sizes, each.varies, strict=True)
            is_fixed &= all(isinstance(size, int) for size, varies in axes if varies)
        read = self._reader(each, arrays)
        if is_fixed:
            self._origins.append(len(self._values) + len(self._prepared))
            self._prepared.append(read(list(arrays.values()), sizes))
            return
        self._readers.append((len(self._origins), read))
        self._read.append(each)
        self._origins.append(self._values.index(argument.values[0]) if argument.values else 0)
        if argument.prepare:
            self.computes_from.update(map(self._values.index, argument.values))

    def _reader(self, each: Argument | Broadcast, arrays: Mapping[SSAValue, Array]) -> _Reader:
        argument = each.argument if isinstance(each, Broadcast) else each
        positions = [self._values.index(value) for value in argument.values]
        shapes, order = [arrays[value].shape for value in argument.values], self._head.order

        def read(operands: Sequence[Array], sizes: Any) -> Array:
            if argument.prepare:
                parts = [operands[position] for position in positions]
                expect([part.shape for part in parts] == shapes)
                array = argument.prepare(*parts)
            else:
                array = operands[positions[0]]
            return each.laid_out(array, sizes, order) if isinstance(each, Broadcast) else array

        if argument.prepare or not isinstance(each, Broadcast) or not all(each.varies):
            return read
        position, rank = positions[0], len(order)

        def read_whole(operands: Sequence[Array], sizes: Any) -> Array:
            """Most often an operand lies as the result does, which is quick to see."""
            array = operands[position]
            if array.ndim == rank and array.dtype is _FLOAT32:
                view = array.transpose(order)
                if view.shape == sizes and view.flags.c_contiguous:
                    return array
            return read(operands, sizes)

        return read_whole

    def __call__(self, operands: Sequence[Array]) -> Array | None:
        """None if these operands do not fit."""
        arrays, call = self.fit(operands)
        return call and self.run(arrays, call, self._allocate)

    def link(self) -> Link | None:
        """None if a call needs more than shapes, or may have to be repeated, or none has fitted."""
        head, values = self._head, self._values
        if self.doubt is not None or self._table is None:
            return None
        long = [axis for axis, size in enumerate(head.sizes) if size != 1]
        broadcasts: list[tuple[int, tuple[bool, ...]]] = []
        for each in self._read:
            if not isinstance(each, Broadcast) or each.argument.prepare:
                return None
            varies = varying_axes(each.argument, {}, head.order)
            if any(varies[axis] != each.varies[axis] for axis in long):  # it has to be copied
                return None
            broadcasts.append((values.index(each.argument.values[0]), each.varies))
        whole = [n for n, varies in broadcasts if all(varies[axis] for axis in long)]
        if isinstance(head.fit, Contiguous) and head.fit.order == head.order:
            subject, measure = self._origins[0], head.fit.measure
        elif head.origins == () and whole:  # the epilogue is all there is
            subject, measure = whole[0], _same_shape
        else:
            return None
        return Link(
            self.address,
            head.order,
            {n: tensor_of(values[n]).rank for n in self._origins if n < len(values)},
            [n if n < len(values) else self._prepared[n - len(values)] for n in self._origins],
            subject,
            measure,
            len(self._table) - 2 - len(self._origins),
            broadcasts,
            dict(self._fixed),
            self._buffer,
            self._steps,
        )

    def origins(self, operands: Sequence[Array]) -> Sequence[Array]:
        """What each of the arrays that the code reads is made from."""
        return self._arrays((*operands, *self._prepared))

    def fit(self, operands: Sequence[Array]) -> tuple[Sequence[Array], Fitted | None]:
        """The arrays that the code is to read, and the rest of a call if the operands fit."""
        signature = tuple(map(_layout, self._varying(operands)))
        arrays: Any = self._arrays((*operands, *self._prepared))
        if (call := self._calls.get(signature)) is None:
            try:
                call = self._fit_anew(operands, signature, arrays := list(arrays))
            except (ValueError, InvalidOp):
                return (), None
        elif call.copies:
            arrays = list(arrays)
            for position, read in call.copies:
                arrays[position] = read(operands, call.sizes)
        return arrays, call

    def run(
        self, arrays: Sequence[Array], call: Fitted, allocate: Callable[[Shape], Array]
    ) -> Array | None:
        """None if the code doubts its result."""
        sizes, numbers, is_shared, _ = call
        result = allocate(sizes)
        self._fill(self._table, 0, 2 + len(arrays), id(result), *map(id, arrays), *numbers)
        if is_shared and self._team:
            self._team.run(self.address, ctypes.addressof(self._table))
        else:
            self._function(self._table, 0, 1)
        if self.doubt is not None and self.doubt[0]:
            self.doubt[0] = 0
            return None
        return result.transpose(self._axes)

    def _fit_anew(
        self, operands: Sequence[Array], signature: tuple[Any, ...], arrays: list[Array]
    ) -> Fitted:
        """Checks what the code takes for granted, and replaces `arrays` that it cannot read."""
        for (shape, _), rank in zip(signature, self._ranks):  # noqa: B905
            if len(shape) != rank or 0 in shape:
                raise Unsupported
        sizes, fitted, more, depth = self._head.fit(*self._inputs(operands))
        if not (count := math.prod(sizes)) or len(sizes) != len(self._axes):
            raise Unsupported
        for axis, size in self._fixed:
            if sizes[axis] != size:
                raise Unsupported
        is_repeatable = all(map(operator.is_, fitted, arrays))
        if not is_repeatable:
            arrays[: len(fitted)] = fitted
        copies: list[tuple[int, _Reader]] = []
        for position, read in self._readers:
            if (array := read(operands, sizes)) is not arrays[position]:
                arrays[position] = array
                copies.append((position, read))
        numbers, is_shared = (*sizes, *more), count * (depth + self._steps) >= WORTH_SHARING
        if self._fill is None:  # every fit of one head gives as many numbers
            length = 2 + len(arrays) + len(numbers)
            self._table = (ctypes.c_int64 * length)()
            self._fill = struct.Struct(f"{length}q").pack_into
        call = Fitted(sizes, numbers, is_shared, copies)
        if is_repeatable:
            if len(self._calls) >= _MOST_CALLS:
                self._calls.popitem()
            self._calls[signature] = call
        return call


def _same_shape(shape: Shape) -> tuple[Shape, Ints, int]:
    return shape, (), 1


def picker(positions: Sequence[int]) -> Callable[[Sequence[T]], Sequence[T]]:
    """`itemgetter`, but it returns a sequence for any number of positions."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))
