"""Arithmetic notation for emitting ops, so that a rule reads like its formula."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor, tensor_of
from xpir.passes.autodiff.engine import Backward, Gradients, gradient_rule

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass(frozen=True)
class Term:
    """A tensor. The right operand of an operator is cast to the type of the left one."""

    emit: Emitter
    value: SSAValue

    @property
    def type(self) -> Tensor:
        return tensor_of(self.value)

    def to(self, op_class: type[PdOp], *operands: Any, **attributes: Any) -> Term:
        """The first result of an op whose first operand is this."""
        values = (each.value if isinstance(each, Term) else each for each in operands)
        return Term(self.emit, self.emit(op_class, self.value, *values, **attributes))

    def cast_like(self, other: Term) -> Term:
        return Term(self.emit, self.emit.cast(self.value, other.type.dtype))

    def reshaped_like(self, other: Term) -> Term:
        return other.to(pd_op.ReshapeGradOp, self.cast_like(other))

    def summed_like(self, other: Term) -> Term:
        """The sum over the axes along which `other` was broadcast."""
        # Paddle 3 fails on one value in both places, so one is a copy.
        return other.to(pd_op.AddGradOp, self.to(pd_op.AssignOp), self)

    def constant(self, number: float) -> Term:
        dtype = self.type.dtype
        return Term(self.emit, self.emit(pd_op.FullOp, shape=[], value=number, dtype=dtype))

    def _combine(self, op_class: type[PdOp], other: Term | float) -> Term:
        return self.to(
            op_class, other.cast_like(self) if isinstance(other, Term) else self.constant(other)
        )

    def __add__(self, other: Term | float) -> Term:
        return self._combine(pd_op.AddOp, other)

    def __sub__(self, other: Term | float) -> Term:
        return self._combine(pd_op.SubtractOp, other)

    def __mul__(self, other: Term | float) -> Term:
        return self._combine(pd_op.MultiplyOp, other)

    def __truediv__(self, other: Term | float) -> Term:
        return self._combine(pd_op.DivideOp, other)

    def __matmul__(self, other: Term) -> Term:
        return self._combine(pd_op.MatmulOp, other)

    def __pow__(self, exponent: float) -> Term:
        return self.to(pd_op.PowOp, y=exponent)

    def __neg__(self) -> Term:
        return self * -1

    def __rsub__(self, other: float) -> Term:
        return self.constant(other) - self

    def __gt__(self, other: Term | float) -> Term:
        """1 or 0, in the type of this."""
        return self._combine(pd_op.GreaterThanOp, other).cast_like(self)

    __radd__ = __add__
    __rmul__ = __mul__


def expands(*op_classes: type[PdOp]) -> Callable[[FunctionT], FunctionT]:
    """Differentiates ops by way of a function that computes their results from simpler ops.

    It takes each tensor operand as a `Term`, and the op itself as the keyword `op`.
    """

    def register(function: FunctionT) -> FunctionT:
        @gradient_rule(*op_classes)
        def rule(back: Backward, op: PdOp) -> Gradients:
            def expansion(emit: Emitter) -> list[SSAValue | None]:
                operands = [
                    Term(emit, value) if value is not None and field.form is Form.TENSOR else value
                    for field, value in zip(op.signature.operands, op.arguments(), strict=True)
                ]
                results = function(*operands, op=op)
                results = results if isinstance(results, tuple) else (results,)
                return [term and term.value for term in results]

            return back.through(op, expansion)

        return function

    return register
