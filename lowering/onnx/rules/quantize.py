"""Paddle's simulated quantization, as QuantizeLinear and DequantizeLinear on 8 bits."""

from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import Array
from xpir.dialects.pd_op.quantize import TIES_TO_EVEN, largest_level
from xpir.lowering.onnx.graph import Graph, rule
from xpir.lowering.onnx.quantized_layers import SIGNED, WEIGHT_ONLY, ZERO_POINT
from xpir.passes.core.base import Pattern, Rewriter
from xpir.passes.quantize.encodings import FLOAT8_TOP

_INT8 = np.iinfo(np.int8)
_FLOAT8, _FLOAT8_OPSET = TensorProto.FLOAT8E4M3FN, 21
_NEVER_NEGATIVE = ("Relu", "HardSigmoid", "Sigmoid", "Softmax")


def _step(g: Graph, scale: Expr, top: float, axis: int | None) -> list[Expr] | None:
    """ONNX's scale and zero point, if Paddle's scale is a constant that they can stand for."""
    if (array := g.constant_of(scale)) is None or not np.all(np.isfinite(array) & (array >= 0)):
        return None
    array = array.astype(np.float32).ravel()
    step = np.where(array <= 1e-30, 1e-6, array) / np.float32(top)  # a channel of zeros
    step = (step if axis is not None else step[0, ...]).astype(np.float32)
    return [g.array(step, "scale"), g.array(np.zeros(step.shape, np.int8), "zero_point")]


def _along(axis: int | None, x: Expr) -> dict[str, int]:
    return {} if axis is None else {"axis": axis_of(axis, x.rank)}


def _quantized(
    g: Graph, x: Expr, scale: Expr, top: int, axis: int | None, round_type: int
) -> Expr | None:
    """The levels as int8. A weight's are stored, rounded just as Paddle rounds them."""
    if top > _INT8.max or x.dtype == "float64" or not (step := _step(g, scale, top, axis)):
        return None
    if g.constant_of(x) is not None:
        fields = {"quant_axis": -1 if axis is None else axis_of(axis, x.rank), "qmax": top}
        levels = x.quantize_linear(scale, round_type=round_type, **fields).astype("int8")
        return _stored(g, x, g.constant_of(levels))
    x, bottom = x.astype("float32"), -top - 1 if round_type == TIES_TO_EVEN else -top
    if top < _INT8.max or (bottom > _INT8.min and not g.producer(x, *_NEVER_NEGATIVE)):
        if axis is not None:
            return None
        x = x.clip(step[0] * bottom, step[0] * top)
    return g.QuantizeLinear(x, *step, **_along(axis, x), result=x.type.with_dtype("int8"))


def _dequantized(g: Graph, levels: Expr | None, scale: Expr, top: float, axis: int | None) -> Any:
    if levels is None or scale.dtype == "float64" or not (step := _step(g, scale, top, axis)):
        return None
    if SIGNED not in g.source.attributes and (array := g.constant_of(levels)) is not None:
        # Kernels for signed weights may saturate on x86 processors without VNNI.
        name = getattr(levels.ir.owner, "parameter_name", "weight").removesuffix(".int8")
        levels = g.array((array.astype(np.int16) - _INT8.min).astype(np.uint8), f"{name}.uint8")
        step[1] = g.array(np.full(step[0].shape, -_INT8.min, np.uint8), "zero_point")
    result = levels.type.with_dtype("float32")
    return g.DequantizeLinear(levels, *step, **_along(axis, levels), result=result)


def _levels_in(g: Graph, x: Expr) -> Expr | None:
    """The int8 tensor whose levels Paddle holds in `x`, mostly as floats."""
    if x.dtype == "int8":
        return x
    if inner := g.producer(x, "Cast"):
        return _levels_in(g, inner[0])
    array = g.constant_of(x)
    if array is None or not np.array_equal(array, np.clip(np.rint(array), _INT8.min, _INT8.max)):
        return None
    return _stored(g, x, array)


