"""Memory for the results of compiled kernels, shared by values whose lives do not overlap."""

import ctypes
import math
from collections.abc import Collection

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects.core.op import values_read
from xpir.dialects.core.types import Array, Shape
from xpir.dialects.pd_kernel import FusedOp, KernelOp
from xpir.interp.registry import KERNELS

_LINE = 64
_WORTH_ALIGNING = 1 << 10
"""Below this many elements, finding an array's address takes longer than it saves."""
_FLOAT32 = np.dtype(np.float32)


def aligned_empty(shape: Shape) -> Array:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    if math.prod(shape) < _WORTH_ALIGNING:
        return np.empty(shape, _FLOAT32)
    block = np.empty(4 * math.prod(shape) + _LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(block.data))  # quicker than `block.ctypes`
    return np.ndarray(shape, _FLOAT32, block, -address % _LINE)


class Buffer:
    """Grows to the largest result that it has held."""

    def __init__(self) -> None:
        self.memory = np.empty(0, np.float32)

    def grow(self, count: int) -> None:
        self.memory = np.empty(0, np.float32)  # so that both are not held at once
        self.memory = aligned_empty((count,))

    def empty(self, shape: Shape) -> Array:
        if (count := math.prod(shape)) > self.memory.size:
            self.grow(count)
        return np.ndarray(shape, _FLOAT32, self.memory)


def is_fresh(op: Operation) -> bool:
    """Whether no result can be a view of an operand."""
    return isinstance(op, KernelOp) and KERNELS[op.op_name.data].fresh


def plan_buffers(block: Block, kept: Collection[SSAValue]) -> dict[Operation, Buffer]:
    """A buffer for each fused kernel whose result, and every view of that, dies in the block."""
    holders: dict[SSAValue, set[Operation]] = {}
    last_reader: dict[Operation, Operation] = {}
    for op in block.ops:
        read = {holder for value in values_read(op) for holder in holders.get(value, ())}
        last_reader.update(dict.fromkeys(read, op))
        if isinstance(op, FusedOp):
            holders[op.out], last_reader[op] = {op}, op
        elif read and not is_fresh(op):
            holders.update(dict.fromkeys(op.results, read))
    escaping = {holder for value in kept for holder in holders.get(value, ())}

    buffers: dict[Operation, Buffer] = {}
    released: dict[Operation, list[tuple[list[Buffer], Buffer]]] = {}
    pools: dict[object, list[Buffer]] = {}
    for op in block.ops:
        if isinstance(op, FusedOp) and op not in escaping:
            # In training many values live long, and a small one would hold a large one's buffer.
            free = pools.setdefault(op.out.type if op.trains else None, [])
            buffers[op] = free.pop() if free else Buffer()  # the latest is still in the cache
            released.setdefault(last_reader[op], []).append((free, buffers[op]))
        for free, buffer in released.pop(op, ()):
            free.append(buffer)
    return buffers
