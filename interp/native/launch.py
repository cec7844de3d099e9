"""A fused kernel, compiled for one set of shapes and strides and ready to call."""

import ctypes
import math
from collections.abc import Collection, Sequence

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects.core.types import Array, tensor_of
from xpir.dialects.pd_kernel import FusedOp
from xpir.interp.buffers import Buffer, aligned_empty
from xpir.interp.native import heads
from xpir.interp.native.compiler import Library
from xpir.interp.native.selection import EpilogueBuilder, expect
from xpir.interp.native.thread_pool import Team

_WORTH_SHARING = 1 << 18
"""Multiplications and epilogue steps, below which one thread is faster."""


class Launch:
    """Raises `ValueError` or `InvalidOp` if no compiled kernel fits the operands."""

    def __init__(
        self,
        op: FusedOp,
        operands: Sequence[Array],
        constants: Collection[SSAValue],
        buffer: Buffer | None,
        library: Library,
        team: Team | None,
        shared: list[Array],
    ) -> None:
        """`shared` has the constants that launches of `op` for other shapes have prepared."""
        values = op.captured()
        site = heads.Site(dict(zip(values, operands, strict=True)), constants, library.target)
        ops = [kernel.source for kernel in op.kernels()]
        first = ops.pop(0) if type(ops[0]) in heads.HEADS else None
        expect(all(site.arrays[v].size for v in values if "float" in tensor_of(v).dtype))
        head = heads.HEADS[type(first)](first, site) if first else heads.elementwise(ops, site)
        expect(head.shape)
        builder = EpilogueBuilder(head, site.arrays)
        nest = head.nest(builder.build(first, ops))

        self._function, self._tasks = library.compiled(nest), nest.tasks
        self._address = ctypes.cast(self._function, ctypes.c_void_p).value or 0
        work = math.prod(head.shape) * (head.depth + 4 * len(ops))
        self._team = team if work >= _WORTH_SHARING and nest.tasks > 1 else None
        self._buffer = buffer
        self._sizes = tuple(head.shape[axis] for axis in head.order)
        self._axes = tuple(np.argsort(head.order).tolist())
        self._table = (ctypes.c_void_p * (1 + len(builder.arguments)))()
        self._prepared: list[Array] = []
        self._varying = []
        for entry, argument in enumerate(builder.arguments, 1):
            if all(value in constants for value in argument.values):
                self._prepared.append(array := _interned(argument.of(site.arrays), shared))
                self._table[entry] = array.ctypes.data
            else:
                positions = [values.index(value) for value in argument.values]
                self._varying.append((entry, argument.prepare, positions))

    def __call__(self, *operands: Array) -> Array:
        table, alive = self._table, []
        for entry, prepare, positions in self._varying:
            if prepare:
                alive.append(array := prepare(*[operands[position] for position in positions]))
            else:
                array = operands[positions[0]]
            table[entry] = array.ctypes.data
        if self._buffer:
            result, table[0] = self._buffer.view(self._sizes, self._axes)
        else:
            result = aligned_empty(self._sizes).transpose(self._axes)
            table[0] = result.ctypes.data
        if self._team:
            self._team.run(self._address, ctypes.addressof(table), self._tasks)
        else:
            self._function(table, 0, self._tasks)
        return result


def _interned(array: Array, shared: list[Array]) -> Array:
    """An array of `shared` with the same layout and bits, or else `array`, which joins them."""
    for other in shared:
        if (other.dtype, other.shape, other.strides) == (array.dtype, array.shape, array.strides):
            bits = f"u{array.itemsize}"
            if np.array_equal(other.view(bits), array.view(bits)):
                return other
    shared.append(array)
    return array
