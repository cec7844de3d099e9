"""All that the search needs to know about what it means for an op to run low."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeAlias

from xdsl.ir import Operation

from xpir.dialects.core.types import Array
from xpir.precision.error_model import ErrorModel
from xpir.precision.runs import Run
from xpir.precision.samples import Feeds

LowSet: TypeAlias = frozenset[Operation]


class Scheme(Protocol):
    @property
    def model(self) -> ErrorModel:
        """Its ops are those that the search may choose."""
        ...

    @property
    def nanoseconds(self) -> float:
        """About how long one sample takes. It goes by counts, as a clock would vary the answer."""
        ...

    def emulate(self, low: LowSet, samples: list[Feeds]) -> Iterator[list[Array]]:
        """Each sample's outputs, and then the logits of the judge's heads, with `low` running low.

        The search tries many sets on a few samples, so this should not rebuild the program.
        """
        ...

    def measure_terms(self, cases: Sequence[int]) -> bool:
        """Gives the model its terms on these cases of the judge's, if there is a direct way.

        If there is none, the search finds them by running stretches low.
        """
        return False

    def forms(self, low: LowSet) -> Iterable[Run]:
        """A run of each form in which the choice may be deployed, with the heads' logits last.

        The budget must hold for all of them. The last is the program as it is written.
        """
        ...

    def to_avoid(self, low: LowSet, sample: Feeds, attempt: int) -> Mapping[Operation, str]:
        """Ops to keep in float32, with reasons, given a sample whose error is not finite.

        Later attempts should name more ops. The search gives back those that prove harmless.
        """
        ...
