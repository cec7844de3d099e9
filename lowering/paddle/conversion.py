"""Turns a program into one that a given Paddle can load."""

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.core.locations import describe
from xpir.dialects.pd_dist import is_partitioned
from xpir.dialects.pd_kernel import KernelOp
from xpir.dialects.pd_op import OpaqueOp
from xpir.errors import XpirError
from xpir.formats.pir_encoding import LATEST_VERSION
from xpir.formats.program_desc import LegacyProgram
from xpir.formats.refusal import Refusals
from xpir.lowering.paddle.front_axes import count_axes_from_the_front
from xpir.lowering.paddle.in_place import protect_values
from xpir.lowering.paddle.workarounds import avoid_faults
from xpir.lowering.pir import exporter, versions, workarounds
from xpir.passes.simplify.inline import inline_programs


def to_json(module: ModuleOp, release: str | None) -> str:
    version, refusals = versions.version_for(release), Refusals()
    module = _working_copy(module, "json", ".json", refusals)
    workarounds.adapt(module, version, refusals)
    protect_values(module, regions_share=True)
    text = exporter.to_text(module, version, refusals)
    newest = version == LATEST_VERSION
    refusals.raise_any(
        f"JSON for Paddle {versions.RELEASES[version]}",
        "save as .pdmodel or .mlir" if newest else "choose a later Paddle, or another format",
    )
    return text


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
    count_axes_from_the_front(module)
    avoid_faults(module, refusals)
    return module
