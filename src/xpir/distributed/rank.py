"""One rank: its shards of the weights, and an ordinary executor for its view of the program."""

from collections.abc import Mapping
from contextvars import Context
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.core.types import Array
from xpir.distributed.boundary import Boundary, localise
from xpir.executor import Executor
from xpir.interp.groups import GROUPS, Group
from xpir.interp.stats import OpStats
from xpir.program import Program


class Rank:
    def __init__(
        self,
        module: ModuleOp,
        number: int,
        groups: Mapping[str, Group],
        weights: Mapping[str, Array],
        **settings: Any,
    ) -> None:
        self._number, self._boundary = number, Boundary(module)
        self._context = Context()  # its own, so that a caller's `collect_op_stats` counts once
        self._context.run(GROUPS.set, groups)
        self._executor = self._context.run(Executor, Program(localise(module), weights), **settings)

    def run(self, feeds: Mapping[str, Array]) -> tuple[list[Array | None], OpStats]:
        """Leaves out the shards of which an earlier rank has a copy."""
        results = self._context.run(self._executor.run, feeds)
        distinct = (self._boundary.holds_distinct(p, self._number) for p in self._boundary.outputs)
        return [
            r if d else None for r, d in zip(results, distinct, strict=True)
        ], self._executor.last_op_stats

    def parameters(self) -> dict[str, Array]:
        placed = self._boundary.parameters | self._boundary.updates
        return {
            name: array
            for name, array in self._executor.parameters.items()
            if self._boundary.holds_distinct(placed[name], self._number)
        }
