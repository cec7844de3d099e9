"""The ops that are not simply themselves on a shard, as they depend on the whole tensor."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_dist, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.mesh import REPLICATED, sharded_dim
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType, is_static, tensor_of, type_of, widened
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS
from xpir.passes.sharding.notation import Divisible, View, notation_of
from xpir.passes.sharding.rules import reduced_dims
from xpir.passes.sharding.shards import Layout, Shards

Rewrite = Callable[[Emitter], None]


def rewrite_for(view: View, shards: Shards) -> Rewrite | None:
    """What to do to the op once its operands and results have their shards' types."""
    op, forward = view.op, view.forward
    cut = {
        axis
        for slot in view.operands
        for axis, placement in zip(shards.mesh, shards.layouts[slot.value].placements, strict=True)
        if sharded_dim(placement) is not None
    }
    if not cut:
        return None
    match forward:
        case pd_op.ShapeOp():
            return partial(_shape, op, shards)
        case pd_op.MeanOp() | pd_op.MeanAllOp():
            dims = reduced_dims(forward, view)
            if any(shards.axes_sharding(view.values("x")[0], dim) for dim in dims):
                return partial(_mean, op, shards, sorted(dims))
        case pd_op.ReshapingOp() if not view.is_gradient:
            notation = notation_of(view)
            assert notation is not None
            return partial(_reshape, op, shards, notation.dims["x"], notation.dims["out"])
        case pd_op.EmbeddingOp() if shards.axes_sharding(view.values("weight")[0], 0):
            return partial(_embedding, op, shards)
        case pd_op.BatchNormOp() if forward.uses_batch_statistics:
            if axes := shards.axes_sharding(view.values("x")[0], 0):
                return partial(_batch_norm, op, shards, axes)
        case pd_op.DropoutOp() if not view.is_gradient and not forward.is_test:
            return partial(_dropout, op, shards)
        case pd_op.CheckFiniteAndUnscaleOp():
            return partial(
                _agree_on_overflow, op, shards, [axis for axis in shards.mesh if axis in cut]
            )
        case pd_op.BinaryOp() | pd_op.WhereOp() | pd_op.MatmulOp() if not view.is_gradient:
            return partial(_check_broadcast, op, shards)
        case _:
            pass
    return None


def _as_tensors(emit: Emitter, sizes: Sequence[int | SSAValue], dtype: DType) -> list[SSAValue]:
    return [emit.scalar(n, dtype) if isinstance(n, int) else emit.cast(n, dtype) for n in sizes]


def _whole_shape(emit: Emitter, shards: Shards, value: SSAValue) -> list[int | SSAValue]:
    return [shards.whole_size(emit, value, dim) for dim in range(tensor_of(value).rank)]


def _shape(op: Any, shards: Shards, emit: Emitter) -> None:
    sizes = _as_tensors(emit, _whole_shape(emit, shards, op.input), tensor_of(op.out).dtype)
    shards.replace(op, [emit(pd_op.ConcatOp, sizes, 0)])


def _mean(op: Any, shards: Shards, dims: list[int], emit: Emitter) -> None:
    """A sum over the shard, divided by the whole count."""
    dtype = tensor_of(op.x).dtype
    sizes = [shards.whole_size(emit, op.x, dim) for dim in dims]
    count = reduce(partial(emit, pd_op.MultiplyOp), _as_tensors(emit, sizes, "float64"))
    factor = emit(pd_op.ReciprocalOp, count)
    keepdim = getattr(op, "keepdim", False)
    if isinstance(op, pd_op.GradOp):
        share = emit(pd_op.ScaleOp, op.operands[1], factor)
        fields = {"x": op.operands[0], "out_grad": share, "axis": dims, "keepdim": keepdim}
        result = emit(GRADIENT_OPS[pd_op.SumOp], **fields)
    else:
        total = emit(pd_op.SumOp, emit.cast(op.x, widened(dtype)), dims, keepdim=keepdim)
        result = emit.cast(emit(pd_op.ScaleOp, total, factor), dtype)
    shards.replace(op, [result])