def _stored(g: Graph, weight: Expr, levels: Array | None) -> Expr | None:
    name = getattr(weight.ir.owner, "parameter_name", "weight")
    return None if levels is None else g.array(levels.astype(np.int8), f"{name}.int8")


def _fake_quantized(g: Graph, x: Expr, scale: Expr, axis: int | None, op: Any) -> Expr | None:
    top = largest_level(op.bit_length)
    levels = _quantized(g, x, scale, top, axis, op.round_type)
    return _dequantized(g, levels, scale, top, axis) if isinstance(op, _ROUND_TRIPS) else levels


_ROUND_TRIPS = (
    pd_op.FakeQuantizeDequantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxOp,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp,
)


@rule(
    pd_op.FakeQuantizeAbsMaxOp,
    pd_op.FakeQuantizeDequantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeAbsMaxOp,
    pd_op.FakeChannelWiseQuantizeDequantizeAbsMaxOp,
)
def fake_quantize_abs_max(g: Graph, x: Expr, *, op: Any) -> tuple[Expr | None, Expr]:
    axis = (
        axis_of(op.quant_axis, x.rank) if isinstance(op, pd_op.ChannelWiseFakeQuantizeOp) else None
    )
    others = [each for each in range(x.rank) if each != axis]
    scale = (x.abs().max(others) if others else x.abs()).reshape([-1])
    return _fake_quantized(g, x, scale, axis, op), scale


@rule(
    pd_op.FakeQuantizeRangeAbsMaxOp,
    pd_op.FakeQuantizeMovingAverageAbsMaxOp,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp,
)
def fake_quantize_calibrated(g: Graph, x: Expr, scale: Expr, *state: Expr | None, op: Any) -> Any:
    if not op.is_test:
        return None
    kept = () if isinstance(op, pd_op.FakeQuantizeRangeAbsMaxOp) else state[::-1]
    return _fake_quantized(g, x, scale, None, op), scale, *kept


@rule(pd_op.QuantizeLinearOp, pd_op.DequantizeLinearOp)
def linear_quantization(
    g: Graph, x: Expr, scale: Expr, _: Any, accum: Any, state: Any, *, op: Any
) -> tuple[Expr | None, ...] | None:
    axis = op.quant_axis if op.quant_axis >= 0 else None
    if op.only_observer or not op.is_test:
        return None
    if WEIGHT_ONLY in op.attributes:
        return None
    if ZERO_POINT in op.attributes:
        y = _with_zero_point(g, x, scale, op)
    elif op.qmax == FLOAT8_TOP:
        y = _in_float8(g, x, scale, axis, op)
    elif isinstance(op, pd_op.QuantizeLinearOp):
        y = _quantized(g, x, scale, op.qmax, axis, op.round_type)
    elif (
        x.dtype == "int32" and scale.dtype == "float32" and (step := _step(g, scale, op.qmax, axis))
    ):
        y = g.DequantizeLinear(x, step[0], **_along(axis, x))
    else:
        y = _dequantized(g, _levels_in(g, x), scale, op.qmax, axis)
    return y, state, accum, scale


def _with_zero_point(g: Graph, x: Expr, scale: Expr, op: Any) -> Expr:
    """For the ops that `mark_quantizers` has marked. x86 kernels take unsigned levels."""
    step = _step(g, scale, op.qmax, None)
    assert step is not None
    zero = g.array(np.array(op.attributes[ZERO_POINT].data - _INT8.min, np.uint8), "zero_point")
    if isinstance(op, pd_op.QuantizeLinearOp):
        return g.QuantizeLinear(x, step[0], zero, result=x.type.with_dtype("uint8"))
    (levels,) = g.producer(x, "Cast") or [x]
    return g.DequantizeLinear(levels, step[0], zero, result=x.type.with_dtype("float32"))


