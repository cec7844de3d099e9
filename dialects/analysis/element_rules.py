"""Follows sizes through the small integer tensors in which a program computes its shapes."""

from __future__ import annotations

from functools import singledispatch
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.polynomials import Size, is_at_least, is_from_data
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.types import is_static, tensor_of, tensors_in, type_of
from xpir.dialects.pd_op.indexing import slice_bounds

if TYPE_CHECKING:
    from xpir.dialects.analysis.sizes import Sizes, SymbolicSizes


def result_elements(op: PdOp, sizes: SymbolicSizes) -> Sizes | None:
    """The elements of all the op's results in a row, if a rule knows them."""
    elements = _elements(op, sizes)
    if elements is None or tensors_in(type_of(op.results[0]))[0].dtype == "int64":
        return elements
    return None if any(isinstance(n, int) and abs(n) >= 2**31 for n in elements) else elements


@singledispatch
def _elements(op: PdOp, sizes: SymbolicSizes) -> Sizes | None:
    return None


def _bounded(value: SSAValue, sizes: SymbolicSizes) -> Sizes | None:
    """The elements, if they come from sizes and literals alone, so that arithmetic is exact."""
    elements = sizes.elements(value)
    return None if elements is None or any(map(is_from_data, elements)) else elements


def _numbers(value: SSAValue, sizes: SymbolicSizes) -> list[int] | None:
    elements = sizes.elements(value) or ()
    numbers = [n for n in elements if isinstance(n, int)]
    return numbers if len(numbers) == len(elements) > 0 else None


@_elements.register(pd_op.ShapeOp)
def _shape(op: pd_op.ShapeOp, sizes: SymbolicSizes) -> Sizes:
    return sizes.shape(op.input)


@_elements.register(pd_op.NumelOp)
def _numel(op: pd_op.NumelOp, sizes: SymbolicSizes) -> Sizes:
    return (sizes.product(*sizes.shape(op.x)),)


@_elements.register(pd_op.ReshapingOp | pd_op.AssignOp | builtin.SplitOp)
def _unchanged(op: PdOp, sizes: SymbolicSizes) -> Sizes | None:
    return sizes.elements(op.operands[0])


@_elements.register(pd_op.CastOp)
def _cast(op: pd_op.CastOp, sizes: SymbolicSizes) -> Sizes | None:
    return sizes.elements(op.x) if op.dtype == "int64" else _bounded(op.x, sizes)


@_elements.register(builtin.CombineOp)
def _combine(op: builtin.CombineOp, sizes: SymbolicSizes) -> Sizes:
    return tuple(n for value in op.inputs for n in sizes.elements(value) or ())


@_elements.register(pd_op.JoiningOp)
def _join(op: pd_op.JoiningOp, sizes: SymbolicSizes) -> Sizes | None:
    return sizes.elements(op.x) if tensor_of(op.out).rank == 1 else None


@_elements.register(pd_op.SplitOp | pd_op.SplitWithNumOp | pd_op.UnbindOp | pd_op.UnstackOp)
def _split(op: PdOp, sizes: SymbolicSizes) -> Sizes | None:
    return sizes.elements(op.operands[0]) if tensor_of(op.operands[0]).rank == 1 else None


@_elements.register(pd_op.SliceOp)
def _slice(op: pd_op.SliceOp, sizes: SymbolicSizes) -> Sizes | None:
    x, starts, ends = sizes.elements(op.input), _numbers(op.starts, sizes), _numbers(op.ends, sizes)
    if not (x and starts and ends and tensor_of(op.input).rank == len(op.axes) == 1):
        return None
    return x[slice_bounds(0, starts[0], ends[0], op.decrease_axis)]


@_elements.register(pd_op.GatherOp | pd_op.IndexSelectOp)
def _gather(op: pd_op.GatherOp | pd_op.IndexSelectOp, sizes: SymbolicSizes) -> Sizes | None:
    x, index = sizes.elements(op.x), _numbers(op.index, sizes)
    if not (x and index and tensor_of(op.x).rank == 1 and all(0 <= i < len(x) for i in index)):
        return None
    return tuple(x[i] for i in index)


@_elements.register(pd_op.ScaleOp)
def _scale(op: pd_op.ScaleOp, sizes: SymbolicSizes) -> Sizes | None:
    x, numbers = _bounded(op.x, sizes), (*(constant_value(op.scale) or ()), op.bias)
    if x is None or len(numbers) != 2 or not is_static(*numbers):
        return None
    if not all(abs(number) < 2**31 and number == int(number) for number in numbers):
        return None
    factor, bias = map(int, numbers)
    shift = bias if op.bias_after_scale else bias * factor
    return tuple(sizes.sum(sizes.product(n, factor), shift) for n in x)


@_elements.register(
    pd_op.AddOp | pd_op.SubtractOp | pd_op.MultiplyOp | pd_op.DivideOp | pd_op.FloorDivideOp
)
def _arithmetic(op: pd_op.BinaryOp, sizes: SymbolicSizes) -> Sizes | None:
    x, y = _bounded(op.x, sizes), _bounded(op.y, sizes)
    if not (x and y) or tensor_of(op.out).rank > 1:
        return None

    def combine(a: Size, b: Size) -> Size:
        match op:
            case pd_op.AddOp():
                return sizes.sum(a, b)
            case pd_op.SubtractOp():
                return sizes.difference(a, b)
            case pd_op.MultiplyOp():
                return sizes.product(a, b)
            case _:
                is_plain = is_at_least(a, 0) and is_at_least(b, 1)
                return sizes.quotient(a, b) if is_plain else sizes.fresh(None)

    count = max(len(x), len(y))
    return tuple(combine(x[i % len(x)], y[i % len(y)]) for i in range(count))


@_elements.register(pd_op.ProdOp)
def _prod(op: pd_op.ProdOp, sizes: SymbolicSizes) -> Sizes | None:
    x = _bounded(op.x, sizes)
    return (sizes.product(*x),) if x and tensor_of(op.x).rank == 1 else None
