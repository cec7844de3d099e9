"""Ops that address a tensor's memory by strides. They become gathers from its elements in order.

`lowering/views.py` keeps a view opaque where a copy would not do.
"""

from collections.abc import Sequence

from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr
from xpir.errors import XpirError
from xpir.lowering.formulas.registry import formula
from xpir.passes.decompose.common import broadcast_sizes


def _elements(x: Expr, byte_count: int) -> int:
    count, rest = divmod(byte_count, DTYPES[x.dtype].size)
    if rest:
        raise XpirError(f"{byte_count} bytes are not a whole number of {x.dtype} elements")
    return count


def _places(x: Expr, dims: Sequence[int], strides: Sequence[int], byte_offset: int) -> Expr:
    """Where each element of a view lies in `x`. An axis without a stride has the size 1."""
    if len(dims) != len(strides):
        raise XpirError(f"it has {len(dims)} sizes, but {len(strides)} strides")
    places = x.ops.filled([1] * len(dims), _elements(x, byte_offset), "int64")
    for axis, (size, stride) in enumerate(zip(dims, strides, strict=True)):
        if stride:
            steps = x.ops.iota(size) * stride
            places = places + steps[(slice(None), *[None] * (len(dims) - 1 - axis))]
    return places


@formula("as_strided", "as_strided: input -> out", widens=False)
def as_strided(x: Expr, *, dims: Sequence[int], stride: Sequence[int], offset: int = 0) -> Expr:
    places = _places(x, dims, stride, offset)
    return x.ravel().take(x.ops.filled(dims, 0, "int64") + places, 0)


@formula("set", widens=False)
def set_to_view(
    _: Expr, source: Expr, *, dims: Sequence[int], stride: Sequence[int], offset: int
) -> Expr:
    return as_strided(source, dims=dims, stride=stride, offset=offset)


@formula("", "tensor_unfold: input -> out", widens=False)
def tensor_unfold(x: Expr, *, axis: int, size: int, step: int) -> Expr:
    """The windows along an axis, whose elements lie along a new last one."""
    axis %= x.rank
    starts = x.ops.iota((x.size(axis) - size) // step + 1) * step
    return x.take(starts[:, None] + x.ops.iota(size), axis).moveaxis(axis + 1, -1)


@formula("view_shape", "view_shape: input -> out", widens=False)
def view_shape(x: Expr, *, dims: Sequence[int]) -> Expr:
    return x.reshape(dims)


@formula("view_slice", widens=False)
def view_slice(x: Expr, *, begin_idx: int, end_idx: int) -> Expr:
    return x[begin_idx:end_idx].assign()


@formula("index_select_strided", "index_select_strided: x -> out", widens=False)
def select(x: Expr, *, index: int, axis: int = 0) -> Expr:
    return x.along(axis, index)


def _indexed_places(
    x: Expr,
    indices: list[Expr],
    dims: Sequence[int],
    strides: Sequence[int],
    index_dims: Sequence[int],
    index_strides: Sequence[int],
    byte_offset: int,
) -> Expr:
    """`index_dims` has the sizes of the indexed axes, then the indices' shape between two -1."""
    places = _places(x, dims, strides, byte_offset)
    for index, size, stride in zip(indices, index_dims, index_strides, strict=False):
        if -1 in index_dims:
            index = index.reshape_to(index_dims[len(indices) + 1 : -1])
        index = index.astype("int64")
        places = places + (index < 0).where(index + size, index) * _elements(x, stride)
    return places


@formula("index_elementwise_get", widens=False)
def index_get(
    x: Expr,
    indices: list[Expr],
    *,
    input_dims: Sequence[int],
    input_strides: Sequence[int],
    index_dims: Sequence[int],
    index_stride: Sequence[int],
    slice_offset: int = 0,
) -> Expr:
    layout = input_dims, input_strides, index_dims, index_stride, slice_offset
    places = _indexed_places(x, indices, *layout)
    return x.ravel().take(places.expand(input_dims), 0)


@formula("index_elementwise_put index_elementwise_put_with_tensor", widens=False)
def index_put(
    x: Expr,
    indices: list[Expr],
    values: Expr | None = None,
    *,
    input_dims: Sequence[int],
    input_strides: Sequence[int],
    index_dims: Sequence[int],
    index_strides: Sequence[int],
    slice_offset: int,
    value: float = 0.0,
) -> Expr:
    layout = input_dims, input_strides, index_dims, index_strides, slice_offset
    places = _indexed_places(x, indices, *layout)
    if values is None:
        values = x.ops.number(value, "float64").astype(x.dtype)
    sizes = broadcast_sizes(places, values)
    places, values = (each.expand(sizes).ravel() for each in (places, values))
    return x.ravel().index_put([places], values).reshape_to(x.sizes())
