"""Normalisation. Statistics are float32 even where `x` is in a low type."""

import math

from xdsl.ir import SSAValue

from xpir.dialects.core.attributes import BOOL, F32, F64, I32, STR
from xpir.dialects.core.fields import Operand, attribute, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axis_of, require_rank, same_dtype, same_shape, split_image
from xpir.dialects.core.types import DYNAMIC, FLOATS, Tensor, is_static, widened

NORM_FORMATS = ("NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "NLC", "NC", "AnyLayout")


def norm_parameter() -> Operand[SSAValue]:
    """An operand that stays float32 while its norm runs in a low type."""
    return operand(FLOATS, promotes=False, narrows=False)


def require_parameters(x: Tensor, count: int, *parameters: Tensor | None) -> None:
    for parameter in filter(None, parameters):
        rule = "each parameter must have an element for each normalised feature"
        same_shape((math.prod(parameter.shape),), (count,), rule=rule)
        require(
            parameter.dtype in (x.dtype, widened(x.dtype)),
            "parameters must have the type of 'x', or be float32 where that is low",
        )


class BatchNormOp(PdOp):
    """Normalises each channel by its running statistics, or in training by the batch's."""

    name = "pd_op.batch_norm"
    x = operand(FLOATS)
    mean = norm_parameter()
    variance = norm_parameter()
    scale = optional(norm_parameter())
    bias = optional(norm_parameter())
    is_test = attribute(BOOL, False)
    momentum = attribute(F32, 0.9)
    epsilon = attribute(F32, 1e-5)
    data_format = attribute(STR, "NCHW", choices=NORM_FORMATS)
    use_global_stats = attribute(BOOL, False)
    trainable_statistics = attribute(BOOL, False)
    out = result()
    mean_out = result(updates="mean")
    variance_out = result(updates="variance")
    saved_mean = result()
    saved_variance = result()
    reserve_space = result()

    @property
    def uses_batch_statistics(self) -> bool:
        return not (self.use_global_stats or (self.is_test and not self.trainable_statistics))

    def infer(
        self, x: Tensor, mean: Tensor, variance: Tensor, *affine: Tensor | None
    ) -> tuple[Tensor, ...]:
        require(2 <= x.rank <= 5, "'x' must have rank 2 to 5")
        channels = split_image(x.shape, self.data_format)[1]
        require_parameters(x, channels, mean, variance, *affine)
        saved = Tensor((math.prod(mean.shape),), widened(x.dtype))
        return x, mean, variance, saved, saved, Tensor((DYNAMIC,), "uint8")

    def overwrites(self) -> list[tuple[SSAValue, SSAValue]]:
        return super().overwrites() if self.uses_batch_statistics else []


class SyncBatchNormOp(BatchNormOp):
    """Batch norm whose statistics are those of the whole batch, over all devices."""

    name = "pd_op.sync_batch_norm"


class LayerNormOp(PdOp):
    """Normalises over the axes from `begin_norm_axis` on."""

    name = "pd_op.layer_norm"
    x = operand(FLOATS)
    scale = optional(norm_parameter())
    bias = optional(norm_parameter())
    epsilon = attribute(F32, 1e-5)
    begin_norm_axis = attribute(I32, 1)
    out = result()
    mean = result()
    variance = result()

    def infer(self, x: Tensor, *affine: Tensor | None) -> tuple[Tensor, ...]:
        axis = axis_of(self.begin_norm_axis, x.rank)
        require_parameters(x, math.prod(x.shape[axis:]), *affine)
        statistic = Tensor(x.shape[:axis], widened(x.dtype))
        return x, statistic, statistic


class GroupNormOp(PdOp):
    """Normalises each sample's groups of channels."""

    name = "pd_op.group_norm"
    x = operand(FLOATS)
    scale = optional(operand(FLOATS))
    bias = optional(operand(FLOATS))
    epsilon = attribute(F64, 1e-5)
    groups = attribute(I32)
    data_format = attribute(STR, "NCHW", choices=NORM_FORMATS)
    y = result()
    mean = result()
    variance = result()

    def infer(self, x: Tensor, *affine: Tensor | None) -> tuple[Tensor, ...]:
        require(x.rank >= 2, "'x' must have rank 2 or more")
        batch, channels, _ = split_image(x.shape, self.data_format)
        require(
            self.groups > 0 and (not is_static(channels) or channels % self.groups == 0),
            "'groups' must divide the channels",
        )
        require_parameters(x, channels, *affine)
        statistic = Tensor((batch, self.groups), widened(x.dtype))
        return x, statistic, statistic


class InstanceNormOp(PdOp):
    """Normalises each channel of each sample. `saved_variance` is the inverse deviation."""

    name = "pd_op.instance_norm"
    x = operand(FLOATS)
    scale = optional(operand(FLOATS))
    bias = optional(operand(FLOATS))
    epsilon = attribute(F32, 1e-5)
    y = result()
    saved_mean = result()
    saved_variance = result()

    def infer(self, x: Tensor, *affine: Tensor | None) -> tuple[Tensor, ...]:
        require(2 <= x.rank <= 5, "'x' must have rank 2 to 5")
        require_parameters(x, x.shape[1], *affine)
        statistic = Tensor((x.shape[0] * x.shape[1],), widened(x.dtype))
        return x, statistic, statistic


class AffineChannelOp(PdOp):
    """Scales and shifts each channel: a batch norm that was frozen."""

    name = "pd_op.affine_channel"
    low_kernels = frozenset()
    x = operand(FLOATS)
    scale = operand(FLOATS)
    bias = operand(FLOATS)
    data_layout = attribute(STR, "AnyLayout", choices=("NCHW", "NHWC", "AnyLayout"))
    out = result()

    def infer(self, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        require(x.rank >= 2, "'x' must have rank 2 or more")
        require_parameters(x, split_image(x.shape, self.channel_format)[1], scale, bias)
        return x.with_dtype(same_dtype(x, scale, bias))

    @property
    def channel_format(self) -> str:
        """Unlike Paddle's other ops, this one takes "AnyLayout" for channels-last."""
        return "NCHW" if self.data_layout == "NCHW" else "NHWC"


class LrnOp(PdOp):
    """`x / mid_out ** beta`, where `mid_out` is `k + alpha * sum(x ** 2)` over `n` channels."""

    name = "pd_op.lrn"
    low_kernels = frozenset()
    x = operand(FLOATS)
    n = attribute(I32, 5)
    k = attribute(F32, 2.0)
    alpha = attribute(F32, 1e-4)
    beta = attribute(F32, 0.75)
    data_format = attribute(STR, "AnyLayout", choices=("NCHW", "NHWC", "AnyLayout"))
    out = result()
    mid_out = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        require_rank(x, 4)
        require(self.n > 0 and self.n % 2, "'n' must be positive and odd")
        return x, x
