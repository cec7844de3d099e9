"""Where a program rounds in 16 bits, and what each rounding adds to the squared error."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.types import Array, Tensor, type_of
from xpir.passes.decompose.registry import kernel_of
from xpir.precision.emulator import Emulator
from xpir.precision.error_model import Edge
from xpir.precision.instrumented import producers
from xpir.precision.judge import Judge
from xpir.precision.limits import limits_of
from xpir.precision.sensitivity import squared_errors
from xpir.precision.survey import Survey, is_constant
from xpir.program import Program

_MOST = 100.0
"""A squared error past all budgets, which stands for inf."""


class Rounding(NamedTuple):
    edge: Edge
    value: SSAValue | None
    """What is rounded, unless it is an output."""


def roundings_of(emulator: Emulator, survey: Survey) -> Iterator[Rounding]:
    """Goes backwards, guessing by the chain rule how much an error in each op's result matters."""
    typical = (0.4 * limits_of(emulator.dtype).roundoff) ** 2
    matters = defaultdict[Operation | None, float](float)

    def edge(
        source: Operation | None, user: Operation | None, error: float, size: float | None
    ) -> Edge:
        kernel = kernel_of(source) if source else None
        producer = source if source in emulator.rounds_result else None
        return Edge(producer, user, error, size, bool(kernel and kernel.exact))

    for op in reversed(emulator.ops):
        if leaving := sum(_leaves(op)):
            matters[op] += 1.0
            yield Rounding(edge(op, None, typical, survey.elements[op] * leaving), None)
        weight = min(max(matters[op], 1e-6), 1e12)
        for position, value in enumerate(op.operands):
            effect, parts = survey.effects.get((op, position)), _tensors(value)
            passes_on = effect.error / effect.rounding if effect and effect.rounding else 1.0
            if op in emulator.heads:  # the judge sees what it is given, even if it is saturated
                passes_on = max(passes_on, 1.0)
            for part in parts:
                source = next(iter(producers(part)), None)
                matters[source] += weight * min(passes_on, 1e12) / len(parts)
                if effect:
                    error = weight * max(effect.error, typical * 1e-4) / len(parts)
                    elements = effect.elements / len(parts) / value.uses.get_length()
                    size = None if is_constant(value) else elements
                    yield Rounding(edge(source, op, error, size), part)


def measured_terms(
    program: Program,
    emulator: Emulator,
    roundings: Sequence[Rounding],
    judge: Judge,
    cases: Sequence[int],
) -> list[float]:
    """The squared error of each rounding, from gradients. It raises an `XpirError` without them."""
    uses = defaultdict[SSAValue, int](int)
    for _, value in roundings:
        if (
            value is not None
            and isinstance(type := type_of(value), Tensor)
            and type.dtype == "float32"
        ):
            uses[value] += 1
    folded = emulator.unscaled_filters

    def changes(value: SSAValue, array: Array) -> list[Array]:
        held = [emulator.arithmetic.narrow(array), *([folded[value]] if value in folded else [])]
        return [each - array for each in held]

    found = squared_errors(program, uses, changes, judge, cases)
    terms: list[float] = []
    for edge, value in roundings:
        if value is None or value not in uses:
            terms.append(edge.squared_error)
            continue
        term = found.get(value, 0.0) / uses[value]
        if isinstance(op := edge.consumer, pd_op.DepthwiseConv2dOp) and value is op.filter:
            term += found.get(op.out, 0.0) * _partial_sums(op)
        terms.append(term if term < _MOST else _MOST)
    return terms


def _partial_sums(op: pd_op.DepthwiseConv2dOp) -> float:
    """A GPU rounds each partial sum too, and their mean square is about half of the result's."""
    shape = type_of(op.filter)
    return max(math.prod(shape.shape[2:]) - 1, 0) / 2 if isinstance(shape, Tensor) else 0.0


def _tensors(value: SSAValue) -> Sequence[SSAValue]:
    return (
        value.owner.operands or [value] if isinstance(value.owner, builtin.CombineOp) else [value]
    )


def _leaves(op: Operation) -> Iterator[bool]:
    """For each use of the op's results, whether it is as an output or a region's result."""
    for use in (use for result in op.results for use in result.uses):
        user = use.operation
        if isinstance(user, builtin.CombineOp | builtin.SplitOp | builtin.SliceOp):
            yield from _leaves(user)
        else:
            yield not getattr(user, "has_kernel", False)
