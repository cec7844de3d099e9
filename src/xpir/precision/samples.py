"""Users' samples, and what the float32 program makes of them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from numpy.typing import ArrayLike
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin
from xpir.dialects.core.types import Array
from xpir.errors import XpirError
from xpir.executor import Executor
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.metrics import Metric, all_finite
from xpir.precision.watch import NonFinite, Watcher
from xpir.program import Program

Feeds: TypeAlias = Mapping[str, ArrayLike]
Samples: TypeAlias = Feeds | Iterable[Feeds]
"""The arrays of each sample by input name, or those of a single sample."""


def sample_list(samples: Samples) -> list[Feeds]:
    listed = [samples] if isinstance(samples, Mapping) else list(samples)
    if not listed:
        raise XpirError("there are no samples; give at least one set of real inputs")
    for sample in listed:
        if not isinstance(sample, Mapping):
            raise XpirError(f"a sample must map input names to arrays, not be a {type(sample)}")
    return listed  # pyright: ignore[reportReturnType]


def without_updates(program: Program) -> Program:
    """A copy that gives each sample the same weights."""
    copy = program.apply()
    for op in list(copy.module.ops):
        if isinstance(op, builtin.SetParameterOp):
            Rewriter.erase_op(op)
    return copy


def run_each(executor: Executor, samples: Sequence[Feeds]) -> Iterator[list[Array]]:
    for number, feeds in enumerate(samples, 1):
        try:
            yield executor.run(feeds)
        except XpirError as error:
            raise XpirError(f"sample {number} of {len(samples)}: {error}") from None


def reference_outputs(program: Program, samples: Sequence[Feeds]) -> list[list[Array]]:
    """The float32 program's outputs, which must be finite."""
    if not program.output_names:
        raise XpirError("the program has no outputs to compare; add a fetch")
    references = list(run_each(Executor(program, kernels="numpy"), samples))
    for index, outputs in enumerate(references):
        for name, array in zip(program.output_names, outputs, strict=True):
            if not all_finite(array):
                raise XpirError(
                    f"sample {index + 1} of {len(samples)}: the output '{name}' holds inf or NaN "
                    f"even in float32{_first_non_finite(program, samples[: index + 1])}; "
                    "mend the model or the sample first"
                )
    return references


def worst_error(
    metric: Metric, outputs: Iterable[Sequence[Array]], references: Iterable[Sequence[Array]]
) -> float:
    """The error of the worst sample."""
    errors = [float(metric(got, want)) for got, want in zip(outputs, references, strict=True)]
    return max(math.inf if math.isnan(error) else error for error in errors)


def _first_non_finite(program: Program, samples: Sequence[Feeds]) -> str:
    executor = InstrumentedExecutor(program, Watcher(program, stop_at_non_finite=True))
    try:
        for feeds in samples:
            executor.run(feeds)
    except NonFinite as found:
        return f": {found}"
    return ""
