"""Runs a program in this process: behind an `Executor`, or as one rank of a sharded program."""

from collections.abc import Mapping
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import inputs, outputs, parameter_ops, updates
from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.modules import clone, ops_in
from xpir.dialects.core.types import Array, dtype_of, tensor_of
from xpir.dialects.pd_kernel import KernelOp, runs
from xpir.errors import XpirError, listing
from xpir.garbage import rarely_collected
from xpir.interp.blas import with_blas_threads
from xpir.interp.native.policy import Jit, new_jit
from xpir.interp.plan import Instrument, Plan
from xpir.interp.registry import Memo
from xpir.interp.rounding import from_storage, to_storage
from xpir.interp.routine import RunError
from xpir.interp.stats import OpStats
from xpir.interp.weights import frozen, read_only
from xpir.lowering.fusion import FuseKernelsPass
from xpir.lowering.to_kernel import lowered
from xpir.program import Program, checked_weights

_FILTER_WORTH = 15
"""In deciding whether to compile training, a filter counts this many more times."""


@dataclass(frozen=True)
class Settings:
    """The options of `Executor`, which describes them."""

    threads: int | None
    seed: int
    kernels: str
    max_iterations: int | None
    timeout: float | None
    is_general: bool = False


class _Progress(NamedTuple):
    """What one run hands to the next. It is replaced whole, so no run counts by halves."""

    variables: dict[str, Array]
    """The weights that the program updates or the user has changed. The others are constants."""
    random: Mapping[str, Any]


class _Prepared(NamedTuple):
    plan: Plan
    variables: list[str]
    """The weights that the plan takes after the inputs."""
    is_fused: bool


