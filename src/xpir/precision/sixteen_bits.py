"""The scheme in which a low op runs in float16 or bfloat16."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xpir.dialects import builtin
from xpir.dialects.core import discardable
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import FLOATS, Array
from xpir.errors import XpirError
from xpir.interp.binding import Call
from xpir.interp.tensor_array import Tensors
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.amp.low_set import narrowed_operands, run_low
from xpir.passes.core.value_names import computing_ops, kind_of
from xpir.precision import work
from xpir.precision.emulator import Emulator
from xpir.precision.error_model import ErrorModel
from xpir.precision.gpu_kernels import half_kernel
from xpir.precision.instrumented import producers
from xpir.precision.judge import Judge
from xpir.precision.metrics import all_finite, is_float
from xpir.precision.rounding_edges import measured_terms, roundings_of
from xpir.precision.runs import Run
from xpir.precision.samples import Feeds
from xpir.precision.scheme import LowSet
from xpir.precision.survey import Survey, is_constant
from xpir.program import Program

_STEPS = frozenset({"ceil", "floor", "floor_divide", "remainder", "round", "sign", "trunc"})
_MEASURES = frozenset({"is_empty", "numel", "shape", "shape64"})
_GROWTH = (0, 1, 2, 4, 8, 16, 64)
_MAGNIFIES = 8
_BACKWARD_ELEMENTS = 200_000_000
"""A backward pass keeps all values of a run, so larger runs do without one."""
_MULTIPLY_ADD = 1 / 16
"""What a multiply-add costs, against writing an element."""


class SixteenBits:
    def __init__(self, program: Program, emulator: Emulator, judge: Judge) -> None:
        """The emulator's heads are the judge's."""
        self.float32, self.emulator, self._judge, dtype = program, emulator, judge, emulator.dtype
        self._survey = survey = Survey(emulator, judge.feeds(judge.cases))
        self.pinned = survey.out_of_range | _discrete_arithmetic(emulator.ops)
        """The ops that stay in float32 at any budget, with the reasons."""
        for op in emulator.capable:
            if not survey.calls[op]:
                self.pinned[op] = "no sample reaches it"
            elif (kernel := half_kernel(op, dtype)) and kernel.always_avoided:
                self.pinned[op] = kernel.text(dtype)
        loads: dict[Operation, float] = {
            op: self._load(op) for op in emulator.capable if op not in self.pinned
        }
        self._roundings = list(roundings_of(emulator, survey))
        self.model = ErrorModel(loads, (each.edge for each in self._roundings))
        self.nanoseconds = survey.nanoseconds

    def emulate(self, low: LowSet, samples: list[Feeds]) -> Iterator[list[Array]]:
        """Half of the samples meet weights that have batch norms folded into them."""
        half = len(samples) // 2
        yield from self.emulator.run(samples[:half], low, folded=True)
        yield from self.emulator.run(samples[half:], low)

    def measure_terms(self, cases: Sequence[int]) -> bool:
        if self._survey.elements_per_sample > _BACKWARD_ELEMENTS or not _is_smooth(self.float32):
            return False
        try:
            terms = measured_terms(self.float32, self.emulator, self._roundings, self._judge, cases)
        except XpirError:  # an op has no gradient
            return False
        self.model.assume(terms)
        return True

    def forms(self, low: LowSet) -> Iterable[Run]:
        may_fold = any(op in low for op in self.emulator.forms.folded_layers)
        folds = (True, False) if may_fold else (False,)
        return [self.emulator.runner(low, folded=folded) for folded in folds]

    def program(self, low: Collection[Operation]) -> Program:
        copy = self.float32.apply()
        pairs = zip(self.emulator.ops, computing_ops(copy.module), strict=True)
        chosen = {twin for op, (twin, _) in pairs if op in low}
        run_low(copy.module, copy.parameters, self.emulator.dtype, chosen)
        return copy

    def to_avoid(self, low: LowSet, sample: Feeds, attempt: int) -> dict[Operation, str]:
        """Widens an island around each op that gives inf or NaN."""
        culprits: dict[Operation, None] = {}

        def heal(op: Operation, call: Call, operands: Sequence[Any], returned: Any) -> Any:
            if op in self._survey.already_non_finite or all_finite(returned):
                return returned
            culprits[op] = None
            return _zeroed(returned)  # so that one run finds the later ones too

        with suppress(XpirError):  # such as an index that rounding took out of range
            list(self.emulator.run([sample], low, heal))
        found: dict[Operation, str] = {}
        for culprit in culprits:
            for op in _upstream(culprit, _GROWTH[attempt]):
                why = "it" if op is culprit else f"the {_kind(culprit)} after it"
                found.setdefault(op, f"in {self.emulator.dtype}, {why} gives inf or NaN")
        return found

    def reasons(self, low: LowSet, avoided: Mapping[Operation, str]) -> dict[Operation, str]:
        """Why each op with float32 operands is not in `low`."""
        model, dtype = self.model, self.emulator.dtype
        reasons: dict[Operation, str] = {}
        for op in self.emulator.ops:
            if narrowed_operands(op) and op not in low:
                lacking = f"Paddle has no {dtype} GPU kernel for it"
                reasons[op] = (
                    lacking if discardable.amp_enabled(op) else "the program turns AMP off here"
                )
        for op, added, worth in zip(model.ops, *model.additions(model.mask(low)), strict=True):
            if op not in low:
                reasons[op] = self._trade_off(op, math.sqrt(max(added, 0)), worth)
        known = {**avoided, **self.pinned}
        return {op: known.get(op, reason) for op, reason in reasons.items()}

    def _load(self, op: Operation) -> float:
        if op not in self.emulator.rounds_result:
            return 0.0
        return max(self._survey.elements[op] + self._survey.multiply_adds[op] * _MULTIPLY_ADD, 1)

    def _trade_off(self, op: Operation, added: float, worth: float) -> str:
        effects = [self._survey.effects.get((op, p)) for p in range(len(op.operands))]
        factor = max(
            (math.sqrt(e.error / e.rounding) for e in effects if e and e.rounding), default=0
        )
        if factor > _MAGNIFIES and isinstance(op, PdOp):
            why = "cancellation" if work.adds_up(op) else "it"
            return f"{why} magnifies the rounding of its operands {factor:.3g} times"
        if worth <= 0:
            return "it would cost more in casts than it saves"
        return f"its rounding alone would give the outputs an error of about {added:.1g}"


def _is_smooth(program: Program) -> bool:
    """Whether gradients tell all: they are blind to steps and choices, and here to loops too."""
    return not any(
        op.regions or _is_discrete(op) or (isinstance(op, PdOp) and op.is_random)
        for op in program.module.ops
    )


def _is_discrete(op: Operation) -> bool:
    """Whether it turns floats that vary with the input into steps, indices or choices."""
    floats = [value for value in op.operands if FLOATS.intersection(dtypes_of(value))]
    if all(map(is_constant, floats)) or _kind(op) in _MEASURES:
        return False
    used = [dtype for result in op.results if result.uses for dtype in dtypes_of(result)]
    return _kind(op) in _STEPS or "quantize" in _kind(op) or not FLOATS.issuperset(used)


def _discrete_arithmetic(ops: Sequence[PdOp]) -> dict[Operation, str]:
    """The ops whose results are whole numbers or choices, and those that only serve such ops.

    The least rounding can flip those, and samples in which it happens not to prove nothing.
    """
    found: dict[Operation, str] = {}
    for op in reversed(ops):
        if not narrowed_operands(op) or kind_of(op) in _MEASURES or work.has_products(op):
            continue
        dtypes = [dtype for result in op.results for dtype in dtypes_of(result)]
        uses = [(user, p) for user, p in _uses(op) if _kind(user) not in _MEASURES]
        if kind_of(op) in _STEPS or not FLOATS.intersection(dtypes):
            found[op] = "its result is discrete, so the least rounding could flip it"
        elif uses and all(user in found or _takes_as_number(user, p) for user, p in uses):
            found[op] = "it computes a shape, an index or a choice"
    return found


def _uses(op: Operation) -> Iterator[tuple[Operation, int]]:
    for use in (use for result in op.results for use in result.uses):
        if isinstance(use.operation, builtin.CombineOp | builtin.SplitOp | builtin.SliceOp):
            yield from _uses(use.operation)
        else:
            yield use.operation, use.index


def _takes_as_number(user: Operation, position: int) -> bool:
    if _kind(user) == "cast":
        return not FLOATS.intersection(dtypes_of(user.results[0]))
    return isinstance(user, PdOp) and user.operand_fields()[position].stands_for_attribute


def _kind(op: Operation) -> str:
    return op.name.partition(".")[2]


def _upstream(op: Operation, reach: int) -> Collection[Operation]:
    found = ring = {op: None}
    for _ in range(reach):
        sources = (p for each in ring for value in each.operands for p in producers(value))
        ring = {source: None for source in sources if source not in found}
        found = found | ring
    return found


def _zeroed(value: Any) -> Any:
    if isinstance(value, list | tuple | Tensors):
        return type(value)(map(_zeroed, value))
    if isinstance(value, np.ndarray) and is_float(value):
        return np.asarray(np.nan_to_num(value, posinf=0, neginf=0))
    return value
