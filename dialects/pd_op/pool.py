"""Pooling. With `adaptive`, `kernel_size` is the size of the result."""

from typing import ClassVar

from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import BOOL, F32, I32S, I64S, INT_ARRAY, STR
from xpir.dialects.core.fields import attribute, ints_operand, operand, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import join_image, require_rank, same_shape, split_image
from xpir.dialects.core.traits import Random
from xpir.dialects.core.types import FLOATS, INDICES, NUMBERS, Ints, Shape, Tensor, is_static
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


class LpPool2dOp(PoolOp):
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window. It takes no magnitudes."""

    name = "pd_op.lp_pool2d"
    kernel_size = attribute(INT_ARRAY)
    pooling_type = attribute(STR, "lp", choices=("lp",))
    adaptive = attribute(BOOL, False, choices=(False,))
    norm_type = attribute(F32)

    def infer(self, x: Tensor) -> Tensor:
        require(self.norm_type, "'norm_type' must not be 0")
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


class FractionalMaxPoolOp(PdOp):
    """`random_u` places the windows, and is drawn if it is 0. Those of size 0 are disjoint."""

    spatial_rank: ClassVar[int] = 2
    traits = traits_def(Random())
    x = operand(FLOATS)
    output_size = attribute(I32S)
    kernel_size = attribute(I32S, (0, 0))
    random_u = attribute(F32, 0.0)
    return_mask = attribute(BOOL, True)
    out = result()
    mask = result()

    @property
    def is_random(self) -> bool:
        return not self.random_u

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        require_rank(x, self.spatial_rank + 2)
        require(0 <= self.random_u < 1, "'random_u' must lie between 0 and 1")
        require(
            len(self.output_size) == len(self.kernel_size) == self.spatial_rank
            and min(self.output_size) > 0 <= min(self.kernel_size),
            "it needs a positive size for each spatial axis",
        )
        axes = zip(x.shape[2:], self.output_size, self.kernel_size, strict=True)
        for size, count, window in axes:
            fits = not is_static(size) or max(count, window) <= size
            require(fits, "the windows must fit in the image")
        out = x.with_shape((*x.shape[:2], *self.output_size))
        return out, out.with_dtype("int32")


class FractionalMaxPool2dOp(FractionalMaxPoolOp):
    """The maxima of unevenly spaced windows, and where each occurs in the flattened image."""

    name = "pd_op.fractional_max_pool2d"


class FractionalMaxPool3dOp(FractionalMaxPoolOp):
    """The maxima of unevenly spaced windows, and where each occurs in the flattened volume."""

    name = "pd_op.fractional_max_pool3d"
    spatial_rank = 3
    kernel_size = attribute(I32S, (0, 0, 0))


class UnpoolingOp(PdOp):
    """An `output_size` of 0 is the size that the window covers. The channels always come first."""

    low_kernels = frozenset()
    x = operand(NUMBERS)
    indices = operand(INDICES)
    ksize = attribute(I32S)
    out = result()

    def unpooled(self, x: Tensor, indices: Tensor, stated: Ints, spread: Shape) -> Tensor:
        same_shape(x.shape, indices.shape)
        require(len(stated) == len(spread), "it needs a size for each spatial axis")
        sizes = (n if n > 0 or not is_static(n) else d for n, d in zip(stated, spread, strict=True))
        return x.with_shape((*x.shape[:2], *sizes))


class UnpoolOp(UnpoolingOp):
    """Zeros, with each element of `x` where its index points in the flattened image."""

    name = "pd_op.unpool"
    output_size = ints_operand()
    strides = attribute(I32S, (1, 1))
    paddings = attribute(I32S, (0, 0), name="padding")
    data_format = attribute(STR, "NCHW")

    def infer(self, x: Tensor, indices: Tensor, output_size: Ints) -> Tensor:
        window = Window.over(x.shape[2:], self.ksize, self.strides, self.paddings)
        return self.unpooled(x, indices, output_size, window.spread())


class Unpool3dOp(UnpoolingOp):
    """Zeros, with each element of `x` where its index points in the flattened volume."""

    name = "pd_op.unpool3d"
    strides = attribute(I32S, (1, 1, 1))
    paddings = attribute(I32S, (0, 0, 0))
    output_size = attribute(I32S, (0, 0, 0))
    data_format = attribute(STR, "NCDHW")

    def infer(self, x: Tensor, indices: Tensor) -> Tensor:
        window = Window.over(x.shape[2:], self.ksize, self.strides, self.paddings)
        return self.unpooled(x, indices, self.output_size, window.spread())
