"""Ops that simulate integer arithmetic. A scale is what the largest level stands for."""

from xdsl.irdl import traits_def
from xdsl.traits import Pure

from xpir.dialects.core.attributes import BOOL, F32, I32, I32S, STR
from xpir.dialects.core.fields import attribute, operand, optional, result, vector_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axis_of, require_rank
from xpir.dialects.core.traits import Quantizer
from xpir.dialects.core.types import FLOATS, NUMBERS, Tensor, Type, compatible_shapes, is_static

TIES_TO_EVEN, TIES_AWAY = 0, 1
"""The values of `round_type`."""
FLOAT8_GRIDS = {448: "float8_e4m3fn", 57344: "float8_e5m2"}
"""Paddle takes these largest levels to mean a float8 grid."""


def largest_level(bit_length: int) -> int:
    return 2 ** (bit_length - 1) - 1


class FakeQuantizeOp(PdOp):
    """The levels, or the values that they stand for, are held in the type of `x`."""

    traits = traits_def(Pure(), Quantizer())
    low_kernels = frozenset({"float16"})
    x = operand(FLOATS)
    bit_length = attribute(I32, 8, choices=range(1, 17))
    round_type = attribute(I32, TIES_AWAY, choices=(TIES_TO_EVEN, TIES_AWAY))
    out = result()
    out_scale = result()


class FakeQuantizeAbsMaxOp(FakeQuantizeOp):
    """The levels of `x`, on the scale of its largest magnitude."""

    name = "pd_op.fake_quantize_abs_max"

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, x.with_shape([1])


class FakeQuantizeDequantizeAbsMaxOp(FakeQuantizeAbsMaxOp):
    """`x` rounded to levels, on the scale of its largest magnitude."""

    name = "pd_op.fake_quantize_dequantize_abs_max"


class ChannelWiseFakeQuantizeOp(FakeQuantizeOp):
    quant_axis = attribute(I32, 0)

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, _channel_scales(x, self.quant_axis)


def _channel_scales(x: Tensor, axis: int) -> Tensor:
    require(x.rank, "'x' must not be 0-d")
    return x.with_shape([x.shape[axis_of(axis, x.rank)]])


class FakeChannelWiseQuantizeAbsMaxOp(ChannelWiseFakeQuantizeOp):
    """The levels of `x`, each channel on the scale of its largest magnitude."""

    name = "pd_op.fake_channel_wise_quantize_abs_max"
    is_test = attribute(BOOL, False)


class FakeChannelWiseQuantizeDequantizeAbsMaxOp(ChannelWiseFakeQuantizeOp):
    """`x` rounded to levels, each channel on the scale of its largest magnitude."""

    name = "pd_op.fake_channel_wise_quantize_dequantize_abs_max"
    low_kernels = frozenset()


class FakeQuantizeRangeAbsMaxOp(FakeQuantizeOp):
    """The levels of `x` on the scale `in_scale`. It runs only with `is_test`."""

    name = "pd_op.fake_quantize_range_abs_max"
    in_scale = operand(FLOATS)
    iter = optional(operand())
    window_size = attribute(I32, 10000)
    is_test = attribute(BOOL, False)
    out_scale = result(updates="in_scale")
    out_scales = result()

    def infer(self, x: Tensor, in_scale: Tensor, iter: Tensor | None) -> tuple[Type, ...]:
        return x, in_scale, in_scale.with_shape([self.window_size])


def _require_averages(is_test: bool, in_accum: Tensor | None, in_state: Tensor | None) -> None:
    require(is_test or (in_accum and in_state), "in training it needs 'in_accum' and 'in_state'")


class FakeQuantizeMovingAverageAbsMaxOp(FakeQuantizeOp):
    """The levels of `x` on the scale `in_scale`, or in training on a moving average of its peak."""

    name = "pd_op.fake_quantize_moving_average_abs_max"
    in_scale = operand(FLOATS)
    in_accum = optional(operand(FLOATS))
    in_state = optional(operand(FLOATS))
    moving_rate = attribute(F32, 0.9)
    is_test = attribute(BOOL, False)
    out_scale = result(updates="in_scale")
    out_state = result(updates="in_state")
    out_accum = result(updates="in_accum")

    def infer(
        self, x: Tensor, in_scale: Tensor, in_accum: Tensor | None, in_state: Tensor | None
    ) -> tuple[Type, ...]:
        _require_averages(self.is_test, in_accum, in_state)
        return x, in_scale, in_state, in_accum


class FakeQuantizeDequantizeMovingAverageAbsMaxOp(FakeQuantizeMovingAverageAbsMaxOp):
    """`x` rounded to levels on the scale `in_scale`, or in training on a moving average."""

    name = "pd_op.fake_quantize_dequantize_moving_average_abs_max"


class MovingAverageAbsMaxScaleOp(PdOp):
    """`x` itself, and a moving average of its largest magnitude, which training updates."""

    name = "pd_op.moving_average_abs_max_scale"
    traits = traits_def(Pure(), Quantizer())
    low_kernels = frozenset({"float16"})
    x = operand(FLOATS)
    in_accum = optional(operand(FLOATS, promotes=False))
    in_state = optional(operand(FLOATS, promotes=False))
    moving_rate = attribute(F32, 0.9)
    is_test = attribute(BOOL, False)
    out = result()
    out_scale = result()
    out_state = result(updates="in_state")
    out_accum = result(updates="in_accum")

    def infer(
        self, x: Tensor, in_accum: Tensor | None, in_state: Tensor | None
    ) -> tuple[Type, ...]:
        _require_averages(self.is_test, in_accum, in_state)
        return x, (in_accum or x).with_shape([1]), in_state, in_accum


