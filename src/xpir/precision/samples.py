"""Users' samples, and what the float32 program makes of them."""

import io
import math
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import IO, TypeAlias, overload

from xdsl.rewriter import Rewriter

from xpir.dialects import builtin
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, blaming
from xpir.executor import Executor
from xpir.inputs.files import SampleFiles, Subset, name_of
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.metrics import Metric, all_finite
from xpir.precision.runs import Feeds, executor_for
from xpir.precision.watch import NonFinite, Watcher
from xpir.program import Program

Samples: TypeAlias = Feeds | Iterable[Feeds]
"""The arrays of each sample by input name, or those of a single sample."""

subset = Subset

_MEMORY_BYTES = 256 << 20


def sample_list(samples: Samples) -> Sequence[Feeds]:
    """Samples from files stay unread."""
    if isinstance(samples, SampleFiles | Subset) and samples:
        return samples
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
    for index, feeds in enumerate(samples):
        with blaming(name_of(samples, index)):
            outputs = executor.run(feeds)
        yield outputs


def reference_outputs(program: Program, samples: Sequence[Feeds]) -> Sequence[Sequence[Array]]:
    """The float32 program's outputs, which must be finite."""
    if not program.output_names:
        raise XpirError("the program has no outputs to compare; add a fetch")
    references = Spool()
    for index, outputs in enumerate(run_each(executor_for(program, samples), samples)):
        for name, array in zip(program.output_names, outputs, strict=True):
            if not all_finite(array):
                raise XpirError(
                    f"{name_of(samples, index)}: the output '{name}' holds inf or NaN "
                    f"even in float32{_first_non_finite(program, samples[: index + 1])}; "
                    "mend the model or the sample first"
                )
        references.append(outputs)
    return references


class Spool(Sequence[Sequence[Array]]):
    """The outputs of each sample. What does not fit in a little memory goes to a temporary file."""

    def __init__(self) -> None:
        self._items: list[Sequence[Array] | int] = []
        """The arrays, or their place in the file."""
        self._room = _MEMORY_BYTES

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, arrays: Sequence[Array]) -> None:
        self._room -= sum(array.nbytes for array in arrays)
        if self._room >= 0:
            self._items.append(arrays)
        else:
            self._items.append(self._file.seek(0, io.SEEK_END))
            pickle.dump(arrays, self._file)

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Sequence[Array]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Sequence[Array]]: ...
    def __getitem__(self, index: int | slice) -> Sequence[Array] | Sequence[Sequence[Array]]:
        if isinstance(index, slice):
            return Subset(self, range(len(self))[index])
        if not isinstance(item := self._items[index], int):
            return item
        self._file.seek(item)
        return pickle.load(self._file)


def sample_errors(
    metric: Metric, outputs: Iterable[Sequence[Array]], references: Iterable[Sequence[Array]]
) -> list[float]:
    """It holds one sample's outputs at a time. NaN counts as inf."""
    errors = (float(metric(got, want)) for got, want in zip(outputs, references, strict=True))
    return [math.inf if math.isnan(error) else error for error in errors]


def worst_error(
    metric: Metric, outputs: Iterable[Sequence[Array]], references: Iterable[Sequence[Array]]
) -> float:
    """The error of the worst sample."""
    return max(sample_errors(metric, outputs, references))


def _first_non_finite(program: Program, samples: Sequence[Feeds]) -> str:
    executor = InstrumentedExecutor(program, Watcher(program, stop_at_non_finite=True))
    try:
        for feeds in samples:
            executor.run(feeds)
    except NonFinite as found:
        return f": {found}"
    return ""
