"""A fused kernel, compiled once and ready to call with operands of any size."""

import ctypes
import math
import operator
from array import array as packed_array
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects.core.types import Array, Ints, InvalidOp, Shape, tensor_of
from xpir.dialects.pd_kernel import FusedOp
from xpir.interp.buffers import Buffer, aligned_empty
from xpir.interp.native import heads
from xpir.interp.native.compiler import Library
from xpir.interp.native.selection import (
    Argument,
    Broadcast,
    EpilogueBuilder,
    Site,
    Unsupported,
    expect,
)
from xpir.interp.native.thread_pool import Team

_WORTH_SHARING = 1 << 18
"""Multiplications and epilogue steps, below which one thread is faster."""

_Reader = Callable[[Sequence[Array], Any], Array]
"""Makes an array for the table, from the operands and the result's sizes."""


class _Call(NamedTuple):
    """What the operands' shapes and strides decide."""

    signature: list[tuple[Shape, Ints]]
    sizes: Shape
    table: "packed_array[int]"
    """What the code is given. Each call fills in the result and the arrays that change."""
    is_shared: bool
    copies: list[tuple[int, _Reader]]
    """Which of the arrays that change have to be made anew, and how."""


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
    ) -> None:
        """Without `compile`, it raises `NotCached` instead of compiling."""
        self._values = values = op.captured()
        self._allocate, self._team = buffer.empty if buffer else aligned_empty, team
        arrays = dict(zip(values, operands, strict=True))
        expect(
            all(arrays[v].size for v in values if v in constants and "float" in tensor_of(v).dtype)
        )
        site = Site(arrays, constants, library.target)
        ops = [kernel.source for kernel in op.kernels()]
        first = ops.pop(0) if type(ops[0]) in heads.HEADS else None
        head = heads.HEADS[type(first)](first, site) if first else heads.elementwise(ops, site)
        origins = head.inputs if head.origins is None else head.origins
        builder = EpilogueBuilder(head, arrays, 1 + len(origins) + len(head.weights))
        nest = head.nest(builder.build(first, ops))
        self._function = library.load(repr(nest), nest.emit, compile)
        self._address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

        self._head, self._steps = head, 4 * len(ops)
        self._axes = tuple(np.argsort(head.order).tolist())
        self._fixed = [(axis, n) for axis, n in enumerate(head.sizes) if isinstance(n, int)]
        self._inputs = [values.index(value) for value in head.inputs]
        self._varying = [n for n, value in enumerate(values) if value not in constants]
        self._ranks = [tensor_of(values[n]).rank for n in self._varying]
        self._prepared: list[Array] = []
        self._readers: list[_Reader] = []
        """They make the arrays, after a fit's, that change from call to call."""
        self._origins = [values.index(value) for value in origins]
        """The operand from which each array that changes comes."""
        self._entries = [0] * (2 + len(origins))
        """The table up to its sizes, with the constants filled in."""
        self._changing = list(range(2, len(self._entries)))
        for each in [*head.weights, *builder.broadcasts]:
            self._add_entry(each, arrays, constants)
        self._entries[0] = len(self._entries)
        self._latest: _Call | None = None
        """The latest call whose head read its inputs where they lay."""

    def _add_entry(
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
            self._prepared.append(array := read(list(arrays.values()), sizes))
            self._entries.append(id(array))
        else:
            self._readers.append(read)
            self._origins.append(self._values.index(argument.values[0]))
            self._changing.append(len(self._entries))
            self._entries.append(0)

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

        return read

    def __call__(self, operands: Sequence[Array]) -> Array | None:
        """None if these operands do not fit."""
        call = self._latest
        signature = [(operands[n].shape, operands[n].strides) for n in self._varying]
        arrays = [operands[n] for n in self._origins]
        if call is not None and call.signature == signature:
            for position, read in call.copies:
                arrays[position] = read(operands, call.sizes)
        else:
            try:
                call = self._fit(operands, signature, arrays)
            except (ValueError, InvalidOp):
                return None
        result, table = self._allocate(call.sizes), call.table
        table[1] = id(result)
        for position, entry in enumerate(self._changing):
            table[entry] = id(arrays[position])
        if call.is_shared and self._team:
            self._team.run(self._address, table.buffer_info()[0])
        else:
            self._function(table.buffer_info()[0], 0, 1)
        return result.transpose(self._axes)

    def _fit(
        self, operands: Sequence[Array], signature: list[tuple[Shape, Ints]], arrays: list[Array]
    ) -> _Call:
        """Checks what the code takes for granted, and replaces `arrays` that it cannot read."""
        for position, (shape, _) in enumerate(signature):
            if len(shape) != self._ranks[position] or 0 in shape:
                raise Unsupported
        sizes, fitted, more, depth = self._head.fit(*[operands[n] for n in self._inputs])
        if not (count := math.prod(sizes)) or len(sizes) != len(self._axes):
            raise Unsupported
        for axis, size in self._fixed:
            if sizes[axis] != size:
                raise Unsupported
        is_repeatable = all(map(operator.is_, fitted, arrays))
        arrays[: len(fitted)] = fitted
        copies: list[tuple[int, _Reader]] = []
        for position, read in enumerate(self._readers, len(fitted)):
            if (array := read(operands, sizes)) is not arrays[position]:
                arrays[position] = array
                copies.append((position, read))
        table = packed_array("q", (*self._entries, *sizes, *more))
        call = _Call(
            signature, sizes, table, count * (depth + self._steps) >= _WORTH_SHARING, copies
        )
        if is_repeatable:
            self._latest = call
        return call
