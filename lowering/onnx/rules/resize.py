"""Resizing and sampling. Where Resize could pick other pixels than Paddle, they are gathered."""

from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.attributes import F32
from xpir.dialects.core.expression import Expr, Operand, Size
from xpir.dialects.core.types import FLOATS, widened
from xpir.dialects.pd_op.interpolate import scaled_size, scales_of
from xpir.interp.kernels.interpolate import taps
from xpir.lowering.onnx.graph import Graph, IntList, items_of, rule
from xpir.lowering.onnx.rules.windows import channels_first_type, on_channels_first
from xpir.passes.decompose.common import owners

_LARGEST_SIZE = 1 << 14
"""The size at which a scale is tried out for an axis that is dynamic."""
_KEYS_A = -0.75


@rule(
    pd_op.NearestInterpOp,
    pd_op.LinearInterpOp,
    pd_op.BilinearInterpOp,
    pd_op.TrilinearInterpOp,
    pd_op.BicubicInterpOp,
)
def interpolate(
    g: Graph,
    x: Expr,
    out_size: IntList | None,
    size_tensor: IntList | None,
    scale_tensor: Expr | None,
    *,
    op: pd_op.InterpolateOp,
) -> Expr:
    def resize(image: Expr) -> Expr:
        old = image.sizes()[2:]
        scales = [] if size_tensor else _scales(g, scale_tensor, op, len(old))
        if stated := size_tensor or out_size:
            new: list[Size] = items_of(stated)
        elif scales:
            new = [_scaled(g, size, scale) for size, scale in zip(old, scales, strict=True)]
        else:
            new = [*(op.out_d, op.out_h, op.out_w)[-len(old) :]]
        if op.align_corners:  # the ratio then comes from the sizes
            scales = []
        if new == old:
            return image
        if _resize_is_the_same(g, image, old, new, scales, op) and not (scales and stated):
            return _resized(g, image, new, scales, op)
        return _gathered(g, image, old, new, scales, op)

    return on_channels_first(x, op.data_format, resize)


def _scales(g: Graph, given: Expr | None, op: Any, rank: int) -> list[Any]:
    if given is None:
        return list(scales_of(None, op.scale, rank)[:rank])
    if (array := g.constant_of(given)) is not None:
        return list(scales_of(tuple(array.ravel().tolist()), op.scale, rank)[:rank])
    return items_of(given.ravel().expand([rank]))


def _scaled(g: Graph, size: Size, scale: Operand) -> Size:
    if isinstance(size, int) and not isinstance(scale, Expr):
        return scaled_size(size, scale)
    if not isinstance(scale, Expr) and scale % 1 == 0:
        return size * int(scale)
    is_single = scale.dtype != "float64" if isinstance(scale, Expr) else F32.coerce(scale) == scale
    dtype = "float32" if is_single else "float64"
    return (g.tensor(size, dtype) * g.tensor(scale, dtype)).astype("int64")


def _resize_is_the_same(
    g: Graph, image: Expr, old: list[Size], new: list[Size], scales: list[Any], op: Any
) -> bool:
    if image.dtype not in FLOATS or not g.has("Resize", image.dtype):
        return False
    for size, count, scale in zip(old, new, scales or [0.0] * len(old), strict=True):
        if isinstance(scale, Expr):
            return False
        single = F32.coerce(scale)
        if single != scale and (isinstance(size, Expr) or scaled_size(size, single) != count):
            return False
        if op.interp_method == "bicubic" and (
            count == 1 or (isinstance(count, Expr) and scale < 2)
        ):
            return False  # Paddle takes a lone pixel from before the first
        if op.interp_method == "nearest" and not _picks_the_same(size, count, scale, op):
            return False
    return True


def _picks_the_same(size: Size, count: Size, scale: float, op: Any) -> bool:
    """Paddle multiplies by a ratio and ONNX divides, which can round to different pixels."""
    if isinstance(size, Expr) and scale:
        size, count = _LARGEST_SIZE, scaled_size(_LARGEST_SIZE, scale)
    if isinstance(size, Expr) or isinstance(count, Expr):
        return False
    positions = np.arange(count, dtype=np.float32)
    if op.align_corners:
        source = positions * np.float32(size - 1) / np.float32(max(count - 1, 1)) + 0.5
    else:
        source = positions / (np.float32(scale) or np.float32(count) / np.float32(size))
    ((picked, _),) = taps("nearest", size, count, scale, op.align_corners, op.align_mode)
    return np.array_equal(picked, np.minimum(source.astype(np.intp), size - 1))


