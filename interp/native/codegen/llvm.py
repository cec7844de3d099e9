"""What needs LLVM itself. Importing this loads LLVM, which then stays in memory."""

from functools import cache
from typing import Any

from llvmlite import binding

from xpir.interp.native.codegen import linker
from xpir.interp.native.codegen.builder import Target

binding.initialize_native_target()
binding.initialize_native_asmprinter()


def host() -> Target:
    try:
        features = frozenset(name for name, on in binding.get_host_cpu_features().items() if on)
    except RuntimeError:  # LLVM cannot list them on every system
        features = frozenset[str]()
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def _new_machine(target: Target, for_engine: bool) -> Any:
    # A virtual machine may hide features that its processor's name implies.
    hidden = (set(binding.get_host_cpu_features()) - target.features) if target.features else ()
    flags = [*(f"+{name}" for name in sorted(target.features)), *(f"-{n}" for n in sorted(hidden))]
    model: Any = {"jit": True} if for_engine else {"reloc": "pic", "codemodel": "small"}
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=",".join(flags), opt=1, **model
    )


_machine = cache(_new_machine)


def linked_code(source: str, target: Target) -> bytes | None:
    """Code that runs without LLVM, if there is such for this function and processor."""
    if not linker.can_link(target.triple):
        return None
    return linker.link(_emit(source, _machine(target, False)))


def object_code(source: str, target: Target) -> bytes:
    """For an `Engine`."""
    return _emit(source, _machine(target, True))


def _emit(source: str, machine: Any) -> bytes:
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    # A context keeps every constant and type that it has seen, so each module gets its own.
    with (
        binding.create_context() as context,
        binding.parse_assembly(header + source, context) as module,
    ):
        module.verify()
        # The loops are written as they should run, so only their variables need work.
        passes = binding.create_new_function_pass_manager()
        passes.add_sroa_pass()
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)
        return machine.emit_object(module)


class Engine:
    """LLVM's own loader. The code is freed with it."""

    def __init__(self, target: Target) -> None:
        """Raises `OSError` if the system forbids running new code."""
        binding.check_jit_execution()
        self._engine = binding.create_mcjit_compiler(
            binding.parse_assembly(""), _new_machine(target, for_engine=True)
        )

    def load(self, name: str, code: bytes) -> int:
        """The address of the function `name`."""
        if not self._engine.get_function_address(name):
            self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
        return self._engine.get_function_address(name)
