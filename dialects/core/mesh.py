"""Process meshes, and how a tensor lies on one."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition

from xpir.dialects.core.attributes import STRS, Kind
from xpir.dialects.core.types import DYNAMIC, InvalidOp, Tensor, is_static
from xpir.errors import XpirError, listing, suggestion

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

Mesh: TypeAlias = dict[str, int]
"""The size of each named axis. Ranks count through the axes in row-major order."""
Placement: TypeAlias = str
"""Along one mesh axis: "R" replicated, "P" a partial sum, or "S1" sharded on dimension 1."""
Placements: TypeAlias = tuple[Placement, ...]
"""One for each mesh axis. Where two axes shard one dimension, the earlier cuts first."""

REPLICATED, PARTIAL = "R", "P"
MESH = "pd_dist.mesh"


def shard(dim: int) -> Placement:
    return f"S{dim}"


def sharded_dim(placement: Placement) -> int | None:
    return int(placement[1:]) if placement[0] == "S" else None


def _placements(values: Any) -> Placements:
    if not all(re.fullmatch("R|P|S(0|[1-9][0-9]*)", value) for value in STRS.coerce(values)):
        raise ValueError(values)
    return tuple(values)


PLACEMENTS = Kind[Placements](
    "a list of R, P or S<dimension>",
    _placements,
    STRS.build,
    STRS.read,
    lambda placements: f"[{', '.join(placements)}]",
)


@irdl_attr_definition
class MeshAttr(Data[tuple[tuple[str, int], ...]]):
    """`#pd_dist.mesh<dp = 2, mp = 4>`, on the module."""

    name = MESH

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[str, int], ...]:
        def axis() -> tuple[str, int]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, parser.parse_integer()

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, axis))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_mesh(dict(self.data))}>")

    def verify(self) -> None:
        names = [name for name, _ in self.data]
        valid = all(
            re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and type(size) is int and size > 0
            for name, size in self.data
        )
        if not (names and valid and len(set(names)) == len(names)):
            raise InvalidOp("a mesh needs axes with distinct names and positive sizes: dp = 2")


def format_mesh(mesh: Mesh) -> str:
    return ", ".join(f"{name} = {size}" for name, size in mesh.items())


def mesh_of(module: ModuleOp) -> Mesh:
    """Empty if the module has none."""
    mesh = module.attributes.get(MESH)
    return dict(mesh.data) if isinstance(mesh, MeshAttr) else {}


def set_mesh(module: ModuleOp, mesh: Mapping[str, int]) -> None:
    attribute = MeshAttr(tuple(mesh.items()))
    if module.attributes.setdefault(MESH, attribute) != attribute:
        raise XpirError(
            f"the program has the mesh <{format_mesh(mesh_of(module))}>, not "
            f"<{format_mesh(dict(mesh))}>; use one mesh throughout"
        )


def placements_from_axes(mesh: Mesh, axes: Sequence[str | None], type: Tensor) -> Placements:
    """From a mesh axis or `None` for each of a tensor's dimensions, as plans give them."""
    if isinstance(axes, str) or len(axes) != type.rank:
        raise XpirError(f"it is a {type}, so it needs {type.rank} entries, not {axes!r}")
    named = [axis for axis in axes if axis is not None]
    for axis in named:
        if not isinstance(axis, str) or axis not in mesh:
            hint = suggestion(str(axis), mesh)
            raise XpirError(f"there is no mesh axis '{axis}'{hint}; the axes are {listing(mesh)}")
        if named.count(axis) > 1:
            raise XpirError(f"the mesh axis '{axis}' can shard only one of its dimensions")
    return tuple(shard(axes.index(axis)) if axis in named else REPLICATED for axis in mesh)


def axes_sharding(mesh: Mesh, placements: Placements, dim: int) -> list[str]:
    return [
        axis for axis, placement in zip(mesh, placements, strict=True) if placement == shard(dim)
    ]


def shard_counts(mesh: Mesh, placements: Placements, rank: int) -> list[int]:
    """Into how many pieces each dimension is cut."""
    return [
        math.prod(mesh[axis] for axis in axes_sharding(mesh, placements, dim))
        for dim in range(rank)
    ]


def local_type(type: Tensor, mesh: Mesh, placements: Placements) -> Tensor:
    """All ranks run one program, so a size that does not divide evenly is dynamic."""
    pieces = zip(type.shape, shard_counts(mesh, placements, type.rank), strict=True)
    return type.with_shape(
        size // n if is_static(size) and size % n == 0 else DYNAMIC for size, n in pieces
    )
