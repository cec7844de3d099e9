"""Runs whole programs on samples, so that each sample's outputs do not depend on the others."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Operation

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, Array
from xpir.dialects.pd_kernel import KernelOp
from xpir.executor import Executor
from xpir.interp.binding import Call
from xpir.interp.blas import with_blas_threads
from xpir.interp.native.policy import Jit, mode_of
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.core.value_names import computing_ops
from xpir.precision.arithmetic import Arithmetic
from xpir.precision.gpu_kernels import as_on_a_gpu
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.op_kernels import OpKernels
from xpir.program import Program

P = ParamSpec("P")
T = TypeVar("T")
Feeds: TypeAlias = Mapping[str, ArrayLike]
Run: TypeAlias = Callable[[Feeds], list[Array]]

_WORTH_COMPILING = 1 << 15
"""The elements of the weights and of a sample, from which an analysis compiles its kernels."""
_WORTH_ONE_PASS = 1 << 22
"""The same for the elements of all samples, if each is run only once."""


def jit_for(program: Program, sample: Feeds) -> Jit | None:
    """None if an analysis is to run on numpy. Its answer must not depend on what is cached."""
    mode = mode_of(None)
    size = sum(map(np.size, [*program.parameters.values(), *sample.values()]))
    if mode == "numpy" or (mode == "auto" and size < _WORTH_COMPILING):
        return None
    jit = Jit(mode == "compiled", True, None, size, None)
    return jit if jit.is_active else None


def executor_for(program: Program, samples: Sequence[Feeds]) -> Executor:
    """For a single pass over `samples`, which seldom repays compiling."""
    size = len(samples) * sum(map(np.size, samples[0].values()))
    is_worth_it = size >= _WORTH_ONE_PASS or mode_of(None) == "compiled"
    return _executor(program, samples[0]) if is_worth_it else Executor(program, kernels="numpy")


class _BriefExecutor(Executor):
    """It runs too seldom to repay compiling a function for each layer."""

    _is_general = True


def _executor(program: Program, sample: Feeds) -> Executor:
    return _BriefExecutor(program, kernels="compiled" if jit_for(program, sample) else "numpy")


def on_one_blas_thread(analysis: Callable[P, T]) -> Callable[P, T]:
    """BLAS sums in another order on more threads, so an answer would depend on the cores."""

    @wraps(analysis)
    def limited(*arguments: P.args, **keywords: P.kwargs) -> T:
        return with_blas_threads(1, partial(analysis, *arguments, **keywords))

    return limited


def is_random(program: Program) -> bool:
    return any(op.is_random for _, op in computing_ops(program.module))


class Runs:
    """Random ops draw the same numbers for every sample."""

    def __init__(self, program: Program, on_a_gpu: bool = False) -> None:
        """`on_a_gpu` uses the kernels that keep intermediate values low, which are slower."""
        self._program, self._on_a_gpu = program, on_a_gpu
        self._is_random = is_random(program)
        self._executor: Executor | None = None

    def __call__(self, feeds: Feeds) -> list[Array]:
        if self._executor is None or self._is_random:
            self._executor = self._new_executor(feeds)
        return self._executor.run(feeds)

    def _new_executor(self, feeds: Feeds) -> Executor:
        if self._on_a_gpu:
            jit = jit_for(self._program, feeds)
            wrap = partial(with_gpu_kernel, jit=jit)
            return InstrumentedExecutor(self._program, wrap, compiled=OpKernels(jit))
        if self._is_random:  # it serves one sample
            return Executor(self._program, kernels="numpy")
        return _executor(self._program, feeds)


def with_gpu_kernel(op: Operation, call: Call, jit: Jit | None = None) -> Call:
    source = op.source if isinstance(op, KernelOp) else op
    dtypes = [dtype for result in op.results[:1] for dtype in dtypes_of(result)]
    if isinstance(source, PdOp) and dtypes and dtypes[0] in LOW_FLOATS:
        return as_on_a_gpu(source, call, Arithmetic(dtypes[0], jit))
    return call
