"""Working memory that a kernel takes for one call. A stack may be too small for it."""

import ctypes
from collections.abc import Iterator

import numpy as np
from llvmlite import ir

from xpir.dialects.core.types import Array
from xpir.interp.native.codegen.builder import INDEX, POINTER, Function, Index, Pointer

_ALIGNMENT = 64
_MALLOC = ir.FunctionType(INDEX, [INDEX])
_FREE = ir.FunctionType(ir.VoidType(), [INDEX])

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
    malloc, free = (
        f.builder.inttoptr(allocator.index_at(f.index(n)).ir, type.as_pointer())
        for n, type in enumerate((_MALLOC, _FREE))
    )
    wanted = f.index(size) * 4 + _ALIGNMENT
    address = wanted.wrap(f.builder.call(malloc, [wanted.ir]))
    for has_failed in f.either(address.below(1)):
        if has_failed:
            raise_doubt(f, doubt)
        else:
            aligned = (address + _ALIGNMENT) & -_ALIGNMENT
            yield Pointer(f, f.builder.inttoptr(aligned.ir, POINTER))
            f.builder.call(free, [address.ir])


def raise_doubt(f: Function, doubt: Pointer) -> None:
    """Has this call's result computed again on numpy."""
    doubt.store(f.full(1, np.nan), 1)