def _reshape(op: Any, shards: Shards, x_names: Any, out_names: Any, emit: Emitter) -> None:
    target: list[int | SSAValue] = []
    for dim, (size, name) in enumerate(zip(tensor_of(op.out).shape, out_names, strict=True)):
        assert is_static(size) or not isinstance(name, Divisible)
        target.append(
            size
            if is_static(size)
            else emit.size(op.x, dim if name is None else x_names.index(name))
        )
    types = [type_of(op.out)]
    shards.replace(op, [emit(pd_op.ReshapeOp, op.x, target, result_types=types)])


def _embedding(op: Any, shards: Shards, emit: Emitter) -> None:
    """Each rank looks up the rows that it has, and gives zeros for the others."""
    count = shards.layouts[op.weight].whole.shape[0]
    rows = emit(pd_op.ArangeOp, 0, count, 1)
    for axis in shards.axes_sharding(op.weight, 0):
        rows = emit(pd_dist.TakeShardOp, rows, axis=axis, dim=0)
    ids, present = emit.op(
        pd_dist.LocalIdsOp, op.x, rows, count=count, padding_idx=op.padding_idx
    ).results

    def masked(value: SSAValue) -> SSAValue:
        zero = emit(pd_op.FullOp, shape=(), value=0, dtype=tensor_of(value).dtype)
        return emit(pd_op.WhereOp, present, value, zero)

    if isinstance(op, pd_op.GradOp):
        result = emit(type(op), ids, op.operands[1], masked(op.operands[2]))
    else:
        result = masked(emit(pd_op.EmbeddingOp, ids, op.weight))
    shards.replace(op, [result])


def _batch_norm(op: PdOp, shards: Shards, axes: list[str], emit: Emitter) -> None:
    is_gradient = isinstance(op, pd_op.GradOp)
    synced = pd_dist.SyncedBatchNormGradOp if is_gradient else pd_dist.SyncedBatchNormOp
    types = [type_of(result) for result in op.results]
    fields = {field.name: field.read(op) for field in op.signature.operands} | op.attribute_values()
    new = emit.op(synced, axes=axes, result_types=types, **fields)
    shards.replace(op, new.results)


def _dropout(op: Any, shards: Shards, emit: Emitter) -> None:
    """Every rank draws the whole mask, as one process would, and applies its shard of it."""
    whole, placements = shards.layouts[op.x]
    blank = emit(pd_op.FullWithTensorOp, 0.0, _whole_shape(emit, shards, op.x))
    mask = emit.op(pd_op.DropoutOp, blank, op.seed_tensor, op.p, **op.attribute_values()).mask
    everywhere = (REPLICATED,) * len(placements)
    shards.layouts[mask] = Layout(whole.with_dtype(tensor_of(mask).dtype), everywhere)
    mask = shards.move(emit, mask, everywhere, placements)
    applied = GRADIENT_OPS[pd_op.DropoutOp]  # it is linear, so it is its own gradient
    out = emit(applied, mask=mask, out_grad=op.x, p=op.p, is_test=False, mode=op.mode)
    shards.replace(op, [out, mask])


def _agree_on_overflow(op: Any, shards: Shards, axes: list[str], emit: Emitter) -> None:
    emit = Emitter.after(op)
    found, uses = op.found_infinite, list(op.found_infinite.uses)
    anywhere = emit.cast(found, "int32")
    for axis in axes:
        anywhere = emit(pd_dist.AllReduceOp, [anywhere], axis=axis, reduction="max")
    agreed = emit.cast(anywhere, "bool")
    shards.layouts[agreed] = shards.layouts[found]
    found.replace_uses_with_if(agreed, uses.__contains__)


def _check_broadcast(op: PdOp, shards: Shards, emit: Emitter) -> None:
    """A dynamic size may turn out to be 1, and a shard of that cannot be broadcast."""
    batch_end = 2 if isinstance(op, pd_op.MatmulOp) else 0
    layouts = [shards.layouts[value] for value in op.operands]
    for (position, first), (other, second) in combinations(enumerate(layouts), 2):
        for dim in range(-min(first.whole.rank, second.whole.rank), -batch_end):
            both_cut = all(
                dim + each.whole.rank in map(sharded_dim, each.placements)
                for each in (first, second)
            )
            if both_cut and not is_static(first.whole.shape[dim], second.whole.shape[dim]):
                checked = emit(
                    pd_dist.SameSizeOp, op.operands[position], op.operands[other], dim=dim
                )
                op.operands[position] = checked
