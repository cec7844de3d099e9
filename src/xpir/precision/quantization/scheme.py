"""The scheme in which a low op is a layer whose weights and input have 8 bits."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from statistics import fmean
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xpir.dialects.analysis.queries import updates
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.traits import Quantizer
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, listing
from xpir.interp.binding import Call
from xpir.interp.weights import frozen
from xpir.passes.core.value_names import computing_ops, op_names
from xpir.passes.quantize.encodings import ENCODINGS, QuantizedLayer
from xpir.passes.quantize.layers import Layer, find_layers
from xpir.passes.quantize.recipe import Entry, QuantizationRecipe, checksum, prepare
from xpir.passes.quantize.rewriting import gain_sources
from xpir.precision import work
from xpir.precision.error_model import Edge, ErrorModel
from xpir.precision.instrumented import InstrumentedExecutor, Wrapper
from xpir.precision.judge import Errors, Judge
from xpir.precision.logits import with_logits
from xpir.precision.metrics import all_finite
from xpir.precision.quantization.ranges import choose_range
from xpir.precision.quantization.statistics import InputStatistics
from xpir.precision.quantization.weights import fit_layer
from xpir.precision.runs import Run, Runs, is_random
from xpir.precision.samples import Feeds
from xpir.precision.scheme import LowSet
from xpir.program import Program

_FIRST_GUESS = 0.005
"""The error that a layer adds, until it is measured."""
_PROBING_NANOSECONDS = 2e10
_PROBED_FOR_A_MEAN = 16
_NANOSECONDS_PER_OP, _NANOSECONDS_PER_ELEMENT, _NANOSECONDS_PER_MULTIPLY_ADD = 1e4, 0.5, 0.03
_PER_OP = 0.02
"""The part of the worth that layers share equally; the rest goes by their multiply-adds."""


def prepared(program: Program) -> Program:
    """A copy with the layers that a recipe counts."""
    if any(op.has_trait(Quantizer) for op in program.module.walk()):
        raise XpirError("the program is quantized already; tune the float model that it came from")
    copy = program.apply()
    prepare(copy.module, copy.parameters)
    if updated := updates(copy.module):
        raise XpirError(
            f"the program updates {listing(updated, 3)}, so its weights cannot be quantized; "
            "export the model for inference"
        )
    return copy.apply()


def replayed(recipe: QuantizationRecipe, program: Program) -> Program:
    """`program` is `prepared`."""
    copy = program.apply()
    recipe.apply_to_prepared(copy.module, copy.parameters)
    return copy.apply()  # which drops the float32 weights


@dataclass(frozen=True)
class _Emulated:
    """A quantized layer, as arrays for its float32 kernel."""

    layer: Layer
    quantized: QuantizedLayer
    weight: Array


class EightBits:
    """Each layer is fitted on its float32 inputs, so one fit serves whichever others are low."""

    def __init__(self, program: Program, dtype: str, judge: Judge) -> None:
        """`program` is `prepared`."""
        self._program, self._dtype, self._encoding = program, dtype, ENCODINGS[dtype]
        self._judge = judge
        self._layers = find_layers(program.module, program.parameters)
        self._with_logits = with_logits(program, judge.heads)
        twins = find_layers(self._with_logits.module, self._with_logits.parameters)
        self._originals: dict[Operation, Operation] = {
            twin.op: layer.op for twin, layer in zip(twins, self._layers, strict=True)
        }
        self._emulated: dict[Operation, _Emulated] = {}
        self._pinned: dict[Operation, str] = {}
        self._low: LowSet = frozenset()
        self._executor = self._watching(self._switch)

        self._cases = cases = [case for case in judge.cases if case not in judge.held_out]
        self.nanoseconds = 0.0
        loads = self._fit(self._observe(judge.feeds(cases), len(cases)))
        edges = [Edge(None, op, _FIRST_GUESS**2, None) for op in loads]
        self.model = ErrorModel(loads, edges, _PER_OP)
        self.forms = lru_cache(maxsize=1)(self._forms)

    def emulate(self, low: LowSet, samples: list[Feeds]) -> Iterator[list[Array]]:
        self._low = low
        for feeds in samples:
            if is_random(self._program):  # each sample gets the draws that its reference got
                self._executor = self._watching(self._switch)
            yield self._executor.run(feeds)

    def measure_terms(self, cases: Sequence[int]) -> bool:
        """Runs each layer low on its own. In a slow model, neighbours share a run and its error."""
        ops, terms = self.model.ops, list[float]()
        runs = _PROBING_NANOSECONDS / max(self.nanoseconds, 1)
        if self._judge.aggregate == "mean":  # the hardest cases may all fail at the same layers
            cases = self._cases[:_PROBED_FOR_A_MEAN]
        cases = cases[: max(int(runs / len(ops)), 2)]
        samples, size = (
            list(self._judge.feeds(cases)),
            math.ceil(len(ops) / max(runs / len(cases), 8)),
        )
        for start in range(0, len(ops), size):
            low = ops[start : start + size]
            errors = self._judge.errors(self.emulate(frozenset(low), samples), cases)
            terms += [_typical(errors) ** 2 / len(low)] * len(low)
        self.model.assume(terms)
        return True

    def recipe(
        self, low: Collection[Operation], reasons: Mapping[Operation, str]
    ) -> QuantizationRecipe:
        names, entries = op_names(self._program.module), list[Entry]()
        for layer in self._layers:
            op = layer.op
            choice = self._emulated[op].quantized if op in low else reasons.get(op, "")
            entries.append(Entry(names[op], checksum(layer), choice))
        return QuantizationRecipe(self._dtype, entries)

    def program(self, low: Collection[Operation]) -> Program:
        return replayed(self.recipe(low, {}), self._program)

    def to_avoid(self, low: LowSet, sample: Feeds, attempt: int) -> dict[Operation, str]:
        """Levels saturate, so it takes a later op, such as a logarithm of 0, to give inf or NaN."""
        found: dict[Operation, str] = {}
        for op in (op for op in self.model.ops if op in low):
            with suppress(XpirError):
                if all_finite(list(self.emulate(frozenset([op]), [sample]))):
                    continue
            found[op] = f"in {self._dtype}, it makes the outputs inf or NaN"
        return found

    def reasons(self, low: LowSet, avoided: Mapping[Operation, str]) -> dict[Operation, str]:
        """Why each op with multiply-adds is not in `low`."""
        added = self.model.additions(self.model.mask(low))[0]
        known = {
            op: f"its rounding alone would give the outputs an error of about {math.sqrt(x):.1g}"
            for op, x in zip(self.model.ops, added, strict=True)
        }
        known |= {**avoided, **self._pinned}
        other = "only convolutions and matrix products with fixed float32 weights are quantized"
        return {
            op: known.get(op, other)
            for op, source in computing_ops(self._program.module)
            if op not in low and work.has_products(source)
        }

    def _forms(self, low: LowSet) -> Iterable[Run]:
        return [Runs(with_logits(self.program(low), self._judge.heads))]

    def _watching(self, wrap: Wrapper) -> InstrumentedExecutor:
        return InstrumentedExecutor(
            self._with_logits, lambda op, call: wrap(self._originals.get(op, op), call)
        )

    def _observe(self, samples: Iterable[Feeds], count: int) -> dict[Layer, InputStatistics]:
        rng = np.random.default_rng(0)
        found = {layer: InputStatistics(layer, count, rng) for layer in self._layers}
        by_op: dict[Operation, InputStatistics] = {k.op: each for k, each in found.items()}

        def observed(op: Operation, call: Call, *operands: Any) -> Any:
            returned = call(*operands)
            if op in by_op:
                by_op[op].add(operands, returned)
            assert isinstance(op, PdOp)
            self.nanoseconds += _nanoseconds(op, operands, returned) / count
            return returned

        executor = self._watching(lambda op, call: partial(observed, op, call))
        for feeds in samples:
            executor.run(feeds)
        return found

    def _fit(self, observed: Mapping[Layer, InputStatistics]) -> dict[Operation, float]:
        """Returns the multiply-adds of each layer that can be quantized."""
        sources, loads = gain_sources(self._layers), dict[Operation, float]()
        for layer, statistics in observed.items():
            if not statistics.calls:
                self._pinned[layer.op] = "no sample reaches it"
            elif not statistics.is_finite:
                self._pinned[layer.op] = "it meets inf or NaN, which no level stands for"
            else:
                input = None
                if self._encoding.has_activations:
                    input = choose_range(layer, statistics, self._encoding, layer in sources)
                quantized = fit_layer(layer, statistics, input, self._encoding)
                weight = frozen(quantized.levels * layer.per_output(quantized.steps))
                self._emulated[layer.op] = _Emulated(layer, quantized, weight)
                loads[layer.op] = statistics.multiply_adds
        return loads

    def _switch(self, op: Operation, call: Call) -> Call:
        def switched(x: Array, weight: Array, *others: Any) -> Array:
            if op not in self._low:
                return call(x, weight, *others)
            each = self._emulated[op]
            layer, input = each.layer, each.quantized.input
            if input:
                x = x if input.gains is None else x * layer.per_channel(input.gains)
                x = input.rounded(x, self._encoding)
            correction = layer.per_channel(each.quantized.bias - layer.bias)
            return call(x, each.weight, *others) + correction

        return switched if op in self._originals.values() else call


def _typical(errors: Errors) -> float:
    """The mean without the worst row, since one decision that flips says little about a layer."""
    signals = [row.signal for rows in errors.values() for row in rows]
    if not all(map(math.isfinite, signals)):
        return 1.0
    return max(fmean(sorted(signals)[:-1] or signals), 1e-9)


def _nanoseconds(op: PdOp, operands: Sequence[Any], returned: Any) -> float:
    products = work.multiply_adds(op, operands, returned)
    elements = work.operations(op, operands, returned) - products
    return (
        _NANOSECONDS_PER_OP
        + _NANOSECONDS_PER_ELEMENT * elements
        + _NANOSECONDS_PER_MULTIPLY_ADD * products
    )
