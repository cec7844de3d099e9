"""Layers on variable-length sequences that only legacy files hold with their offsets."""

from collections.abc import Callable, Sequence
from typing import Any

from xpir.dialects.core.expression import Expr
from xpir.lowering.formulas.registry import formula, refuse_unless
from xpir.passes.decompose.common import plus
from xpir.passes.decompose.loops import State
from xpir.passes.decompose.ragged import Ragged, for_rows, lengths_of, offsets_of, with_spare_row
from xpir.passes.decompose.sequence import activated, recur

_LOWEST = -3e38
"""It hides padding as -inf would, but makes no NaN of an empty sequence."""


def _padded(x: Expr, offsets: Expr) -> Expr:
    """[sequences, longest, ...]."""
    return x.sequence_pad(offsets, x.ops.filled([1], 0, x.dtype))


def _inside(maps: Expr, heights: Expr, widths: Expr) -> Expr:
    """Where a batch of [maps, channels, height, width] is not padding."""
    return (maps.positions(2) < for_rows(heights, 4)) & (maps.positions(3) < for_rows(widths, 4))


def _as_maps(x: Expr, channels: int, rows: Expr, columns: Expr, filler: float = 0) -> Expr:
    """A padded batch, from maps that lie end to end. Two sets of offsets give their sizes."""
    heights, widths = lengths_of(rows), lengths_of(columns)
    height, width = (Ragged(each, 0).longest.maximum(1) for each in (rows, columns))
    ops, starts = x.ops, offsets_of(heights * widths * channels)[:-1]
    lines = ops.iota(channels)[:, None, None] * for_rows(heights, 4) + ops.iota(height)[:, None]
    places = for_rows(starts, 4) + lines * for_rows(widths, 4) + ops.iota(width)
    inside = _inside(places, heights, widths)
    maps = with_spare_row(x.ravel()).take(inside.where(places, ops.tensor(x.size(0))), 0)
    return inside.where(maps, filler) if filler else maps


def _end_to_end(maps: Expr, heights: Expr, widths: Expr) -> tuple[Expr, Expr]:
    """The reverse of `_as_maps`, as one column and its offsets."""
    inside = _inside(maps, heights, widths).astype("int32").expand(maps.sizes())
    column = maps.reshape([-1, 1]).gather_nd(inside.ravel().nonzero())
    return column, offsets_of(heights * widths * maps.size(1))


@formula("", "match_matrix_tensor: X X.lod0 Y Y.lod0 W -> Out Out.lod0 Tmp")
def match_matrix_tensor(
    x: Expr, x_offsets: Expr, y: Expr, y_offsets: Expr, w: Expr
) -> tuple[Expr, Expr, Expr]:
    """For each pair of sequences, a map `x @ w[:, channel] @ y.T` for each channel."""
    projected = (x @ w.merge_axes(1, 3)).unflatten(1, w.sizes()[1:])
    left, right = _padded(projected, x_offsets).moveaxis(2, 1), _padded(y, y_offsets)[:, None]
    maps = left.matmul(right, transpose_y=True)
    return *_end_to_end(maps, lengths_of(x_offsets), lengths_of(y_offsets)), projected


