"""Computes now what every run would compute the same."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeGuard

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import parameter_ops, parameter_types, updates
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.op import MAX_FOLDED_SIZE, PdOp, constant_value
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import (
    COMPLEX,
    FLOATS,
    INDICES,
    Array,
    Tensor,
    is_static,
    tensor_of,
    tensors_in,
    type_of,
)
from xpir.dialects.pd_op import quantize
from xpir.errors import XpirError
from xpir.interp import kernels  # noqa: F401  (importing them registers them)
from xpir.interp.registry import KERNELS
from xpir.interp.rounding import from_storage, to_storage
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.core.known_values import evaluate
from xpir.passes.simplify.dce import remove_dead_ops

_SMALL_BYTES = 1 << 12
_STRUCTURAL = (builtin.ConstantOp, builtin.CombineOp, builtin.SplitOp, builtin.SliceOp)


def is_foldable(op: Operation) -> TypeGuard[PdOp]:
    """Whether constant operands give constant results. Quantisers stay, for engines to find."""
    return isinstance(op, _STRUCTURAL) or (
        isinstance(op, PdOp)
        and op.name in KERNELS
        and is_pure(op)
        and not op.regions
        and type(op).__module__ != quantize.__name__
    )


def _bytes(values: Iterable[SSAValue]) -> float:
    total = sum(
        math.prod(tensor.shape) * np.dtype(tensor.dtype.replace("bfloat", "float")).itemsize
        for value in values
        for tensor in tensors_in(type_of(value))
    )
    return total if is_static(total) else math.inf


class _Constants:
    """The values that are the same in every run, as the interpreter would hold them."""

    def __init__(self, module: ModuleOp, parameters: Parameters) -> None:
        self.held: dict[SSAValue, Any] = {}
        self.source: dict[SSAValue, builtin.ParameterOp] = {}
        """A parameter that the value was computed from, if there is one."""
        fixed = parameters.keys() - updates(module)
        for op in module.walk():
            if isinstance(op, builtin.ParameterOp) and op.parameter_name in fixed:
                self.held[op.out] = to_storage(
                    parameters[op.parameter_name], tensor_of(op.out).dtype
                )
                self.source[op.out] = op
            elif is_foldable(op) and all(value in self.held for value in op.operands):
                self._compute(op)
            elif is_foldable(op) and len(op.results) == 1:
                self._read_static_sizes(op.results[0])

    def _compute(self, op: PdOp) -> None:
        used = [result for result in op.results if result.uses]
        if not used or _bytes(used) > max(_bytes(op.operands), _SMALL_BYTES):
            return
        try:
            results = evaluate(op, [self.held[value] for value in op.operands])
        except (ArithmeticError, IndexError, ValueError, XpirError):
            return  # it may lie in a branch that is never taken; a run that takes it will say
        self.held.update(pair for pair in zip(op.results, results, strict=True) if pair[0] in used)
        if source := next(filter(None, map(self.source.get, op.operands)), None):
            self.source.update(dict.fromkeys(used, source))

    def _read_static_sizes(self, value: SSAValue) -> None:
        if isinstance(type := type_of(value), Tensor) and type.dtype in INDICES:
            numbers = constant_value(value)
            if numbers is not None and is_static(*numbers):
                self.held[value] = np.array(numbers, type.dtype).reshape(type.shape)

    def replaces(self, op: Operation) -> bool:
        used = [result for result in op.results if result.uses]
        return bool(op.operands and used) and all(
            isinstance(self.held.get(result), np.ndarray) for result in used
        )


class _Materialize(Pattern[PdOp]):
    """Replaces the last op of each constant computation, which leaves the others dead."""

    def __init__(self, module: ModuleOp, parameters: Parameters) -> None:
        self._module, self._parameters = module, parameters
        self._taken = parameter_types(module).keys() | parameters.keys() | updates(module).keys()
        self._constants = _Constants(module, parameters)
        folded = set(filter(self._constants.replaces, module.walk()))
        self._last = {
            op
            for op in folded
            if any(u.operation not in folded for r in op.results for u in r.uses)
        }

    def rewrite(self, op: PdOp, emit: Rewriter) -> list[SSAValue | None] | None:
        if op not in self._last:
            return None
        return [self._value(result, emit) if result.uses else None for result in op.results]

    def _value(self, value: SSAValue, emit: Rewriter) -> SSAValue:
        held, source = self._constants.held[value], self._constants.source.get(value)
        dtype = tensor_of(value).dtype
        is_small = held.size <= MAX_FOLDED_SIZE and dtype not in COMPLEX  # no literal is complex
        if is_small and (source is None or dtype not in FLOATS):
            return _literal(held, dtype, emit)
        stem = f"{source.parameter_name}.folded" if source else "folded"
        names = (f"{stem}_{index}" if index else stem for index in count())
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        self._parameters[name] = from_storage(held, dtype).copy(order="C")
        stored = builtin.ParameterOp(
            parameter_name=name,
            trainable=source is not None and source.trainable,
            result_types=[Tensor(held.shape, dtype)],
        )
        stored.location = emit.location
        suggest_name(stored.out, name)
        # Paddle's formats keep parameters in the outermost block.
        top = self._module.body.block.find_ancestor_op_in_block(value.owner)  # pyright: ignore[reportArgumentType]
        assert top is not None
        return emit.xdsl.insert(stored, InsertPoint.before(top)).out


def _literal(held: Array, dtype: str, emit: Rewriter) -> SSAValue:
    numbers = held.ravel().tolist()
    if dtype == "int64" and held.ndim == 1:
        return emit(pd_op.FullIntArrayOp, value=numbers)
    if held.size == 1 and dtype != "int64":  # `full` keeps its value as a double
        return emit(pd_op.FullOp, shape=held.shape, value=numbers[0], dtype=dtype)
    return emit(builtin.ConstantOp, values=numbers, shape=held.shape, dtype=dtype)


def fold_constants(module: ModuleOp, parameters: Parameters) -> None:
    apply_patterns(module, _Materialize(module, parameters), once=True)
    remove_dead_ops(module, keep=builtin.ParameterOp)
    updated = updates(module)  # Paddle can store only into a parameter that is declared
    for op in parameter_ops(module):
        if not op.out.uses and op.parameter_name not in updated:
            op.detach()
            op.erase()


@dataclass(frozen=True)
class FoldConstantsPass(Pass):
    """Computes what depends only on weights, constants and static shapes. No result changes."""

    name = "fold-constants"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        fold_constants(module, parameters)