class FakeDequantizeMaxAbsOp(PdOp):
    """`x * scale / max_range`: the values that the levels in `x` stand for."""

    name = "pd_op.fake_dequantize_max_abs"
    traits = traits_def(Pure(), Quantizer())
    low_kernels = frozenset({"float16"})
    x = operand(NUMBERS)
    scale = operand(FLOATS)
    max_range = attribute(F32)
    out = result()

    def infer(self, x: Tensor, scale: Tensor) -> Tensor:
        return x.with_dtype(scale.dtype)


class FakeChannelWiseDequantizeMaxAbsOp(PdOp):
    """The values that the levels in `x` stand for, given a scale per channel and one for all."""

    name = "pd_op.fake_channel_wise_dequantize_max_abs"
    traits = traits_def(Pure(), Quantizer())
    low_kernels = frozenset({"float16"})
    x = operand(NUMBERS)
    scales = vector_operand(FLOATS)
    quant_bits = attribute(I32S, (8,))
    quant_axis = attribute(I32, 0)
    x_num_col_dims = attribute(I32, 1)
    out = result()

    def infer(self, x: Tensor, scales: list[Tensor]) -> Tensor:
        require(len(scales) in (1, 2), "it takes one or two scales")
        require(len(self.quant_bits) >= len(scales), "each scale needs an entry in 'quant_bits'")
        return x.with_dtype(scales[0].dtype)


class LinearQuantizationOp(PdOp):
    """A negative `quant_axis` means one scale for all. Like Paddle, it ignores `zero_point`."""

    traits = traits_def(Pure(), Quantizer())
    low_kernels = frozenset({"float16"})
    x = operand(NUMBERS)
    scale = operand(FLOATS)
    zero_point = optional(operand())
    in_accum = optional(operand(FLOATS))
    in_state = optional(operand(FLOATS))
    quant_axis = attribute(I32, 0)
    bit_length = attribute(I32, 8)
    qmin = attribute(I32, -128)
    qmax = attribute(I32, 127)
    round_type = attribute(I32, TIES_TO_EVEN, choices=(TIES_TO_EVEN, TIES_AWAY))
    is_test = attribute(BOOL, True)
    only_observer = attribute(BOOL, False)
    y = result()
    out_state = result(updates="in_state")
    out_accum = result(updates="in_accum")
    out_scale = result(updates="scale")


class QuantizeLinearOp(LinearQuantizationOp):
    """The levels of `x` on `scale`, which in training is measured instead."""

    name = "pd_op.quantize_linear"

    def infer(
        self, x: Tensor, scale: Tensor, _: Type, in_accum: Tensor | None, in_state: Tensor | None
    ) -> tuple[Type, ...]:
        if self.quant_axis < 0:
            _require_averages(self.is_test, in_accum, in_state)
        elif not self.is_test:
            scale = scale.with_shape(_channel_scales(x, self.quant_axis).shape)
        return x, in_state, in_accum, scale


class DequantizeLinearOp(LinearQuantizationOp):
    """`x * scale / qmax`: the values that the levels in `x` stand for."""

    name = "pd_op.dequantize_linear"

    def infer(
        self, x: Tensor, scale: Tensor, _: Type, in_accum: Tensor | None, in_state: Tensor | None
    ) -> tuple[Type, ...]:
        return x.with_dtype(scale.dtype), in_state, in_accum, scale


class WeightOnlyLinearOp(PdOp):
    """`x @ w + bias`, where `weight` holds the levels of `w`, packed for the GPU `arch`."""

    name = "pd_op.weight_only_linear"
    traits = traits_def(Pure(), Quantizer())
    x = operand(FLOATS)
    weight = operand({"int8"})
    bias = optional(operand(FLOATS, narrows=False))
    weight_scale = operand(FLOATS, narrows=False)
    weight_dtype = attribute(STR, choices=("int8", "int4"))
    arch = attribute(I32, 80, choices=(70, 75, 80, 86, 89, 90))
    group_size = attribute(I32, -1, choices=(-1, 64, 128))
    out = result()

    def infer(self, x: Tensor, weight: Tensor, bias: Tensor | None, weight_scale: Tensor) -> Tensor:
        require_rank(weight, 2, name="weight")
        columns, rows = weight.shape[0] * (2 if self.weight_dtype == "int4" else 1), weight.shape[1]
        require(
            compatible_shapes(x.shape[-1:], (rows,)),
            "'x' and 'weight' must have the same last size",
        )
        tiled = (
            not is_static(rows, columns)
            or rows % (16 if self.arch == 70 else 64) == columns % 16 == 0
        )
        require(tiled, "the matrix must fill whole tiles of 64 by 16")
        groups = () if self.group_size == -1 else (-(-rows // self.group_size),)
        scaled = compatible_shapes(weight_scale.shape, (*groups, columns))
        require(scaled, "'weight_scale' must hold a scale for each column and group")
        require(
            not bias or compatible_shapes(bias.shape, (columns,)), "'bias' must match the columns"
        )
        return x.with_shape((*x.shape[:-1], columns))
