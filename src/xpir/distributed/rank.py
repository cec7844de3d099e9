"""One rank: its shards of the weights, and an ordinary runner for its view of the program."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.core.types import Array
from xpir.distributed.boundary import Boundary, localise
from xpir.errors import listing
from xpir.interp.groups import GROUPS, Group
from xpir.interp.stats import OpStats
from xpir.program import Program
from xpir.runner import Runner, Settings

PerRank = Callable[[int], Any]

ROLL_CALL_SECONDS = 2
"""How long a rank has to say that it is only waiting for others, once a call is overdue."""


def overdue(late: Sequence[int], timeout: float) -> str:
    """The message for a call that ran out of time. `late` are the ranks that were not waiting."""
    if not late:
        subject = "the ranks did not finish exchanging data"
    else:
        noun = "rank" if len(late) == 1 else "ranks"
        subject = f"{noun} {listing(map(str, late))} did not finish"
    return (
        f"{subject} in {timeout:g} s, so all were stopped; "
        "if a run needs longer, raise timeout (--timeout)"
    )


class Rank:
    def __init__(
        self,
        module: ModuleOp,
        number: int,
        groups: Mapping[str, Group],
        weights: Mapping[str, Array],
        settings: Settings,
    ) -> None:
        self._number, self._boundary = number, Boundary(module)
        self._context = Context()
        self._context.run(GROUPS.set, groups)
        program = Program(localise(module), weights)
        self._runner = self._context.run(Runner, program, settings, is_rank=True)

    def run(self, feeds: Mapping[str, Array]) -> tuple[list[Array | None], OpStats]:
        """Leaves out the shards of which an earlier rank has a copy."""
        results, executed = self._context.run(self._runner.run, feeds)
        distinct = (self._boundary.holds_distinct(p, self._number) for p in self._boundary.outputs)
        return [r if d else None for r, d in zip(results, distinct, strict=True)], executed

    def assign(self, shards: Mapping[str, Array]) -> None:
        self._runner.assign(shards)

    def parameters(self) -> dict[str, Array]:
        placed = self._boundary.parameters | self._boundary.updates
        return {
            name: array
            for name, array in self._runner.parameters().items()
            if self._boundary.holds_distinct(placed[name], self._number)
        }
