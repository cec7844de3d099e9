"""The constant analysis: which values are the same in every run, and what they are."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, TypeGuard

import numpy as np
from xdsl.ir import IRNode, Operation, SSAValue

from xpir.dialects.builtin import (
    CombineOp,
    ConstantOp,
    ParameterOp,
    SetParameterOp,
    SliceOp,
    SplitOp,
)
from xpir.dialects.core.discardable import CUSTOM_GRADIENT
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.traits import Quantizer, is_pure
from xpir.dialects.core.types import (
    INDICES,
    Array,
    Tensor,
    is_static,
    numpy_dtype,
    tensor_of,
    tensors_in,
    type_of,
)
from xpir.errors import XpirError
from xpir.interp import kernels  # noqa: F401  (importing them registers them)
from xpir.interp.binding import bind
from xpir.interp.rounding import rounded, to_storage
from xpir.passes.decompose.registry import kernel_of

SMALL_BYTES = 1 << 12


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
            kernel = kernel_of(op)
            assert kernel is not None
            # Seeding a generator takes longer than most kernels do.
            rng: Any = np.random.default_rng(0) if "rng" in kernel.keywords else None
            with np.errstate(all="ignore"):
                results = bind(op, kernel, rng, None)(*operands)
            return [results] if len(op.results) == 1 else results


class Constants:
    """Finds the values that come from literals, static sizes and weights that never change.

    With `growth` it finds only those worth storing. Quantizers then stay, for engines to find, and
    a result may outgrow its operands only up to that many bytes, or 4 KiB if it is from a weight.
    """

    def __init__(
        self, root: IRNode, parameters: dict[str, Array] | None, growth: int | None = None
    ) -> None:
        self._root: Any = root
        self._parameters, self._growth = parameters, growth
        self._is_constant: dict[SSAValue, bool] = {}
        self._sizes: dict[SSAValue, Array] = {}
        self._weights: dict[SSAValue, ParameterOp | None] = {}
        self._stored: dict[SSAValue, Any] = {}
        self._taken: dict[str, Iterator[int]] = {}

    def __contains__(self, value: SSAValue) -> bool:
        """Whether the value is constant, even if its weights were not loaded."""
        if value not in self._is_constant:
            _after_operands(value, self._is_constant, self._needs, self._classify)
        return self._is_constant[value]

    def weight_of(self, value: SSAValue) -> ParameterOp | None:
        """A weight that a constant is computed from, if there is one."""
        return self._weights.get(value) if value in self else None

    def stored(self, value: SSAValue) -> Any:
        """The value as the interpreter would hold it, or `None` if that is not known."""
        if value not in self:
            return None
        _after_operands(value, self._stored, self._needs, self._compute)
        return self._stored[value]

    def array(self, value: SSAValue) -> Array | None:
        """A tensor in its true type, read-only."""
        if not isinstance(stored := self.stored(value), np.ndarray):
            return None
        with np.errstate(all="ignore"):
            array = np.asarray(stored, numpy_dtype(tensor_of(value).dtype)).view()
        array.flags.writeable = False
        return array

    def forget_arrays(self) -> None:
        """For after a rewrite, which may have changed what a constant is computed from."""
        for value in self._weights:
            del self._is_constant[value]
        for found in (self._weights, self._sizes, self._stored):
            found.clear()

    def why_unknown(self, value: SSAValue) -> str:
        if not isinstance(op := value.owner, ParameterOp):
            return "is not a constant"
        if self._parameters is None:
            return "is a weight, and apply_patterns was not given parameters="
        if op.parameter_name in self._updated:
            return "is a weight that the program updates"
        return "is a weight, and the program came without its weights"

    def add(self, name: str, array: Array) -> str:
        """Adds a weight, and returns the name that it got."""
        if self._parameters is None:
            raise XpirError(f"to add the weight '{name}', give apply_patterns parameters=")
        if array.dtype.name not in DTYPES:
            raise XpirError(f"the weight '{name}' cannot be {array.dtype.name}; use .astype()")
        numbers = self._taken.setdefault(name, itertools.count())
        names = (f"{name}_{number}" if number else name for number in numbers)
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

    def _can_evaluate(self, op: object) -> TypeGuard[PdOp]:
        if isinstance(op, ConstantOp | CombineOp | SplitOp | SliceOp):
            return True
        if not isinstance(op, PdOp) or op.regions or not (op.has_kernel and kernel_of(op)):
            return False
        is_kept = _is_quantizer(type(op)) or CUSTOM_GRADIENT in op.attributes
        return is_pure(op) and (self._growth is None or not is_kept)

    def _needs(self, value: SSAValue) -> Iterable[SSAValue]:
        op = value.owner
        return op.operands if value not in self._sizes and self._can_evaluate(op) else ()

    def _classify(self, value: SSAValue) -> None:
        op, constant, weight = value.owner, False, None
        if isinstance(op, ParameterOp):
            constant, weight = op.parameter_name not in self._updated, op
        elif self._can_evaluate(op):
            if all(self._is_constant[operand] for operand in op.operands):
                weight = next(filter(None, map(self._weights.get, op.operands)), None)
                constant = not self._outgrows(op, weight is not None)
            elif len(op.results) == 1 and (sizes := _static_sizes(value)) is not None:
                constant, self._sizes[value] = True, sizes
        self._is_constant[value] = constant
        if constant:
            self._weights[value] = weight

    def _outgrows(self, op: Operation, is_from_weight: bool) -> bool:
        if self._growth is None:
            return False
        allowed = SMALL_BYTES if is_from_weight else self._growth
        size = _bytes(result for result in op.results if result.uses)
        return size > allowed and size > _bytes(op.operands)

    def _compute(self, value: SSAValue) -> None:
        op = value.owner
        assert isinstance(op, PdOp)
        results: list[Any] = [None] * len(op.results)
        if value in self._sizes:
            results = [self._sizes[value]]
        elif isinstance(op, ParameterOp):
            if (array := (self._parameters or {}).get(op.parameter_name)) is not None:
                results = [to_storage(array, tensor_of(value).dtype)]
        elif all(self._stored[operand] is not None for operand in op.operands):
            # An op that fails may lie in a branch that is never taken. A run will report it.
            with suppress(ArithmeticError, IndexError, ValueError, XpirError):
                results = evaluate(op, [self._stored[operand] for operand in op.operands])
        self._stored.update(zip(op.results, results, strict=True))


@cache
def _is_quantizer(op_class: type[PdOp]) -> bool:
    return op_class.has_trait(Quantizer)


def _after_operands(
    value: SSAValue,
    done: dict[SSAValue, Any],
    needs: Callable[[SSAValue], Iterable[SSAValue]],
    visit: Callable[[SSAValue], None],
) -> None:
    """Visits the value after all that it needs. Programs are too deep for recursion."""
    stack = [(value, False)]
    while stack:
        value, is_ready = stack.pop()
        if value in done:
            continue
        if is_ready:
            visit(value)
        else:
            stack += [(value, True), *((operand, False) for operand in needs(value))]


def _static_sizes(value: SSAValue) -> Array | None:
    """What is read from the static part of a shape, though the tensor itself is not constant."""
    type = type_of(value)
    if not isinstance(type, Tensor) or type.dtype not in INDICES:
        return None
    numbers = constant_value(value)
    if numbers is None or not is_static(*numbers):
        return None
    return np.array(numbers, type.dtype).reshape(type.shape)


def _bytes(values: Iterable[SSAValue]) -> float:
    tensors = (tensor for value in values for tensor in tensors_in(type_of(value)))
    total = sum(math.prod(tensor.shape) * DTYPES[tensor.dtype].size for tensor in tensors)
    return total if is_static(total) else math.inf
