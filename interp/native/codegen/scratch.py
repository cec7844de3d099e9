"""Working memory that a kernel takes for one call. A stack may be too small for it."""

import ctypes
from collections.abc import Iterator

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.builder import Function, Pointer
from xpir.interp.native.codegen.registers import Index

_ALIGNMENT = 64

ALLOCATOR: Array = np.array(
    [
        ctypes.cast(function, ctypes.c_void_p).value
        for function in (ctypes.pythonapi.PyMem_RawMalloc, ctypes.pythonapi.PyMem_RawFree)
    ],
    np.int64,
)
"""The addresses of Python's `malloc` and `free`, which any thread may call."""


def scratch(f: Function, size: Index, allocator: Pointer, doubt: Pointer) -> Iterator[Pointer]:
    """The body of a `for` statement gets `size` elements. If there are none, `doubt` is raised."""
    malloc, free = allocator.index_at(0), allocator.index_at(1)
    address = f.call(malloc, f.index(size) * 4 + _ALIGNMENT)
    for has_failed in f.either(address.below(1)):
        if has_failed:
            raise_doubt(f, doubt)
        else:
            yield f.at((address + _ALIGNMENT) & -_ALIGNMENT)
            f.call(free, address)


def raise_doubt(f: Function, doubt: Pointer) -> None:
    """Has this call's result computed again on numpy."""
    doubt.store(f.full(1, np.nan), 1)
