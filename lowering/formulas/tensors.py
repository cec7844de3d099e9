"""Arithmetic and tensors that other ops say already."""

import math
from collections.abc import Sequence

from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.types import FLOATS, DType
from xpir.lowering.formulas.registry import float32_formula, formula, refuse_unless


@formula("zeros")
def zeros(*, shape: Sequence[int], dtype: DType, ops: Ops) -> Expr:
    return ops.filled(shape, 0, dtype)


@formula("ones")
def ones(*, shape: Sequence[int], dtype: DType, ops: Ops) -> Expr:
    return ops.filled(shape, 1, dtype)


@formula("zeros_like")
def zeros_like(x: Expr, *, dtype: DType | None) -> Expr:
    return x.full_like(0, dtype=dtype or x.dtype)


@formula("ones_like")
def ones_like(x: Expr, *, dtype: DType | None) -> Expr:
    return x.full_like(1, dtype=dtype or x.dtype)


@formula("range_v2")
def closed_range(start: Expr, end: Expr, step: Expr, *, dtype: DType) -> Expr:
    start, end, step = (each.reshape_to([]).astype("float64") for each in (start, end, step))
    count = ((end - start) / step).floor().astype("int64") + 1
    return (start + start.ops.iota(count, "float64") * step).astype(dtype)


@formula("", "grad_add: X Y -> Out")
def grad_add(x: Expr, y: Expr) -> Expr:
    return x + y


@formula("rint")
def rint(x: Expr) -> Expr:
    return x.round() if x.dtype in FLOATS else x.assign()


@formula("trunc_divide")
def trunc_divide(x: Expr, y: Expr) -> Expr:
    if x.dtype in FLOATS:
        return (x / y).trunc()
    size = x.abs() // y.abs()
    return ((x < 0) ^ (y < 0)).where(-size, size)


@float32_formula("l1_norm", "l1_norm: X -> Out")
def l1_norm(x: Expr) -> Expr:
    return x.abs().sum([])


@formula("nansum")
def nansum(x: Expr, *, axis: Sequence[int], dtype: DType | None, keepdim: bool) -> Expr:
    numbers = x.isnan().where(0, x) if x.dtype in FLOATS else x
    return numbers.sum(axis, dtype=dtype, keepdim=keepdim)


@formula("variance")
def variance(x: Expr, *, axis: Sequence[int], keepdim: bool) -> Expr:
    return ((x - x.mean(axis, keepdim=True)) ** 2).mean(axis, keepdim=keepdim)


def _extreme(x: Expr, name: str, axis: int, keepdim: bool, flatten: bool) -> tuple[Expr, Expr]:
    rank = x.rank
    if flatten or not rank:
        x, axis = x.ravel(), 0
    (indices,) = x.ops.op(name, x, axis, keepdims=True)
    results = x.take_along_axis(indices, axis=axis), indices
    if x.rank != rank and keepdim:
        return results[0].reshape([1] * rank), indices.reshape([1] * rank)
    return results if keepdim else (results[0].squeeze([axis]), indices.squeeze([axis]))


@formula("max_with_index")
def max_with_index(x: Expr, *, dim: int, keepdim: bool, flatten: bool) -> tuple[Expr, Expr]:
    return _extreme(x, "argmax", dim, keepdim, flatten)


@formula("min_with_index")
def min_with_index(x: Expr, *, dim: int, keepdim: bool, flatten: bool) -> tuple[Expr, Expr]:
    return _extreme(x, "argmin", dim, keepdim, flatten)


@formula("legacy_matmul")
def scaled_matmul(x: Expr, y: Expr, *, transpose_x: bool, transpose_y: bool, alpha: float) -> Expr:
    return x.matmul(y, transpose_x=transpose_x, transpose_y=transpose_y) * alpha


@formula("matmul_with_flatten")
def matmul_with_flatten(x: Expr, y: Expr, *, x_num_col_dims: int, y_num_col_dims: int) -> Expr:
    left = x.merge_axes(x_num_col_dims, x.rank)
    right = y.merge_axes(y_num_col_dims, y.rank).merge_axes(0, y_num_col_dims)
    return (left @ right).unflatten(-1, y.sizes()[y_num_col_dims:])


@formula("legacy_reshape")
def reshape(x: Expr, shape: Expr | list[Expr]) -> Expr:
    return x.reshape(shape)


@formula("trans_layout")
def transpose(x: Expr, *, perm: Sequence[int]) -> Expr:
    return x.transpose(perm=perm)


@formula("shape_broadcast")
def shape_broadcast(x: Expr, y: Expr) -> Expr:
    refuse_unless(-1 not in (*x.shape, *y.shape), "the ranks that it is given must be static")
    rank = max(x.shape[0], y.shape[0])
    x, y = (x.ops.concat([x.ops.filled([rank], 1, x.dtype), each], 0)[-rank:] for each in (x, y))
    return x.equal(1).where(y, x)


@formula("fill_diagonal", "fill_diagonal: X -> Out")
def fill_diagonal(x: Expr, *, value: float = 0.0, offset: int = 0, wrap: bool = False) -> Expr:
    """With `wrap`, the diagonal of a tall matrix starts again after a row's gap."""
    width = x.size(1)
    stride = sum(x.size(*range(axis + 1, x.rank)) for axis in range(x.rank))
    places = x.ops.iota(x.size(*range(x.rank))).reshape_to(x.sizes()) - offset
    column = places % width + offset
    is_filled = (places >= 0) & (places % stride).equal(0) & (column >= 0) & (column < width)
    if not wrap:
        is_filled = is_filled & (places < width * width)
    return is_filled.where(value if x.dtype in FLOATS else math.trunc(value), x)


@formula("fill_diagonal_grad", "fill_diagonal_grad: Out@GRAD -> X@GRAD")
def fill_diagonal_grad(g: Expr, *, offset: int = 0, wrap: bool = False) -> Expr:
    return fill_diagonal(g, offset=offset, wrap=wrap)


@formula("fill_diagonal_tensor_grad", "fill_diagonal_tensor_grad: Out@GRAD -> X@GRAD")
def fill_diagonal_tensor_grad(g: Expr, *, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Expr:
    return (g.positions(dim2) - g.positions(dim1)).equal(offset).where(0, g)


@formula("fill_diagonal_tensor", "fill_diagonal_tensor: X Y -> Out")
def fill_diagonal_tensor(
    x: Expr, y: Expr, *, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Expr:
    axes = [dim1 % x.rank, dim2 % x.rank]
    order = [axis for axis in range(x.rank) if axis not in axes] + axes
    x = x.permute(*order)
    rows, columns = x.positions(-2), x.positions(-1)
    y = y.reshape_to([*x.sizes()[:-2], y.size(-1)])
    spread = y.take(rows.minimum(columns).minimum(y.size(-1) - 1), y.rank - 1)
    filled = (columns - rows).equal(offset).where(spread, x)
    return filled.permute(*map(order.index, range(x.rank)))
