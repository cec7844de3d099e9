"""`xpir-run`'s options for looking inside a run."""

import math
import warnings
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from xpir.dialects.core.types import Array
from xpir.errors import XpirError, XpirWarning, listing
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.watch import NonFinite, Watcher, error_against_dump, named_values
from xpir.program import Program
from xpir.tools import arrays


def list_values(program: Program) -> str:
    return "\n".join(
        f"{name}: {type} = {place.op} {place.scope} {place.source}".rstrip()
        for name, type, place in named_values(program)
    )


class Digger(InstrumentedExecutor):
    def __init__(self, program: Program, args: Namespace) -> None:
        self._dump: Path | None = args.compare
        self._tolerance: float = args.tolerance
        self._fetch: list[str] = args.fetch
        dumped = arrays.read_feeds(self._dump, program) if self._dump else {}
        self._watcher = Watcher(
            program, fetch=self._fetch, compare=dumped, stop_at_non_finite=args.stop_at_non_finite
        )
        if self._dump:
            self._check_names(dumped, program)
        self._dumped = dumped
        super().__init__(
            program,
            self._watcher,
            threads=args.threads,
            seed=args.seed,
            max_iterations=args.max_iterations,
        )

    def _check_names(self, dumped: Mapping[str, Array], program: Program) -> None:
        known = {*self._watcher.places, *program.output_names}
        if not known & dumped.keys():
            raise XpirError(
                f"no array in {self._dump} is named after a value of the program; "
                "--list-values shows the names"
            )
        if unknown := sorted(dumped.keys() - known - {*program.input_names, *program.parameters}):
            message = f"the program has no value for {listing(unknown)} in {self._dump}"
            warnings.warn(message, XpirWarning, stacklevel=1)

    def run(self, feeds: Mapping[str, ArrayLike] | None = None) -> list[Array]:
        self._watcher.fetched.clear()
        try:
            return super().run(feeds)
        except NonFinite as found:
            raise XpirError(found) from None

    def fetched(self) -> dict[str, Array]:
        if missing := [name for name in self._fetch if name not in self._watcher.fetched]:
            raise XpirError(f"this run never computes {listing(missing)}; try other inputs")
        return {name: self._watcher.fetched[name] for name in self._fetch}

    def agreement(self, outputs: Mapping[str, Array]) -> str:
        """A line that says that the run agrees with the dump; if it does not, that is an error."""
        errors = dict(self._watcher.errors)
        for name, array in outputs.items():
            if name in self._dumped:
                errors.setdefault(
                    name, error_against_dump(array, self._dumped[name], array.dtype.name)
                )
        if not errors:
            raise XpirError(f"this run computes none of the values in {self._dump}")
        for count, (name, error) in enumerate(errors.items()):
            if not error <= self._tolerance:
                how = f"by {error:.2g}" if math.isfinite(error) else "in its shape, inf or NaN"
                place = self._watcher.places.get(name, "the outputs")
                subject = place if str(place).startswith(f"'{name}'") else f"'{name}' of {place}"
                raise XpirError(
                    f"the first value that differs from {self._dump} is {subject}, {how}; "
                    f"{count} before it agree within {self._tolerance:g}"
                )
        return f"all {len(errors)} values agree with {self._dump} within {self._tolerance:g}"
