"""From a loop nest to a function in memory, by way of the cache."""

import ctypes
import hashlib
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding, ir

from xpir.interp import gaussian
from xpir.interp.native import cache as disk
from xpir.interp.native.builder import Function, Target
from xpir.interp.native.shield import shielded

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_lock = threading.Lock()


@cache
def host() -> Target:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = frozenset(name for name, on in binding.get_host_cpu_features().items() if on)
    except RuntimeError:  # LLVM cannot list them on every system
        features = frozenset[str]()
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def _new_machine(target: Target) -> Any:
    # A virtual machine may hide features that its processor's name implies.
    hidden = (set(binding.get_host_cpu_features()) - target.features) if target.features else ()
    flags = [*(f"+{name}" for name in sorted(target.features)), *(f"-{n}" for n in sorted(hidden))]
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=",".join(flags), opt=1, jit=True
    )


_machine = cache(_new_machine)


@cache
def _version(target: Target) -> bytes:
    """Changes with anything that changes the code for a given nest."""
    files = [*sorted(Path(__file__).parent.glob("*.py*")), Path(gaussian.__file__)]
    facts = (
        llvmlite.__version__,
        target.triple,
        target.cpu,
        sorted(target.features),
        object.__basicsize__,
    )
    return hashlib.sha256(b"".join([repr(facts).encode(), *map(Path.read_bytes, files)])).digest()


def _object_code(name: str, emit: Callable[[Function], None], target: Target) -> bytes:
    machine, source = _machine(target), ir.Module()
    source.triple, source.data_layout = target.triple, str(machine.target_data)
    emit(function := Function(source, name, target))
    function.builder.ret_void()
    # A context keeps every constant and type that it has seen, so each module gets its own.
    with (
        binding.create_context() as context,
        binding.parse_assembly(str(source), context) as module,
    ):
        module.verify()
        # The loops are written as they should run, so only their variables need work.
        passes = binding.create_new_function_pass_manager()
        passes.add_sroa_pass()
        options = binding.create_pipeline_tuning_options()
        passes.run(module.get_function(name), binding.create_pass_builder(machine, options))
        return machine.emit_object(module)


class Library:
    """Functions in memory. Their code is freed once this and all of them are collected."""

    def __init__(self, target: Target) -> None:
        """Raises `OSError` if the system forbids running new code."""
        binding.check_jit_execution()
        self.target = target
        self._addresses: dict[str, int] = {}
        self._engine = binding.create_mcjit_compiler(
            binding.parse_assembly(""), _new_machine(target)
        )

    @property
    def function_count(self) -> int:
        return len(self._addresses)

    def load(self, description: str, emit: Callable[[Function], None], compile: bool = True) -> Any:
        """The function that `emit` writes. `description` must tell it from every other.

        Without `compile`, it raises `NotCached` instead of compiling.
        """
        name = "k" + hashlib.sha256(_version(self.target) + description.encode()).hexdigest()[:40]
        address = self._addresses.get(name) or shielded(lambda: self._address(name, emit, compile))
        function: Any = _SIGNATURE(address)
        function.library = self
        return function

    def _address(self, name: str, emit: Callable[[Function], None], compile: bool) -> int:
        with _lock:
            if not self._engine.get_function_address(name):
                if (code := disk.read(name)) is None:
                    if not compile:
                        raise disk.NotCached
                    disk.write(name, code := _object_code(name, emit, self.target))
                self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
                self._engine.finalize_object()
            self._addresses[name] = self._engine.get_function_address(name)
            return self._addresses[name]
