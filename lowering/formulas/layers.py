"""Layers for images, signals and recommendation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr
from xpir.lowering.formulas.batches import greedy_matches
from xpir.lowering.formulas.registry import float32_formula, formula, refuse_unless
from xpir.passes.decompose.common import channel_axis, padded, per_channel, shape_of
from xpir.passes.decompose.sampling import Pixels


@float32_formula("add_position_encoding", "add_position_encoding: X -> Out")
def add_position_encoding(x: Expr, *, alpha: float = 1.0, beta: float = 1.0) -> Expr:
    refuse_unless(x.rank == 3 and x.shape[2] > 0, "it needs [batch, steps, a static size]")
    half = x.shape[2] // 2
    periods = 10000.0 ** np.linspace(0, 1, half) if half > 1 else [10000.0]
    angles = x.positions(1, x.dtype) / x.ops.literal(periods, x.dtype)
    return x * alpha + x.ops.concat([angles.sin(), angles.cos()], 1) * beta


@float32_formula("", "add_position_encoding_grad: Out@GRAD -> X@GRAD")
def add_position_encoding_grad(g: Expr, *, alpha: float = 1.0) -> Expr:
    return g * alpha


@float32_formula("batch_fc", "batch_fc: Input W Bias -> Out")
def batch_fc(x: Expr, w: Expr, bias: Expr) -> Expr:
    return x @ w + bias[:, None]


@float32_formula("cvm", "cvm: X CVM -> Y")
def cvm(x: Expr, _: Expr, *, use_cvm: bool = True) -> Expr:
    """The first two columns count shows and clicks."""
    if not use_cvm:
        return x[:, 2:]
    shows = x[:, :1].log1p()
    return x.ops.concat([shows, x[:, 1:2].log1p() - shows, x[:, 2:]], 1)


def _columns(parts: list[Expr], start: int, length: int) -> list[Expr]:
    end = None if length < 0 or start + length == 0 else start + length
    return [part[:, start:end] for part in parts]


@formula("partial_concat", "partial_concat: X[] -> Out")
def partial_concat(parts: list[Expr], *, start_index: int = 0, length: int = -1) -> Expr:
    return parts[0].ops.concat(_columns(parts, start_index, length), 1)


@float32_formula("partial_sum", "partial_sum: X[] -> Out")
def partial_sum(parts: list[Expr], *, start_index: int = 0, length: int = -1) -> Expr:
    return parts[0].ops.add_n(_columns(parts, start_index, length))


@formula("embedding_with_scaled_gradient")
def embedding_with_scaled_gradient(ids: Expr, weight: Expr, *, padding_idx: int) -> Expr:
    """Each row's gradient is divided by how often the batch uses that row."""
    flat, rows = ids.ravel(), ids.embedding(weight, padding_idx=padding_idx)
    zeros = weight.ops.filled([weight.size(0)], 0, weight.dtype)
    uses = zeros.scatter_nd_add(flat[:, None], flat.full_like(1, dtype=weight.dtype))
    constant = rows.share_data()
    return constant + (rows - constant) / uses.take(ids, 0)[..., None]


@formula("lookup_table")
def lookup_table(weight: Expr, ids: Expr, *, padding_idx: int) -> Expr:
    return ids.squeeze([-1]).embedding(weight, padding_idx=padding_idx)


@formula("depthwise_conv2d_bias depthwise_conv3d_bias")
def depthwise_conv_bias(
    x: Expr,
    filter: Expr,
    bias: Expr | None,
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    groups: int,
    dilations: Sequence[int],
    data_format: str,
) -> Expr:
    window: dict[str, Any] = {"strides": strides, "paddings": paddings, "dilations": dilations}
    window |= {"padding_algorithm": padding_algorithm, "data_format": data_format}
    (y,) = x.ops.op(f"conv{x.rank - 2}d", x, filter, groups=groups, **window)
    return y + per_channel(bias, y, channel_axis(y, data_format)) if bias else y


@formula(
    "fused_batch_norm_act",
    "fused_batch_norm_act: X Scale Bias Mean Variance"
    " -> Y MeanOut VarianceOut SavedMean SavedVariance ReserveSpace",
    widens=False,
)
def batch_norm_relu(
    x: Expr, *weights: Expr, momentum: float = 0.9, epsilon: float = 1e-5, act_type: str = "relu"
) -> tuple[Expr, ...]:
    fields = {"momentum": momentum, "epsilon": epsilon, "act_type": act_type}
    return tuple(x.ops.op("fused_bn_add_activation", x, x.full_like(0), *weights, **fields))


@float32_formula("", "fsp: X Y -> Out")
def fsp(x: Expr, y: Expr) -> Expr:
    return x.merge_axes(2, 4).matmul(y.merge_axes(2, 4), transpose_y=True) / x.like(x.size(2, 3))


