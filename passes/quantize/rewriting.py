"""Writes quantized layers with Paddle's `quantize_linear` and `dequantize_linear`.

Paddle ignores their zero point, so an input that has one is shifted before them and back after.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Array, Tensor, tensor_of
from xpir.passes.core.base import Parameters
from xpir.passes.core.constants import Constants
from xpir.passes.quantize.encodings import Encoding, InputRange, QuantizedLayer
from xpir.passes.quantize.layers import Layer
from xpir.passes.simplify.dce import remove_dead_ops

_HOMOGENEOUS = (pd_op.ReluOp, pd_op.LeakyReluOp, pd_op.PreluOp)
"""For these, `f(g * x)` is `g * f(x)` if `g` is positive."""


RELU6_TOP = 6.0


def relu6_before(layer: Layer) -> pd_op.Relu6Op | None:
    """It can become a ReLU, which gains pass through, if the quantizer clips at least as much."""
    x = layer.op.operands[0]
    return x.owner if isinstance(x.owner, pd_op.Relu6Op) and x.has_one_use() else None


def gain_sources(layers: Sequence[Layer]) -> dict[Layer, Layer]:
    """For each layer whose input can be scaled for free, the earlier layer that would do it."""
    by_result, found = {layer.result: layer for layer in layers}, dict[Layer, Layer]()
    for layer in layers:
        value = relu6.x if (relu6 := relu6_before(layer)) else layer.op.operands[0]
        while value.has_one_use() and _passes_gains(op := value.owner, layer):
            assert isinstance(op, Operation)
            value = op.operands[0]
        source = by_result.get(value)
        if source and value.has_one_use() and source.trailing_axes == layer.trailing_axes:
            found[layer] = source
    return found


def _passes_gains(op: object, layer: Layer) -> bool:
    if isinstance(op, pd_op.Pool2dOp):
        return layer.trailing_axes == (0 if channels_last(op.data_format) else 2)
    return isinstance(op, _HOMOGENEOUS)


def quantize_layers(
    module: ModuleOp,
    parameters: Parameters,
    layers: Sequence[Layer],
    chosen: Mapping[Layer, QuantizedLayer],
    encoding: Encoding,
) -> None:
    """`layers` are all of the module's, since one in float32 may take on the next one's gains."""
    writer, sources = _Writer(module, parameters, encoding), gain_sources(layers)
    output_gains: dict[Layer, Array] = {}
    for layer, quantized in chosen.items():
        if (input := quantized.input) is None:
            continue
        if input.gains is not None and layer in sources and writer.unclip(layer, input):
            output_gains[sources[layer]] = input.gains
        elif input.gains is not None:
            writer.scale_input(layer, input.gains)
        writer.quantize_input(layer, input)
    for layer in layers:
        gains = output_gains.get(layer, np.ones_like(layer.bias))
        if quantized := chosen.get(layer):
            writer.quantize_weight(layer, quantized.levels, quantized.steps * gains)
            writer.set_bias(layer, quantized.bias * gains)
        elif layer in output_gains:
            writer.set_weight(layer, layer.weight * layer.per_output(gains))
            writer.set_bias(layer, layer.bias * gains)
    remove_dead_ops(module)


class _Writer:
    def __init__(self, module: ModuleOp, parameters: Parameters, encoding: Encoding) -> None:
        self._constants, self._encoding = Constants(module, parameters), encoding
        self._at_start = Emitter.at_start(module.body.block)
        self._names: dict[Layer, str] = {}

    def unclip(self, layer: Layer, input: InputRange) -> bool:
        """Whether no ReLU6 is left in the way of the input's gains."""
        if not (relu6 := relu6_before(layer)):
            return True
        if input.gains is None or input.largest(self._encoding) > RELU6_TOP * input.gains.min():
            return False
        layer.op.operands[0] = Emitter.before(relu6)(pd_op.ReluOp, relu6.x)
        return True

    def scale_input(self, layer: Layer, gains: Array) -> None:
        factors = self._parameter(layer, "gains", layer.per_channel(gains))
        op, position = _cheapest_to_scale(layer)
        op.operands[position] = Emitter.before(op)(pd_op.MultiplyOp, op.operands[position], factors)

    def quantize_input(self, layer: Layer, input: InputRange) -> None:
        emit, x = Emitter.before(layer.op), layer.op.operands[0]
        scale, zero = self._scale(layer, "input", np.array([input.step], np.float32))
        if shift := input.zero_point * input.step:
            x = emit(pd_op.ScaleOp, x, 1.0, bias=shift)
        x = self._convert(emit, pd_op.QuantizeLinearOp, x, scale, zero, -1)
        x = self._convert(emit, pd_op.DequantizeLinearOp, x, scale, zero, -1)
        layer.op.operands[0] = emit(pd_op.ScaleOp, x, 1.0, bias=-shift) if shift else x

    def quantize_weight(self, layer: Layer, levels: Array, steps: Array) -> None:
        emit, axis = Emitter.before(layer.op), layer.weight_axis
        if isinstance(layer.op, pd_op.MatmulOp) and layer.op.transpose_y:
            # Engines look for a weight that is dequantized straight into its layer.
            levels, axis, layer.op.transpose_y = np.ascontiguousarray(levels.T), 1, False
        if self._encoding.is_integer:
            stored = self._parameter(layer, "levels", levels.astype(np.int8))
        else:  # the narrowest of xpir's types that holds every float8
            stored = self._parameter(layer, "levels", levels.astype(np.float16))
            stored = emit.cast(stored, "float32")
        scale, zero = self._scale(layer, "levels", steps)
        layer.op.operands[1] = self._convert(
            emit, pd_op.DequantizeLinearOp, stored, scale, zero, axis
        )

    def set_weight(self, layer: Layer, weight: Array) -> None:
        layer.op.operands[1] = self._parameter(layer, "equalized", weight)

    def set_bias(self, layer: Layer, bias: Array) -> None:
        if np.array_equal(bias, layer.bias):
            return
        shaped = layer.per_channel(bias)[None] if layer.trailing_axes else bias
        value, out = self._parameter(layer, "bias", shaped), layer.op.out
        if layer.bias_add:
            layer.bias_add.operands = (out, value)
        else:
            total = Emitter.after(layer.op)(pd_op.AddOp, out, value)
            out.replace_uses_with_if(total, lambda use: use.operation is not total.owner)

    def _scale(self, layer: Layer, role: str, steps: Array) -> tuple[SSAValue, SSAValue]:
        """Paddle's scale is what the largest level stands for."""
        scale = self._parameter(layer, f"{role}.scale", steps * self._encoding.top)
        return scale, self._parameter(layer, f"{role}.zero_point", np.zeros_like(steps))

    def _convert(
        self,
        emit: Emitter,
        op_class: type[pd_op.LinearQuantizationOp],
        x: SSAValue,
        scale: SSAValue,
        zero: SSAValue,
        axis: int,
    ) -> SSAValue:
        types = [tensor_of(x).with_dtype("float32"), None, None, None]
        bounds = {"qmin": self._encoding.bottom, "qmax": self._encoding.top}
        return emit(op_class, x, scale, zero, quant_axis=axis, result_types=types, **bounds)

    def _parameter(self, layer: Layer, role: str, array: Array) -> SSAValue:
        weight = getattr(layer.op.operands[1].owner, "parameter_name", "weight")
        name = self._constants.add(f"{self._names.setdefault(layer, weight)}.{role}", array)
        type = Tensor(array.shape, array.dtype.name)
        value = self._at_start(builtin.ParameterOp, parameter_name=name, result_types=[type])
        suggest_name(value, name)
        return value


def _cheapest_to_scale(layer: Layer) -> tuple[Operation, int]:
    """An op and one of its operands. After squeeze-and-excitation, the gate is a pixel only."""
    x = layer.op.operands[0]
    if isinstance(product := x.owner, pd_op.MultiplyOp) and x.has_one_use() and layer.trailing_axes:
        gate = (layer.input_channels, *[1] * layer.trailing_axes)
        for position, factor in enumerate(product.operands):
            if tensor_of(factor).shape[-len(gate) :] == gate:
                return product, position
    return layer.op, 0
