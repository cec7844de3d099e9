"""What the rules share: terms for the ways to write simple arithmetic, and checks on a match."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis import polynomials
from xpir.dialects.analysis.sizes import Sizes, SymbolicSizes
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import (
    DYNAMIC,
    LOW_FLOATS,
    DType,
    Tensor,
    is_static,
    tensor_of,
    type_of,
    widened,
)
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import Rule, constraint
from xpir.passes.core.terms import Constant, OneOf, Op, Repeated, Term, Value

FUSED_DTYPES = LOW_FLOATS | {"float32"}
"""The fused ops hold their constants as float32, which would cost float64 its digits."""

SWAP_HEADS = (0, 2, 1, 3)
"""From [batch, heads, length, size] to the fused ops' [batch, length, heads, size], and back."""

_MAX_DEPTH = 8


class _NonemptySizes(SymbolicSizes):
    """Takes no tensor to be empty, so that `reshape` never reads a computed size as "copy"."""

    def fresh(self, least: int | None = 0) -> polynomials.Polynomial:
        return super().fresh(1 if least == 0 else least)


class Shapes:
    """The symbolic sizes of a program, which are worked out only if a rule asks."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module

    @cached_property
    def sizes(self) -> SymbolicSizes:
        return _NonemptySizes.of(self._module)

    def __getitem__(self, value: SSAValue) -> Sizes:
        return self.sizes.shape(value)

    def static(self, value: SSAValue) -> tuple[int, ...]:
        """The shape of its type, with the sizes that only the analysis knows, as for a -1."""
        return tuple(size if isinstance(size, int) else DYNAMIC for size in self[value])


def is_float(value: SSAValue) -> bool:
    return isinstance(type := type_of(value), Tensor) and type.dtype in FUSED_DTYPES


def holds_one_number(value: SSAValue) -> bool:
    return all(size == 1 for size in tensor_of(value).shape)


def _may_have_a_number(op: Operation) -> bool:
    """It spares the constant analysis the operands that are too large."""
    return any(map(holds_one_number, op.operands))


def number() -> Constant:
    return Constant(where=lambda array: array.size == 1)


def cast(x: Term[Any]) -> Term[Any]:
    return Op(pd_op.CastOp, x)


def scaling(x: Term[Any]) -> Term[Any]:
    """A cast of `x`, or `x` times a number."""
    return OneOf(
        cast(x),
        Op(pd_op.ScaleOp, x, number(), bias=0),
        Op(pd_op.MultiplyOp | pd_op.DivideOp, x, number(), where=_may_have_a_number),
    )


def scaling_or_shift(x: Term[Any]) -> Term[Any]:
    return OneOf(
        cast(x),
        Op(pd_op.ScaleOp, x, number()),
        Op(pd_op.MultiplyOp | pd_op.DivideOp | pd_op.AddOp, x, number(), where=_may_have_a_number),
    )


def casts(x: Term[Any]) -> Repeated:
    return Repeated(cast, x)


def squared(x: Term[Any]) -> Term[Any]:
    return OneOf(
        Op(pd_op.PowOp, x, y=2),
        Op(pd_op.SquareOp, x),
        Op(pd_op.MultiplyOp, x, x),
        Op(pd_op.ElementwisePowOp, x, Constant(2)),
    )


def floats() -> Value:
    return Value(where=is_float)


def steps(chain: Sequence[SSAValue]) -> list[tuple[Any, SSAValue]]:
    """Each op of a `Repeated`, with the value that it was given."""
    return [(after.owner, before) for before, after in pairwise(chain)]


def axes_in(given: SSAValue | Sequence[int], x: SSAValue) -> tuple[int, ...] | None:
    """Axes of `x`, in order and counted from the front, if they are known."""
    axes = constant_value(given) if isinstance(given, SSAValue) else given
    if axes is None or not is_static(*axes):
        return None
    return tuple(sorted(axes_of(tuple(map(int, axes)), tensor_of(x).rank)))


class SizedRule(Rule):
    """A rule that compares symbolic sizes."""

    def __init__(self, shapes: Shapes, dtypes: frozenset[DType] = FUSED_DTYPES) -> None:
        self.shapes, self._dtypes = shapes, dtypes

    def rewrite(self, op: PdOp, emit: Rewriter) -> SSAValue | None:
        """The next matches may ask for the sizes of the new value."""
        if new := super().rewrite(op, emit):
            self.shapes.sizes.alias(new, op.results[0])
        return new


class Fusion(SizedRule):
    """A rule that puts one op in the place of a formula. The new op rounds only its result."""

    @property
    def type(self) -> Tensor:
        """That of the value to replace."""
        return tensor_of(self.matched_ops[0].results[0])

    @constraint
    def has_no_marks_to_lose(self) -> bool:
        marks = self.matched_ops[0].attributes.items()
        return all(op.attributes.items() <= marks for op in self.matched_ops)

    @constraint
    def keeps_the_precision(self) -> bool:
        """The new op computes in float32, so a cast that narrows below its type must stay."""
        dtype = self.type.dtype
        if dtype not in self._dtypes:
            return False
        read = (tensor_of(value).dtype for value in self.operands())
        ops = (op for op in self.matched_ops if not isinstance(op, pd_op.NumelOp))
        fits = all(DTYPES[dtype].holds(DTYPES[each]) for each in read)
        return fits and all(map(self._may_be_widened, ops))

    def operands(self) -> Sequence[SSAValue]:
        """The values that the new op reads in its result's type."""
        raise NotImplementedError

    def read(self, emit: Rewriter, value: SSAValue) -> Expr:
        return Expr(Ops(emit), value).astype(self.type.dtype)

    def is_formula(self, value: SSAValue, of: SSAValue, *coefficients: float) -> bool:
        """Whether the value is that polynomial, constant term first, to the digits of its type."""
        if (found := self.polynomial(value, of)) is None or len(found) != len(coefficients):
            return False
        tolerance = max(float(DTYPES[self.type.dtype].finfo.eps), 5e-6)
        return np.allclose(found, coefficients, rtol=tolerance, atol=0)

    def factor(self, chain: Sequence[SSAValue]) -> float:
        """By how much a chain of `scaling`s multiplies; NaN if it does more."""
        found = self.polynomial(chain[-1], chain[0])
        return found[1] if found and len(found) == 2 and found[0] == 0 else np.nan

    def polynomial(self, value: SSAValue, of: SSAValue) -> list[float] | None:
        """The coefficients, if the value is computed from `of` and numbers alone."""
        if tensor_of(value).rank != tensor_of(of).rank:
            return None
        with np.errstate(all="ignore"):
            found = self._polynomial(value, of, _MAX_DEPTH)
        return None if found is None else found.trim().coef.tolist()

    def _polynomial(self, value: SSAValue, of: SSAValue, depth: int) -> Any:
        if value is of:
            return Polynomial([0, 1])
        if holds_one_number(value) and (array := self.constant(value)) is not None:
            return Polynomial([float(array.item())])
        op = value.owner
        if not depth or not isinstance(op, _ARITHMETIC) or not self._is_plain(op):
            return None
        parts = [self._polynomial(operand, of, depth - 1) for operand in op.operands]
        if any(part is None for part in parts):
            return None
        return _arithmetic(op, parts[0], parts[-1])

    def _is_plain(self, op: PdOp) -> bool:
        marks = self.matched_ops[0].attributes.items()
        return self._may_be_widened(op) and op.attributes.items() <= marks

    def _may_be_widened(self, op: PdOp) -> bool:
        own, dtype = tensor_of(op.results[0]).dtype, self.type.dtype
        if own in (dtype, widened(dtype)):
            return True
        return own in self._dtypes and dtype == "float32" and not isinstance(op, pd_op.CastOp)


_ARITHMETIC = (
    pd_op.AddOp,
    pd_op.CastOp,
    pd_op.DivideOp,
    pd_op.ElementwisePowOp,
    pd_op.MultiplyOp,
    pd_op.PowOp,
    pd_op.ScaleOp,
    pd_op.SquareOp,
)


def _arithmetic(op: PdOp, x: Any, y: Any) -> Any:
    match op:
        case pd_op.CastOp():
            return x
        case pd_op.AddOp():
            return x + y
        case pd_op.MultiplyOp() | pd_op.SquareOp():
            return x * y
        case pd_op.ScaleOp():
            return x * y + op.bias if op.bias_after_scale else (x + op.bias) * y
        case pd_op.DivideOp() if y.degree() == 0 and y.coef[0]:
            return x / y.coef[0]
        case pd_op.PowOp() if op.y in (2, 3):
            return x ** int(op.y)
        case pd_op.ElementwisePowOp() if y.degree() == 0 and y.coef[0] in (2, 3):
            return x ** int(y.coef[0])
        case _:
            return None
