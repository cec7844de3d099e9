"""How a decomposition is declared, and how one is applied.

A decomposition is a plain function on `Expr`s. It takes the op's operands by position:

    a tensor             an `Expr`, or `None` if it is left out
    a vector             a list of `Expr`
    a list of integers   a list, each item a number or, where it is computed, a 0-d int64 `Expr`
    a scalar             a number or, where it is computed, a 0-d `Expr`

By keyword it takes whichever of the op's attributes it names, and may also name:

    ops     the `OpBuilder`, for an op that has no tensor operand to get it from
    wanted  for each result, whether anything uses it; the others may be returned as `None`
    op      the op itself

It returns the op's result, or a tuple of them. Low-precision operands arrive as float32 and the
results are cast back, so that the op still rounds once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.families import import_families
from xpir.dialects.core.fields import Form, Operand
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.types import (
    Tensor,
    VecType,
    is_static,
    tensor_of,
    tensors_in,
    type_of,
    widened,
)
from xpir.dialects.pd_op import GradOp
from xpir.errors import XpirError
from xpir.interp.composite import composite_kernel
from xpir.interp.registry import KERNELS, Kernel, keywords_of

T = TypeVar("T")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class CannotDecompose(XpirError):
    """The decomposition does not cover this form of the op. The message says why."""


@dataclass(frozen=True)
class Decomposition:
    function: Callable[..., Any]
    widens: bool

    def __call__(
        self, op: PdOp, emit: Emitter, wanted: Sequence[bool] | None = None
    ) -> list[SSAValue | None]:
        """Emits the ops that compute the results of `op`: those `wanted`, or else those used."""
        wanted = wanted or [bool(result.uses) for result in op.results]
        ops, pairs = Ops(emit), zip(op.signature.operands, op.arguments(), strict=True)
        operands = [self._operand(ops, field, value) for field, value in pairs]
        results = self.compute(op, ops, operands, wanted)
        return [
            typed_as(result, new, emit) if is_wanted else None
            for result, new, is_wanted in zip(op.results, results, wanted, strict=True)
        ]

    def compute(
        self, op: PdOp, ops: Ops, operands: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Any]:
        offered = {"ops": ops, "wanted": tuple(wanted), "op": op} | op.attribute_values()
        keywords = {name: offered[name] for name in keywords_of(self.function)}
        returned = self.function(*operands, **keywords)
        results: list[Any] = list(returned) if isinstance(returned, tuple) else [returned]
        results += [None] * (len(op.results) - len(results))
        for field, result, is_wanted in zip(op.signature.results, results, wanted, strict=True):
            if is_wanted and result is None:
                raise CannotDecompose(f"its decomposition does not give its result '{field.name}'")
        return results

    def checked(
        self, op: PdOp, ops: Ops, operands: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Any]:
        """`compute` for a run, whose sizes must obey the op's rules: its parts may take more."""
        load_decompositions()  # its family may have been imported without those of its parts
        if not isinstance(op, GradOp):
            ops.op(type(op), *operands, **op.attribute_values())
        return self.compute(op, ops, operands, wanted)

    def _operand(self, ops: Ops, field: Operand[Any], value: Any) -> Any:
        if value is None:
            return None
        if field.form is Form.INTS:
            return _ints(ops, field.name, value)
        if field.form is Form.SCALAR:
            numbers = constant_value(value)
            if numbers and is_static(*numbers):
                return numbers[0]
            return self._widened(_rank_zero(ops.wrap(value)))
        if field.form is Form.ARRAY:
            return ops.wrap(value)
        given = [*map(ops.wrap, value)] if field.form is Form.VARIADIC else ops.wrap(value)
        return [*map(self._widened, given)] if isinstance(given, list) else self._widened(given)

    def _widened(self, x: Expr) -> Expr:
        return x.astype(widened(x.dtype)) if self.widens else x


DECOMPOSITIONS: dict[type[Operation], Decomposition] = {}


def decomposition(
    *ops: type[PdOp], exact: bool = False, rounds_once: bool = False
) -> Callable[[FunctionT], FunctionT]:
    """Makes a function the decomposition of `ops`, and the kernel of those that have no other.

    `exact`: it only moves or selects values, so low-precision operands are given as they are.
    `rounds_once`: so are they here, since only one of its ops computes.
    """

    def register(function: FunctionT) -> FunctionT:
        declared = Decomposition(function, widens=not (exact or rounds_once))
        for op in ops:
            DECOMPOSITIONS[op] = declared
            KERNELS.setdefault(op.name, composite_kernel(declared.checked, exact))
        return function

    return register


@cache
def load_decompositions() -> None:
    """They are loaded on demand, since most runs need none."""
    import_families("xpir.passes.decompose")


def decomposition_of(op_class: type[Operation]) -> Decomposition | None:
    load_decompositions()
    return DECOMPOSITIONS.get(op_class)


def kernel_of(op: Operation) -> Kernel | None:
    """The op's own kernel, or else the one that its decomposition makes."""
    if op.name not in KERNELS:
        load_decompositions()
    return KERNELS.get(op.name)


def static(value: T | Expr, name: str) -> T:
    """An operand, or a size, that a decomposition must know before the program runs."""
    items: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, Expr) for item in items):
        raise CannotDecompose(f"its {name} must be known before it runs")
    assert not isinstance(value, Expr)
    return value


def _rank_zero(x: Expr) -> Expr:
    return x.reshape([]) if x.rank else x


def _ints(ops: Ops, name: str, value: SSAValue) -> list[int | Expr]:
    numbers = constant_value(value)
    if numbers is not None and is_static(*numbers):
        return list(numbers)
    if isinstance(value.type, VecType):
        parts = [_rank_zero(part) for part in ops.wrap(value)]
    elif tensor_of(value).rank == 1:
        whole = ops.wrap(value)
        parts = [whole[index] for index in range(static(whole.size(0), f"count of '{name}'"))]
    else:
        parts = [_rank_zero(ops.wrap(value))]
    return [
        numbers[index] if numbers and is_static(numbers[index]) else part.astype("int64")
        for index, part in enumerate(parts)
    ]


def typed_as(result: SSAValue, new: Any, emit: Emitter) -> SSAValue:
    stated = type_of(result)
    if isinstance(stated, list):
        pairs = zip(new, tensors_in(stated), strict=True)
        return emit(builtin.CombineOp, [part.astype(type.dtype).ir for part, type in pairs])
    return (new.astype(stated.dtype) if isinstance(stated, Tensor) else new).ir
