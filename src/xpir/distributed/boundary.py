"""Where whole arrays meet shards: a partitioned program's inputs, outputs and parameters."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_dist, pd_op
from xpir.dialects.analysis.queries import inputs, outputs, parameter_ops, updates
from xpir.dialects.core.mesh import REPLICATED, Placements, mesh_of, sharded_dim
from xpir.dialects.core.types import Array, tensor_of, to_paddle_shape


class Boundary:
    def __init__(self, module: ModuleOp) -> None:
        self.mesh = mesh_of(module)
        self.ranks = math.prod(self.mesh.values())
        self._replicated = (REPLICATED,) * len(self.mesh)
        self.inputs = {name: self._source(op.out) for name, op in inputs(module).items()}
        self.parameters = {op.parameter_name: self._source(op.out) for op in parameter_ops(module)}
        self.outputs = [self._sink(value) for _, value in outputs(module)]
        self.updates = {name: self._sink(value) for name, value in updates(module).items()}

    def _source(self, value: SSAValue) -> Placements:
        user = value.get_user_of_unique_use()
        return user.placements if isinstance(user, pd_dist.LocalShardOp) else self._replicated

    def _sink(self, value: SSAValue) -> Placements:
        op = value.owner
        return op.placements if isinstance(op, pd_dist.AssembleOp) else self._replicated

    def coordinates(self, rank: int) -> list[int]:
        return [int(index) for index in np.unravel_index(rank, tuple(self.mesh.values()))]

    def cut(
        self, arrays: Mapping[str, Array], placed: Mapping[str, Placements], rank: int
    ) -> dict[str, Array]:
        """A rank's shards. Each is a copy, so that it does not keep the whole array alive."""
        shards: dict[str, Array] = {}
        for name, array in arrays.items():
            part = array
            for placement, size, index in zip(
                placed[name], self.mesh.values(), self.coordinates(rank), strict=True
            ):
                if (dim := sharded_dim(placement)) is not None:
                    part = np.array_split(part, size, dim)[index]
            shards[name] = array if part is array else part.copy()
        return shards

    def holds_distinct(self, placements: Placements, rank: int) -> bool:
        """Whether `join` reads this rank's shard, or another rank's equal one."""
        pairs = zip(placements, self.coordinates(rank), strict=True)
        return all(index == 0 for placement, index in pairs if placement == REPLICATED)

    def join(self, shards: Sequence[Array], placements: Placements) -> Array:
        """The whole array, from each rank's shard."""
        for placement, size in reversed(list(zip(placements, self.mesh.values(), strict=True))):
            groups = [shards[start : start + size] for start in range(0, len(shards), size)]
            dim = sharded_dim(placement)
            shards = [
                g[0] if dim is None or g[0] is None else np.concatenate(g, dim) for g in groups
            ]
        return shards[0]


def localise(module: ModuleOp) -> ModuleOp:
    """The program as a rank sees it: an ordinary one, whose inputs and outputs are shards."""
    module = module.clone()
    del module.attributes[pd_dist.PARTITIONED]
    for op in module.ops:
        if isinstance(op, pd_dist.AssembleOp):
            Rewriter.replace_op(op, [], [op.x])
        elif isinstance(op, pd_dist.LocalShardOp):
            if isinstance(source := op.x.owner, pd_op.DataOp):
                source.shape = tuple(to_paddle_shape(tensor_of(op.out).shape))
                source.attributes.clear()
            Rewriter.replace_op(op, [], [Rewriter.replace_value_with_new_type(op.x, op.out.type)])
        elif isinstance(op, pd_op.FetchOp):
            op.refresh_types()
    return module
