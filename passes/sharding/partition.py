"""Rewrites the program in terms of one rank's shards."""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_dist, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.mesh import PARTIAL, REPLICATED, mesh_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor, VecType, tensor_of, type_of
from xpir.errors import XpirError
from xpir.passes.sharding import local
from xpir.passes.sharding.notation import View
from xpir.passes.sharding.propagate import only_measures
from xpir.passes.sharding.shards import Layout, Shards
from xpir.passes.sharding.slots import GIVES, NEEDS, PLUMBING, placed_ops, read_mark
from xpir.passes.simplify.dce import remove_dead_ops


def partition(module: ModuleOp) -> Shards:
    shards = Shards(module, mesh_of(module))
    ops = placed_ops(module)
    for op in ops:
        _record_layouts(op, shards)
    # Rules read the whole tensors' types, so all are asked before any type changes.
    rewrites = {op: local.rewrite_for(View(op, shards.mesh), shards) for op in ops}
    for op in list(module.ops):
        if isinstance(op, PLUMBING):
            shards.retype(op, op.infer_types())
        elif isinstance(op, pd_op.DataOp | builtin.ParameterOp):
            _cut_source(op, shards)
        elif isinstance(op, pd_op.FetchOp | builtin.ShadowOutputOp | builtin.SetParameterOp):
            _assemble_sink(op, shards)
        elif isinstance(op, pd_dist.ReshardOp):
            Rewriter.replace_op(
                op, [], [shards.move(Emitter.before(op), op.x, op.source, op.placements)]
            )
        elif isinstance(op, PdOp):
            shards.retype(op, [_local_type(result, shards) for result in op.results])
            if rewrite := rewrites[op]:
                rewrite(Emitter.before(op))
    remove_dead_ops(module, keep=builtin.ParameterOp)
    _merge_all_reduces(module, shards)
    module.attributes[pd_dist.PARTITIONED] = UnitAttr()
    return shards


def _record_layouts(op: PdOp, shards: Shards) -> None:
    needs, gives = (read_mark(op, mark, shards.mesh) for mark in (NEEDS, GIVES))
    for slot, need in needs:
        have = shards.layouts[slot.value].placements
        by_shape = only_measures(op, slot) or isinstance(op, pd_dist.ReshardOp)
        fits = all(
            a == b or (by_shape and (a, b) == (PARTIAL, REPLICATED))
            for a, b in zip(have, need, strict=True)
        )
        if not fits or (isinstance(op, pd_dist.PlacingOp) and not getattr(op, "source", ())):
            raise XpirError(
                "tensors are not yet where they are needed; apply insert-reshards first"
            )
    for slot, placements in gives:
        shards.layouts[slot.value] = Layout(tensor_of(slot.value), placements)
    op.attributes = {key: op.attributes[key] for key in op.attributes if key not in (NEEDS, GIVES)}


def _local_type(result: SSAValue, shards: Shards) -> Tensor | list[Tensor] | None:
    """`None` leaves the type as it is."""
    if isinstance(result.type, VecType) and (split := result.get_user_of_unique_use()):
        return [shards.local_type(part) for part in split.results]
    return shards.local_type(result) if isinstance(type_of(result), Tensor) else None


def _cut_source(op: pd_op.DataOp | builtin.ParameterOp, shards: Shards) -> None:
    if set((layout := shards.layouts[op.out]).placements) != {REPLICATED}:
        emit = Emitter.after(op)
        types = [shards.local_type(op.out)]
        shard = emit(pd_dist.LocalShardOp, op.out, placements=layout.placements, result_types=types)
        op.out.replace_uses_with_if(shard, lambda use: use.operation is not shard.owner)
        shards.layouts[shard] = layout


def _assemble_sink(op: Operation, shards: Shards) -> None:
    whole, placements = shards.layouts[value := op.operands[0]]
    if set(placements) != {REPLICATED}:
        emit = Emitter.before(op)
        op.operands[0] = emit(
            pd_dist.AssembleOp, value, placements=placements, result_types=[whole]
        )


def _merge_all_reduces(module: ModuleOp, shards: Shards) -> None:
    """Each all-reduce takes along the later ones whose tensors are ready: gradients, mostly."""
    position: dict[object, int] = {op: index for index, op in enumerate(module.ops)}
    batches: dict[tuple[str, str, str], list[list[pd_dist.AllReduceOp]]] = {}
    for op in [op for op in module.ops if isinstance(op, pd_dist.AllReduceOp)]:
        earlier = batches.setdefault((op.axis, op.reduction, op.kernel_dtype()), [])
        if earlier and all(position[v.owner] < position[earlier[-1][0]] for v in op.inputs):
            earlier[-1].append(op)
            position[op] = position[earlier[-1][0]]
        else:
            earlier.append([op])
    for first, *others in (batch for group in batches.values() for batch in group if batch[1:]):
        values = [value for op in (first, *others) for value in op.inputs]
        merged = Emitter.before(first).op(pd_dist.AllReduceOp, values, **first.attribute_values())
        results = iter(merged.outputs)
        for op in (first, *others):
            shards.replace(op, [next(results) for _ in op.results])
