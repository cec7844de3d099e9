"""A float32 run of each sample: the range of each op, and what rounding each operand would do."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.op import PdOp
from xpir.interp.binding import Call
from xpir.passes.amp.casting import dtypes_of
from xpir.precision import causes, metrics, work
from xpir.precision.causes import Evidence, Rounding
from xpir.precision.choice import Screen
from xpir.precision.emulator import Emulator
from xpir.precision.gpu_kernels import half_kernel, pooled_cells
from xpir.precision.instrumented import KERNEL_FAULTS, producers, results_of
from xpir.precision.limits import RANGE_HEADROOM, limits_of
from xpir.precision.metrics import arrays_in, is_float
from xpir.precision.samples import Feeds

_MEASURED_SAMPLES = 2
"""Effects are measured on the first samples that reach an op, as they take more runs of it."""
_TINY = 1e-60


@dataclass
class Effect:
    """What rounding one operand does, as sums of squares over all executions."""

    elements: int = 0
    operand: float = 0.0
    operand_change: float = 0.0
    result: float = 0.0
    result_change: float = 0.0

    @property
    def rounding(self) -> float:
        """The operand's squared relative error."""
        return min(self.operand_change / max(self.operand, _TINY), 1.0)

    @property
    def error(self) -> float:
        """The squared relative error that this gives the result."""
        return min(self.result_change / max(self.result, _TINY), 1.0)


