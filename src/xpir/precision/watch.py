"""Looks at a program's intermediate values while it runs."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xpir.dialects.core.locations import Location
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, DType, Type, VecType, tensors_in, type_of
from xpir.errors import XpirError, suggestion
from xpir.interp.binding import Call
from xpir.interp.rounding import from_storage
from xpir.passes.core.value_names import computing_ops, op_names, result_names
from xpir.precision.instrumented import results_of
from xpir.precision.metrics import all_finite, relative_error
from xpir.program import Program


class NonFinite(Exception):
    """Names the first op to give inf or NaN. An `XpirError` would be taken for a kernel's fault."""


@dataclass(frozen=True)
class Place:
    """An op, as its author knows it."""

    name: str
    op: str
    scope: str
    source: str

    @staticmethod
    def of(op: PdOp, name: str) -> "Place":
        origin = Location.of(op.location)
        source = origin.file and f"{origin.file}:{origin.line}"
        return Place(*map(printable, (name, op.name, origin.scope, source)))

    def __str__(self) -> str:
        parts = [self.op, self.scope and f"in {self.scope}", self.source and f"at {self.source}"]
        return f"'{self.name}' ({' '.join(filter(None, parts))})"


def printable(text: str) -> str:
    """A name from a model must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def named_values(program: Program) -> Iterator[tuple[str, Type, Place]]:
    """Each value that an op computes and the program uses, in program order."""
    names = op_names(program.module)
    for op, source in computing_ops(program.module):
        types = [
            (type, bool(result.uses) or len(op.results) == 1)
            for result in op.results
            for type in tensors_in(type_of(result)) or [None]
        ]
        for name, (type, used) in zip(result_names(op, names[op]), types, strict=True):
            if type and used:
                yield name, type, Place.of(source, names[op])


class Watcher:
    """Wraps an `InstrumentedExecutor`'s kernels. Inside a loop it keeps a value's last state."""

    def __init__(
        self,
        program: Program,
        *,
        fetch: Collection[str] = (),
        compare: Mapping[str, Array] | None = None,
        stop_at_non_finite: bool = False,
    ) -> None:
        self.fetched: dict[str, Array] = {}
        self.errors: dict[str, float] = {}
        """The `relative_error` against each array to compare, in the order of execution."""
        self.places: dict[str, Place] = {}
        self._dtypes: dict[str, DType] = {}
        for name, type, place in named_values(program):
            self.places[name], self._dtypes[name] = place, tensors_in(type)[0].dtype
        for name in fetch:
            if name not in self.places:
                raise XpirError(
                    f"there is no value '{name}'{suggestion(name, self.places)}; "
                    "--list-values shows the names"
                )
        self._names = op_names(program.module)
        self._fetch, self._compare, self._stop = fetch, compare or {}, stop_at_non_finite

    def __call__(self, op: Operation, call: Call) -> Call:
        names = result_names(op, self._names[op])
        is_vector = [isinstance(result.type, VecType) for result in op.results]

        def watched(*operands: Any) -> Any:
            returned = call(*operands)
            results = zip(results_of(op, returned), is_vector, strict=True)
            tensors = [t for result, many in results for t in (result or () if many else [result])]
            for name, tensor in zip(names, tensors, strict=False):
                if name in self.places and isinstance(tensor, np.ndarray):
                    self._see(name, tensor, operands)
            return returned

        return watched

    def _see(self, name: str, array: Array, operands: Any) -> None:
        if name in self._fetch:
            self.fetched[name] = from_storage(array, self._dtypes[name])
        if (theirs := self._compare.get(name)) is not None:
            self.errors[name] = error_against_dump(array, theirs, self._dtypes[name])
        if self._stop and not all_finite(array):
            count = array.size - np.count_nonzero(np.isfinite(array))
            source = "" if all_finite(operands) else "; an input or a weight already holds some"
            raise NonFinite(
                f"{self.places[name]} is the first op to give inf or NaN, "
                f"in {count} of {array.size} {self._dtypes[name]} values{source}"
            )


def error_against_dump(ours: Array, theirs: Array, dtype: DType) -> float:
    """Paddle hands bfloat16 over as its bits, and its versions differ on a scalar's shape."""
    if dtype == "bfloat16" and theirs.dtype == np.uint16:
        theirs = (theirs.astype(np.uint32) << 16).view(np.float32)
    if theirs.size == ours.size == 1:
        theirs = theirs.reshape(ours.shape)
    kinds = "c" if np.iscomplexobj(ours) else "biuf"
    comparable = theirs.shape == ours.shape and theirs.dtype.kind in kinds
    return relative_error(ours, theirs) if comparable else math.inf
