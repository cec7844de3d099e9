"""What a sharded program costs each rank, from its types alone: the mesh may be of any size."""

import math
import sys
from collections import Counter
from pathlib import Path
from typing import Any, cast

from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_dist
from xpir.dialects.core.mesh import format_mesh, shard_counts
from xpir.dialects.core.op import values_read
from xpir.dialects.core.types import is_static, numpy_dtype, tensors_in, type_of
from xpir.formats import overwriting
from xpir.passes.sharding.shards import Shards
from xpir.passes.sharding.slots import PLUMBING


def write(shards: Shards, destination: str) -> None:
    """`-` is standard error."""
    if destination == "-":
        sys.stderr.write(describe(shards))
    else:
        overwriting.write_beside_models({Path(destination): describe(shards)})


def describe(shards: Shards) -> str:
    calls, sent = Counter[str](), Counter[str]()
    for op in shards.module.ops:
        for name, axis, size in _messages(op, shards):
            calls[label := f"{name} over {axis}"] += 1
            sent[label] += size
    parameters = [op.out for op in shards.module.ops if isinstance(op, builtin.ParameterOp)]
    weights = sum(_bytes(value, shards) for value in parameters)
    whole = sum(_bytes(value, shards, whole=True) for value in parameters)
    rows = [
        ("mesh", f"{format_mesh(shards.mesh)}: {math.prod(shards.mesh.values()):,} ranks"),
        *(
            (label, f"{count} calls, {sent[label]:,} bytes")
            for label, count in sorted(calls.items())
        ),
        ("sent by a rank", f"{sent.total():,} bytes in {calls.total()} collectives a run"),
        ("weights on a rank", f"{weights:,} bytes of {whole:,}"),
        ("other memory on a rank", f"{_peak(shards):,} bytes at the peak"),
    ]
    width = max(len(label) for label, _ in rows)
    lines = [f"{label:<{width}}  {text}" for label, text in rows]
    if not all(is_static(*layout.whole.shape) for layout in shards.layouts.values()):
        lines.append("Dynamic sizes are counted as 1 on each rank.")
    return "\n".join(lines) + "\n"


def _bytes(value: SSAValue, shards: Shards, whole: bool = False) -> int:
    """Of the largest shard."""
    tensors = tensors_in(type_of(value))
    if layout := shards.layouts.get(value):
        counts = shard_counts(shards.mesh, layout.placements, layout.whole.rank)
        sizes = (-(-n // count) for n, count in zip(layout.whole.shape, counts, strict=True))
        tensors = [layout.whole if whole else layout.whole.with_shape(sizes)]
    return sum(
        math.prod(filter(is_static, t.shape)) * numpy_dtype(t.dtype).itemsize for t in tensors
    )


def _messages(op: Operation, shards: Shards) -> list[tuple[str, str, int]]:
    """What a rank sends under ring algorithms."""
    if isinstance(op, pd_dist.SyncedBatchNormOp | pd_dist.SyncedBatchNormGradOp):
        moments = 4 * _bytes(cast(Any, op).saved_mean, shards)  # two of them, in float64
        return [
            ("all_reduce", axis, 2 * moments - 2 * moments // shards.mesh[axis]) for axis in op.axes
        ]
    if not isinstance(op, pd_dist.CollectiveOp):
        return []
    ranks, size = shards.mesh[op.axis], sum(_bytes(value, shards) for value in op.operands)
    factor = {pd_dist.AllGatherOp.name: ranks, pd_dist.AllReduceOp.name: 2}.get(op.name, 1)
    return [(op.name.removeprefix("pd_dist."), op.axis, size * factor * (ranks - 1) // ranks)]


def _peak(shards: Shards) -> int:
    """With each buffer dropped at its last use."""
    not_buffers = (*PLUMBING, builtin.ParameterOp, pd_dist.LocalShardOp)
    live: dict[SSAValue, int] = {}
    total = peak = 0
    for op in reversed(shards.module.ops):
        for value in (*op.results, *values_read(op)):
            if value not in live and value.uses:
                live[value] = 0 if isinstance(value.owner, not_buffers) else _bytes(value, shards)
                total += live[value]
        peak = max(peak, total)
        total -= sum(live.pop(result, 0) for result in op.results)
    return peak
