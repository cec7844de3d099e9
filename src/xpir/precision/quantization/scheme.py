"""The scheme in which a low op is a layer whose weights and input have 8 bits."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from xpir.dialects.analysis.queries import updates
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.traits import Quantizer
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, listing
from xpir.executor import Executor
from xpir.interp.binding import Call
from xpir.interp.weights import frozen
from xpir.passes.core.value_names import computing_ops, op_names
from xpir.passes.quantize.encodings import ENCODINGS
from xpir.passes.quantize.layers import Layer, find_layers
from xpir.passes.quantize.recipe import Entry, QuantizationRecipe, checksum, prepare
from xpir.precision import work
from xpir.precision.error_model import Edge, ErrorModel
from xpir.precision.instrumented import InstrumentedExecutor, Wrapper
from xpir.precision.judge import Errors, Judge
from xpir.precision.logits import with_logits
from xpir.precision.metrics import all_finite
from xpir.precision.op_kernels import OpKernels
from xpir.precision.quantization.channelwise import Channelwise
from xpir.precision.quantization.effects import Effects
from xpir.precision.quantization.fitting import Calibration, Fitted
from xpir.precision.quantization.statistics import LayerStatistics
from xpir.precision.runs import Run, Runs, is_random, jit_for
from xpir.precision.samples import Feeds
from xpir.precision.scheme import LowSet
from xpir.precision.threads import Workers
from xpir.program import Program

_FIRST_GUESS = 0.005
"""The error that a layer adds, until it is measured."""
_PROBING_NANOSECONDS = 2e10
_PROBED_FOR_A_MEAN = 16
_TIMED = 4
"""The samples whose work is counted, which is slow in a loop."""
_FOR_CHANNELS, _FOR_TERMS = 16, 48
"""The most cases that are differentiated before the layers are fitted, and after."""
_NANOSECONDS_PER_OP, _NANOSECONDS_PER_ELEMENT, _NANOSECONDS_PER_MULTIPLY_ADD = 1e4, 0.5, 0.03
_NANOSECONDS_PER_THREAD, _COPIED_WEIGHTS = 1.5e8, 1 << 26
_THRIFT, _LEAN_THRIFT = 0.03, 5.0
"""See `Calibration.fit`."""
_PER_OP = 0.02
"""The part of the worth that layers share equally; the rest goes by their multiply-adds."""


class Finish(NamedTuple):
    """Ways to give up some accuracy for speed, once the layers are chosen."""

    rounded: LowSet = frozenset()
    """The layers whose results have 8 bits too."""
    is_lean: bool = False
    """Whether only the gains and offsets that matter most get an op of their own."""


PLAIN = Finish()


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
    return _tidied(copy)


def replayed(recipe: QuantizationRecipe, program: Program) -> Program:
    """`program` is `prepared`."""
    copy = program.apply()
    recipe.apply_to_prepared(copy.module, copy.parameters)
    return _tidied(copy)


def _tidied(program: Program) -> Program:
    """Without the weights that were replaced. Executors need not watch the others for edits."""
    copy = program.apply()
    copy.parameters |= {name: frozen(array) for name, array in copy.parameters.items()}
    return copy


class EightBits:
    """Each layer is fitted on its float32 inputs, so one fit serves whichever others are low."""

    def __init__(self, program: Program, dtype: str, judge: Judge) -> None:
        """`program` is `prepared`."""
        self._program, self._dtype, self._encoding = program, dtype, ENCODINGS[dtype]
        self._judge, self._jit = judge, jit_for(program, next(judge.feeds(judge.cases)))
        self._channelwise = Channelwise(self._jit)
        self._workers = Workers(self._jit.team.size if self._jit and self._jit.team else 1)
        self._layers = find_layers(program.module, program.parameters)
        self._with_logits = with_logits(program, judge.heads)
        twins = find_layers(self._with_logits.module, self._with_logits.parameters)
        self._originals: dict[Operation, Operation] = {
            twin.op: layer.op for twin, layer in zip(twins, self._layers, strict=True)
        }
        self._pinned: dict[Operation, str] = {}
        self._low: LowSet = frozenset()
        self._executor = self._watching(self._switch)

        self._cases = cases = [case for case in judge.cases if case not in judge.held_out]
        self.nanoseconds = 0.0
        observed = self._observe(judge.feeds(cases), len(cases))
        self._effects = Effects(program, self._layers, judge, self._channelwise)
        has_gains = self._encoding.has_activations and self._encoding.is_integer
        sensitivities = self._effects.of_channels(
            self._affordable(_FOR_CHANNELS) if has_gains else []
        )
        self._calibration = Calibration(
            self._layers, observed, sensitivities, self._encoding, self._workers
        )
        self._fitted: dict[Operation, Fitted] = {
            layer.op: each for layer, each in self._calibration.fit(observed, _THRIFT).items()
        }
        self._loads = {op: observed[each.layer].multiply_adds for op, each in self._fitted.items()}
        self.model = self._model_of(dict.fromkeys(self._fitted, _FIRST_GUESS**2))
        self.forms = lru_cache(maxsize=1)(self._forms)

    def emulate(self, low: LowSet, samples: list[Feeds]) -> Iterator[list[Array]]:
        self._low = low
        for feeds in samples:
            if is_random(self._program):  # each sample gets the draws that its reference got
                self._executor = self._watching(self._switch)
            yield self._executor.run(feeds)

    def measure_terms(self, cases: Sequence[int]) -> bool:
        terms = self._squares[0]
        if self._judge.aggregate == "mean":  # the hardest cases may all fail at the same layers
            cases = self._cases[:_PROBED_FOR_A_MEAN]
        terms = self._probe([op for op in self.model.ops if op not in terms], cases) | terms
        self.model.assume([terms[op] for op in self.model.ops])
        return True

    def unrounded(self, low: Collection[Operation]) -> LowSet:
        """The layers that would need their result rounded, to run as integer kernels."""
        return frozenset(
            op
            for op, each in self._fitted.items()
            if op in low and each.result and not (each.feeds and each.feeds.op in low)
        )

    def result_model(self, ops: Collection[Operation]) -> ErrorModel:
        """For the choice of those among `ops` whose results are rounded."""
        terms = self._squares[1]
        return self._model_of(
            {op: terms.get(op, _FIRST_GUESS**2) for op in self._fitted if op in ops}
        )

    def recipe(
        self, low: Collection[Operation], reasons: Mapping[Operation, str], finish: Finish = PLAIN
    ) -> QuantizationRecipe:
        names, entries = op_names(self._program.module), list[Entry]()
        thrift = _LEAN_THRIFT if finish.is_lean else _THRIFT
        chosen = [layer for layer in self._layers if layer.op in low]
        fitted = self._calibration.fit(chosen, thrift, finish.rounded)
        for layer in self._layers:
            choice = fitted[layer].quantized if layer in fitted else reasons.get(layer.op, "")
            entries.append(Entry(names[layer.op], checksum(layer), choice))
        return QuantizationRecipe(self._dtype, entries)

    def program(self, low: Collection[Operation], finish: Finish = PLAIN) -> Program:
        return replayed(self.recipe(low, {}, finish), self._program)

    def exact_runs(self, program: Program, samples: int) -> list[Run]:
        """Of a quantized program, one for each thread that is worth a copy of its weights.

        They are on numpy, whose pooling and convolutions come closest to other engines' levels.
        """
        weights = sum(array.size for array in program.parameters.values())
        worth = samples * self.nanoseconds / _NANOSECONDS_PER_THREAD
        count = max(int(min(self._workers.size, worth, _COPIED_WEIGHTS / (weights + 1))), 1)
        return [Executor(program, kernels="numpy").run for _ in range(count)]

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

    @cached_property
    def _squares(self) -> tuple[dict[Operation, float], dict[Operation, float]]:
        return self._effects.of_rounding(self._fitted.values(), self._affordable(_FOR_TERMS))

    def _affordable(self, most: int) -> Sequence[int]:
        """Cases to differentiate, which takes about four runs each."""
        return self._cases[
            : int(np.clip(_PROBING_NANOSECONDS / (4 * self.nanoseconds + 1), 4, most))
        ]

    def _model_of(self, terms: Mapping[Operation, float]) -> ErrorModel:
        edges = [Edge(None, op, term, None) for op, term in terms.items()]
        return ErrorModel({op: self._loads[op] for op in terms}, edges, _PER_OP)

    def _probe(self, ops: Sequence[Operation], cases: Sequence[int]) -> dict[Operation, float]:
        """Runs each layer low on its own. In a slow model, neighbours share a run and its error."""
        if not ops:
            return {}
        runs, terms = _PROBING_NANOSECONDS / max(self.nanoseconds, 1), dict[Operation, float]()
        cases = cases[: max(int(runs / len(ops)), 2)]
        samples = list(self._judge.feeds(cases))
        size = math.ceil(len(ops) / max(runs / len(cases), 8))
        for start in range(0, len(ops), size):
            low = ops[start : start + size]
            errors = self._judge.errors(self.emulate(frozenset(low), samples), cases)
            terms |= dict.fromkeys(low, _typical(errors) ** 2 / len(low))
        return terms

    def _watching(self, wrap: Wrapper) -> InstrumentedExecutor:
        return InstrumentedExecutor(
            self._with_logits,
            lambda op, call: wrap(self._originals.get(op, op), call),
            compiled=OpKernels(self._jit),
        )

    def _observe(self, samples: Iterable[Feeds], count: int) -> dict[Layer, LayerStatistics]:
        """Of the layers that can be quantized. The others are pinned."""
        rng, is_timed = np.random.default_rng(0), True
        found = {
            layer: LayerStatistics(layer, count, rng, self._channelwise) for layer in self._layers
        }
        by_op: dict[Operation, LayerStatistics] = {k.op: each for k, each in found.items()}

        def observed(op: Operation, call: Call, *operands: Any) -> Any:
            returned = call(*operands)
            if op in by_op:
                by_op[op].add(operands, returned)
            assert isinstance(op, PdOp)
            if is_timed:
                self.nanoseconds += _nanoseconds(op, operands, returned) / min(count, _TIMED)
            return returned

        executor = self._watching(lambda op, call: partial(observed, op, call))
        for index, feeds in enumerate(samples):
            executor.run(feeds)
            is_timed = index + 1 < _TIMED
            due = [each for each in found.values() if each.is_behind or index + 1 == count]
            self._workers.each(LayerStatistics.finish, due)
        for layer, statistics in found.items():
            if not statistics.input.calls:
                self._pinned[layer.op] = "no sample reaches it"
            elif not statistics.is_finite:
                self._pinned[layer.op] = "it meets inf or NaN, which no level stands for"
        return {layer: each for layer, each in found.items() if layer.op not in self._pinned}

    def _switch(self, op: Operation, call: Call) -> Call:
        def switched(*operands: Any) -> Array:
            return self._fitted[op].emulate(call, *operands) if op in self._low else call(*operands)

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
