"""A fused kernel, compiled once and ready to call with operands of any size."""

import ctypes
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects.core.types import Array, InvalidOp, Shape, tensor_of
from xpir.dialects.pd_kernel import FusedOp
from xpir.interp.buffers import Buffer, aligned_empty
from xpir.interp.native import heads
from xpir.interp.native.compiler import Library
from xpir.interp.native.selection import Argument, Broadcast, EpilogueBuilder, expect
from xpir.interp.native.thread_pool import Team

_WORTH_SHARING = 1 << 18
"""Multiplications and epilogue steps, below which one thread is faster."""


class _Call(NamedTuple):
    """What the operands' shapes and strides decide."""

    sizes: Shape
    is_shared: bool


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
        self._buffer, self._team = buffer, team
        arrays = dict(zip(values, operands, strict=True))
        expect(
            all(arrays[v].size for v in values if v in constants and "float" in tensor_of(v).dtype)
        )
        site = heads.Site(arrays, constants, library.target)
        ops = [kernel.source for kernel in op.kernels()]
        first = ops.pop(0) if type(ops[0]) in heads.HEADS else None
        head = heads.HEADS[type(first)](first, site) if first else heads.elementwise(ops, site)
        builder = EpilogueBuilder(head, arrays, 1 + len(head.inputs) + len(head.weights))
        nest = head.nest(builder.build(first, ops))
        self._function = library.load(repr(nest), nest.emit, compile)
        self._address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

        self._head, self._steps = head, 4 * len(ops)
        self._axes = tuple(np.argsort(head.order).tolist())
        self._fixed = [(axis, n) for axis, n in enumerate(head.sizes) if isinstance(n, int)]
        self._inputs = [values.index(value) for value in head.inputs]
        self._ranks = [(n, tensor_of(v).rank) for n, v in enumerate(values) if v not in constants]
        self._sizes = (ctypes.c_int64 * (3 * len(head.order) + 1))()
        self._prepared: list[Array] = []
        self._varying: list[tuple[int, Callable[[Sequence[Array], Shape], Array]]] = []
        """The entries of the table, after the inputs, that each call has to fill."""
        self._direct = list(enumerate(self._inputs, 2))
        """For each entry that is filled by each call, the operand from which it comes."""
        self._lay_out_table([*head.weights, *builder.broadcasts], arrays, constants)
        self._latest: tuple[Any, _Call] | None = None
        """The signature for which the table's sizes hold, if no operand then needed a copy."""

    def _lay_out_table(
        self,
        arguments: Sequence[Argument | Broadcast],
        arrays: Mapping[SSAValue, Array],
        constants: Collection[SSAValue],
    ) -> None:
        """It has the sizes, the result, the inputs and `arguments`. Constants are filled in."""
        head, first = self._head, 2 + len(self._inputs)
        self._table = (ctypes.c_void_p * (first + len(arguments)))(ctypes.addressof(self._sizes))
        for entry, each in enumerate(arguments, first):
            argument = each.argument if isinstance(each, Broadcast) else each
            is_fixed = all(value in constants for value in argument.values)
            if isinstance(each, Broadcast):
                axes = zip(head.sizes, each.varies, strict=True)
                is_fixed &= all(isinstance(size, int) for size, varies in axes if varies)
            read = self._reader(each, arrays)
            if is_fixed:
                self._prepared.append(array := read(list(arrays.values()), head.sizes))
                self._table[entry] = array.ctypes.data
            else:
                self._varying.append((entry, read))
                self._direct.append((entry, self._values.index(argument.values[0])))

    def _reader(
        self, each: Argument | Broadcast, arrays: Mapping[SSAValue, Array]
    ) -> Callable[[Sequence[Array], Any], Array]:
        """What makes an entry's array from the operands and the result's sizes."""
        argument = each.argument if isinstance(each, Broadcast) else each
        positions = [self._values.index(value) for value in argument.values]
        shapes, order = [arrays[value].shape for value in argument.values], self._head.order

        def read(operands: Sequence[Array], sizes: Any) -> Array:
            array = operands[positions[0]]
            if argument.prepare:
                parts = [operands[position] for position in positions]
                expect([part.shape for part in parts] == shapes)
                array = argument.prepare(*parts)
            return each.laid_out(array, sizes, order) if isinstance(each, Broadcast) else array

        return read

    def __call__(self, operands: Sequence[Array]) -> Array | None:
        """None if these operands do not fit."""
        table, latest = self._table, self._latest
        signature = [(operands[n].shape, operands[n].strides) for n, _ in self._ranks]
        if latest and latest[0] == signature:
            call, arrays = latest[1], [operands[position] for _, position in self._direct]
        else:
            self._latest = None
            try:
                call, arrays = self._fit(operands)
            except (ValueError, InvalidOp):
                return None
            if all(a is operands[n] for a, (_, n) in zip(arrays, self._direct, strict=True)):
                self._latest = (signature, call)
        for (entry, _), array in zip(self._direct, arrays, strict=True):
            table[entry] = array.ctypes.data
        if self._buffer:
            result, table[1] = self._buffer.view(call.sizes, self._axes)
        else:
            result = aligned_empty(call.sizes).transpose(self._axes)
            table[1] = result.ctypes.data
        if self._team and call.is_shared:
            self._team.run(self._address, ctypes.addressof(table))
        else:
            self._function(table, 0, 1)
        return result

    def _fit(self, operands: Sequence[Array]) -> tuple[_Call, list[Array]]:
        """Checks all that the code takes for granted, and hands it the sizes."""
        for position, rank in self._ranks:
            expect(operands[position].ndim == rank and operands[position].size)
        sizes, arrays, more, depth = self._head.fit(*[operands[n] for n in self._inputs])
        count = math.prod(sizes)
        expect(count and depth and len(sizes) == len(self._axes))
        for axis, size in self._fixed:
            expect(sizes[axis] == size)
        arrays = [*arrays, *[read(operands, sizes) for _, read in self._varying]]
        self._sizes[: len(sizes) + len(more)] = (*sizes, *more)
        return _Call(sizes, count * (depth + self._steps) >= _WORTH_SHARING), arrays
