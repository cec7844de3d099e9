"""Chooses how an analysis runs one op: compiled, with compiled inner loops, or on numpy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.interp.binding import Binding, Call
from xpir.interp.inner_loops import inner_loops
from xpir.interp.native.policy import Jit, mode_of
from xpir.passes.core.value_names import kind_of
from xpir.passes.decompose.registry import kernel_of
from xpir.precision.metrics import arrays_in

MANY_CALLS = 16
"""So many calls repay setting up any op's compiled kernel."""
_MUCH_WORK = 1 << 24
"""So do fewer, if they take as long as an elementwise op on so many elements."""
_MULTIPLY_ADD = 1 / 16
"""What a multiply-add costs, against writing an element."""
_PRODUCTS = ("conv", "linear", "matmul")


class OpKernels(NamedTuple):
    """The choice goes by counts and by an op's first operands, so it is the same every time."""

    jit: Jit | None
    calls: int = MANY_CALLS
    """About how often each op will run."""

    def bind(self, op: PdOp, rng: np.random.Generator, has_constant_weights: bool = False) -> Call:
        chosen: Call | None = None

        def call(*operands: Any) -> Any:
            nonlocal chosen
            chosen = chosen or self._choose(op, rng, has_constant_weights, operands)
            return chosen(*operands)

        return call

    def _choose(
        self, op: PdOp, rng: np.random.Generator, is_fixed: bool, operands: Sequence[Any]
    ) -> Call:
        kernel = kernel_of(op)
        assert kernel
        repays = self.jit and (
            self.calls >= MANY_CALLS
            or mode_of(None) == "compiled"
            or self.calls * _work(op, operands) >= _MUCH_WORK
        )
        jit = self.jit if repays or _is_slow_on_numpy(op) else None
        plain = Binding(op, kernel, rng, None, compiled=inner_loops(op, kernel, jit, is_fixed)).call
        if not (jit and repays):
            return plain

        from xpir.interp.native.tuning import single  # it needs llvmlite

        if not single.suits(op, operands):
            return plain
        compiled, others = single.SingleKernel(op, jit), [None] * (len(op.results) - 1)

        def call(*operands: Any) -> Any:
            if (result := compiled(operands)) is None:
                return plain(*operands)
            return [result, *others] if others else result

        return call


def _work(op: PdOp, operands: Sequence[Any]) -> float:
    sizes = [array.size for array in arrays_in(operands)]
    if not kind_of(op).startswith(_PRODUCTS) or len(sizes) < 2:
        return max(sizes, default=0)
    return max(*sizes, sizes[0] * math.sqrt(sizes[1]) * _MULTIPLY_ADD)


def _is_slow_on_numpy(op: PdOp) -> bool:
    return isinstance(op, pd_op.RnnOp | pd_op.DepthwiseConv2dOp | pd_op.DepthwiseConv2dGradOp)
