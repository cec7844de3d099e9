from collections.abc import Mapping

from numpy.typing import ArrayLike

from xpir.dialects.analysis.queries import inputs
from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.types import Array, tensor_of
from xpir.distributed import launch
from xpir.distributed.boundary import Boundary
from xpir.executor import Executor
from xpir.interp.rounding import from_storage
from xpir.program import Program, checked_weights


class ShardedExecutor(Executor):
    """What `Executor` gives for a partitioned program. It takes and returns whole arrays."""

    def _prepare(self, program: Program, threads: int | None, seed: int) -> None:
        module = program.module
        verify(module)
        require_supported(module, "run the program")
        self._inputs = inputs(module)
        boundary = self._boundary = Boundary(module)
        weights = checked_weights(program)
        self._ranks = launch.start(
            module,
            lambda rank: boundary.cut(weights, boundary.parameters, rank),
            {
                "threads": threads,
                "seed": seed,
                "kernels": self._kernels,
                "max_iterations": self._max_iterations,
            },
        )

    def run(self, feeds: Mapping[str, ArrayLike] | None = None) -> list[Array]:
        boundary = self._boundary
        whole = {
            name: from_storage(array, tensor_of(op.out).dtype)
            for (name, op), array in zip(
                self._inputs.items(), self._arguments(feeds or {}), strict=True
            )
        }
        answers = self._ranks.call("run", lambda rank: [boundary.cut(whole, boundary.inputs, rank)])
        self._count(answers[0][1])  # every rank runs the same ops
        shards = zip(*(results for results, _ in answers), strict=True)
        return list(map(boundary.join, shards, boundary.outputs))

    @property
    def parameters(self) -> dict[str, Array]:
        answers = self._ranks.call("parameters", lambda rank: [])
        placed = self._boundary.parameters | self._boundary.updates
        return {
            name: self._boundary.join([answer.get(name) for answer in answers], placed[name])
            for name in answers[0]
        }

    def close(self) -> None:
        self._ranks.close()
