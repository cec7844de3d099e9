"""Plan files: `{"mesh": {"dp": 2}, "tensors": {"x": ["dp", null]}}`."""

import json
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects import pd_dist
from xpir.dialects.analysis.queries import gather_parameters
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.mesh import placements_from_axes, set_mesh
from xpir.dialects.core.types import tensor_of
from xpir.errors import XpirError, blaming
from xpir.passes.core.value_names import NamedValues

FORMAT_VERSION = 1


def annotate(module: ModuleOp, path: str) -> None:
    """Gives the module the plan's mesh, and a `shard_tensor` for each tensor that it names."""
    with blaming(path):
        plan = _read(path)
        set_mesh(module, plan["mesh"])
        gather_parameters(module)
        named, tensors = NamedValues(module), plan.get("tensors", {})
        for name, value in [(name, named.outside_regions(name)) for name in tensors]:
            _annotate(value, name, plan["mesh"], tensors[name])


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


def _annotate(value: Any, name: str, mesh: dict[str, int], axes: list[str | None]) -> None:
    with blaming(f"'{name}'"):
        placements = placements_from_axes(mesh, axes, tensor_of(value))
    emit = Emitter.after(value.owner)
    placed = emit(pd_dist.ShardTensorOp, value, placements=placements)
    value.replace_uses_with_if(placed, lambda use: use.operation is not placed.owner)
