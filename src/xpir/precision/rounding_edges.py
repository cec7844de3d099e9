"""Where a program rounds in 16 bits, with a first guess at the harm of each rounding."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from xdsl.ir import Operation

from xpir.dialects import builtin
from xpir.passes.decompose.registry import kernel_of
from xpir.precision.emulator import Emulator
from xpir.precision.error_model import Edge
from xpir.precision.instrumented import producers
from xpir.precision.limits import limits_of
from xpir.precision.survey import Survey, is_constant


def edges_of(emulator: Emulator, survey: Survey) -> Iterator[Edge]:
    """Goes backwards, guessing by the chain rule how much an error in each op's result matters."""
    typical = (0.4 * limits_of(emulator.dtype).roundoff) ** 2
    matters = defaultdict[Operation | None, float](float)

    def edge(source: Operation | None, user: Operation | None, *costs: Any) -> Edge:
        kernel = source and kernel_of(source)
        producer = source if source in emulator.rounds_result else None
        return Edge(producer, user, *costs, is_exact=bool(kernel and kernel.exact))

    for op in reversed(emulator.ops):
        if leaving := sum(_leaves(op)):
            matters[op] += 1.0
            yield edge(op, None, typical, survey.elements[op] * leaving)
        weight = min(max(matters[op], 1e-6), 1e12)
        for position, value in enumerate(op.operands):
            effect, sources = survey.effects.get((op, position)), producers(value) or [None]
            passes_on = effect.error / effect.rounding if effect and effect.rounding else 1.0
            if op in emulator.heads:  # the judge sees what it is given, even if it is saturated
                passes_on = max(passes_on, 1.0)
            for source in sources:
                matters[source] += weight * min(passes_on, 1e12) / len(sources)
                if effect:
                    error = weight * max(effect.error, typical * 1e-4) / len(sources)
                    elements = effect.elements / len(sources) / value.uses.get_length()
                    yield edge(source, op, error, None if is_constant(value) else elements)


def _leaves(op: Operation) -> Iterator[bool]:
    """For each use of the op's results, whether it is as an output or a region's result."""
    for use in (use for result in op.results for use in result.uses):
        user = use.operation
        if isinstance(user, builtin.CombineOp | builtin.SplitOp | builtin.SliceOp):
            yield from _leaves(user)
        else:
            yield not getattr(user, "has_kernel", False)
