"""Writes quantized layers with Paddle's `quantize_linear` and `dequantize_linear`."""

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
from xpir.passes.quantize.encodings import Encoding, QuantizedLayer, Range, shortened
from xpir.passes.quantize.layers import Layer
from xpir.passes.quantize.zero_points import clipped_round_trip, converted, round_trip
from xpir.passes.simplify.dce import remove_dead_ops

_HOMOGENEOUS = (pd_op.ReluOp, pd_op.LeakyReluOp, pd_op.PreluOp)
"""For these, `f(g * x)` is `g * f(x)` if `g` is positive."""
_RECTIFIERS = (pd_op.ReluOp, pd_op.Relu6Op)
_STEP_BITS = 20
"""A step that was chosen to be short after its gain loses the product's rounding error."""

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


def feeds_directly(source: Layer, layer: Layer) -> bool:
    """Whether an integer kernel for `source` can write the levels of `layer`'s input."""
    x = layer.op.operands[0]
    return source.result is (x.owner.x if isinstance(x.owner, _RECTIFIERS) else x)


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
            writer.quantize_layer(layer, quantized, gains)
        elif layer in output_gains:
            writer.set_weight(layer, layer.weight * layer.per_output(gains))
            writer.set_bias(layer, layer.bias * gains)
    if chosen and encoding.is_for_cpu:
        _spell_out_hardswish(module)
    remove_dead_ops(module)


def _spell_out_hardswish(module: ModuleOp) -> None:
    """Engines differ in its last bit, which may decide a level. They agree on its two parts."""
    for op in list(module.walk()):
        if isinstance(op, pd_op.HardswishOp) and tensor_of(op.x).dtype == "float32":
            emit = Emitter.before(op)
            gate = emit(pd_op.HardsigmoidOp, op.x, slope=1 / 6, offset=0.5)
            op.out.replace_all_uses_with(emit(pd_op.MultiplyOp, op.x, gate))


class _Writer:
    def __init__(self, module: ModuleOp, parameters: Parameters, encoding: Encoding) -> None:
        self._constants, self._encoding = Constants(module, parameters), encoding
        self._at_start = Emitter.at_start(module.body.block)
        self._names: dict[Layer, str] = {}

    def unclip(self, layer: Layer, input: Range) -> bool:
        """Whether no ReLU6 is left in the way of the input's gains."""
        if not (relu6 := relu6_before(layer)):
            return True
        if input.gains is None or input.largest(self._encoding) > RELU6_TOP * input.gains.min():
            return False
        layer.op.operands[0] = Emitter.before(relu6)(pd_op.ReluOp, relu6.x)
        return True

    def scale_input(self, layer: Layer, gains: Array) -> None:
        op, position = _cheapest_to_scale(layer)
        emit, x = Emitter.before(op), op.operands[position]
        op.operands[position] = self._scaled(emit, layer, "gains", x, gains)

    def quantize_input(self, layer: Layer, input: Range) -> None:
        emit, x = Emitter.before(layer.op), layer.op.operands[0]
        if input.offsets is not None:
            offsets = layer.per_channel(input.offsets * input.step)
            x = emit(pd_op.AddOp, x, self._parameter(layer, "offsets", offsets))
        layer.op.operands[0] = self._rounded(emit, layer, "input", x, input)

    def quantize_layer(self, layer: Layer, quantized: QuantizedLayer, wanted: Array) -> None:
        """Its readers get the result with the gains `wanted`."""
        gains, result = wanted, quantized.result
        if result:
            gains = np.ones_like(wanted) if result.gains is None else result.gains
        steps, bias = shortened(quantized.steps * gains, _STEP_BITS), quantized.bias * gains
        if quantized.input and self._encoding.is_integer:  # the bias stays on whole steps
            unit = steps.astype(np.float64) * quantized.input.step
            bias = (np.rint(bias / unit) * unit).astype(np.float32)
        self._quantize_weight(layer, quantized.levels, steps)
        x = self.set_bias(layer, bias)
        if result:
            assert isinstance(x.owner, Operation)
            emit, readers = Emitter.after(x.owner), set(x.uses)
            rounded = self._rounded(emit, layer, "result", x, result)
            rounded = self._scaled(emit, layer, "result.gains", rounded, wanted / gains)
            x.replace_uses_with_if(rounded, readers.__contains__)

    def _quantize_weight(self, layer: Layer, levels: Array, steps: Array) -> None:
        emit, axis = Emitter.before(layer.op), layer.weight_axis
        if isinstance(layer.op, pd_op.MatmulOp) and layer.op.transpose_y:
            # Engines look for a weight that is dequantized straight into its layer.
            levels, axis, layer.op.transpose_y = np.ascontiguousarray(levels.T), 1, False
        if self._encoding.is_integer:
            stored = self._parameter(layer, "levels", levels.astype(np.int8))
        else:  # the narrowest of xpir's types that holds every float8
            stored = self._parameter(layer, "levels", levels.astype(np.float16))
            stored = emit.cast(stored, "float32")
        top = self._encoding.top
        scale, zero = self._scale(layer, "levels", steps)
        layer.op.operands[1] = converted(
            emit, pd_op.DequantizeLinearOp, stored, scale, zero, top, axis
        )

    def set_weight(self, layer: Layer, weight: Array) -> None:
        layer.op.operands[1] = self._parameter(layer, "equalized", weight)

    def set_bias(self, layer: Layer, bias: Array) -> SSAValue:
        """Returns the layer's result."""
        if np.array_equal(bias, layer.bias):
            return layer.result
        shaped = layer.per_channel(bias)[None] if layer.trailing_axes else bias
        value, out = self._parameter(layer, "bias", shaped), layer.op.out
        if layer.bias_add:
            layer.bias_add.operands = (out, value)
            return layer.result
        total = Emitter.after(layer.op)(pd_op.AddOp, out, value)
        out.replace_uses_with_if(total, lambda use: use.operation is not total.owner)
        return total

    def _scaled(self, emit: Emitter, layer: Layer, role: str, x: SSAValue, by: Array) -> SSAValue:
        if np.ptp(by):
            return emit(pd_op.MultiplyOp, x, self._parameter(layer, role, layer.per_channel(by)))
        return x if by[0] == 1 else emit(pd_op.ScaleOp, x, float(by[0]))

    def _rounded(self, emit: Emitter, layer: Layer, role: str, x: SSAValue, to: Range) -> SSAValue:
        if self._encoding.has_zero_point:
            zero = self._parameter(layer, f"{role}.zero_point", np.zeros(1, np.float32))
            return clipped_round_trip(emit, x, to.step, to.zero_point, zero)
        scale, zero = self._scale(layer, role, np.array([to.step], np.float32))
        return round_trip(emit, x, scale, zero, self._encoding.top)

    def _scale(self, layer: Layer, role: str, steps: Array) -> tuple[SSAValue, SSAValue]:
        """Paddle's scale is what the largest level stands for."""
        scale = self._parameter(layer, f"{role}.scale", steps * self._encoding.top)
        return scale, self._parameter(layer, f"{role}.zero_point", np.zeros_like(steps))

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
