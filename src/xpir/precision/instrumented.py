"""An executor whose kernels can be watched or replaced."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin
from xpir.dialects.core.op import PdOp
from xpir.dialects.pd_kernel import FusedOp, KernelOp, runs
from xpir.dialects.pd_op import PrintOp
from xpir.errors import XpirError
from xpir.executor import Executor
from xpir.interp.binding import Call
from xpir.interp.registry import KERNELS
from xpir.passes.core.value_names import computing_ops
from xpir.precision.op_kernels import OpKernels
from xpir.program import Program

Wrapper: TypeAlias = Callable[[Operation, Call], Call]
"""Given one of the program's ops and its bound kernel, returns what to call instead."""

KERNEL_FAULTS = (ArithmeticError, IndexError, ValueError, XpirError)
"""What a kernel may raise on operands that rounding has spoilt."""


class InstrumentedExecutor(Executor):
    """It folds no constants and overwrites no operands, so `wrap` sees every value of every run."""

    def __init__(
        self,
        program: Program,
        wrap: Wrapper,
        takes_groups: bool = False,
        compiled: OpKernels | None = None,
        **options: Any,
    ) -> None:
        """With `takes_groups`, `wrap` is given each fused kernel too, after its members.

        With `compiled`, the kernels that it is given are those.
        """
        require_unsharded(program)
        originals, unused = dict[Operation, Operation](), np.random.default_rng(0)

        def instrument(lowered: KernelOp | FusedOp, call: Call) -> Call:
            if not originals:
                pairs = zip(
                    computing_ops(_root(lowered)), computing_ops(program.module), strict=True
                )
                originals.update((copy, op) for (copy, _), (op, _) in pairs)
            if not isinstance(lowered, FusedOp):
                if compiled and compiled.jit and _is_stateless(lowered):
                    call = compiled.bind(lowered.source, unused)
                return wrap(originals[lowered], call)
            group = originals[lowered.kernels()[0]].parent_op()
            return wrap(group, call) if group and takes_groups else call

        self._instrument = instrument
        super().__init__(program, **options)


def _is_stateless(op: KernelOp) -> bool:
    """Whether another binding of its kernel can stand in for the executor's own."""
    return "rng" not in KERNELS[op.op_name.data].keywords and not runs(op, PrintOp)


def require_unsharded(program: Program) -> None:
    if any(op.name.startswith("pd_dist.") for op in program.module.walk()):
        raise XpirError("the ops of a sharded program cannot be watched; do so before 'shard'")


def results_of(op: Operation, returned: Any) -> list[Any]:
    """What a bound kernel returned, with an entry for each result."""
    return [returned] if len(op.results) == 1 else list(returned)


def producers(value: SSAValue) -> list[Operation]:
    """The ops with kernels that a tensor or a vector comes straight from."""
    owner = value.owner
    if isinstance(owner, builtin.CombineOp | builtin.SplitOp | builtin.SliceOp):
        return [op for operand in owner.operands for op in producers(operand)]
    has_kernel = isinstance(owner, KernelOp) or (isinstance(owner, PdOp) and owner.has_kernel)
    return [owner] if has_kernel and isinstance(owner, Operation) else []


def _root(op: Operation) -> Operation:
    return _root(parent) if (parent := op.parent_op()) else op
