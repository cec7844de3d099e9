"""Turns a program into one that a given Paddle can load."""

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import PdOp
from xpir.dialects.pd_dist import is_partitioned
from xpir.dialects.pd_kernel import KernelOp
from xpir.dialects.pd_op import OpaqueOp
from xpir.errors import XpirError
from xpir.formats.program_desc import LegacyProgram
from xpir.formats.refusal import Refusals
from xpir.lowering.paddle.faults import avoid_faults
from xpir.lowering.paddle.front_axes import count_axes_from_the_front
from xpir.lowering.paddle.in_place import protect_values
from xpir.lowering.pir import exporter
from xpir.passes.simplify.inline import inline_programs


def to_json(module: ModuleOp, release: str | None) -> str:
    return exporter.to_text(module, release)


def to_legacy(module: ModuleOp) -> LegacyProgram:
    from xpir.lowering.legacy import exporter  # most runs never need its rules

    module = _working_copy(module, "legacy", ".pdmodel", refusals := Refusals())
    protect_values(module, regions_share=False)
    program = exporter.export(module, refusals)
    refusals.raise_any("a .pdmodel", "save as .json or .mlir")
    return program


def _working_copy(module: ModuleOp, format: str, suffix: str, refusals: Refusals) -> ModuleOp:
    if is_partitioned(module) or any(op.name.startswith("pd_dist.") for op in module.walk()):
        raise XpirError(f"a {suffix} holds no sharding; save it as .mlir, or before sharding it")
    if any(isinstance(op, OpaqueOp) and op.format != format for op in module.walk()):
        require_supported(module, f"save it as {suffix}")
    if lowered := next((op for op in module.walk() if isinstance(op, KernelOp)), None):
        raise XpirError(
            f"{describe(lowered)} is in none of Paddle's formats; "
            "save the program before lowering it, or as .mlir"
        )
    inline_programs(module := module.clone())
    for op in list(module.walk()):
        if isinstance(op, PdOp):
            count_axes_from_the_front(op, Emitter.before(op))
    avoid_faults(module, refusals)
    return module
