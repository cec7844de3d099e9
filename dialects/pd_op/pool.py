"""Pooling. With `adaptive`, `kernel_size` is the size of the result."""

from typing import ClassVar

from xpir.dialects.core.attributes import BOOL, I32S, I64S, STR
from xpir.dialects.core.fields import attribute, ints_operand, operand, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import join_image, require_rank, split_image
from xpir.dialects.core.types import FLOATS, Ints, Tensor, is_static
from xpir.dialects.pd_op.window import PADDING_ALGORITHMS, VOLUME_FORMATS, Window


class PoolingOp(PdOp):
    spatial_rank: ClassVar[int] = 2
    x = operand(FLOATS)
    strides = attribute(I64S, (1, 1))
    paddings = attribute(I64S, (0, 0))
    ceil_mode = attribute(BOOL, False)
    global_pooling = attribute(BOOL, False)
    adaptive = attribute(BOOL, False)
    out = result()

    def pooled(
        self, x: Tensor, size: Ints, data_format: str = "NCHW", padding_algorithm: str = "EXPLICIT"
    ) -> Tensor:
        require_rank(x, self.spatial_rank + 2)
        batch, channels, image = split_image(x.shape, data_format)
        if self.global_pooling:
            # Paddle makes `kernel_size` the image's size, whichever meaning it has.
            spatial = image if self.adaptive else (1,) * len(image)
        elif self.adaptive:
            require(
                len(size) == len(image) and all(n > 0 for n in size if is_static(n)),
                "'kernel_size' must have a positive size for each spatial axis",
            )
            spatial = size
        else:
            window = Window.over(image, size, self.strides, self.paddings, padding_algorithm)
            spatial = window.positions(self.ceil_mode)
        return x.with_shape(join_image(batch, channels, spatial, data_format))


class PoolOp(PoolingOp):
    exclusive = attribute(BOOL, True)
    data_format = attribute(STR, "NCHW", choices=("NCHW", "NHWC", "AnyLayout"))
    pooling_type = attribute(STR, choices=("max", "avg"))
    padding_algorithm = attribute(STR, "EXPLICIT", choices=PADDING_ALGORITHMS)


class Pool2dOp(PoolOp):
    """The maximum or mean of each window. With `adaptive`, `kernel_size` is the result's size."""

    name = "pd_op.pool2d"
    kernel_size = ints_operand()

    def infer(self, x: Tensor, kernel_size: Ints) -> Tensor:
        return self.pooled(x, kernel_size, self.data_format, self.padding_algorithm)


class Pool3dOp(PoolOp):
    """The maximum or mean of each window of a volume."""

    name = "pd_op.pool3d"
    spatial_rank = 3
    kernel_size = attribute(I64S)
    strides = attribute(I64S, (1, 1, 1))
    paddings = attribute(I64S, (0, 0, 0))
    data_format = attribute(STR, "NCDHW", choices=VOLUME_FORMATS)

    def infer(self, x: Tensor) -> Tensor:
        return self.pooled(x, self.kernel_size, self.data_format, self.padding_algorithm)


class MaxPoolWithIndexOp(PoolingOp):
    kernel_size = attribute(I32S)
    strides = attribute(I32S, (1, 1))
    paddings = attribute(I32S, (0, 0))
    mask = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        out = self.pooled(x, self.kernel_size)
        return out, out.with_dtype("int32")


class MaxPool2dWithIndexOp(MaxPoolWithIndexOp):
    """The maximum of each window, and where it first occurs in the flattened image."""

    name = "pd_op.max_pool2d_with_index"


class MaxPool3dWithIndexOp(MaxPoolWithIndexOp):
    """The maximum of each window, and where it first occurs in the flattened volume."""

    name = "pd_op.max_pool3d_with_index"
    spatial_rank = 3
    strides = attribute(I32S, (1, 1, 1))
    paddings = attribute(I32S, (0, 0, 0))