class Runner:
    """For one thread at a time. An exception may end any method at any point, as Ctrl-C does."""

    @rarely_collected()
    def __init__(
        self,
        program: Program,
        settings: Settings,
        instrument: Instrument | None = None,
        is_rank: bool = False,
    ) -> None:
        verify(program.module)
        module = self._module = lowered(program.module)
        require_supported(module, "run the program")
        self._settings, self._instrument, self._is_rank = settings, instrument, is_rank
        self._inputs = inputs(module)
        self._input_dtypes = {name: tensor_of(op.out).dtype for name, op in self._inputs.items()}
        self._output_dtypes = [tensor_of(value).dtype for _, value in outputs(module)]
        self._updates = updates(module)
        self._weights = checked_weights(program)
        self._rng = np.random.default_rng(settings.seed)
        initial = {n: _stored(frozen(a)) for n, a in self._weights.items() if n in self._updates}
        self._progress = _Progress(initial, self._rng.bit_generator.state)
        self._printed = [Memo() for op in ops_in(module) if runs(op, pd_op.PrintOp)]
        self._compiles = not instrument and settings.kernels != "numpy"
        self._trains = bool(self._updates) and any(runs(op, pd_op.GradOp) for op in ops_in(module))
        self._jit = self._new_jit()
        self._fused: ModuleOp | None = None
        if self._jit and self._jit.is_active:  # no copy is needed, as Ctrl-C would end the runner
            FuseKernelsPass().run(module, {})
            self._fused = module
        self._quiet = copy_context()
        """numpy keeps its error settings in the context. In this one it reports nothing."""
        self._quiet.run(np.seterr, all="ignore")
        self._prepared: _Prepared | None = None
        self._prepare()

    @property
    def plan(self) -> Plan:
        return self._prepare().plan

    @property
    def is_compiling(self) -> bool:
        """Whether the latest run may have left kernels for the next to compile."""
        return bool(self._jit and self._jit.is_behind)

    def run(self, feeds: Mapping[str, Array]) -> tuple[list[Array], OpStats]:
        dtypes = self._input_dtypes
        arguments = list(map(to_storage, map(feeds.__getitem__, dtypes), dtypes.values()))
        if self._jit is None:
            self._jit = self._new_jit()
        if self._jit:
            self._jit.start_run(arguments)
        try:
            return self._quiet.copy().run(self._run_within_memory, arguments)
        except RunError as error:
            raise XpirError(f"{error}{self._describe_feeds(arguments)}") from error.__cause__

    def parameters(self) -> dict[str, Array]:
        dtypes = {name: dtype_of(array) for name, array in self._weights.items()}
        dtypes |= {name: tensor_of(value).dtype for name, value in self._updates.items()}
        return {name: read_only(array) for name, array in self._weights.items()} | {
            name: frozen(from_storage(array, dtypes[name]))
            for name, array in self._progress.variables.items()
        }

    def assign(self, arrays: Mapping[str, Array]) -> None:
        """A weight that has changed once may do so again, so it is no longer a constant."""
        variables = self._progress.variables
        if arrays.keys() - variables.keys():
            self._drop_plan()
        changed = {name: _stored(array) for name, array in arrays.items()}
        self._progress = self._progress._replace(variables=variables | changed)

    def close(self) -> None:
        """Frees packed weights, buffers and compiled code. A later run would make them again."""
        self._drop_plan()
        self._jit = None

    def _new_jit(self) -> Jit | None:
        if not self._compiles:
            return None
        weight_count = sum(map(np.size, self._weights.values()))
        if self._trains:  # a filter does its work at every pixel
            filters = (array.size for array in self._weights.values() if array.ndim > 3)
            weight_count += _FILTER_WORTH * sum(filters)
        mode, threads = self._settings.kernels, self._settings.threads
        jit = new_jit(mode, threads, weight_count, self._trains, self._outline)
        self._compiles = jit is not None
        if jit:
            jit.is_general = self._settings.is_general
        return jit

    @cached_property
    def _outline(self) -> str | None:
        """A rank has none: all ranks must take the same path, whatever their caches hold."""
        if self._is_rank:
            return None
        kernels = [op for op in ops_in(self._module) if isinstance(op, KernelOp)]
        shapes = [array.shape for array in self._weights.values()]
        return repr(([(op.op_name.data, op.key.dtype) for op in kernels], shapes))

    def _run_within_memory(self, arguments: list[Array]) -> tuple[list[Array], OpStats]:
        """Compiled kernels keep buffers between runs, so numpy's may fit where they do not."""
        try:
            return self._run(arguments)
        except (MemoryError, RunError) as error:
            optional = self._jit and self._jit.is_active and self._settings.kernels == "auto"
            if not (optional and isinstance(error.__cause__ or error, MemoryError)):
                raise
        self._compiles = False
        self.close()
        return self._run(arguments)

    def _run(self, arguments: list[Array]) -> tuple[list[Array], OpStats]:
        plan, names, _ = self._prepare()
        variables, random = self._progress
        if plan.is_random:  # a run that was cut short may have drawn some
            self._rng.bit_generator.state = random
        given = [*arguments, *map(variables.__getitem__, names)] if names else arguments
        results, executed = with_blas_threads(self._settings.threads, plan.run, given)
        fetched = list(map(from_storage, results, self._output_dtypes))
        if self._updates or plan.is_random:
            updated = {
                # A read-only array may be a view of a feed, which its owner is free to change.
                name: array if array.flags.writeable else array.copy()
                for name, array in zip(self._updates, results[len(fetched) :], strict=True)
            }
            random = self._rng.bit_generator.state if plan.is_random else random
            self._progress = _Progress(variables | updated, random)
        return fetched, executed

    def _prepare(self) -> _Prepared:
        """Fusion waits until kernels are compiled, so that a first result does not pay for it."""
        fuse = bool(self._jit and self._jit.is_active)
        if self._prepared is None or self._prepared.is_fused != fuse:
            self._drop_plan()  # first, so that two plans never hold weights at once
            with rarely_collected():
                if fuse and self._fused is None:
                    self._fused = _fused(self._module)
                self._prepared = self._make_plan(self._fused or self._module, fuse)
        return self._prepared

    def _drop_plan(self) -> None:
        prepared, self._prepared = self._prepared, None
        if prepared:
            prepared.plan.close()

    def _make_plan(self, module: ModuleOp, is_fused: bool) -> _Prepared:
        variables, stored = self._progress.variables, parameter_ops(module)
        held = {n: _stored(array) for n, array in self._weights.items() if n not in variables}
        given = [op for op in stored if op.parameter_name in variables]
        plan = Plan(
            module.body.block,
            given=[op.out for op in (*inputs(module).values(), *given)],
            wanted=[*(value for _, value in outputs(module)), *updates(module).values()],
            constants={
                op.out: held[op.parameter_name] for op in stored if op.parameter_name in held
            },
            rng=self._rng,
            instrument=self._instrument,
            jit=self._jit if is_fused else None,
            max_iterations=self._settings.max_iterations,
            printed=iter(self._printed),
        )
        return _Prepared(plan, [op.parameter_name for op in given], is_fused)

    def _describe_feeds(self, arguments: list[Array]) -> str:
        fed = [
            f"'{name}' is {list(array.shape)} where the model declares {list(op.usual_shape)}"
            for (name, op), array in zip(self._inputs.items(), arguments, strict=True)
            if array.shape != op.usual_shape
        ]
        return f"; check the inputs: {listing(fed)}" if fed else ""


def _stored(weight: Array) -> Array:
    return to_storage(weight, dtype_of(weight))


def _fused(module: ModuleOp) -> ModuleOp:
    """A copy, so that Ctrl-C cannot leave the module half rewritten."""
    module = clone(module)
    FuseKernelsPass().run(module, {})
    return module
