"""Binds an op to its kernel: one callable from operand arrays to finished results."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from xpir.dialects.core.fields import Form
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import (
    LOW_FLOATS,
    Array,
    DType,
    InvalidOp,
    Tensor,
    TensorArray,
    Type,
    format_type,
    tensor_of,
    tensors_in,
    type_of,
    widened,
)
from xpir.interp.registry import Kernel, Memo
from xpir.interp.rounding import round_in_place, rounded
from xpir.interp.tensor_array import Tensors

Call = Callable[..., Any]
"""Takes an op's operands. Returns its result, or a sequence unless it has exactly one."""


class Binding:
    """`call` arranges the operands as arguments, calls the kernel, and finishes its results."""

    def __init__(
        self,
        op: PdOp,
        kernel: Kernel,
        rng: np.random.Generator,
        spare: int | None,
        memo: Memo | None = None,
        compiled: Call | None = None,
    ) -> None:
        """`spare` is the position of an operand that `call` may overwrite."""
        self.op, self.kernel, self.spare = op, kernel, spare
        wanted = tuple([result.first_use is not None for result in op.results])
        offered = {"memo": memo or Memo(), "wanted": wanted, "rng": rng, "op": op, "out": None}
        offered |= {"compiled": compiled} | op.attribute_values()
        keywords = {name: offered[name] for name in kernel.keywords}
        function = self.function = partial(kernel.function, **keywords)
        arrange = self._arrange = _arranger(op)
        finishers = [_finisher(type_of(result), kernel) for result in op.results]

        def finish_all(results: Sequence[Any]) -> list[Any]:
            return [
                finish(result) if used else None
                for finish, result, used in zip(finishers, results, wanted, strict=True)
            ]

        finish = self.finish = finishers[0] if len(finishers) == 1 else finish_all

        def call(*operands: Any) -> Any:
            arguments = arrange(operands) if arrange else operands
            if spare is None:
                return finish(function(*arguments))
            return finish(function(*arguments, out=operands[spare]))

        self.call: Call = call

    def arguments(self, operands: Sequence[Any]) -> list[Any]:
        return self._arrange(operands) if self._arrange else list(operands)

    def arranging(self, *operands: Any) -> Any:
        """`function`, on operands."""
        return self.function(*self.arguments(operands))

    @cached_property
    def attribute_operands(self) -> list[int]:
        """The positions of the operands that the kernel is given as numbers."""
        return [n for n, field in enumerate(self.op.operand_fields()) if field.stands_for_attribute]

    @cached_property
    def rounds(self) -> bool:
        """Whether `finish` rounds the first result, which must be a tensor."""
        return not self.kernel.exact and tensor_of(self.op.results[0]).dtype in LOW_FLOATS


def bind(op: PdOp, kernel: Kernel, rng: np.random.Generator, spare: int | None) -> Call:
    return Binding(op, kernel, rng, spare).call


def _as_ints(value: Array | list[Array]) -> tuple[int, ...]:
    if isinstance(value, list):
        return tuple(part.item() for part in value)
    return tuple(value.ravel().tolist())


_CONVERTERS: dict[Form, Call] = {Form.INTS: _as_ints, Form.SCALAR: np.ndarray.item}


def _arranger(op: PdOp) -> Callable[[Sequence[Any]], list[Any]] | None:
    """Turns the flat operands into the kernel's arguments, unless they are those already."""
    if not op.signature.has_optional and op.signature.first_numbers is None:
        return None
    return _arranger_for(type(op), *[argument is not None for argument in op.arguments()])


@cache
def _arranger_for(op_class: type[PdOp], *given: bool) -> Callable[[Sequence[Any]], list[Any]]:
    positions = count()
    recipe = [
        (next(positions) if is_given else None, _CONVERTERS.get(field.form))
        for field, is_given in zip(op_class.signature.operands, given, strict=True)
    ]
    return lambda operands: [
        None if position is None else convert(operands[position]) if convert else operands[position]
        for position, convert in recipe
    ]


def _finisher(type: Type, kernel: Kernel) -> Call:
    """Gives a kernel's result the type that the program states."""
    if isinstance(type, TensorArray):
        return Tensors.of
    if not isinstance(type, Tensor):
        finishers = [_finisher(element, kernel) for element in tensors_in(type)]
        return lambda parts: [f(part) for f, part in zip(finishers, parts or (), strict=True)]
    return _tensor_finisher(type.dtype, kernel.exact, kernel.fresh)


@cache
def _tensor_finisher(dtype: DType, is_exact: bool, is_fresh: bool) -> Call:
    held = np.dtype(widened(dtype))
    if dtype not in LOW_FLOATS or is_exact:
        return partial(np.asarray, dtype=held)
    if is_fresh:
        return lambda result: round_in_place(np.asarray(result, held), dtype)
    return partial(rounded, dtype=dtype)


def explain(op: PdOp, operands: Sequence[Any], error: Exception) -> str:
    """Why a kernel failed. The op's own rules, on the real shapes, say it better than numpy."""
    arrange = _arranger(op)

    def typed(argument: Any, value: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return Tensor(argument.shape, tensor_of(value).dtype)
        if isinstance(argument, list):
            return [
                t.with_shape(a.shape)
                for a, t in zip(argument, tensors_in(type_of(value)), strict=True)
            ]
        return type_of(value) if value and isinstance(type_of(value), TensorArray) else argument

    actual = ", ".join(
        format_type(typed(*pair)) for pair in zip(operands, op.operands, strict=True)
    )
    try:
        op.infer(*map(typed, arrange(operands) if arrange else operands, op.arguments()))
    except (InvalidOp, ValueError) as broken_rule:
        error = broken_rule
    return f"{describe(op)}: {error}; its operands are ({actual})"
