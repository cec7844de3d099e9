"""Decompositions of the ops that write into a copy of a tensor."""

from collections.abc import Sequence

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import COMPLEX
from xpir.passes.decompose.common import per_channel, shape_of
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.MaskedFillOp, exact=True)
def masked_fill(x: Expr, mask: Expr, value: Expr) -> Expr:
    return mask.where(value, x)


def _with_rows(x: Expr, index: Expr, rows: Expr) -> Expr:
    """`x` after `x[index] = rows`, for a vector of indices."""
    places = per_channel(index, rows, 0).expand(shape_of(rows)) if rows.rank > 1 else index
    return x.put_along_axis(places, rows, axis=0)


@decomposition(pd_op.ScatterOp, rounds_once=True)
def scatter(x: Expr, index: Expr, updates: Expr, *, overwrite: bool) -> Expr:
    if not index.rank:
        updates = updates[None]
    elif updates.size(0) != index.size(0):
        updates = updates[: index.size(0)]
    index = index.ravel()
    if overwrite:
        return _with_rows(x, index, updates)
    return _with_rows(x, index, updates.full_like(0)).scatter_nd_add(index[:, None], updates)


@decomposition(pd_op.IndexAddOp, rounds_once=True)
def index_add(x: Expr, index: Expr, add_value: Expr, *, axis: int) -> Expr:
    rows = x.moveaxis(axis, 0).scatter_nd_add(index.reshape([-1, 1]), add_value.moveaxis(axis, 0))
    return rows.moveaxis(0, axis)


def _assignable(value: Expr, sizes: Sequence[Size]) -> Expr:
    """Broadcasts as numpy's assignment does, which lets a value have spare leading axes."""
    if value.rank > len(sizes):
        value = value.squeeze(list(range(value.rank - len(sizes))))
    return value if value.shape == tuple(sizes) else value.expand(sizes)


@decomposition(pd_op.IndexPutOp, rounds_once=True)
def index_put(x: Expr, indices: list[Expr], value: Expr, *, accumulate: bool) -> Expr:
    coordinates: list[Expr] = []
    for index in indices:
        if index.dtype == "bool":
            coordinates += index.nonzero().unstack(axis=1, num=index.rank)
        else:
            index = index.astype("int64")
            coordinates.append((index < 0).where(index + x.size(len(coordinates)), index))
    places, depth = coordinates[0], len(coordinates)
    for axis in range(1, depth):
        places = places * x.size(axis) + coordinates[axis]
    values = _assignable(value, [*places.sizes(), *x.sizes()[depth:]]).merge_axes(0, places.rank)
    rows, places = x.merge_axes(0, depth), places.ravel()
    if accumulate:
        return rows.scatter_nd_add(places[:, None], values).reshape_to(x.sizes())
    return _with_rows(rows, places, values).reshape_to(x.sizes())


@decomposition(pd_op.SetValueWithTensorOp, exact=True)
def set_value_with_tensor(
    x: Expr, values: Expr, *bounds: list[Size], op: pd_op.SetValueOp | pd_op.SetValueWithTensorOp
) -> Expr:
    if x.dtype in COMPLEX:
        real = set_value_with_tensor(x.real(), values.real(), *bounds, op=op)
        return real.complex(set_value_with_tensor(x.imag(), values.imag(), *bounds, op=op))
    positions = {
        axis: x.ops.iota(x.size(axis)).strided_slice([start], [end], [step], axes=[0])
        for axis, start, end, step in zip(axes_of(op.axes, x.rank), *bounds, strict=True)
    }
    sizes = [
        positions[axis].size(0) if axis in positions else x.size(axis) for axis in range(x.rank)
    ]
    if 0 in sizes:
        return x
    part = _assignable(values, _as_indexed(sizes, op)).reshape_to(sizes)
    if not positions:
        return part
    if len(positions) == 1:
        ((axis, index),) = positions.items()
        return x.put_along_axis(per_channel(index, x, axis).expand(sizes), part, axis=axis)
    places = x.ops.tensor(0)
    for axis in range(x.rank):
        index = per_channel(positions[axis], x, axis) if axis in positions else x.positions(axis)
        places = places * x.size(axis) + index
    return _with_rows(x.ravel(), places.ravel(), part.ravel()).reshape_to(x.sizes())


def _as_indexed(sizes: list[Size], op: pd_op.SetValueOp | pd_op.SetValueWithTensorOp) -> list[Size]:
    """Dropped and new axes are both counted in `x`; a new one goes before the axis it names."""
    dropped, indexed = axes_of(op.decrease_axes, len(sizes)), list[Size]()
    for axis, size in enumerate(sizes):
        indexed += [1] * op.none_axes.count(axis)
        if axis not in dropped:
            indexed.append(size)
    return indexed + [1] * sum(axis >= len(sizes) for axis in op.none_axes)


@decomposition(pd_op.SetValueOp, rounds_once=True)
def set_value(x: Expr, *bounds: list[Size], op: pd_op.SetValueOp) -> Expr:
    values = x.ops.assign_value(shape=op.shape, values=op.values, dtype=x.dtype)
    return set_value_with_tensor(x, values, *bounds, op=op)
