"""Links a kernel's x86-64 ELF object into code that runs at any address, and maps such code.

LLVM could do both, but it would then have to be loaded in every process, and stay resident.
"""

import ctypes
import mmap
import os
import struct
from typing import NamedTuple

import numpy as np

_SYMBOLS, _RELOCATIONS = 2, 4
"""The section types SHT_SYMTAB and SHT_RELA."""
_ALLOCATED, _EXECUTABLE = 2, 4
"""The section flags SHF_ALLOC and SHF_EXECINSTR."""
_RELATIVE = 2
"""The relocation R_X86_64_PC32, by which code finds its constants."""


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def can_link(triple: str) -> bool:
    return triple.startswith("x86_64") and "linux" in triple


def link(elf: bytes) -> bytes | None:
    """The object's one function, followed by its constants. None if it calls a library."""
    (table,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    headers = struct.iter_unpack("<IIQQQQIIQQ", elf[table : table + 64 * count])
    sections = [_Section(*fields) for fields in headers]

    def contents(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    code, starts = bytearray(), dict[int, int]()
    for index in sorted(range(count), key=lambda index: not sections[index].flags & _EXECUTABLE):
        if (section := sections[index]).flags & _ALLOCATED:
            code += bytes(-len(code) % max(section.alignment, 1))
            starts[index] = len(code)
            code += contents(section)

    (symbol_table,) = (section for section in sections if section.type == _SYMBOLS)
    symbols = list(struct.iter_unpack("<6xHQ8x", contents(symbol_table)))
    for section in sections:
        if section.type != _RELOCATIONS:
            continue
        for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", contents(section)):
            home, value = symbols[symbol]
            if kind != _RELATIVE or home not in starts:
                return None
            place = starts[section.info] + offset
            struct.pack_into("<i", code, place, starts[home] + value + addend - place)
    return bytes(code)


class MappedCode:
    """Linked code in memory, which is freed with this object."""

    def __init__(self, code: bytes) -> None:
        """Raises `OSError` if the system forbids running new code."""
        self._memory = mmap.mmap(-1, len(code), mmap.MAP_PRIVATE)
        self._memory.write(code)
        self.address: int = np.frombuffer(self._memory, np.uint8).ctypes.data
        protect = ctypes.CDLL(None, use_errno=True).mprotect
        runnable = mmap.PROT_READ | mmap.PROT_EXEC
        if protect(ctypes.c_void_p(self.address), ctypes.c_size_t(len(code)), runnable):
            raise OSError(error := ctypes.get_errno(), os.strerror(error))
