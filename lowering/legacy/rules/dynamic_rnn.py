"""The ops around the loop of Paddle 1's `DynamicRNN`.

It ranks the sequences from the longest down, so that each step works on a shorter run of the first
rows. A rank table is held as the offsets that it was made from.
"""

from xpir.dialects.core.expression import Expr, Ops, Size
from xpir.dialects.core.types import TensorArray, type_of
from xpir.errors import XpirError
from xpir.lowering.legacy.lod import LodLost
from xpir.lowering.legacy.rules.sequence import bind_sequences
from xpir.lowering.legacy.translation import Translation, translates
from xpir.passes.decompose.loops import State, repeat
from xpir.passes.decompose.ragged import Ragged, lengths_of
from xpir.passes.decompose.sequence import pieces


def _table(op: Translation) -> Ragged:
    offsets = Ops(op).wrap(op.input("RankTable"))
    return Ragged(offsets, offsets[-1])


def _longest_first(table: Ragged) -> Expr:
    """The keys are distinct, since not every engine's sort is stable."""
    ops = table.offsets.ops
    return ops.op("argsort", ops.iota(table.count) - table.lengths * table.count, axis=0)[1]


def _running(lengths: Expr, step: Size) -> Expr:
    return (lengths > step).astype("int64").sum([0])


@translates("lod_rank_table")
def lod_rank_table(op: Translation) -> None:
    op.bind(op.offsets("X"))


@translates("max_sequence_len")
def max_sequence_len(op: Translation) -> None:
    op.bind(_table(op).longest[None].ir)


@translates("lod_tensor_to_array")
def lod_tensor_to_array(op: Translation) -> None:
    ops, table = Ops(op), _table(op)
    if op.names.lod_level(op.source.inputs["X"][0]) > 1:
        raise LodLost
    x, lengths = ops.wrap(op.input()), table.lengths
    starts = table.starts.gather(_longest_first(table), 0)

    def step(index: Size, array: Expr) -> State:
        rows = x.gather(starts[: _running(lengths, index)] + index, 0)
        return [ops.array_write_(array, rows, ops.array_length(array))]

    op.bind(repeat(table.longest, step, ops.create_array(dtype=x.dtype))[0].ir)


@translates("array_to_lod_tensor")
def array_to_lod_tensor(op: Translation) -> None:
    """Each step is padded to a row for each sequence, since Paddle 3 joins only equal items."""
    ops, table = Ops(op), _table(op)
    array, positions = ops.wrap(op.input()), ops.iota(table.count)

    def step(index: Size, padded: Expr) -> State:
        rows = ops.array_read(array, index)
        item = rows.gather(positions.minimum(rows.size(0) - 1), 0)
        return [ops.array_write_(padded, item, ops.array_length(padded))]

    if not isinstance(type := type_of(array.ir), TensorArray):
        raise XpirError("its input 'X' must be a tensor array")
    (padded,) = repeat(table.longest, step, ops.create_array(dtype=type.dtype))
    ranks = ops.op("argsort", _longest_first(table), axis=0)[1]
    places = table.steps * table.count + table.spread(ranks)
    op.bind(rows := ops.array_to_tensor(padded).gather(places, 0).ir)
    op.names.lods.give(rows, table.offsets.ir)


@translates("reorder_lod_tensor_by_rank")
def reorder_lod_tensor_by_rank(op: Translation) -> None:
    """It moves sequences, or else rows."""
    ops, order = Ops(op), _longest_first(_table(op))
    x, given = ops.wrap(op.input()), op.optional_offsets("X")
    if given is None:
        op.bind(x.gather(order, 0).ir)
        return
    offsets = ops.wrap(given)
    rows, new = pieces(x, offsets.gather(order, 0), lengths_of(offsets).gather(order, 0))
    bind_sequences(op, rows.ir, lambda: new, "Out")


@translates("shrink_rnn_memory")
def shrink_rnn_memory(op: Translation) -> None:
    """Keeps a sequence, or else a row, for each sequence that still runs at step I."""
    ops = Ops(op)
    count = _running(lengths_of(ops.wrap(op.input("RankTable"))), ops.wrap(op.input("I")))
    x, given = ops.wrap(op.input()), op.optional_offsets("X")
    if given is None:
        op.bind(x[:count].ir)
        return
    offsets = ops.wrap(given)
    bind_sequences(op, x[: offsets[count]].ir, lambda: offsets[: count + 1], "Out")


@translates("rnn_memory_helper")
def rnn_memory_helper(op: Translation) -> None:
    op.bind(op.input())
