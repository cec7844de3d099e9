"""Sorting and choosing within the groups of a batch, for the formulas of several families."""

import math

from xpir.dialects.core.expression import Expr, Operand
from xpir.passes.decompose.common import shape_of
from xpir.passes.decompose.loops import State, while_loop
from xpir.passes.decompose.ragged import Ragged, offsets_of, with_spare_row


def order(keys: Expr) -> Expr:
    """The indices that sort the last axis."""
    return keys.ops.op("argsort", keys, axis=-1)[1]


def ranks(keys: Expr) -> Expr:
    """The place of each key among the sorted ones."""
    return order(order(keys))


def order_within(groups: Expr, keys: Expr) -> Expr:
    """The indices that sort by group, then by key. Not every engine's sort is stable."""
    return order(groups * keys.size(0) + ranks(keys))


def count(mask: Expr, *, keepdim: bool = False) -> Expr:
    """How often it holds along the last axis."""
    return mask.astype("int64").sum([-1], keepdim=keepdim)


def indices_of(mask: Expr) -> Expr:
    return mask.ravel().nonzero().ravel()


def as_batch(offsets: Expr, *tensors: Expr) -> tuple[Expr, ...]:
    """Which places of [sequences, steps] are in use, and each tensor in that layout.

    There is one step at least, so that a reduction has something to work on.
    """
    sequences = Ragged(offsets, tensors[0].size(0))
    steps = offsets.ops.iota(sequences.longest.maximum(1))
    is_used = steps < sequences.lengths[:, None]
    rows = is_used.where(sequences.starts[:, None] + steps, offsets[-1])
    return is_used, *(with_spare_row(x).take(rows, 0) for x in tensors)


def as_sequences(mask: Expr) -> tuple[Expr, Expr, Expr]:
    """The row and the column of each place where a matrix holds, and the offsets of its rows."""
    places = mask.nonzero()
    return places[:, 0], places[:, 1], offsets_of(count(mask))


def pick(x: Expr, rows: Expr, columns: Expr) -> Expr:
    """`x[rows, columns]`."""
    return x.merge_axes(0, 2).gather(rows * x.size(1) + columns, 0)


def lowest(mask: Expr, keys: Expr, most: Operand) -> Expr:
    """In each row of the mask, so many of its places as have the lowest keys."""
    return mask & (ranks(mask.where(keys, math.inf)) < most)


def at_most(mask: Expr, most: Operand, *, at_random: bool) -> Expr:
    """In each row of the mask, so many of its places: the first ones, or any."""
    if at_random:
        return lowest(mask, mask.ops.uniform(shape_of(mask), 0.0, 1.0, dtype="float32"), most)
    return mask & (mask.astype("int64").cumsum(-1) <= most)


def greedy_matches(scores: Expr, allowed: Expr) -> Expr:
    """Pairs the rows of each matrix with its columns, the highest score first.

    Each round takes all the scores that are the highest of both their row and their column.
    """

    def match(_: Expr, free: Expr, matches: Expr) -> State:
        left = free.where(scores, -math.inf)
        best = [left.positions(axis).equal(left.argmax(axis, keepdims=True)) for axis in (1, 2)]
        new = free & best[0] & best[1]
        free = free & ~new.any(axis=[1], keepdim=True) & ~new.any(axis=[2], keepdim=True)
        return [new.any() & free.any(), free, matches | new]

    start = allowed.any(), allowed, allowed.full_like(False)
    return while_loop(lambda goes_on, *_: goes_on, match, *start)[2]