def _in_float8(g: Graph, x: Expr, scale: Expr, axis: int | None, op: Any) -> Expr | None:
    """xpir has no float8 type, so the nodes' results say int8; the file does not state them.

    There is no zero point, since ONNX Runtime takes one for an integer's and drops the Relu before.
    """
    is_plain = x.dtype == scale.dtype == "float32" and op.round_type == TIES_TO_EVEN
    if g.opset < _FLOAT8_OPSET or not is_plain or not (step := _step(g, scale, op.qmax, axis)):
        return None
    narrow, along = x.type.with_dtype("int8"), _along(axis, x)
    if isinstance(op, pd_op.QuantizeLinearOp):
        return g.QuantizeLinear(x, step[0], output_dtype=_FLOAT8, **along, result=narrow)
    if (array := g.constant_of(x)) is not None:
        if not np.array_equal(array, array.astype(ml_dtypes.float8_e4m3fn).astype(np.float32)):
            return None
        levels = g.Cast(g.array(array.astype(np.float16), "levels"), to=_FLOAT8, result=narrow)
    else:
        (levels,) = g.producer(x, "Cast") or [x]
        if getattr(levels.ir.owner, "settings", {}).get("output_dtype") != _FLOAT8:
            return None
    return g.DequantizeLinear(levels, step[0], **along, result=x.type)


@rule(pd_op.FakeDequantizeMaxAbsOp)
def fake_dequantize(g: Graph, x: Expr, scale: Expr, *, max_range: float) -> Expr | None:
    return _dequantized(g, _levels_in(g, x), scale, max_range, None)


@rule(pd_op.FakeChannelWiseDequantizeMaxAbsOp)
def fake_channel_wise_dequantize(g: Graph, x: Expr, scales: list[Expr], *, op: Any) -> Expr | None:
    if len(scales) > 1:
        return None
    top = largest_level(op.quant_bits[0])
    return _dequantized(g, _levels_in(g, x), scales[0], top, op.quant_axis)


class DequantizeBeforeLayer(
    Pattern[pd_op.FakeDequantizeMaxAbsOp | pd_op.FakeChannelWiseDequantizeMaxAbsOp]
):
    """Paddle 1 multiplied the levels and scaled the result. ONNX scales both operands first."""

    def rewrite(self, op: Any, emit: Rewriter) -> Any:
        g, layer = Ops(emit), op.x.owner
        if not isinstance(layer, pd_op.ConvOp | pd_op.MatmulOp) or not op.x.has_one_use():
            return None
        x, weight = map(g.wrap, layer.operands)
        reshapes: list[Any] = []
        while isinstance(x.ir.owner, pd_op.ReshapingOp):
            reshapes.append(x.ir.owner)
            x = g.wrap(x.ir.owner.x)
        quantizer = x.ir.owner
        if not isinstance(quantizer, pd_op.FakeQuantizeOp):
            return None
        top = largest_level(quantizer.bit_length)
        if isinstance(op, pd_op.FakeDequantizeMaxAbsOp):
            scale, one = g.wrap(op.scale), g.full(shape=[1], value=1, dtype=weight.dtype)
            weight = weight.fake_dequantize_max_abs(one, max_range=op.max_range / top)
        else:
            axis, channels = _channel_axes(layer, weight, g.wrap(op.x))
            if len(scales := g.wrap(op.scales)) != 2 or op.x_num_col_dims != channels:
                return None
            scale, top = scales[1], largest_level(op.quant_bits[1])
            fields = {"quant_bits": op.quant_bits[:1], "quant_axis": axis}
            weight = weight.fake_channel_wise_dequantize_max_abs(scales[:1], **fields)
        x = x.fake_dequantize_max_abs(scale, max_range=top)
        for each in reversed(reshapes):
            x = g.op(type(each), x, *each.operands[1:], **each.attribute_values())[0]
        return g.op(type(layer), x, weight, **layer.attribute_values())[0].ir


def _channel_axes(layer: Any, weight: Expr, out: Expr) -> tuple[int, int]:
    """Where the layer's output channels lie in its weight and in its result."""
    if isinstance(layer, pd_op.ConvOp):
        return 0, out.rank - 1 if layer.data_format.endswith("C") else 1
    return weight.rank - 1 - layer.transpose_y, out.rank - 1