@formula(
    "",
    "var_conv_2d: X ROW.lod0 COLUMN.lod0 W -> Out Out.lod0",
    channels="InputChannel",
    height="KernelH",
    width="KernelW",
    down="StrideH",
    across="StrideW",
)
def var_conv_2d(
    x: Expr,
    rows: Expr,
    columns: Expr,
    w: Expr,
    *,
    channels: int = 1,
    height: int = 1,
    width: int = 1,
    down: int = 1,
    across: int = 1,
) -> tuple[Expr, Expr]:
    borders = [side for size in (height, width) for side in (size // 2, (size - 1) // 2)]
    maps = _as_maps(x, channels, rows, columns).conv2d(
        w.reshape([-1, channels, height, width]), strides=(down, across), paddings=borders
    )
    heights = (lengths_of(rows) + (down - 1)) // down
    return _end_to_end(maps, heights, (lengths_of(columns) + (across - 1)) // across)


@formula("", "sequence_topk_avg_pooling: X ROW.lod0 COLUMN.lod0 -> Out Out.lod0")
def sequence_topk_avg_pooling(
    x: Expr, rows: Expr, columns: Expr, *, channel_num: int, topks: Sequence[int]
) -> tuple[Expr, Expr]:
    """For each line of each map, the sums of its `k` largest numbers, each over its `k`."""
    refuse_unless(topks and min(topks) > 0, "its 'topks' must be positive")
    ops, most = x.ops, max(topks)
    maps = _as_maps(x, channel_num, rows, columns, _LOWEST)
    largest = maps.pad(_LOWEST, paddings=[0] * 7 + [most]).topk(most)
    largest = (ops.iota(most) < for_rows(lengths_of(columns), 4)).where(largest, 0)
    sums = largest.cumsum(3).gather(ops.literal([k - 1 for k in topks], "int64"), 3)
    means = (sums / ops.literal(topks, x.dtype)).moveaxis(1, 2).merge_axes(2, 4)
    return means.sequence_unpad(lengths_of(rows)), rows


@formula(
    "",
    """attention_lstm: X X.lod0 C0 H0 AttentionWeight AttentionBias AttentionScalar
    AttentionScalarBias LSTMWeight LSTMBias -> Hidden Cell Hidden,Cell.lod0""",
)
def attention_lstm(
    x: Expr,
    offsets: Expr,
    c0: Expr,
    h0: Expr | None,
    score_weight: Expr,
    score_bias: Expr | None,
    factor: Expr | None,
    shift: Expr | None,
    weight: Expr,
    bias: Expr,
    *,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Expr, ...]:
    """Each step is given a mean of its whole sequence, weighted by the rows and the cell."""
    rows, width = _padded(x, offsets), x.size(1)
    own_scores = plus(rows @ score_weight[:width], score_bias).moveaxis(1, 2)
    inside = own_scores.positions(2) < for_rows(lengths_of(offsets), 3)

    def cell(_: Expr, hidden: Expr, memory: Expr) -> State:
        scores = (own_scores + (memory @ score_weight[width:])[:, None]).relu()
        if factor is not None:
            scores = plus(scores * factor, shift).relu()
        mean = (inside.where(scores, _LOWEST).softmax() @ rows)[:, 0]
        gates = x.ops.concat([hidden, mean], 1) @ weight + bias
        *sums, candidate = gates.split_with_num(1, num=4)
        forget, write, output = (activated(each, gate_activation) for each in sums)
        memory = forget * memory + write * activated(candidate, candidate_activation)
        return [output * activated(memory, cell_activation), memory]

    return *recur(cell, x, offsets, False, h0 or c0.full_like(0), c0, kept=2), offsets


@formula("", "fused_embedding_seq_pool: W Ids Ids.lod0 -> Out")
def fused_embedding_seq_pool(
    table: Expr, ids: Expr, offsets: Expr, *, padding_idx: int = -1
) -> Expr:
    rows = ids.merge_axes(1, ids.rank).embedding(table, padding_idx=padding_idx)
    return rows.merge_axes(1, 3).sequence_pool(offsets, pooltype="SUM")


@formula(
    "",
    """fused_embedding_fc_lstm: Ids Ids.lod0 Embeddings WeightH Bias H0 C0
    -> Hidden Cell Hidden,Cell.lod0""",
)
def fused_embedding_fc_lstm(
    ids: Expr,
    offsets: Expr,
    table: Expr,
    weight: Expr,
    bias: Expr,
    *state: Expr | None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Expr, ...]:
    """The table holds each word's gates with their bias, so only the peepholes are read."""
    peepholes = (bias.positions(1) >= weight.size(1)).where(bias, 0)
    settings: dict[str, Any] = {"use_peepholes": use_peepholes, "is_reverse": is_reverse}
    settings |= {"gate_activation": gate_activation, "cell_activation": cell_activation}
    settings |= {"candidate_activation": candidate_activation}
    gates = ids.ravel().embedding(table)
    return *ids.ops.op("lstm", gates, offsets, weight, peepholes, *state, **settings), offsets


def windows(
    x: Expr,
    real_sizes: Expr | None,
    kernels: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    out_stride: Sequence[int],
) -> tuple[Expr, Callable[[], Expr]]:
    """The windows within each image's size before padding, as rows, and a way to count them."""
    ops = x.ops
    columns = x.unfold(kernel_sizes=kernels, strides=strides, paddings=paddings, dilations=(1, 1))
    rows = columns.permute(0, 2, 1).merge_axes(0, 2)
    if real_sizes is None:
        return rows, lambda: ops.filled([x.size(0)], columns.size(2), "int64")

    def is_inside(axis: int) -> Expr:
        """For each image, whether each window along the axis lies within its real size."""
        margin = paddings[axis] + paddings[axis + 2] - kernels[axis]
        size, shrink = ops.tensor(x.size(axis + 2)), out_stride[axis]
        real = (real_sizes[:, axis, None].astype("int64") + (shrink - 1)) // shrink
        starts = ops.iota((size + margin) // strides[axis] + 1) * strides[axis]
        # Paddle ignores the size of a single image.
        return starts <= (ops.tensor(x.size(0)) > 1).where(real, size) + margin

    kept = (is_inside(0)[:, :, None] & is_inside(1)[:, None]).astype("int64")
    return rows.gather_nd(kept.ravel().nonzero()), lambda: kept.sum([1, 2])


@formula("im2sequence", widens=False)
def im2sequence(
    x: Expr,
    real_sizes: Expr | None,
    *,
    kernels: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    out_stride: Sequence[int],
) -> Expr:
    return windows(x, real_sizes, kernels, strides, paddings, out_stride)[0]
