"""Computes now what every run would compute the same."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import MAX_FOLDED_SIZE, PdOp
from xpir.dialects.core.types import COMPLEX, FLOATS, Array, DType, tensor_of
from xpir.interp.rounding import from_storage
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.core.constants import SMALL_BYTES, Constants
from xpir.passes.simplify.dce import remove_dead_ops


def literal(emit: Emitter, array: Array, dtype: DType) -> SSAValue:
    """A small tensor, written out in the program."""
    numbers = array.ravel().tolist()
    if dtype == "int64" and array.ndim == 1:
        return emit(pd_op.FullIntArrayOp, value=numbers)
    if array.size == 1 and dtype != "int64":  # `full` keeps its value as a double
        return emit(pd_op.FullOp, shape=array.shape, value=numbers[0], dtype=dtype)
    return emit(builtin.ConstantOp, values=numbers, shape=array.shape, dtype=dtype)


class _Materialize(Pattern[PdOp]):
    """Replaces the last op of each constant computation, which leaves the others dead."""

    def __init__(self, module: ModuleOp, constants: Constants) -> None:
        self._constants = constants
        folded = set(filter(self._is_computed, ops_in(module)))
        self.last = {
            op
            for op in folded
            if any(use.operation not in folded for result in op.results for use in result.uses)
        }

    def _is_computed(self, op: Operation) -> bool:
        used = [result for result in op.results if result.first_use]
        return bool(used and op.operands) and all(
            isinstance(self._constants.stored(result), np.ndarray) for result in used
        )

    def rewrite(self, op: PdOp, emit: Rewriter) -> list[SSAValue | None] | None:
        if op not in self.last:
            return None
        return [self._value(result, emit) if result.uses else None for result in op.results]

    def _value(self, value: SSAValue, emit: Rewriter) -> SSAValue:
        stored, weight = self._constants.stored(value), self._constants.weight_of(value)
        dtype = tensor_of(value).dtype
        is_small = stored.size <= MAX_FOLDED_SIZE and dtype not in COMPLEX  # no literal is complex
        if is_small and (weight is None or dtype not in FLOATS):
            return literal(emit, stored, dtype)
        name = f"{weight.parameter_name}.folded" if weight else "folded"
        trainable = weight is not None and weight.trainable
        return emit.parameter(name, from_storage(stored, dtype), trainable=trainable)


def fold_constants(module: ModuleOp, parameters: Parameters, growth: int = SMALL_BYTES) -> None:
    """`growth` is the size in bytes up to which a result may outgrow its operands."""
    materialize = _Materialize(module, Constants(module, parameters, growth))
    if materialize.last:
        apply_patterns(module, materialize, parameters=parameters, once=True)
    remove_dead_ops(module)


@dataclass(frozen=True)
class FoldConstantsPass(Pass):
    """Computes what depends only on weights, constants and static shapes. No result changes."""

    name = "fold-constants"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        fold_constants(module, parameters)
