"""Plan files: `{"mesh": {"dp": 2}, "tensors": {"x": ["dp", null]}}`."""

import json
from pathlib import Path
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import pd_dist
from xpir.dialects.emitter import Emitter
from xpir.dialects.mesh import placements_from_axes, set_mesh
from xpir.dialects.module import inputs, parameter_ops
from xpir.dialects.origin import Origin
from xpir.dialects.types import Tensor, tensor_of, type_of
from xpir.errors import XpirError, suggestion
from xpir.passes.sharding.slots import gather_parameters

FORMAT_VERSION = 1


def annotate(module: ModuleOp, path: str) -> None:
    """Gives the module the plan's mesh, and a `shard_tensor` for each tensor that it names."""
    try:
        plan = _read(path)
        set_mesh(module, plan["mesh"])
        gather_parameters(module)
        values = _named_values(module)
        for name, axes in plan.get("tensors", {}).items():
            if name not in values:
                raise XpirError(f"the program has no tensor '{name}'{suggestion(name, values)}")
            _annotate(values[name], name, plan["mesh"], axes)
    except XpirError as error:
        raise XpirError(f"{path}: {error}") from None


def _read(path: str) -> dict[str, Any]:
    try:
        plan = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise XpirError(f"cannot read the plan: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise XpirError(f"the plan is not valid JSON: {error}") from None
    match plan:
        case {"format": version} if version != FORMAT_VERSION:
            raise XpirError(
                f"the plan's 'format' is {json.dumps(version)}, not {FORMAT_VERSION}; "
                "correct it, or upgrade xpir"
            )
        case {"mesh": dict(), **rest} if rest.keys() <= {"tensors", "format"}:
            tensors = plan.get("tensors", {})
            if isinstance(tensors, dict) and all(isinstance(v, list) for v in tensors.values()):
                return plan
    raise XpirError('a plan must look like {"mesh": {"dp": 2}, "tensors": {"x": ["dp", null]}}')


def _named_values(module: ModuleOp) -> dict[str, SSAValue]:
    values: dict[str, SSAValue] = {}
    for op in module.ops:
        names = Origin.of(op.location).values
        if (
            len(names) == 1
            and op.results
            and op.operands
            and isinstance(type_of(op.results[0]), Tensor)
        ):
            values[names[0]] = op.results[0]  # the last op at that location computes the name
    values |= {op.parameter_name: op.out for op in parameter_ops(module)}
    return values | {name: op.out for name, op in inputs(module).items()}


def _annotate(value: Any, name: str, mesh: dict[str, int], axes: list[str | None]) -> None:
    try:
        placements = placements_from_axes(mesh, axes, tensor_of(value))
    except XpirError as error:
        raise XpirError(f"'{name}': {error}") from None
    emit = Emitter(Builder(InsertPoint.after(value.owner)), value.owner.location)
    placed = emit(pd_dist.ShardTensorOp, value, placements=placements)
    value.replace_uses_with_if(placed, lambda use: use.operation is not placed.owner)
