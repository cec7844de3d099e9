"""Concatenation as one loop nest, which writes its result from start to end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from xpir.dialects.core.types import Array
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.codegen.builder import Function
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.codegen.sizes import given
from xpir.interp.native.routines import NestCall
from xpir.interp.native.thread_pool import Team

_LONG_ROW = 512
"""numpy's `memcpy` is as fast for rows that are longer than this."""


@dataclass(frozen=True)
class Concatenation:
    """Each row of the result is a row of each further array. No row is shorter than a vector."""

    parts: int

    def emit(self, f: Function) -> None:
        rows, *lengths = map(f.index, islice(given(), 1 + self.parts))
        lanes, total = f.target.lanes, sum(lengths[1:], lengths[0])
        for row in f.tasks(rows):
            out = f.array(0) + row * total
            for array, length in enumerate(lengths, 1):
                part = f.array(array) + row * length
                for start in f.range(0, length, lanes):
                    start = start.at_most(length - lanes)  # the last vector may overlap
                    (out + start).store((part + start).load(lanes), lanes)
                out += length


class CompiledConcatenation:
    """Takes that many float32 arrays."""

    def __init__(self, parts: int, team: Team | None, library: Library, compile: bool) -> None:
        self._parts, self._lanes = parts, library.target.lanes
        self._call = NestCall(Concatenation(parts), library, team, compile)

    def __call__(self, parts: Sequence[Array], axis: int) -> Array | None:
        """None unless they fit together, lie alike in memory, and have short rows."""
        first, rank = parts[0], parts[0].ndim
        if len(parts) != self._parts or any(part.ndim != rank for part in parts):
            return None
        order = sorted(range(rank), key=lambda each: -first.strides[each])
        laid, at = [part.transpose(order) for part in parts], order.index(range(rank)[axis])
        outer, inner = laid[0].shape[:at], laid[0].shape[at + 1 :]
        lengths = [math.prod(part.shape[at:]) for part in laid]
        if not all(
            part.flags.c_contiguous
            and (part.shape[:at], part.shape[at + 1 :]) == (outer, inner)
            and self._lanes <= length <= _LONG_ROW
            for part, length in zip(laid, lengths, strict=True)
        ):
            return None
        out = aligned_empty((*outer, sum(part.shape[at] for part in laid), *inner))
        self._call([out, *laid], [math.prod(outer), *lengths], 4 * out.size)
        return out.transpose([order.index(each) for each in range(rank)])
