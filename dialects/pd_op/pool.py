"""Pooling."""

from xpir.dialects.attributes import BOOL, I64S, STR
from xpir.dialects.base import PdOp, require
from xpir.dialects.fields import attribute, ints_operand, operand, result
from xpir.dialects.pd_op.window import PADDING_ALGORITHMS, Window
from xpir.dialects.rules import join_image, require_rank, sizes, split_image
from xpir.dialects.types import FLOATS, Ints, Tensor


class Pool2dOp(PdOp):
    """The maximum or mean of each window. With `adaptive`, `kernel_size` is the result's size."""

    name = "pd_op.pool2d"
    x = operand(FLOATS)
    kernel_size = ints_operand()
    strides = attribute(I64S, (1, 1))
    paddings = attribute(I64S, (0, 0))
    ceil_mode = attribute(BOOL, False)
    exclusive = attribute(BOOL, True)
    data_format = attribute(STR, "NCHW", choices=("NCHW", "NHWC", "AnyLayout"))
    pooling_type = attribute(STR, choices=("max", "avg"))
    global_pooling = attribute(BOOL, False)
    adaptive = attribute(BOOL, False)
    padding_algorithm = attribute(STR, "EXPLICIT", choices=PADDING_ALGORITHMS)
    out = result()

    def infer(self, x: Tensor, kernel_size: Ints) -> Tensor:
        require_rank(x, 4)
        batch, channels, image = split_image(x.shape, self.data_format)
        if self.adaptive and not self.global_pooling:
            require(len(kernel_size) == len(image), "'kernel_size' must cover the spatial axes")
            spatial = sizes(kernel_size)
        elif self.global_pooling:
            spatial = (1,) * len(image)
        else:
            window = Window.over(
                image, kernel_size, self.strides, self.paddings, self.padding_algorithm
            )
            spatial = window.positions(self.ceil_mode)
        return x.with_shape(join_image(batch, channels, spatial, self.data_format))
