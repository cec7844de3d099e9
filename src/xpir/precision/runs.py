"""Runs whole programs on samples, so that each sample's outputs do not depend on the others."""

from xdsl.ir import Operation

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, Array
from xpir.dialects.pd_kernel import KernelOp
from xpir.executor import Executor
from xpir.interp.binding import Call
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.core.value_names import computing_ops
from xpir.precision.gpu_kernels import as_on_a_gpu
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.samples import Feeds
from xpir.program import Program


def is_random(program: Program) -> bool:
    return any(op.is_random for _, op in computing_ops(program.module))


class Runs:
    """Random ops draw the same numbers for every sample."""

    def __init__(self, program: Program, on_a_gpu: bool = False) -> None:
        """`on_a_gpu` uses the kernels that keep intermediate values low, which are slower."""
        self._program, self._on_a_gpu = program, on_a_gpu
        self._executor = None if is_random(program) else self._new_executor()

    def __call__(self, feeds: Feeds) -> list[Array]:
        return (self._executor or self._new_executor()).run(feeds)

    def _new_executor(self) -> Executor:
        if self._on_a_gpu:
            return InstrumentedExecutor(self._program, with_gpu_kernel)
        return Executor(self._program, kernels="numpy")


def with_gpu_kernel(op: Operation, call: Call) -> Call:
    source = op.source if isinstance(op, KernelOp) else op
    dtypes = [dtype for result in op.results[:1] for dtype in dtypes_of(result)]
    if isinstance(source, PdOp) and dtypes and dtypes[0] in LOW_FLOATS:
        return as_on_a_gpu(source, call, dtypes[0])
    return call
