"""Paddle's builtin dialect, named `pd_builtin` because MLIR keeps `builtin` for itself."""

import math

from xdsl.ir import SSAValue
from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import BOOL, DTYPE, F32, F64, I32, I64S, SCALARS, STR
from xpir.dialects.core.fields import (
    attribute,
    operand,
    result,
    variadic_operand,
    variadic_result,
    vector_operand,
)
from xpir.dialects.core.op import Numbers, PdOp, constant_value, require
from xpir.dialects.core.shapes import sizes
from xpir.dialects.core.traits import Observable, WritesState
from xpir.dialects.core.types import (
    ANY,
    DYNAMIC,
    INDICES,
    InvalidOp,
    Tensor,
    Type,
    is_static,
    tensor_of,
)


class StructuralOp(PdOp):
    has_kernel = False
    auto_casts = False


class ParameterOp(StructuralOp):
    """A stored tensor, as it is when the run begins. Its type is stated, not inferred."""

    name = "pd_builtin.parameter"
    infers_locally = False
    parameter_name = attribute(STR)
    trainable = attribute(BOOL, True)
    out = result()

    def infer(self) -> Tensor:
        require(self.results, "state its type")
        return tensor_of(self.out)


class SetParameterOp(StructuralOp):
    """Stores a tensor as a parameter, for the runs after this one."""

    name = "pd_builtin.set_parameter"
    traits = traits_def(WritesState())
    value = operand(ANY)
    parameter_name = attribute(STR)

    def infer(self, value: Tensor) -> tuple[()]:
        return ()


class ShadowOutputOp(StructuralOp):
    """Names a value and keeps it alive. These are the outputs of a program that has no fetch."""

    name = "pd_builtin.shadow_output"
    traits = traits_def(Observable())
    value = operand(ANY)
    output_name = attribute(STR)

    def infer(self, value: Tensor) -> tuple[()]:
        return ()


class ConstantOp(StructuralOp):
    """A tensor written out in the program, in row-major order."""

    name = "pd_builtin.constant"
    values = attribute(SCALARS)
    shape = attribute(I64S, ())
    dtype = attribute(DTYPE, "float32")
    out = result()

    def infer(self) -> Tensor:
        require(math.prod(sizes(self.shape)) == len(self.values), "'values' must fill 'shape'")
        return Tensor(self.shape, self.dtype)

    def fold_elements(self, depth: int) -> Numbers:
        return as_dtype(self.values, self.dtype)


class CombineOp(StructuralOp):
    """Gathers tensors into a vector."""

    name = "pd_builtin.combine"
    inputs = variadic_operand()
    out = result()

    def infer(self, inputs: list[Type]) -> list[Tensor]:
        tensors = [type for type in inputs if isinstance(type, Tensor)]
        require(len(tensors) == len(inputs), "a vector holds only tensors")
        return tensors

    def fold_elements(self, depth: int) -> Numbers | None:
        parts = [constant_value(value, depth) for value in self.inputs]
        return None if None in parts else tuple(n for part in parts for n in part or ())


class SplitOp(StructuralOp):
    """Takes a vector apart."""

    name = "pd_builtin.split"
    input = vector_operand(ANY)
    outputs = variadic_result()

    def infer(self, input: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(input)


class SliceOp(StructuralOp):
    """One tensor of a vector."""

    name = "pd_builtin.slice"
    input = vector_operand(ANY)
    index = attribute(I32)
    out = result()

    def infer(self, input: list[Tensor]) -> Tensor:
        if not 0 <= self.index < len(input):
            raise InvalidOp(f"index {self.index} is out of range")
        return input[self.index]


def as_dtype(numbers: Numbers, dtype: str) -> Numbers:
    """Folded numbers as a tensor of `dtype` holds them; unknown where that is not certain."""

    def held(number: float) -> float:
        if not is_static(number) or (dtype in INDICES and not abs(number) < 2**31):
            return number if dtype == "int64" and isinstance(number, int) else DYNAMIC
        if dtype in INDICES:
            return int(number)
        return _FOLDED_FLOATS[dtype].coerce(number) if dtype in _FOLDED_FLOATS else DYNAMIC

    return tuple(map(held, numbers))


_FOLDED_FLOATS = {"float32": F32, "float64": F64}


def combined_values(vector: SSAValue) -> tuple[SSAValue, ...] | None:
    """The tensors in a vector, if it was gathered from separate values."""
    return vector.owner.inputs if isinstance(vector.owner, CombineOp) else None