def _resized(g: Graph, image: Expr, new: list[Size], scales: list[float], op: Any) -> Expr:
    method = op.interp_method
    if op.align_corners:
        coordinates = "align_corners"
    elif method == "nearest" or (op.align_mode == 1 and method != "bicubic"):
        coordinates = "asymmetric"
    else:  # these two differ in where they take a lone pixel
        coordinates = "pytorch_half_pixel" if method == "bilinear" else "half_pixel"
    settings: dict[str, Any] = {
        "mode": {"nearest": "nearest", "bicubic": "cubic"}.get(method, "linear"),
        "coordinate_transformation_mode": coordinates,
        "result": channels_first_type(op),
    }
    if method == "nearest":
        settings["nearest_mode"] = "round_prefer_ceil" if op.align_corners else "floor"
    if scales:
        return g.Resize(image, None, g.array(np.array([1, 1, *scales], np.float32)), **settings)
    return g.Resize(image, None, None, g.ints([image.size(0), image.size(1), *new]), **settings)


def _gathered(
    g: Graph, image: Expr, old: list[Size], new: list[Size], scales: list[Any], op: Any
) -> Expr:
    if op.interp_method != "nearest":
        image = image.astype(widened(image.dtype) if image.dtype in FLOATS else "float32")
    # Paddle copies an image that keeps its size, whatever the scale.
    keeps = g.ints(old).equal(g.ints(new)).all() if scales else None
    for axis in reversed(range(len(old))):
        ratio = _ratio(g, old[axis], new[axis], scales[axis] if scales else None, op)
        ratio = ratio if keeps is None else keeps.where(1, ratio)
        terms: list[Expr] = []
        for places, weight in _taps(g.iota(new[axis], "float32"), ratio, op):
            pixels = image.gather(places.astype("int64").clip(0, old[axis] - 1), axis + 2)
            if weight is not None:
                line = weight.astype(image.dtype).reshape([-1] + [1] * (len(old) - 1 - axis))
                pixels = pixels * line
            terms.append(pixels)
        image = sum(terms[1:], terms[0])
    return image


def _ratio(g: Graph, size: Size, count: Size, scale: "Operand | None", op: Any) -> Expr:
    """How far apart the result's pixels lie in the image."""
    if scale is not None:
        ratio = (1 / g.tensor(scale, "float64")).astype("float32")
    elif op.align_corners:
        ratio = g.tensor(size - 1, "float32") / g.tensor(count - 1, "float32")
    else:
        ratio = g.tensor(size, "float32") / g.tensor(count, "float32")
    method = op.interp_method
    if op.align_corners or method in ("bilinear", "bicubic"):
        return g.tensor(count).equal(1).where(0, ratio)
    return ratio


def _taps(positions: Expr, ratio: Expr, op: Any) -> list[tuple[Expr, Expr | None]]:
    """The pixels that each position is made from, and their weights."""
    if op.interp_method == "nearest":
        return [(positions * ratio + 0.5 if op.align_corners else positions * ratio, None)]
    is_cubic = op.interp_method == "bicubic"
    source = positions * ratio
    if not op.align_corners and (is_cubic or op.align_mode == 0):
        source = (positions + 0.5) * ratio - 0.5
    if not is_cubic:
        low = source.relu().floor()
        return [(low, 1 - (source.relu() - low)), (low + 1, source.relu() - low)]
    places = [source.floor() + step for step in (-1, 0, 1, 2)]
    return [(place, _keys_weight((source - place).abs())) for place in places]


def _keys_weight(distance: Expr) -> Expr:
    near = (distance * (_KEYS_A + 2) - (_KEYS_A + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * _KEYS_A
    return (distance <= 1).where(near, far)


@rule(pd_op.GridSampleOp)
def grid_sample(
    g: Graph, x: Expr, grid: Expr, *, mode: str, padding_mode: str, align_corners: bool
) -> Expr | None:
    """ONNX Runtime reflects after it rounds to the nearest pixel, and Paddle before."""
    if (
        x.rank != 4
        or not g.has("GridSample", x.dtype)
        or (mode, padding_mode) == ("nearest", "reflection")
    ):
        return None
    mode = "linear" if mode == "bilinear" and g.opset >= 20 else mode
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": int(align_corners)}
    return g.GridSample(x, grid.astype(x.dtype), **settings)


@rule(pd_op.RoiAlignOp)
def roi_align(g: Graph, x: Expr, boxes: Expr, boxes_num: Expr | None, *, op: Any) -> Expr | None:
    """ONNX Runtime has no kernel for the RoiAlign of opset 22."""
    if (op.aligned and g.opset < 16) or g.opset >= 22 or not g.has("RoiAlign", x.dtype):
        return None
    settings = {
        "output_height": op.pooled_height,
        "output_width": op.pooled_width,
        "sampling_ratio": max(op.sampling_ratio, 0),
        "spatial_scale": op.spatial_scale,
    }
    if g.opset >= 16:
        mode = "half_pixel" if op.aligned else "output_half_pixel"
        settings["coordinate_transformation_mode"] = mode
    return g.RoiAlign(
        x, boxes.astype(x.dtype), image_of_rows(g, boxes_num, boxes.size(0)), **settings
    )


def image_of_rows(g: Graph, counts: Expr | None, rows: Size) -> Expr:
    """The number of the image that each row belongs to, from how many rows each image has."""
    if counts is None:
        return g.filled([rows], 0, "int64")
    return owners(counts.ravel(), rows)
