"""Runs a float32 program as it would run with any set of its ops low, without rewriting it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, OpResult

from xpir.dialects import builtin
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, DType
from xpir.interp.binding import Call, bind
from xpir.interp.registry import KERNELS
from xpir.interp.rounding import rounded
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.amp.low_set import can_run_low, narrowed_operands, run_low
from xpir.passes.core.value_names import computing_ops
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.samples import Feeds
from xpir.program import Program

Observer = Callable[[Operation, Call, Sequence[Any], Any], Any]
"""Given an op, its float32 kernel, its operands and what it returned, returns what goes on."""


class Emulator:
    def __init__(self, program: Program, dtype: DType) -> None:
        self.dtype = dtype
        self.ops: list[PdOp] = [op for _, op in computing_ops(program.module)]
        self.capable = [op for op in self.ops if can_run_low(op, dtype)]
        """The ops that can run in `dtype`."""

        all_low = program.module.clone()
        twins = dict(zip(self.ops, (op for _, op in computing_ops(all_low)), strict=True))
        self._twins: dict[Operation, PdOp] = {op: twins[op] for op in self.capable}
        run_low(all_low, {}, dtype, set(self._twins.values()))
        self.rounds_result: set[Operation] = {
            op for op, twin in self._twins.items() if dtype in dtypes_of(twin.results[0])
        }
        """Those whose first result is then in `dtype` too."""

        self._low: Collection[Operation] = ()
        self._observer: Observer | None = None
        self._rng = np.random.default_rng(0)
        self._first_state = self._rng.bit_generator.state
        self._rounded_weights: dict[str, Array] = {}
        self._executor = InstrumentedExecutor(program, self._switch)

    def run(
        self, samples: Sequence[Feeds], low: Collection[Operation], observer: Observer | None = None
    ) -> Iterator[list[Array]]:
        """Each sample's outputs. Random ops draw what a new executor's would."""
        self._low, self._observer = low, observer
        self._rng.bit_generator.state = self._first_state
        return map(self._executor.run, samples)

    def _switch(self, op: Operation, _: Call) -> Call:
        assert isinstance(op, PdOp)
        kernel = KERNELS[op.name]
        wide_call = bind(op, kernel, self._rng, None)
        low_call = bind(self._twins.get(op, op), kernel, self._rng, None)
        narrowed = narrowed_operands(op)

        def call(*operands: Any) -> Any:
            if op in self._low:
                held = list(operands)
                for position in narrowed:
                    held[position] = self._narrowed(op, position, operands[position])
                returned = low_call(*held)
            else:
                returned = wide_call(*operands)
            return self._observer(op, wide_call, operands, returned) if self._observer else returned

        return call

    def _narrowed(self, op: Operation, position: int, operand: Any) -> Any:
        value = op.operands[position]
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
