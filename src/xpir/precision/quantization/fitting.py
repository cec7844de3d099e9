"""Gives each layer its ranges and its levels, from the statistics of the float32 model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.binding import Call
from xpir.interp.weights import frozen
from xpir.passes.quantize.encodings import Encoding, QuantizedLayer, Range
from xpir.passes.quantize.layers import Layer
from xpir.passes.quantize.rewriting import feeds_directly, gain_sources
from xpir.precision.quantization.channelwise import Channelwise
from xpir.precision.quantization.ranges import Option, input_options, result_options
from xpir.precision.quantization.statistics import ChannelStatistics, LayerStatistics
from xpir.precision.quantization.weights import fit_layer
from xpir.precision.threads import Workers

_LEAST_IMPORTANCE = 0.05
_ELEMENTS_PER_OP = 4000
"""An engine starts an op in about the time that so many elements take."""


@dataclass(frozen=True)
class Fitted:
    """A layer in 8 bits."""

    layer: Layer
    quantized: QuantizedLayer
    encoding: Encoding
    result: Range | None
    """The range that its result would get, if an integer kernel can use one."""
    feeds: Layer | None
    """The layer whose quantizer would round its result anyway."""
    channelwise: Channelwise

    def emulate(self, call: Call, *operands: Any) -> Array:
        """Stands in for the layer's float32 kernel `call`. The result is not rounded."""
        return self._product(call, *operands) + self.layer.per_channel(self._shifts)

    def effect(
        self, call: Call, operands: Sequence[Any], returned: Array, gradient: Array
    ) -> float:
        """What `emulate` changes, to first order, given the gradient of what `call` returned."""
        low, exact, gradient = map(
            self.layer.channels_last, (self._product(call, *operands), returned, gradient)
        )
        return self.channelwise.effect(low, self._shifts, exact, gradient)

    def effect_of_rounding(self, returned: Array, gradient: Array) -> float:
        """The same for rounding the result. `returned` lacks the bias."""
        assert self.result is not None
        x, gradient = map(self.layer.channels_last, (returned, gradient))
        terms = (self.layer.bias, self.result, self.encoding)
        return self.channelwise.effect_of_rounding(x, *terms, gradient)

    def _product(self, call: Call, x: Array, _: Array, *others: Any) -> Array:
        if input := self.quantized.input:
            x = self.channelwise.quantized(self.layer.channels_last(x), input, self.encoding)
            x = self.layer.from_channels_last(x)
        return call(x, self._weight, *others)

    @cached_property
    def _shifts(self) -> Array:
        return self.quantized.bias - self.layer.bias

    @cached_property
    def _weight(self) -> Array:
        return frozen(self.quantized.levels * self.layer.per_output(self.quantized.steps))


class Calibration:
    """Of the `observed` ones among all of the model's `layers`."""

    def __init__(
        self,
        layers: Sequence[Layer],
        observed: Mapping[Layer, LayerStatistics],
        sensitivities: Mapping[Layer, Array],
        encoding: Encoding,
        workers: Workers,
    ) -> None:
        self._observed, self._encoding, self._workers = observed, encoding, workers
        sources, rows = gain_sources(layers), _importances(observed, sensitivities)
        self._inputs = workers.each(
            lambda each: input_options(each, observed[each], rows[each], encoding, each in sources),
            observed if encoding.has_activations else (),
        )
        self._results = workers.each(
            lambda each: result_options(each, observed[each], rows[each], encoding),
            [x for x in observed if encoding.is_for_cpu and isinstance(x.op, pd_op.ConvOp)],
        )
        self._readers = {sources[each]: each for each in self._inputs if each in sources}
        least = sum(min(each.squared_error for each in found) for found in self._inputs.values())
        self._error_per_time = least / sum((_time(each.input) for each in observed.values()), 1)
        self._fits: dict[tuple[Layer, int, int], QuantizedLayer] = {}
        """By the identities of the input's range and of the one whose gains the result has."""

    def fit(
        self, layers: Collection[Layer], thrift: float, rounded: Collection[Operation] = ()
    ) -> dict[Layer, Fitted]:
        """The results of the `rounded` ones have 8 bits too.

        A pass over all activations is taken if it saves `thrift` times their squared error.
        """
        return self._workers.each(lambda each: self._fit(each, thrift, each.op in rounded), layers)

    def _fit(self, layer: Layer, thrift: float, rounds_result: bool) -> Fitted:
        statistics, reader = self._observed[layer], self._readers.get(layer)
        input = self._input(layer, thrift)
        result = self._best(self._results.get(layer, ()), statistics.result, thrift)
        following = result if rounds_result else reader and self._input(reader, thrift)
        if (key := (layer, id(input), id(following))) not in self._fits:
            gains = following.gains if following else None
            gains = np.ones_like(layer.bias) if gains is None else gains
            self._fits[key] = fit_layer(layer, statistics, input, self._encoding, gains)
        quantized = replace(self._fits[key], result=result if rounds_result else None)
        feeds = reader if reader and feeds_directly(layer, reader) else None
        return Fitted(layer, quantized, self._encoding, result, feeds, statistics.channelwise)

    def _input(self, layer: Layer, thrift: float) -> Range | None:
        return self._best(self._inputs.get(layer, ()), self._observed[layer].input, thrift)

    def _best(
        self, options: Sequence[Option], statistics: ChannelStatistics, thrift: float
    ) -> Range | None:
        if not options:
            return None
        price = thrift * self._error_per_time * _time(statistics)
        return min(options, key=lambda each: each.squared_error + price * each.passes).range


def _importances(
    observed: Mapping[Layer, LayerStatistics], sensitivities: Mapping[Layer, Array]
) -> dict[Layer, Array]:
    """What a unit of squared error costs in each channel of each result.

    A channel that did not matter to the samples still counts a little, for its size. A layer that
    has no sensitivity counts like the usual one.
    """
    squares: dict[Layer, Array] = {}
    for layer, statistics in observed.items():
        widths = statistics.result.widths
        squares[layer] = (
            np.maximum(widths, np.median(widths[widths > 0]) / 16 if widths.any() else 1) ** 2
        )
    totals = {
        layer: float(sensitivities[layer] @ squares[layer])
        for layer in observed
        if layer in sensitivities
    }
    usual, found = median(totals.values() or [1.0]), dict[Layer, Array]()
    for layer, each in squares.items():
        if layer in totals:
            found[layer] = sensitivities[layer] + _LEAST_IMPORTANCE * totals[layer] / (
                each.size * each
            )
        else:
            found[layer] = np.full_like(each, usual / each.sum())
    return found


def _time(statistics: ChannelStatistics) -> float:
    """That of an elementwise op on the activation, in elements."""
    return statistics.size + _ELEMENTS_PER_OP
