"""From a loop nest to a function in memory, by way of the cache."""

import ctypes
import json
import re
import threading
from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import llvmlite

from xpir.interp.native.codegen import cache as disk
from xpir.interp.native.codegen import linker
from xpir.interp.native.codegen.builder import Function, Target
from xpir.interp.native.codegen.memory import system_file
from xpir.interp.native.codegen.shield import shielded

if TYPE_CHECKING:
    from xpir.interp.native.codegen.llvm import Engine

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_LINKED, _OBJECT = b"L", b"O"
"""The first byte of an entry in the cache says what follows."""
_lock = threading.Lock()


@cache
def host() -> Target:
    """LLVM's view of this processor. The cache keeps it, so that LLVM need not be loaded."""
    facts = r"^(?:vendor_id|cpu family|model|stepping|flags)\s*:.*"
    processor = sorted(set(re.findall(facts, system_file("/proc/cpuinfo"), re.MULTILINE)))
    key = disk.key_of(repr((llvmlite.__version__, processor)).encode())
    if processor and (noted := disk.read(key)):
        triple, cpu, features = json.loads(noted)
        return Target(triple, cpu, frozenset(features))
    from xpir.interp.native.codegen import llvm

    target = llvm.host()
    if processor:
        disk.write(key, json.dumps([target.triple, target.cpu, sorted(target.features)]).encode())
    return target


@cache
def _version(target: Target) -> bytes:
    """Changes with anything that changes the code for a given nest."""
    facts = (
        llvmlite.__version__,
        target.triple,
        target.cpu,
        sorted(target.features),
        object.__basicsize__,
    )
    return disk.generator_digest() + repr(facts).encode()


def _object_code(name: str, emit: Callable[[Function], None], target: Target) -> bytes:
    from xpir.interp.native.codegen import llvm

    emit(function := Function(name, target))
    source = str(function.code)
    with _lock:
        linked = llvm.linked_code(source, target)
        return _LINKED + linked if linked else _OBJECT + llvm.object_code(source, target)


class Library:
    """Functions in memory. Their code is freed once this and all of them are collected."""

    def __init__(self, target: Target) -> None:
        """Raises `OSError` if the system forbids running new code."""
        self.target = target
        self._addresses: dict[str, int] = {}
        self._mapped: list[linker.MappedCode] = []
        # A system that forbids new code must say so now, while numpy can still take over.
        if linker.can_link(target.triple):
            linker.MappedCode(b"\0")
        else:
            _ = self._engine

    @property
    def function_count(self) -> int:
        return len(self._addresses)

    def load(self, description: str, emit: Callable[[Function], None], compile: bool = True) -> Any:
        """The function that `emit` writes, with its `address`. `description` tells it from others.

        Without `compile`, it raises `NotCached` instead of compiling.
        """
        name = disk.key_of(_version(self.target) + description.encode())
        if name not in self._addresses:
            if (entry := disk.read(name)) is None:
                if not compile:
                    raise disk.NotCached
                disk.write(name, entry := shielded(lambda: _object_code(name, emit, self.target)))
            self._addresses[name] = self._address(name, entry[:1], entry[1:])
        function: Any = _SIGNATURE(self._addresses[name])
        function.library, function.address = self, self._addresses[name]
        return function

    def _address(self, name: str, kind: bytes, code: bytes) -> int:
        if kind == _LINKED:
            self._mapped.append(mapped := linker.MappedCode(code))
            return mapped.address

        def load_with_llvm() -> int:
            with _lock:
                return self._engine.load(name, code)

        return shielded(load_with_llvm)

    @cached_property
    def _engine(self) -> "Engine":
        from xpir.interp.native.codegen.llvm import Engine

        return Engine(self.target)
