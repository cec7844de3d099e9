"""Branches and loops. Their regions may use outer values, and change none."""

from xdsl.ir import Region
from xdsl.irdl import traits_def
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from xpir.dialects.builtin import StructuralOp
from xpir.dialects.core.attributes import BOOL, I32, I64, STR
from xpir.dialects.core.fields import (
    attribute,
    operand,
    optional,
    region,
    result,
    variadic_operand,
    variadic_result,
    vector_operand,
)
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.traits import Observable
from xpir.dialects.core.types import (
    BOOLS,
    DYNAMIC,
    InvalidOp,
    Tensor,
    TensorArray,
    Type,
    format_type,
    is_static,
    tensors_in,
    type_of,
)


class YieldOp(StructuralOp):
    """Ends a region with its results."""

    name = "pd_op.yield"
    traits = traits_def(IsTerminator(), Pure())
    values = variadic_operand()

    def infer(self, values: list[Type]) -> tuple[()]:
        require(self.next_op is None, "it must be the last op of its region")
        return ()


class IfOp(StructuralOp):
    """Runs one of two regions, and returns what that one yields."""

    name = "pd_op.if"
    traits = traits_def(RecursiveMemoryEffect())
    cond = operand(BOOLS)
    outputs = variadic_result()
    then = region()
    otherwise = region()

    def infer(self, cond: Tensor) -> tuple[Type, ...]:
        _require_condition(cond)
        require(not self.then.block.args + self.otherwise.block.args, "a branch has no arguments")
        return _join_all(yielded_types(self.then), yielded_types(self.otherwise), "the branches")


class WhileOp(StructuralOp):
    """Runs its body while the condition holds.

    The body takes the carried values, and yields the next condition and their next values.
    """

    name = "pd_op.while"
    traits = traits_def(RecursiveMemoryEffect())
    cond = operand(BOOLS)
    inputs = variadic_operand()
    outputs = variadic_result()
    body = region()

    def infer(self, cond: Tensor, inputs: list[Type]) -> tuple[Type, ...]:
        yielded = yielded_types(self.body)
        require(yielded, "the body must yield the next condition")
        _require_condition(cond)
        _require_condition(yielded[0])
        carried = _join_all(inputs, yielded[1:], "the initial and the yielded values")
        arguments = [type_of(argument) for argument in self.body.block.args]
        covering = _join_all(
            arguments, list(carried), "the body's arguments and the carried values"
        )
        for argument, type in zip(arguments, covering, strict=True):
            require(argument == type, f"an argument of the body must be {format_type(type)}")
        return covering


class AssertOp(PdOp):
    """Stops the run, quoting `data`, unless the condition holds."""

    name = "pd_op.assert"
    traits = traits_def(Observable())
    auto_casts = False
    cond = operand(BOOLS)
    data = optional(vector_operand())
    summarize = attribute(I64, -1)

    def infer(self, cond: Tensor, data: list[Tensor] | None) -> tuple[()]:
        _require_condition(cond)
        return ()


class PrintOp(PdOp):
    """Writes the first `summarize` elements of `x` to standard error, and returns `x`."""

    name = "pd_op.print"
    traits = traits_def(Observable())
    auto_casts = False
    x = operand()
    first_n = attribute(I32, -1)
    message = attribute(STR, "")
    summarize = attribute(I32, 20)
    print_tensor_name = attribute(BOOL, True)
    print_tensor_type = attribute(BOOL, True)
    print_tensor_shape = attribute(BOOL, True)
    print_tensor_layout = attribute(BOOL, True)
    print_tensor_lod = attribute(BOOL, True)
    print_phase = attribute(STR, "BOTH", choices=("FORWARD", "BACKWARD", "BOTH"))
    is_forward = attribute(BOOL, True)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x


def yielded_types(body: Region) -> list[Type]:
    last = body.block.last_op
    if not isinstance(last, YieldOp):
        raise InvalidOp("a region must end in pd_op.yield")
    return [type_of(value) for value in last.values]


def join(a: Type, b: Type) -> Type:
    """The type of a value that may come from either of two places."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and (a.rank, a.dtype) == (b.rank, b.dtype):
        return a.with_shape(x if x == y else DYNAMIC for x, y in zip(a.shape, b.shape, strict=True))
    if isinstance(a, TensorArray) and isinstance(b, TensorArray):
        if not (a.element and b.element):
            return b if b.element else a
        return TensorArray.of(tensors_in(join(a.element, b.element))[0])
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return [tensor for pair in zip(a, b, strict=True) for tensor in tensors_in(join(*pair))]
    if a != b:
        raise InvalidOp(f"{format_type(a)} is not {format_type(b)}")
    return a


def _join_all(first: list[Type], second: list[Type], what: str) -> tuple[Type, ...]:
    try:
        require(len(first) == len(second), f"{len(first)} values are not {len(second)}")
        return tuple(map(join, first, second))
    except InvalidOp as error:
        raise InvalidOp(f"{what} must agree, but {error}") from None


def _require_condition(type: Type) -> None:
    if not (
        isinstance(type, Tensor)
        and type.dtype == "bool"
        and all(size == 1 or not is_static(size) for size in type.shape)
    ):
        raise InvalidOp(f"a condition must be one bool, not {format_type(type)}")
