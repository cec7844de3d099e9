"""Index arithmetic on sequences that are stored end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xpir.dialects.core.expression import Expr, Size
from xpir.passes.decompose.common import largest, owners
from xpir.passes.decompose.loops import State, Step, repeat


def offsets_of(lengths: Expr) -> Expr:
    return lengths.ops.concat([lengths.ops.filled([1], 0, "int64"), lengths.cumsum(0)], 0)


def lengths_of(offsets: Expr) -> Expr:
    return offsets[1:] - offsets[:-1]


def with_spare_row(x: Expr) -> Expr:
    """`x` and a row of zeros, which is what an index one past its end then reads."""
    return x.ops.concat([x, x.ops.filled([1, *x.sizes()[1:]], 0, x.dtype)], 0)


def for_rows(values: Expr, rank: int) -> Expr:
    """`values`, with axes added so that it broadcasts from the front against that rank."""
    return values[(..., *[None] * (rank - values.rank))]


@dataclass(frozen=True)
class Ragged:
    """Sequences by their offsets. `rows` is their total length."""

    offsets: Expr
    rows: Size

    @staticmethod
    def of_lengths(lengths: Expr) -> "Ragged":
        offsets = offsets_of(lengths)
        return Ragged(offsets, offsets[-1])

    @cached_property
    def starts(self) -> Expr:
        return self.offsets[:-1]

    @cached_property
    def ends(self) -> Expr:
        return self.offsets[1:]

    @cached_property
    def lengths(self) -> Expr:
        return self.ends - self.starts

    @cached_property
    def count(self) -> Size:
        return self.offsets.size(0) - 1

    @cached_property
    def longest(self) -> Expr:
        return largest(self.lengths, [0], 0)

    @cached_property
    def owners(self) -> Expr:
        """The sequence of each row."""
        return owners(self.lengths, self.rows)

    @cached_property
    def steps(self) -> Expr:
        """The position of each row in its sequence."""
        return self.offsets.ops.iota(self.rows) - self.spread(self.starts)

    @cached_property
    def steps_left(self) -> Expr:
        """How many rows follow each in its sequence."""
        return self.spread(self.ends) - self.offsets.ops.iota(self.rows) - 1

    def spread(self, values: Expr) -> Expr:
        """For each row, the item of `values` that belongs to its sequence."""
        return values.gather(self.owners, 0)

    def sums(self, x: Expr) -> Expr:
        zeros = x.ops.filled([self.count, *x.sizes()[1:]], 0, x.dtype)
        return zeros.scatter_nd_add(self.owners[:, None], x)


def history(count: Size, step: Step, *state: Expr, kept: int = 1) -> Sequence[Expr]:
    """The first `kept` tensors of the state, as they start and after each of `count` steps.

    It takes one step more, in vain, so that the arrays can enter the loop empty and never leave
    it so. OpenVINO loses what an array holds before a loop, and the rank of what it holds after.
    """

    def recorded(index: Expr, *carried: Expr) -> State:
        now, arrays = carried[: len(state)], carried[len(state) :]
        pairs = zip(arrays, now, strict=False)
        longer = [ops.array_write_(array, item, ops.array_length(array)) for array, item in pairs]
        return [*step(index, *now), *longer]

    ops = state[0].ops
    arrays = [ops.create_array(dtype=each.dtype) for each in state[:kept]]
    arrays = repeat(ops.tensor(count + 1), recorded, *state, *arrays)[len(state) :]
    return [
        ops.array_to_tensor(array).reshape_to([count + 1, *each.sizes()])
        for array, each in zip(arrays, state, strict=False)
    ]
