"""Runs a float32 program as a GPU would with any set of its ops low, without rewriting it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.ir import Operation, OpResult

from xpir.dialects import builtin
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, DType
from xpir.interp.binding import Call, bind
from xpir.interp.rounding import rounded
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.amp.low_set import can_run_low, narrowed_operands, run_low
from xpir.passes.core.value_names import computing_ops
from xpir.passes.decompose.registry import kernel_of
from xpir.precision.folding import folded_filters
from xpir.precision.gpu_kernels import as_on_a_gpu
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.samples import Feeds
from xpir.program import Program

Observer = Callable[[Operation, Call, Sequence[Any], Any], Any]
"""Given an op, its float32 kernel, its operands and what it returned, returns what goes on."""


class Emulator:
    def __init__(self, program: Program, dtype: DType, heads: Sequence[Operation] = ()) -> None:
        """What each of `heads` is given comes after the program's outputs."""
        self.dtype: DType = dtype
        self.heads = heads
        self.ops: list[PdOp] = [op for _, op in computing_ops(program.module)]
        self.capable = [op for op in self.ops if can_run_low(op, dtype)]
        """The ops that can run in `dtype`."""

        self._program, self._all_low = program, program.apply()
        all_low = self._all_low.module
        twins = dict(zip(self.ops, (op for _, op in computing_ops(all_low)), strict=True))
        self._twins: dict[Operation, PdOp] = {op: twins[op] for op in self.capable}
        run_low(all_low, self._all_low.parameters, dtype, set(self._twins.values()))
        self.rounds_result: set[Operation] = {
            op for op, twin in self._twins.items() if dtype in dtypes_of(twin.results[0])
        }
        """Those whose first result is then in `dtype` too."""

        self._low: Collection[Operation] = ()
        self._observer: Observer | None = None
        self._folds = False
        self._logits: dict[Operation, Array] = {}
        self._rng = np.random.default_rng(0)
        self._first_state = self._rng.bit_generator.state
        self._rounded_weights: dict[str, Array] = {}
        self._executor = InstrumentedExecutor(program, self._switch)

    def run(
        self,
        samples: Iterable[Feeds],
        low: Collection[Operation],
        observer: Observer | None = None,
        folded: bool = False,
    ) -> Iterator[list[Array]]:
        """Each sample's outputs. For each, random ops draw what a new executor's would.

        With `folded`, filters are rounded as they are once batch norms are folded into them.
        """
        for feeds in samples:
            self._low, self._observer, self._folds = low, observer, folded
            self._rng.bit_generator.state = self._first_state
            outputs = self._executor.run(feeds)
            yield outputs + [self._logits.pop(head) for head in self.heads]

    @cached_property
    def folded_filters(self) -> dict[Operation, Array]:
        return folded_filters(self._program, self._all_low)

    def _switch(self, op: Operation, _: Call) -> Call:
        assert isinstance(op, PdOp)
        kernel = kernel_of(op)
        assert kernel
        wide_call = bind(op, kernel, self._rng, None)
        low_call = bind(self._twins.get(op, op), kernel, self._rng, None)
        low_call = as_on_a_gpu(op, low_call, self.dtype)
        narrowed, is_head = narrowed_operands(op), op in self.heads

        def call(*operands: Any) -> Any:
            held = list(operands)
            if op in self._low:
                for position in narrowed:
                    held[position] = self._narrowed(op, position, operands[position])
                returned = low_call(*held)
            else:
                returned = wide_call(*operands)
            if is_head:
                self._logits[op] = held[0]
            return self._observer(op, wide_call, operands, returned) if self._observer else returned

        return call

    def _narrowed(self, op: Operation, position: int, operand: Any) -> Any:
        value = op.operands[position]
        is_folded = self._folds and position == 1 and op in self.folded_filters
        if is_folded and all(use.operation in self._low for use in op.results[0].uses):
            return self.folded_filters[op]
        if isinstance(value, OpResult) and value.index == 0:
            if value.op in self._low and value.op in self.rounds_result:
                return operand
            if isinstance(value.op, builtin.ParameterOp):
                return self._weight(value.op.parameter_name, operand)
        return narrow(operand, self.dtype)

    def _weight(self, name: str, exact: Array) -> Array:
        if name not in self._rounded_weights:
            self._rounded_weights[name] = rounded(exact, self.dtype)
            self._rounded_weights[name].flags.writeable = False  # so that kernels pack it once
        return self._rounded_weights[name]


def narrow(operand: Any, dtype: DType) -> Any:
    """A tensor or a vector, after a cast of its float32 values."""
    if isinstance(operand, list):
        return [narrow(part, dtype) for part in operand]
    return rounded(operand, dtype) if operand.dtype == np.float32 else operand
