"""The values that a pattern can know before any run, and the weights that it adds."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.ir import IRNode, OpResult, SSAValue

from xpir.dialects.builtin import (
    CombineOp,
    ConstantOp,
    ParameterOp,
    SetParameterOp,
    SliceOp,
    SplitOp,
)
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import ELEMENT_TYPES, Array, Tensor, numpy_dtype, type_of
from xpir.errors import XpirError
from xpir.interp.binding import bind
from xpir.interp.registry import KERNELS
from xpir.interp.rounding import rounded, to_storage

_MAX_DEPTH = 6


def evaluate(op: PdOp, operands: list[Any]) -> list[Any]:
    """The op's results, from its operands as the interpreter holds them."""
    match op:
        case ConstantOp():
            return [rounded(np.array(op.values).reshape(op.shape), op.dtype)]
        case CombineOp():
            return [operands]
        case SplitOp():
            return operands[0]
        case SliceOp():
            return [operands[0][op.index]]
        case _:
            with np.errstate(all="ignore"):
                results = bind(op, KERNELS[op.name], np.random.default_rng(0), None)(*operands)
            return [results] if len(op.results) == 1 else results


class KnownValues:
    def __init__(self, root: IRNode, parameters: dict[str, Array] | None) -> None:
        self._root: Any = root
        self._parameters = parameters

    def array(self, value: SSAValue) -> Array | None:
        type = type_of(value)
        if not isinstance(type, Tensor) or not self._is_known(value, _MAX_DEPTH):
            return None
        with np.errstate(all="ignore"):
            array = np.asarray(self._compute(value), numpy_dtype(type.dtype)).view()
        array.flags.writeable = False
        return array

    def why_unknown(self, value: SSAValue) -> str:
        if not isinstance(op := value.owner, ParameterOp):
            return "is not a constant"
        if self._parameters is None:
            return "is a weight, and apply_patterns was not given parameters="
        if op.parameter_name in self._updated:
            return "is a weight that the program updates"
        return "is a weight, and the program came without its weights"

    def add(self, name: str, array: Array) -> str:
        """Returns the name that the weight got."""
        if self._parameters is None:
            raise XpirError(f"to add the weight '{name}', give apply_patterns parameters=")
        if array.dtype.name not in ELEMENT_TYPES:
            raise XpirError(f"the weight '{name}' cannot be {array.dtype.name}; use .astype()")
        names = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1)))
        free = next(n for n in names if n not in self._parameters and n not in self._declared)
        self._parameters[free] = array
        return free

    @cached_property
    def _updated(self) -> set[str]:
        return {op.parameter_name for op in self._root.walk() if isinstance(op, SetParameterOp)}

    @cached_property
    def _declared(self) -> set[str]:
        read = {op.parameter_name for op in self._root.walk() if isinstance(op, ParameterOp)}
        return read | self._updated

    def _is_known(self, value: SSAValue, depth: int) -> bool:
        if isinstance(op := value.owner, ParameterOp):
            name = op.parameter_name
            return name in (self._parameters or ()) and name not in self._updated
        return (
            depth > 0
            and isinstance(op, PdOp)
            and (op.name in KERNELS or isinstance(op, CombineOp | ConstantOp))
            and is_pure(op)
            and all(self._is_known(operand, depth - 1) for operand in op.operands)
        )

    def _compute(self, value: SSAValue) -> Any:
        op = value.owner
        assert isinstance(value, OpResult) and isinstance(op, PdOp)
        if isinstance(op, ParameterOp) and self._parameters:
            array = self._parameters[op.parameter_name]
            return to_storage(array, array.dtype.name)
        return evaluate(op, [self._compute(operand) for operand in op.operands])[value.index]
