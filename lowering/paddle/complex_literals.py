"""xpir's attributes hold real numbers, so a complex literal is read as its two parts."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import COMPLEX, DType, part_of


def has_complex(values: Sequence[Any]) -> bool:
    return any(isinstance(value, complex) for value in values)


def complex_literal(
    emit: Emitter, values: Sequence[complex], shape: Sequence[int], dtype: DType
) -> SSAValue:
    """A real `dtype` keeps the real parts, as in Paddle."""

    def literal(numbers: list[float]) -> SSAValue:
        return emit(pd_op.AssignValueOp, shape=shape, values=numbers, dtype=part_of(dtype))

    real = literal([value.real for value in values])
    if dtype not in COMPLEX:
        return real
    return emit(pd_op.ComplexOp, real, literal([value.imag for value in values]))
