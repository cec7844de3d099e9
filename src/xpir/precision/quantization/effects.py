"""Measures by gradients what an error in each layer's result does to the outputs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from xpir.dialects.core.types import Array
from xpir.errors import XpirError
from xpir.interp.binding import Call
from xpir.passes.quantize.layers import Layer
from xpir.precision.judge import Judge
from xpir.precision.quantization.channelwise import Channelwise
from xpir.precision.quantization.fitting import Fitted
from xpir.precision.sensitivity import Gradients
from xpir.program import Program


class Effects:
    """Its answers leave out the layers that no gradient reaches, such as those in a loop."""

    def __init__(
        self, program: Program, layers: Sequence[Layer], judge: Judge, channelwise: Channelwise
    ) -> None:
        self._channelwise = channelwise
        self._layers: dict[SSAValue, Layer] = {
            each.op.out: each for each in layers if each.op.parent_op() is program.module
        }
        self._calls: dict[Layer, tuple[Call, Sequence[Any]]] = {}
        self._visit: Callable[[Layer, Array, Array], None]
        self._gradients = None
        if judge.is_smooth and self._layers:
            with suppress(XpirError):
                self._gradients = Gradients(program, self._layers, judge, self._meet, self._wrap)

    def of_channels(self, cases: Sequence[int]) -> dict[Layer, Array]:
        """The outputs' squared error for a unit of noise in each channel of a result."""
        found: dict[Layer, Array] = {}

        def visit(layer: Layer, _: Array, gradient: Array) -> None:
            sums = self._channelwise.squares(layer.channels_last(gradient)).astype(np.float64)
            # A mean of errors weighs a sample by its error, not by the square of that.
            found[layer] = found.get(layer, 0) + sums / (math.sqrt(sums.sum()) or 1)

        self._run(cases, visit)
        return {
            layer: each * each.sum() / len(cases) ** 2
            for layer, each in found.items()
            if 0 < each.sum() < math.inf
        }

    def of_rounding(
        self, fitted: Iterable[Fitted], cases: Sequence[int]
    ) -> tuple[dict[Operation, float], dict[Operation, float]]:
        """The squared error that each layer adds in 8 bits, and that rounding its result adds."""
        by_layer = {each.layer: each for each in fitted}
        of_layers, of_results = (defaultdict[Layer, list[float]](list) for _ in range(2))

        def visit(layer: Layer, returned: Array, gradient: Array) -> None:
            if each := by_layer.get(layer):
                of_layers[layer].append(each.effect(*self._calls[layer], returned, gradient))
                if each.result:
                    of_results[layer].append(each.effect_of_rounding(returned, gradient))

        self._run(cases, visit)
        return _squares(of_layers), _squares(of_results)

    def _run(self, cases: Sequence[int], visit: Callable[[Layer, Array, Array], None]) -> None:
        self._visit = visit
        if self._gradients:
            with suppress(XpirError):
                self._gradients.run(cases)
        self._calls.clear()

    def _wrap(self, value: SSAValue, call: Call) -> Call:
        def noted(*operands: Any) -> Any:
            self._calls[self._layers[value]] = call, operands
            return call(*operands)

        return noted

    def _meet(self, value: SSAValue, returned: Array, gradient: Array) -> None:
        self._visit(self._layers[value], returned, gradient)


def _squares(effects: dict[Layer, list[float]]) -> dict[Operation, float]:
    """Going by the mean size of the draws, which a close decision sways less than their squares."""
    squares = {layer: math.pi / 2 * fmean(map(abs, each)) ** 2 for layer, each in effects.items()}
    return {layer.op: square for layer, square in squares.items() if 0 < square < math.inf}
