"""Runs a partitioned program on its ranks. It takes and returns whole arrays."""

from collections.abc import Mapping

from xpir.dialects.analysis.queries import inputs
from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.types import Array, tensor_of
from xpir.distributed import launch
from xpir.distributed.boundary import Boundary
from xpir.interp.rounding import from_storage, to_storage
from xpir.interp.stats import OpStats
from xpir.interp.weights import frozen
from xpir.program import Program, checked_weights
from xpir.runner import Settings


class ShardedRunner:
    """It has the methods of `Runner`."""

    def __init__(self, program: Program, settings: Settings) -> None:
        module = program.module
        verify(module)
        require_supported(module, "run the program")
        self._input_dtypes = {name: tensor_of(op.out).dtype for name, op in inputs(module).items()}
        boundary = self._boundary = Boundary(module)
        weights = checked_weights(program)
        self.ranks = launch.start(
            module, lambda rank: boundary.cut(weights, boundary.parameters, rank), settings
        )

    def run(self, feeds: Mapping[str, Array]) -> tuple[list[Array], OpStats]:
        boundary = self._boundary
        whole = {
            name: from_storage(to_storage(feeds[name], dtype), dtype)
            for name, dtype in self._input_dtypes.items()
        }
        answers = self.ranks.call("run", lambda rank: [boundary.cut(whole, boundary.inputs, rank)])
        shards = zip(*(results for results, _ in answers), strict=True)
        executed = answers[0][1]  # every rank runs the same ops
        return list(map(boundary.join, shards, boundary.outputs)), executed

    def parameters(self) -> dict[str, Array]:
        answers = self.ranks.call("parameters", lambda rank: [])
        placed = self._boundary.parameters | self._boundary.updates
        return {
            name: frozen(self._boundary.join([each.get(name) for each in answers], placed[name]))
            for name in answers[0]
        }

    def assign(self, arrays: Mapping[str, Array]) -> None:
        boundary = self._boundary
        placed = boundary.updates | boundary.parameters
        self.ranks.call("assign", lambda rank: [boundary.cut(arrays, placed, rank)])

    def close(self) -> None:
        self.ranks.close()