class Survey:
    def __init__(self, emulator: Emulator, samples: Iterable[Feeds]) -> None:
        self.effects: dict[tuple[Operation, int], Effect] = {}
        """By op and operand position."""
        self.out_of_range: dict[Operation, str] = {}
        """The ops whose values do not safely fit the type, with the reason."""
        self.already_non_finite: set[Operation] = set()
        self.calls = Counter[Operation]()
        self.elements = Counter[Operation]()
        self.multiply_adds = Counter[Operation]()

        self._emulator, self._limits = emulator, limits_of(emulator.dtype)
        self._narrowed, self._narrow = emulator.forms.narrowed, emulator.arithmetic.narrow
        self._safe_magnitude = self._limits.largest / RANGE_HEADROOM
        self._measured = {op: self._may_be_rounded(op) for op in emulator.ops}
        self._samples_seen = Counter[Operation]()
        self._reached: set[Operation] = set()
        run, screen = emulator.runner(observer=self._observe), Screen((), self._safe_magnitude)
        for feeds in samples:
            if len(settled := set(filter(self._is_settled, emulator.ops))) > len(screen.ops):
                screen = Screen(settled, self._safe_magnitude)
                run = emulator.runner(observer=self._observe, screen=screen)
            run(feeds)
            self._samples_seen.update(self._reached)
            self._reached.clear()

    @property
    def nanoseconds(self) -> float:
        """About how long one sample takes."""
        total = 60_000 * self.calls.total() + 8 * self.elements.total()
        total += self.multiply_adds.total() / 8
        return max(total / self._counted_samples, 1.0)

    @property
    def elements_per_sample(self) -> float:
        return self.elements.total() / self._counted_samples

    @property
    def _counted_samples(self) -> int:
        return min(max(self._samples_seen.values(), default=1), _MEASURED_SAMPLES)

    def _is_settled(self, op: PdOp) -> bool:
        """Whether only a large value could still show something new of it."""
        depends_on_sizes = isinstance(op, pd_op.PoolOp) and op.pooling_type == "avg"
        return self._samples_seen[op] >= _MEASURED_SAMPLES and not depends_on_sizes

    def _may_be_rounded(self, op: PdOp) -> list[int]:
        """The operands that are rounded if the op is low, or if their producer is."""
        return [
            position
            for position, value in enumerate(op.operands)
            if position in self._narrowed.get(op, ())
            or (
                "float32" in dtypes_of(value)
                and self._emulator.rounds_result.intersection(producers(value))
            )
        ]

    def _observe(self, op: Operation, call: Call, operands: Sequence[Any], returned: Any) -> Any:
        assert isinstance(op, PdOp)
        if not metrics.all_finite(returned):
            self.already_non_finite.add(op)
        if op in self._narrowed and op not in self.out_of_range:
            self._check_range(op, operands, returned)
        self._reached.add(op)
        if self._samples_seen[op] < _MEASURED_SAMPLES:
            self._measure(op, call, operands, returned)
        return returned

    def _measure(self, op: PdOp, call: Call, operands: Sequence[Any], returned: Any) -> None:
        self.calls[op] += 1
        self.elements[op] += sum(array.size for array in arrays_in(returned))
        self.multiply_adds[op] += work.multiply_adds(op, operands, returned)
        size = sum(map(_squared_size, arrays_in(returned))) if self._measured[op] else 0.0
        for position in self._measured[op]:
            exact, held = operands[position], self._narrow(operands[position])
            effect = self.effects.setdefault((op, position), Effect())
            effect.elements += sum(array.size for array in arrays_in(exact))
            effect.operand += sum(map(_squared_size, arrays_in(exact)))
            effect.operand_change += (change := _squared_change(held, exact))
            effect.result += size
            if change and op.is_random:  # running it again would draw other numbers
                effect.result_change = effect.rounding * effect.result
            elif change:
                try:
                    changed = call(*operands[:position], held, *operands[position + 1 :])
                    effect.result_change += _squared_change(changed, returned)
                except KERNEL_FAULTS:
                    effect.result_change = math.inf

    def _check_range(self, op: PdOp, operands: Sequence[Any], returned: Any) -> None:
        limits = self._limits
        cells = pooled_cells(op, operands, returned) if isinstance(op, pd_op.PoolOp) else 0
        if cells * RANGE_HEADROOM**2 > limits.largest and (kernel := half_kernel(op, limits.dtype)):
            self.out_of_range[op] = kernel.text(limits.dtype)
            return
        given = [(op.operands[p], operands[p]) for p in self._narrowed[op]]
        made = results_of(op, returned)[0] if op in self._emulator.rounds_result else None
        varying = [made, *(operand for value, operand in given if not is_constant(value))]
        constant = [operand for value, operand in given if is_constant(value)]
        largest = _peak(varying)
        if max(largest * RANGE_HEADROOM, _peak(constant)) <= limits.largest:
            return
        sides = [
            [Rounding(a, self._narrow(a)) for a in arrays_in(side) if is_float(a)]
            for side in ([operand for _, operand in given], made)
        ]
        cause = causes.out_of_range(Evidence(sides[0], sides[1], op, self._emulator.arithmetic))
        self.out_of_range[op] = (
            cause.text
            if cause
            else f"its values reach {largest:.3g}, too near {limits.largest:.5g} for unseen inputs"
        )


def is_constant(value: SSAValue) -> bool:
    """Whether it is a weight or a literal, which can be stored low and then needs no cast."""
    owner = value.owner
    if isinstance(owner, builtin.CombineOp):
        return all(map(is_constant, owner.operands))
    is_literal = isinstance(owner, PdOp) and owner.has_kernel and not owner.operands
    return isinstance(owner, builtin.ParameterOp | builtin.ConstantOp) or is_literal


def _peak(value: Any) -> float:
    return max((metrics.peak(array) for array in arrays_in(value) if is_float(array)), default=0.0)


def _squared_size(array: np.ndarray) -> float:
    return metrics.norm(array) ** 2 if is_float(array) else array.size


def _squared_change(changed: Any, exact: Any) -> float:
    total = 0.0
    for got, want in zip(arrays_in(changed), arrays_in(exact), strict=False):
        if got.shape == want.shape and is_float(want):
            total += min(metrics.distance(got, want), 1e100) ** 2
        else:
            total += min(metrics.relative_error(got, want), 1.0) * _squared_size(want)
    return total
