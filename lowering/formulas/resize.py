"""Resizing with a filter that widens as the image shrinks, as a matrix product for each axis."""

from collections.abc import Sequence

from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.pd_op.interpolate import scaled_size
from xpir.lowering.formulas.registry import formula, refuse_unless


def _triangle(distance: Expr) -> Expr:
    return (1 - distance).relu()


def _cubic(distance: Expr) -> Expr:
    """Keys's kernel, with a = -0.5."""
    near = (distance * 1.5 - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return (distance < 1).where(near, (distance < 2).where(far, 0))


_FILTERS = {"bilinear": _triangle, "bicubic": _cubic}


def _scaled(size: Size, factor: Expr | float, x: Expr) -> Size:
    if isinstance(size, int) and not isinstance(factor, Expr):
        return scaled_size(size, factor)
    return (x.ops.tensor(size, "float32") * factor).astype("int64")


@formula("interp_antialias")
def interp_antialias(
    x: Expr,
    out_size: Expr | None,
    size_tensor: list[Expr] | None,
    scale_tensor: Expr | None,
    *,
    data_format: str,
    out_h: int,
    out_w: int,
    scale: Sequence[float],
    interp_method: str,
    align_corners: bool,
) -> Expr:
    refuse_unless(x.rank == 4 and interp_method in _FILTERS, "it resizes only images")
    for index, axis in enumerate((1, 2) if channels_last(data_format) else (2, 3)):
        old, factor = x.size(axis), None
        new: Size = (out_h, out_w)[index]
        if size_tensor:
            new = size_tensor[index].reshape_to([]).astype("int64")
        elif out_size:
            new = out_size[index].astype("int64")
        elif scale_tensor or (scale and min(scale) > 0):
            factor = scale_tensor.ravel()[-index] if scale_tensor else scale[index]
            new = _scaled(old, factor, x)
        if align_corners:
            stride = (x.like(new) > 1).where(x.like(old - 1) / x.like(new - 1).maximum(1), 0)
        else:
            stride = x.like(old) / x.like(new) if factor is None else 1 / x.like(factor)
        centres = (x.ops.iota(new, x.dtype) + 0.5) * stride
        distances = (x.ops.iota(old, x.dtype)[:, None] + 0.5 - centres).abs()
        weights = _FILTERS[interp_method](distances / stride.maximum(1))
        totals = weights.sum([0])
        x = (x.moveaxis(axis, 3) @ (weights / totals.equal(0).where(1, totals))).moveaxis(3, axis)
    return x