@float32_formula("", "spp: X -> Out")
def spp(x: Expr, *, pyramid_height: int, pooling_type: str) -> Expr:
    sizes = x.shape[2:]
    refuse_unless(-1 not in sizes, "its height and width must be static; use set-input-shapes")
    levels: list[Expr] = []
    for bins in (2**level for level in range(pyramid_height)):
        window = [-(-size // bins) for size in sizes]
        paddings = [(k * bins - size + 1) // 2 for k, size in zip(window, sizes, strict=True)]
        pooled = x.pool2d(window, strides=window, paddings=paddings, pooling_type=pooling_type)
        levels.append(pooled[:, :, :bins, :bins].merge_axes(1, 4))
    return x.ops.concat(levels, 1)


@float32_formula("", "similarity_focus: X -> Out")
def similarity_focus(x: Expr, *, axis: int, indexes: Sequence[int]) -> Expr:
    """Marks the highest elements of some slices along `axis`, no two in one row or column."""
    chosen = x.share_data().gather(x.ops.literal(indexes, "int64"), axis).moveaxis(axis, 1)
    scores = chosen.merge_axes(0, 2).maximum(float(DTYPES[x.dtype].finfo.min))
    marks = greedy_matches(scores, scores.full_like(True, dtype="bool")).astype(x.dtype)
    marks = marks.reshape_to(chosen.sizes()).max([1], keepdim=True)
    return marks.moveaxis(1, axis).expand(shape_of(x))


@float32_formula("correlation", "correlation: Input1 Input2 -> Output")
def correlation(
    x: Expr,
    y: Expr,
    *,
    pad_size: int,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
) -> Expr:
    """FlowNet's cost volume: for each displacement of `y`, the mean product of two patches."""
    radius, reach = (kernel_size - 1) // 2, max_displacement // stride2 * stride2
    x, y = (padded(each, dict.fromkeys((2, 3), (pad_size + radius, pad_size))) for each in (x, y))

    def window(shift: int) -> slice:
        return slice(max_displacement + shift, shift - max_displacement - radius or None)

    shifts, centre = range(-reach, reach + 1, stride2), x[:, :, window(0), window(0)]
    costs = [(centre * y[:, :, window(i), window(j)]).mean([1]) for i in shifts for j in shifts]
    side = 2 * radius + 1
    means = x.ops.stack(costs, axis=1).pool2d([side] * 2, strides=[stride1] * 2, pooling_type="avg")
    return means * (side / kernel_size) ** 2


@float32_formula("", "bilateral_slice: X Grid Guide -> Out")
def bilateral_slice(x: Expr, grid: Expr, guide: Expr, *, has_offset: bool = False) -> Expr:
    """HDRNet's layer: each pixel's affine map is read from a grid, at the depth of its guide."""
    depth, height, width = (x.like(size) for size in grid.sizes()[2:])
    rows, columns = ((guide.positions(a, x.dtype) + 0.5) / x.like(guide.size(a)) for a in (1, 2))
    row, column = (
        (shares * size - 0.5).relu().minimum(size - 1)
        for shares, size in ((rows, height), (columns, width))
    )
    cells, images, level = Pixels(grid), guide.positions(0), guide * depth - 0.5
    maps: list[Expr] = []
    for plane in (level.floor(), level.floor() + 1):
        nearness = (1 - ((plane - level) ** 2 + 1e-8).sqrt()).relu()
        at = [plane.relu().minimum(depth - 1).share_data(), row, column]
        maps.append(cells.linear(images, at) * nearness[..., None])
    pixels = x.moveaxis(1, -1)
    pixels = padded(pixels, {3: (0, 1)}, 1) if has_offset else pixels
    matrices = (maps[0] + maps[1]).unflatten(3, [grid.size(1) // pixels.size(3), pixels.size(3)])
    return (matrices * pixels[:, :, :, None]).sum([4]).moveaxis(3, 1)


@float32_formula("", "polygon_box_transform: Input -> Output")
def polygon_box_transform(offsets: Expr) -> Expr:
    """The channels hold x and y in turn, on a map of a quarter of the image's size."""
    is_x = (offsets.positions(1) % 2).equal(0)
    return offsets.like(is_x.where(offsets.positions(3), offsets.positions(2))) * 4 - offsets


@float32_formula("stft", "stft: X Window -> Out")
def stft(
    x: Expr, window: Expr, *, n_fft: int, hop_length: int, normalized: bool, onesided: bool
) -> Expr:
    frames = x.frame(frame_length=n_fft, hop_length=hop_length, axis=-1) * window[:, None]
    normalization = "ortho" if normalized else "backward"
    return frames.fft_r2c(axes=[1], normalization=normalization, is_forward=True, onesided=onesided)


@float32_formula("dequantize_abs_max")
def dequantize_abs_max(x: Expr, scale: Expr, *, max_range: float) -> Expr:
    return scale.ravel()[0] * scale.like(x) / max_range


@float32_formula("dequantize_log", "dequantize_log: X Dict -> Out")
def dequantize_log(x: Expr, table: Expr) -> Expr:
    codes = x.astype("int64")
    sizes = table.take(codes % 128, 0)
    return (codes < 0).where(-sizes, sizes)
