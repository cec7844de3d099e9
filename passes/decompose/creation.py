"""Decompositions of the ops that make a tensor."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, OpBuilder, Operand, Ops, Size, larger
from xpir.dialects.core.types import FLOATS, DType, tensor_of, widened
from xpir.passes.decompose.common import as_count, largest, padded, shape_of
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.ShareDataOp, pd_op.MemcpyOp, pd_op.MemcpyD2hOp, pd_op.MemcpyH2dOp, exact=True)
def copy(x: Expr) -> Expr:
    return x.assign()


@decomposition(pd_op.FullWithTensorOp, rounds_once=True)
def full_with_tensor(value: Operand, shape: list[Size], *, dtype: DType, ops: Ops) -> Expr:
    return ops.filled(shape, value, dtype)


@decomposition(pd_op.FullLikeOp, pd_op.FillOp, rounds_once=True)
def full_like(x: Expr, value: Operand, *, op: pd_op.FullLikeOp | pd_op.FillOp) -> Expr:
    return x.ops.filled(shape_of(x), value, tensor_of(op.out).dtype)


@decomposition(pd_op.EmptyOp, exact=True)
def empty(shape: list[Size], *, dtype: DType, ops: Ops) -> Expr:
    return ops.filled(shape, 0, dtype)


@decomposition(pd_op.EmptyLikeOp, exact=True)
def empty_like(x: Expr, *, dtype: DType | None) -> Expr:
    return x.ops.filled(shape_of(x), 0, dtype or x.dtype)


@decomposition(pd_op.FullBatchSizeLikeOp, rounds_once=True)
def full_batch_size_like(input: Expr, *, op: pd_op.FullBatchSizeLikeOp) -> Expr:
    shape: list[Size] = list(op.shape)
    shape[op.output_dim_idx] = input.size(op.input_dim_idx)
    return input.ops.filled(shape, op.value, op.dtype)


def _float64(ops: Ops, number: Operand, dtype: DType) -> Expr:
    """The number as `dtype` computes with it."""
    return ops.filled([], number, widened(dtype)).astype("float64")


@decomposition(pd_op.LinspaceOp)
def linspace(start: Operand, stop: Operand, number: Operand, *, dtype: DType, ops: Ops) -> Expr:
    """Each half counts from its own end, which decides how integers are truncated."""
    first, last, count = _float64(ops, start, dtype), _float64(ops, stop, dtype), as_count(number)
    index, steps = ops.iota(count, "float64"), first.like(larger(count - 1, 1))
    step = (last - first) / steps
    early = index < first.like(larger(count // 2, 1))
    return early.where(first + step * index, last - step * (steps - index))


@decomposition(pd_op.LogspaceOp)
def logspace(
    start: Operand, stop: Operand, num: Operand, base: Operand, *, dtype: DType, ops: Ops
) -> Expr:
    return _float64(ops, base, dtype) ** linspace(start, stop, num, dtype=dtype, ops=ops)


def _diagonals(ops: OpBuilder, rows: Size, columns: Size) -> Expr:
    """For each element of a matrix, the offset of the diagonal that it lies on."""
    return ops.iota(columns) - ops.iota(rows)[:, None]


@decomposition(pd_op.EyeOp, exact=True)
def eye(num_rows: Operand, num_columns: Operand, *, ops: Ops) -> Expr:
    rows, columns = as_count(num_rows), as_count(num_columns)
    if isinstance(columns, Expr):
        columns = columns.equal(-1).where(rows, columns)
    return _diagonals(ops, rows, rows if columns == -1 else columns).equal(0)


@decomposition(pd_op.OneHotOp, exact=True)
def one_hot(x: Expr, num_classes: Operand) -> Expr:
    return x[..., None].equal(x.ops.iota(as_count(num_classes), x.dtype))


@decomposition(pd_op.SequenceMaskOp)
def sequence_mask(x: Expr, max_len: Operand) -> Expr:
    count = as_count(max_len)
    if isinstance(count, Expr) or count < 0:
        longest = largest(x.astype("int64"), [], 0).maximum(0)
        count = (count < 0).where(longest, count) if isinstance(count, Expr) else longest
    lengths = x if x.dtype in FLOATS else x.astype("int64")
    return x.ops.iota(count, lengths.dtype) < lengths[..., None]


@decomposition(pd_op.MeshgridOp, exact=True)
def meshgrid(inputs: list[Expr]) -> list[Expr]:
    sizes = [vector.ravel().size(0) for vector in inputs]
    return [
        vector.reshape([-1, *[1] * (len(inputs) - 1 - axis)]).expand(sizes)
        for axis, vector in enumerate(inputs)
    ]


@decomposition(pd_op.TrilOp, exact=True)
def tril(x: Expr, *, diagonal: int) -> Expr:
    return (_diagonals(x.ops, x.size(-2), x.size(-1)) <= diagonal).where(x, x.like(0))


@decomposition(pd_op.TriuOp, exact=True)
def triu(x: Expr, *, diagonal: int) -> Expr:
    return (_diagonals(x.ops, x.size(-2), x.size(-1)) >= diagonal).where(x, x.like(0))


@decomposition(pd_op.TrilIndicesOp, exact=True)
def tril_indices(*, rows: int, cols: int, offset: int, ops: Ops) -> Expr:
    return (_diagonals(ops, rows, cols) <= offset).nonzero().permute(1, 0)


@decomposition(pd_op.TriuIndicesOp, exact=True)
def triu_indices(*, row: int, col: int, offset: int, ops: Ops) -> Expr:
    return (_diagonals(ops, row, col) >= offset).nonzero().permute(1, 0)


def _on_diagonal(x: Expr, offset: int, elsewhere: float) -> Expr:
    x = padded(x, {x.rank - 1: (0, abs(offset))})
    chosen = _diagonals(x.ops, x.size(-1), x.size(-1)).equal(offset)
    spread = x[..., None] if offset >= 0 else x[..., None, :]
    return chosen.where(spread, x.ops.filled([], elsewhere, x.dtype))


@decomposition(pd_op.DiagOp, rounds_once=True)
def diag(x: Expr, *, offset: int, padding_value: float) -> Expr:
    if x.rank == 2:
        return x.diagonal(offset=offset)
    return _on_diagonal(x.ravel(), offset, padding_value)


@decomposition(pd_op.DiagEmbedOp, exact=True)
def diag_embed(input: Expr, *, offset: int, dim1: int, dim2: int) -> Expr:
    rank, batch = input.rank + 1, iter(range(input.rank))
    sources = {dim1 % rank: rank - 2, dim2 % rank: rank - 1}
    order = [sources[axis] if axis in sources else next(batch) for axis in range(rank)]
    return _on_diagonal(input, offset, 0).permute(*order)
