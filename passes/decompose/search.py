"""Decompositions of sorting and searching."""

from collections.abc import Callable
from typing import TypeAlias

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Operand, Ops, Size, larger
from xpir.dialects.core.types import FLOATS, Ints
from xpir.passes.decompose.common import as_count, largest, shape_of
from xpir.passes.decompose.loops import doubling, scan
from xpir.passes.decompose.registry import decomposition

Found: TypeAlias = tuple[Expr, Expr]
"""Values, and their indices."""


def _picked(x: Expr, indices: Expr, axis: int, keepdim: bool) -> Found:
    values = x.take_along_axis(indices, axis=axis)
    return (values, indices) if keepdim else (values.squeeze([axis]), indices.squeeze([axis]))


@decomposition(pd_op.KthvalueOp, exact=True)
def kthvalue(x: Expr, *, k: int, axis: int, keepdim: bool, ops: Ops) -> Found:
    if not x.rank:
        return x, ops.tensor(0)
    _, order = ops.op("argsort", x, axis=axis, stable=True)
    return _picked(x, order.gather(ops.literal([k - 1], "int64"), axis % x.rank), axis, keepdim)


def _last_true(flags: Expr, axis: int) -> Expr:
    """For each place along the axis, the last one up to it whose flag is set, or 0."""
    return scan(lambda a, b: a.maximum(b), flags.where(flags.positions(axis), 0), axis)


@decomposition(pd_op.ModeOp, exact=True)
def mode(x: Expr, *, axis: int, keepdim: bool, ops: Ops) -> Found:
    if not x.rank:
        return x, ops.tensor(0)
    axis %= x.rank
    values, order = ops.op("argsort", x, axis=axis, stable=True)
    starts = _last_true(values.not_equal(values.roll([1], axis=[axis])), axis)
    longest = (x.positions(axis) - starts).argmax(axis, keepdims=True)
    return _picked(x, order.take_along_axis(longest, axis=axis), axis, keepdim)


def _running_extremes(extreme: Callable[[Expr, Expr], Expr], x: Expr, axis: int) -> Found:
    if not x.rank:
        return x, x.ops.tensor(0)
    extremes = scan(extreme, x, axis % x.rank)
    records = x.equal(extremes) | x.isnan() if x.dtype in FLOATS else x.equal(extremes)
    return extremes, _last_true(records, axis % x.rank)


@decomposition(pd_op.CummaxOp, exact=True)
def cummax(x: Expr, *, axis: int) -> Found:
    return _running_extremes(x.ops.maximum, x, axis)


@decomposition(pd_op.CumminOp, exact=True)
def cummin(x: Expr, *, axis: int) -> Found:
    return _running_extremes(x.ops.minimum, x, axis)


@decomposition(pd_op.SearchsortedOp)
def searchsorted(sorted_sequence: Expr, values: Expr, *, right: bool) -> Expr:
    """A binary search for all values at once."""
    rows, size = sorted_sequence, sorted_sequence.size(-1)
    if rows.dtype != values.dtype:
        common = "float64" if {rows.dtype, values.dtype} & FLOATS else "int64"
        rows, values = rows.astype(common), values.astype(common)

    def halve(_: Size, low: Expr, high: Expr) -> tuple[Expr, Expr]:
        middle = (low + high) // 2
        at = middle.minimum(size - 1)
        found = rows.take(at, 0) if rows.rank == 1 else rows.take_along_axis(at, axis=rows.rank - 1)
        beyond = ~_precedes(values, found) if right else _precedes(found, values)
        return beyond.where(at + 1, low), beyond.where(high, middle)

    low, high = (values.ops.filled(shape_of(values), end, "int64") for end in (0, size))
    return doubling(size + 1, halve, low, high)[0]


def _precedes(a: Expr, b: Expr) -> Expr:
    return (a < b) | (b.isnan() & ~a.isnan()) if a.dtype in FLOATS else a < b


@decomposition(pd_op.UniqueConsecutiveOp, exact=True)
def unique_consecutive(x: Expr, *, axis: Ints, ops: Ops) -> tuple[Expr, Expr, Expr]:
    x, along = (x, axis[0] % x.rank) if axis else (x.ravel(), 0)
    changes = x.not_equal(x.roll([1], axis=[along]))
    if others := [each for each in range(x.rank) if each != along]:
        changes = changes.any(axis=others)
    starts = changes | changes.positions(0).equal(0)
    firsts = starts.nonzero()[:, 0]
    ends = ops.concat([firsts, ops.filled([1], x.size(along), "int64")], 0)[1:]
    return x.gather(firsts, along), starts.astype("int64").cumsum(0) - 1, ends - firsts


@decomposition(pd_op.BincountOp, exact=True)
def bincount(x: Expr, weights: Expr | None, minlength: Operand) -> Expr:
    x = x.astype("int64")
    terms = x.full_like(1) if weights is None else weights.astype("float64")
    size = larger(largest(x, [], -1) + 1, as_count(minlength))
    return x.ops.filled([size], 0, terms.dtype).scatter_nd_add(x[:, None], terms)
