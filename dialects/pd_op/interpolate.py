"""Image resizing."""

import math
from typing import ClassVar

from xpir.dialects.core.attributes import BOOL, F32, F64S, I32, STR
from xpir.dialects.core.fields import attribute, ints_operand, operand, optional, result
from xpir.dialects.core.op import PdOp, constant_value, require
from xpir.dialects.core.shapes import join_image, require_rank, split_image
from xpir.dialects.core.types import DYNAMIC, FLOATS, Ints, Shape, Tensor, is_static


def scaled_size(size: int, scale: float) -> int:
    """Paddle multiplies in the precision that it stores the scale in, which once was float32."""
    if not is_static(size, scale):
        return DYNAMIC
    require(math.isfinite(scale), "scales must be finite")
    return int(F32.coerce(size * scale) if F32.coerce(scale) == scale else size * scale)


def resized(
    image: Shape,
    out_size: Ints | None,
    size_tensor: Ints | None,
    scales: tuple[float, ...],
    stated: Ints,
) -> Shape:
    """The spatial sizes of the result, from the first of Paddle's four sources that is given."""
    if size_tensor or out_size:
        sizes = size_tensor or out_size or ()
    elif scales:
        require(len(scales) >= len(image), "'scale' must cover the spatial axes")
        sizes = tuple(map(scaled_size, image, scales))
    else:
        sizes = stated[-len(image) :]
    require(len(sizes) == len(image), "the result needs a size for each spatial axis")
    require(
        all(size > 0 for size in sizes if is_static(size)), "the result's sizes must be positive"
    )
    return sizes


def scales_of(
    scale_tensor: tuple[float, ...] | None, scale: tuple[float, ...], rank: int
) -> tuple[float, ...]:
    if scale_tensor is not None:
        return scale_tensor * rank if len(scale_tensor) == 1 else scale_tensor
    return scale if all(factor > 0 for factor in scale) else ()


class InterpolateOp(PdOp):
    spatial_rank: ClassVar[tuple[int, ...]] = (2,)
    x = operand()
    out_size = optional(ints_operand())
    size_tensor = optional(ints_operand())
    scale_tensor = optional(operand(FLOATS, promotes=False, narrows=False))
    data_format = attribute(STR, "NCHW", choices=("NCHW", "NHWC", "NCDHW", "NDHWC", "NCW", "NWC"))
    out_d = attribute(I32, -1)
    out_h = attribute(I32, -1)
    out_w = attribute(I32, -1)
    scale = attribute(F64S, ())
    interp_method = attribute(STR)
    align_corners = attribute(BOOL, False)
    align_mode = attribute(I32, 0, choices=(0, 1))
    output = result()

    def infer(
        self,
        x: Tensor,
        out_size: Ints | None,
        size_tensor: Ints | None,
        scale_tensor: Tensor | None,
    ) -> Tensor:
        require_rank(x, *(rank + 2 for rank in self.spatial_rank))
        batch, channels, image = split_image(x.shape, self.data_format)
        factors = self.scale_tensor and (constant_value(self.scale_tensor) or (DYNAMIC,))
        scales = scales_of(factors, self.scale, len(image))
        stated = (self.out_d, self.out_h, self.out_w)
        spatial = resized(image, out_size, size_tensor, scales, stated)
        return x.with_shape(join_image(batch, channels, spatial, self.data_format))


class NearestInterpOp(InterpolateOp):
    """Resizes an image or a volume by repeating or dropping pixels."""

    name = "pd_op.nearest_interp"
    legacy_names = ("nearest_interp_v2", "nearest_interp")
    spatial_rank = (2, 3)
    interp_method = attribute(STR, "nearest", choices=("nearest",))


class BilinearInterpOp(InterpolateOp):
    """Resizes an image by linear interpolation along each axis."""

    name = "pd_op.bilinear_interp"
    legacy_names = ("bilinear_interp_v2", "bilinear_interp")
    interp_method = attribute(STR, "bilinear", choices=("bilinear",))


class LinearInterpOp(InterpolateOp):
    """Resizes a line by linear interpolation."""

    name = "pd_op.linear_interp"
    legacy_names = ("linear_interp_v2", "linear_interp")
    spatial_rank = (1,)
    interp_method = attribute(STR, "linear", choices=("linear",))


class TrilinearInterpOp(InterpolateOp):
    """Resizes a volume by linear interpolation along each axis."""

    name = "pd_op.trilinear_interp"
    legacy_names = ("trilinear_interp_v2", "trilinear_interp")
    spatial_rank = (3,)
    interp_method = attribute(STR, "trilinear", choices=("trilinear",))


class BicubicInterpOp(InterpolateOp):
    """Resizes an image by cubic convolution along each axis."""

    name = "pd_op.bicubic_interp"
    legacy_names = ("bicubic_interp_v2", "bicubic_interp")
    interp_method = attribute(STR, "bicubic", choices=("bicubic",))
