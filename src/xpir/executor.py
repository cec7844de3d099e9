from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from xpir.dialects.analysis.queries import inputs, parameter_types, sequence_inputs, updates
from xpir.dialects.core.types import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    Array,
    Shape,
    Tensor,
    compatible_shapes,
    numpy_dtype,
    tensor_of,
)
from xpir.dialects.pd_dist import is_partitioned
from xpir.dialects.pd_op.io import INNER_SUFFIX, LOD_LEVEL, OFFSETS_SUFFIX
from xpir.errors import XpirError, listing, suggestion
from xpir.interp import stats
from xpir.interp.native.policy import mode_of
from xpir.interp.offsets import EXAMPLE, misfit
from xpir.interp.plan import Instrument, Plan
from xpir.interp.weights import fingerprints, frozen, is_frozen, read_only
from xpir.program import Program, checked_weights
from xpir.runner import Runner, Settings

if TYPE_CHECKING:
    from xpir.distributed.runner import ShardedRunner

DEFAULT_TIMEOUT = 600


class Executor:
    """Runs a program. It is prepared once, and keeps updated weights from one run to the next.

    `threads` limits the threads of a run, and `seed` starts the random ops. `kernels` is "auto",
    which compiles kernels over a few runs unless they are cached, "compiled" to do so at once, or
    "numpy"; it defaults to $XPIR_KERNELS, or else "auto". `max_iterations` bounds the loop
    iterations of one run, all loops together. Threads may share an executor; their runs take
    turns. A run that is interrupted has updated all of the weights or none.

    Given a sharded program it launches the mesh's ranks, and keeps them between runs. They must
    finish each run in `timeout` seconds, unless that is None.
    """

    _instrument: Instrument | None = None
    """xpir's own analyses set this in a subclass, to watch or change what each op computes."""
    _is_general = False
    """They set this for a program that is run only briefly, so that fewer kernels are compiled."""

    def __init__(
        self,
        program: Program,
        *,
        threads: int | None = None,
        seed: int = 0,
        kernels: str | None = None,
        max_iterations: int | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> None:
        if threads is not None and threads < 1:
            raise XpirError(f"the number of threads must be 1 or more, not {threads}")
        if timeout is not None and not timeout > 0:
            raise XpirError(f"the timeout must be more than 0 seconds, not {timeout}")
        if timeout is not None and timeout > threading.TIMEOUT_MAX:
            timeout = None
        settings = Settings(
            threads, seed, mode_of(kernels), max_iterations, timeout, self._is_general
        )
        self._tally = stats.Tally()
        self._lock = threading.RLock()
        self._runner: Runner | ShardedRunner
        if is_partitioned(program.module):
            from xpir.distributed import runner  # most programs need none of its imports

            self._runner = runner.ShardedRunner(program, settings)
        else:
            self._runner = Runner(program, settings, self._instrument)
        self._inputs = {n: tensor_of(op.out) for n, op in inputs(program.module).items()}
        self._accepted: dict[str, Shape] = {}
        """For each input, the latest shape that has passed the checks."""
        self._sequences = sequence_inputs(program.module)
        declared = (n for n, op in inputs(program.module).items() if LOD_LEVEL in op.attributes)
        suffixes = (OFFSETS_SUFFIX, INNER_SUFFIX)
        self._idle_offsets = {n + s for n in declared for s in suffixes} - self._inputs.keys()
        """A caller may give the offsets of any sequences, whether or not an op needs them."""
        updated = {name: tensor_of(value) for name, value in updates(program.module).items()}
        self._updated, self._types = set(updated), updated | parameter_types(program.module)
        self._editable = self._editable_among(checked_weights(program))
        self._seen = fingerprints(self._editable)

    def run(self, feeds: Mapping[str, ArrayLike] | None = None) -> list[Array]:
        """Returns the outputs in fetch order."""
        arguments = self._arguments(feeds or {})
        with self._lock:
            if self._editable:
                self._follow_edits()
            results, executed = self._runner.run(arguments)
            self._tally.count(executed)
        return results

    @property
    def op_stats(self) -> stats.OpStats:
        """The kernels that all runs so far have executed."""
        with self._lock:
            return self._tally.total()

    @property
    def last_op_stats(self) -> stats.OpStats:
        """The kernels that the latest run executed."""
        return self._tally.latest()

    @property
    def parameters(self) -> dict[str, Array]:
        """The weights as the runs so far have left them, read-only.

        Assigning to an entry gives later runs that weight.
        """
        with self._lock:
            self._follow_edits()
            return _Parameters(self._runner.parameters(), self._assign)

    def close(self) -> None:
        """Ends a sharded program's ranks, or frees compiled code, now and not on collection."""
        with self._lock:
            self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _plan(self) -> Plan:
        if not isinstance(self._runner, Runner):
            raise XpirError("a sharded program cannot be inspected op by op; leave out shard")
        return self._runner.plan

    def _editable_among(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """A weight that the program updates starts from a copy, which edits do not reach."""
        return {
            name: read_only(array)
            for name, array in weights.items()
            if name not in self._updated and not is_frozen(array)
        }

    def _follow_edits(self) -> None:
        if (now := fingerprints(self._editable)) != self._seen:
            if edited := {n: a for n, a in self._editable.items() if now[n] != self._seen.get(n)}:
                self._runner.assign(edited)
            self._seen = now

    def _assign(self, given: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Returns the weights as the executor has taken them."""
        arrays: dict[str, Array] = {}
        for name, value in given.items():
            if (type := self._types.get(name)) is None:
                hint = suggestion(str(name), self._types)
                raise XpirError(f"there is no parameter '{name}'{hint}")
            array = _checked(f"the parameter '{name}'", value, type)
            array = array.astype(numpy_dtype(type.dtype), copy=False)
            arrays[name] = frozen(array) if name in self._updated else read_only(array)
        with self._lock:
            others = {n: array for n, array in self._editable.items() if n not in arrays}
            self._seen = {n: seen for n, seen in self._seen.items() if n not in arrays}
            self._runner.assign(arrays)
            self._editable = others | self._editable_among(arrays)
        return arrays

    def _arguments(self, feeds: Mapping[str, ArrayLike]) -> dict[str, Array]:
        given = feeds.keys() - self._idle_offsets if self._idle_offsets else feeds.keys()
        if given != self._inputs.keys():
            takes = listing((f"'{n}' {type}" for n, type in self._inputs.items()), 50) or "none"
            missing = [name for name in self._inputs if name not in feeds]
            for name in given - self._inputs.keys():
                hint = suggestion(str(name), missing)
                raise XpirError(f"there is no input '{name}'{hint}; the program takes {takes}")
            if missing[0] in self._sequences.values():
                raise XpirError(
                    f"the input '{missing[0]}' is not given; it holds the int64 offsets of the "
                    f"sequences in '{missing[0].rpartition('.')[0]}', such as {EXAMPLE}"
                )
            raise XpirError(f"the input '{missing[0]}' is not given; the program takes {takes}")
        arrays: dict[str, Array] = {}
        for name, type in self._inputs.items():
            array: Any = feeds[name]
            is_plain = array.__class__ is np.ndarray and array.dtype is numpy_dtype(type.dtype)
            if not (is_plain and array.shape == self._accepted.get(name)):
                array = _checked(f"the input '{name}'", array, type)
                self._accepted[name] = array.shape
            arrays[name] = array
        for rows, offsets in self._sequences.items():
            count = len(arrays[rows]) - rows.endswith(INNER_SUFFIX)
            if problem := misfit(arrays[offsets], count):
                raise XpirError(f"the input '{offsets}' does not suit '{rows}': {problem}")
        return arrays


class _Parameters(dict[str, Array]):
    """A snapshot of an executor's weights, which passes assignments on to it."""

    def __init__(
        self, arrays: Mapping[str, Array], assign: Callable[[Mapping[str, Any]], dict[str, Array]]
    ) -> None:
        super().__init__(arrays)
        self._assign = weakref.WeakMethod(assign)  # saved weights must not keep ranks running

    def update(self, *others: Any, **named: Any) -> None:
        given, assign = dict(*others, **named), self._assign()
        super().update(assign(given) if assign else given)

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self.update({name: value})

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are plain dictionaries."""
        return dict, (dict(self),)


def _checked(subject: str, given: ArrayLike, type: Tensor) -> Array:
    array = np.asarray(given)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if isinstance(given, int | float | complex | list | tuple):  # Python numbers have no width
        kinds = "cfiu" if type.dtype in COMPLEX else "fiu" if type.dtype in FLOATS else "iu"
        fits = array.dtype.kind in ("b" if type.dtype == "bool" else kinds)
    else:  # an .npz file cannot hold bfloat16
        widens = type.dtype == "bfloat16" and array.dtype == np.float32
        fits = widens or array.dtype == numpy_dtype(type.dtype)
    if not fits:
        raise XpirError(
            f"{subject} is {array.dtype.name}, but the program takes {type.dtype}; "
            f"convert it with .astype('{type.dtype}')"
        )
    narrows = type.dtype in INTEGERS and array.dtype != type.dtype
    if narrows and not np.array_equal(array, array.astype(type.dtype)):
        raise XpirError(f"{subject} holds a number that {type.dtype} cannot; correct it")
    if not compatible_shapes(array.shape, type.shape):
        raise XpirError(
            f"{subject} has the shape {list(array.shape)}, but the program takes "
            f"{list(type.shape)}; reshape or resize it"
        )
    return array
