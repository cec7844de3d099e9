from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.queries import inputs, outputs, parameter_ops, updates
from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.core.types import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    Array,
    Tensor,
    compatible_shapes,
    tensor_of,
)
from xpir.dialects.pd_dist import is_partitioned
from xpir.dialects.pd_kernel import KernelOp
from xpir.errors import XpirError, listing, suggestion
from xpir.interp import stats
from xpir.interp.native.policy import Jit, mode_of
from xpir.interp.plan import Instrument, Plan, RunError
from xpir.interp.rounding import from_storage, to_storage
from xpir.lowering.fusion import FuseKernelsPass
from xpir.program import Program, checked_weights


class Executor:
    """Runs a program. It is prepared once, and keeps updated weights from one run to the next.

    `threads` limits the threads of a run, and `seed` starts the random ops. `kernels` is "auto",
    which compiles kernels once their shapes have proved steady, "compiled" to do so at once, or
    "numpy"; it defaults to $XPIR_KERNELS, or else "auto". `max_iterations` bounds the loop
    iterations of one run, all loops together. Use an executor from one thread at a time;
    several can share a `Program`.

    Given a sharded program it launches the mesh's ranks, and keeps them between runs.
    """

    _instrument: Instrument | None = None
    """xpir's own analyses set this in a subclass, to watch or change what each op computes."""

    def __new__(cls, program: Program, *_: Any, **__: Any) -> Self:
        if cls is Executor and is_partitioned(program.module):
            from xpir.distributed.executor import ShardedExecutor

            return object.__new__(ShardedExecutor)  # pyright: ignore[reportReturnType]
        return object.__new__(cls)

    def __init__(
        self,
        program: Program,
        *,
        threads: int | None = None,
        seed: int = 0,
        kernels: str | None = None,
        max_iterations: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise XpirError(f"the number of threads must be 1 or more, not {threads}")
        self._kernels, self._max_iterations = mode_of(kernels), max_iterations
        self.op_stats = stats.OpStats()
        """The kernels that all runs so far have executed."""
        self.last_op_stats = stats.OpStats()
        """The kernels that the latest run executed."""
        self._prepare(program, threads, seed)

    def _prepare(self, program: Program, threads: int | None, seed: int) -> None:
        if is_partitioned(program.module):
            raise XpirError("a sharded program cannot be inspected op by op; leave out shard")
        module = program.apply("lower-to-kernel").module
        require_supported(module, "run the program")
        self._module, self._weights = module, checked_weights(program)
        self._threads, self._rng = threads, np.random.default_rng(seed)
        self._blas = _blas_controller() if threads else None
        self._inputs = inputs(module)
        self._state: dict[str, Array] = {}
        self._jit, self._fused = None, False
        eager = self._kernels == "compiled"
        # Training keeps to one path, so that a run resumed from saved weights has the same bits.
        if not self._instrument and (eager or (self._kernels == "auto" and not _trains(module))):
            self._jit = Jit(eager, threads, sum(map(np.size, self._weights.values())))
        self._make_plan(fuse=bool(self._jit and self._jit.hot))

    def _make_plan(self, fuse: bool) -> None:
        """Fusion waits until kernels are compiled, so that a first result does not pay for it."""
        module = self._module
        if fuse:
            FuseKernelsPass().run(module, {})
        self._outputs = [value for _, value in outputs(module)]
        self._updates = updates(module)
        held = {name: to_storage(array, array.dtype.name) for name, array in self._weights.items()}
        self._state = {name: held[name] for name in self._updates if name in held} | self._state
        stored = parameter_ops(module)
        self._state_ops = [op for op in stored if op.parameter_name in self._state]
        self._plan = Plan(
            module.body.block,
            given=[op.out for op in (*self._inputs.values(), *self._state_ops)],
            wanted=[*self._outputs, *self._updates.values()],
            constants={
                op.out: held[op.parameter_name]
                for op in stored
                if op.parameter_name not in self._state
            },
            rng=self._rng,
            instrument=self._instrument,
            jit=self._jit if fuse else None,
            max_iterations=self._max_iterations,
        )
        self._fused = fuse

    def run(self, feeds: Mapping[str, ArrayLike] | None = None) -> list[Array]:
        """Returns the outputs in fetch order."""
        arguments = self._arguments(feeds or {})
        if self._jit:
            self._jit.observe(arguments)
            if self._jit.hot and not self._fused:
                self._plan.close()
                self._make_plan(fuse=True)
        state = [self._state[op.parameter_name] for op in self._state_ops]
        try:
            with self._blas.limit(limits=self._threads) if self._blas else nullcontext():
                results, executed = self._plan.run([*arguments, *state])
        except RunError as error:
            raise XpirError(f"{error}{self._describe_feeds(arguments)}") from error.__cause__
        self._count(executed)
        for name, array in zip(self._updates, results[len(self._outputs) :], strict=True):
            # A read-only array may be a view of a feed, which its owner is free to change.
            self._state[name] = array if array.flags.writeable else array.copy()
        return [
            from_storage(a, tensor_of(v).dtype)
            for a, v in zip(results, self._outputs, strict=False)
        ]

    @property
    def parameters(self) -> dict[str, Array]:
        """The weights as the runs so far have left them."""
        return self._weights | {
            name: from_storage(array, tensor_of(self._updates[name]).dtype)
            for name, array in self._state.items()
        }

    def close(self) -> None:
        """Ends the ranks of a sharded program now, and not when the executor is collected."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _count(self, executed: stats.OpStats) -> None:
        self.last_op_stats = executed
        self.op_stats.add(executed)
        stats.report(executed)

    def _arguments(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        if feeds.keys() != self._inputs.keys():
            takes = (
                listing((f"'{n}' {op.out.type}" for n, op in self._inputs.items()), 50) or "none"
            )
            missing = [name for name in self._inputs if name not in feeds]
            for name in feeds.keys() - self._inputs.keys():
                hint = suggestion(str(name), missing)
                raise XpirError(f"there is no input '{name}'{hint}; the program takes {takes}")
            raise XpirError(f"the input '{missing[0]}' is not given; the program takes {takes}")
        return [
            _argument(name, feeds[name], tensor_of(op.out)) for name, op in self._inputs.items()
        ]

    def _describe_feeds(self, arguments: list[Array]) -> str:
        fed = [
            f"'{name}' is {list(array.shape)} where the model declares {list(op.usual_shape)}"
            for (name, op), array in zip(self._inputs.items(), arguments, strict=True)
            if array.shape != op.usual_shape
        ]
        return f"; check the inputs: {listing(fed)}" if fed else ""


def _trains(module: ModuleOp) -> bool:
    return bool(updates(module)) and any(
        isinstance(op, KernelOp) and op.op_name.data.endswith("_grad") for op in module.ops
    )


def _argument(name: str, given: ArrayLike, type: Tensor) -> Array:
    array = np.asarray(given)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if isinstance(given, int | float | complex | list | tuple):  # Python numbers have no width
        kinds = "cfiu" if type.dtype in COMPLEX else "fiu" if type.dtype in FLOATS else "iu"
        fits = array.dtype.kind in ("b" if type.dtype == "bool" else kinds)
    else:  # an .npz file cannot hold bfloat16
        fits = array.dtype.name == type.dtype or (array.dtype.name, type.dtype) == (
            "float32",
            "bfloat16",
        )
    if not fits:
        raise XpirError(
            f"the input '{name}' is {array.dtype.name}, but the program takes {type.dtype}; "
            f"convert it with .astype('{type.dtype}')"
        )
    narrows = type.dtype in INTEGERS and array.dtype != type.dtype
    if narrows and not np.array_equal(array, array.astype(type.dtype)):
        raise XpirError(f"the input '{name}' holds a number that {type.dtype} cannot; correct it")
    if not compatible_shapes(array.shape, type.shape):
        raise XpirError(
            f"the input '{name}' has the shape {list(array.shape)}, but the program takes "
            f"{list(type.shape)}; reshape or resize it"
        )
    return to_storage(array, type.dtype)


def _blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController  # scans the loaded libraries, so only on demand

    return ThreadpoolController()
