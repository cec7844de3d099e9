"""The `pd_dist` dialect: annotations that place tensors on a mesh, and what ranks run for them.

A dimension is cut as `numpy.array_split` cuts it, so shards differ in size by one at most.
"""

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.builtin import StructuralOp
from xpir.dialects.core.attributes import I32, I64, STR, STRS
from xpir.dialects.core.fields import attribute, operand, result, variadic_operand, variadic_result
from xpir.dialects.core.mesh import PLACEMENTS, mesh_of, sharded_dim
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import same_dtype, with_size
from xpir.dialects.core.types import ANY, DYNAMIC, INTEGERS, Tensor, tensor_of
from xpir.dialects.pd_op import BatchNormGradOp, BatchNormOp

PARTITIONED = "pd_dist.partitioned"
"""A unit attribute on a module whose types are those of one rank's shards."""


def is_partitioned(module: ModuleOp) -> bool:
    return PARTITIONED in module.attributes


class PlacingOp(PdOp):
    infers_locally = False
    x = operand(ANY)
    placements = attribute(PLACEMENTS)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        dims = [sharded_dim(placement) or 0 for placement in self.placements if placement[0] == "S"]
        require(all(dim < x.rank for dim in dims), "it shards a dimension that 'x' lacks")
        if isinstance(module := self.get_toplevel_object(), ModuleOp):
            require(mesh := mesh_of(module), "the module needs the attribute pd_dist.mesh")
            require(len(mesh) == len(self.placements), "it needs a placement for each mesh axis")
        return x


class ShardTensorOp(PlacingOp):
    """States how `x` lies on the mesh. An input or a parameter is then stored that way."""

    name = "pd_dist.shard_tensor"


class ReshardOp(PlacingOp):
    """Moves `x` to other placements, from those in `source`, which `insert-reshards` fills in."""

    name = "pd_dist.reshard"
    source = attribute(PLACEMENTS, ())


class LocalShardOp(PlacingOp, StructuralOp):
    """This rank's shard of an input or a parameter. The rank is never given the rest."""

    name = "pd_dist.local_shard"

    def infer(self, x: Tensor) -> Tensor:
        shape = super().infer(x).shape
        dims = set(map(sharded_dim, self.placements))
        return x.with_shape(DYNAMIC if dim in dims else size for dim, size in enumerate(shape))


class AssembleOp(LocalShardOp):
    """The whole of an output or a parameter. The executor joins the shards, not the ranks."""

    name = "pd_dist.assemble"


class AxisOp(PdOp):
    """Involves the ranks that differ only along one mesh axis."""

    axis = attribute(STR)


class CollectiveOp(AxisOp):
    """Those ranks communicate."""


def _resized(x: Tensor, *dims: int) -> Tensor:
    for dim in dims:
        require(0 <= dim < x.rank, "it names a dimension that 'x' lacks")
        x = x.with_shape(with_size(x.shape, dim, DYNAMIC))
    return x


class AllReduceOp(CollectiveOp):
    """The sums, or the maxima, over the ranks. All the tensors travel in one message."""

    name = "pd_dist.all_reduce"
    inputs = variadic_operand()
    reduction = attribute(STR, "sum", choices=("sum", "max"))
    outputs = variadic_result()

    def infer(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        same_dtype(*map(tensor_of, self.inputs))
        return tuple(inputs)


class AlongDimOp(AxisOp):
    x = operand(ANY)
    dim = attribute(I32)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return _resized(x, self.dim)


class AllGatherOp(AlongDimOp, CollectiveOp):
    """The ranks' shards, joined along `dim`."""

    name = "pd_dist.all_gather"


class ReduceScatterOp(AlongDimOp, CollectiveOp):
    """This rank's shard of the sum over the ranks."""

    name = "pd_dist.reduce_scatter"


class AllToAllOp(AlongDimOp, CollectiveOp):
    """Turns shards along `dim` into shards along `to_dim`."""

    name = "pd_dist.all_to_all"
    to_dim = attribute(I32)

    def infer(self, x: Tensor) -> Tensor:
        require(self.dim != self.to_dim, "'dim' and 'to_dim' must differ")
        return _resized(x, self.dim, self.to_dim)


class TakeShardOp(AlongDimOp):
    """This rank's shard of a replicated tensor, with no communication."""

    name = "pd_dist.take_shard"


class AsPartialOp(AxisOp):
    """A replicated tensor as a partial sum: itself on the first rank, and zero on the others."""

    name = "pd_dist.as_partial"
    x = operand(ANY)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x


class SameSizeOp(PdOp):
    """`x`, once it is seen not to be broadcast against `y` along a dynamic, sharded dimension."""

    name = "pd_dist.same_size"
    x = operand(ANY)
    y = operand(ANY)
    dim = attribute(I32)
    """Counted from the end."""
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        require(-min(x.rank, y.rank) <= self.dim < 0, "'dim' must count back from the end of both")
        return x


class LocalIdsOp(PdOp):
    """The ids within this rank's `rows` of a table of `count`, and which of them are there."""

    name = "pd_dist.local_ids"
    ids = operand(INTEGERS)
    rows = operand(INTEGERS)
    count = attribute(I64)
    padding_idx = attribute(I64, -1)
    local = result()
    present = result()

    def infer(self, ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        return ids, Tensor((*ids.shape, 1), "bool")


class SyncedBatchNormOp(BatchNormOp):
    """Batch norm by the statistics of the whole batch, which is sharded along `axes`."""

    name = "pd_dist.batch_norm"
    axes = attribute(STRS)


class SyncedBatchNormGradOp(BatchNormGradOp):
    """Its gradient. Those of the scale and the bias come out summed over the ranks."""

    name = "pd_dist.batch_norm_grad"
    axes = attribute(STRS)
