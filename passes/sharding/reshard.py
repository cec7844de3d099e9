"""Moves between placements: where they are needed, and the steps that make one."""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_dist
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.mesh import PARTIAL, REPLICATED, Placements, mesh_of, sharded_dim
from xpir.passes.sharding.propagate import only_measures
from xpir.passes.sharding.slots import GIVES, NEEDS, placed_ops, read_mark, write_mark


def steps(source: Placements, target: Placements) -> Iterator[tuple[int, Placements]]:
    """Each step changes one mesh axis: its number, and the placements after it.

    An axis can join or cut a dimension only while no later axis cuts that dimension.
    """
    current = list(source)

    def is_blocked(axis: int, new: str) -> bool:
        touched = {current[axis], new} - {REPLICATED, PARTIAL}
        return bool(touched.intersection(current[axis + 1 :]))

    while pending := [axis for axis, now in enumerate(current) if now != target[axis]]:
        # Cutting first leaves less to send. A later axis must not cut before an earlier one has.
        ready = [
            axis
            for axis in sorted(pending, key=lambda axis: current[axis] != REPLICATED)
            if not is_blocked(axis, target[axis])
            and not (
                sharded_dim(target[axis]) is not None
                and any(
                    target[axis] in (current[early], target[early])
                    for early in pending
                    if early < axis
                )
            )
        ]
        if ready:
            axis, new = ready[0], target[ready[0]]
            new = REPLICATED if new == PARTIAL and current[axis] != REPLICATED else new
        else:
            touched = {current[pending[0]], target[pending[0]]} - {REPLICATED, PARTIAL}
            axis, new = max(a for a, now in enumerate(current) if now in touched), REPLICATED
        current[axis] = new
        yield axis, tuple(current)


def collective_count(source: Placements, target: Placements) -> int:
    count = 0
    for axis, after in steps(source, target):
        count, source = count + (source[axis] != REPLICATED), after
    return count


def insert_reshards(module: ModuleOp) -> None:
    mesh = mesh_of(module)
    copies: dict[SSAValue, dict[Placements, SSAValue]] = defaultdict(dict)
    """For each value, the values that hold it in each placement so far."""
    for op in placed_ops(module):
        for slot, need in read_mark(op, NEEDS, mesh):
            have = copies[slot.value]
            if need not in have:
                measured = only_measures(op, slot)
                views = {_as_whole(p) if measured else p: v for p, v in reversed(have.items())}
                source = min(views, key=lambda placements: collective_count(placements, need))
                moved = views[source]
                if source != need:
                    emit = Emitter.before(slot.holder)
                    move = emit.op(pd_dist.ReshardOp, moved, source=source, placements=need)
                    write_mark(move, NEEDS, [source])
                    write_mark(move, GIVES, [need])
                    copies[moved := move.out] = {need: move.out} if measured else have
                if not measured:
                    have[need] = moved
            else:
                moved = have[need]
            slot.holder.operands[slot.position] = moved
        if isinstance(op, pd_dist.PlacingOp):
            Rewriter.replace_op(op, [], [op.x])
        else:
            for slot, placements in read_mark(op, GIVES, mesh):
                copies[slot.value][placements] = slot.value


def _as_whole(placements: Placements) -> Placements:
    return tuple(REPLICATED if placement == PARTIAL else placement for placement in placements)
