"""From annotations on a few tensors to the program that each rank runs."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xpir.passes.core.base import Parameters, Pass

# Each stage imports its modules when it runs: most programs are never sharded.


@dataclass(frozen=True)
class PropagateShardingPass(Pass):
    """Works out where every tensor lies on the mesh, from a plan and the annotations."""

    name = "propagate-sharding"

    plan: str | None = None

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        from xpir.passes.sharding import plan, propagate

        if self.plan:
            plan.annotate(module, self.plan)
        propagate.propagate(module)


@dataclass(frozen=True)
class InsertReshardsPass(Pass):
    """Moves each tensor to where its users need it."""

    name = "insert-reshards"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        from xpir.passes.sharding import reshard

        reshard.insert_reshards(module)


@dataclass(frozen=True)
class PartitionPass(Pass):
    """Gives tensors the types of their shards, and turns reshards into collectives."""

    name = "partition"

    report: str | None = None

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        from xpir.passes.sharding import partition, report

        partitioner = partition.partition(module)
        if self.report:
            report.write(partitioner, self.report)


@dataclass(frozen=True)
class ShardPass(Pass):
    """Shards a program over a mesh: propagate-sharding, insert-reshards and partition."""

    name = "shard"

    plan: str | None = None
    report: str | None = None

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        for stage in (
            PropagateShardingPass(self.plan),
            InsertReshardsPass(),
            PartitionPass(self.report),
        ):
            stage.run(module, parameters)
