"""Tensor arrays, as ONNX's sequences."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import Tensor, Type, tensor_of, type_of
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.onnx.graph import Graph, IntList, items_of, rule
from xpir.passes.decompose.loops import repeat

rule(pd_op.AssignArrayOp)(lambda g, array: array)


def _empty(g: Graph, type: Any) -> Expr:
    return g.SequenceEmpty(dtype=DTYPES[type.dtype].onnx_code, result=type)


def _length(g: Graph, array: Expr) -> Expr:
    return g.SequenceLength(array, result=Tensor((), "int64"))


def _item(g: Graph, array: Expr, position: Size) -> Expr:
    type: Any = type_of(array.ir)
    if type.element is None:
        raise IllegalOp("it reads an array that nothing is written to")
    return g.SequenceAt(array, g.tensor(position), result=type.element)


def _appended(g: Graph, array: Expr, x: Expr, type: Type) -> Expr:
    return g.SequenceInsert(array, x, result=type)


@rule(pd_op.CreateArrayOp)
def create_array(g: Graph, *, op: pd_op.CreateArrayOp) -> Expr:
    return _empty(g, type_of(op.out))


@rule(pd_op.CreateArrayLikeOp)
def create_array_like(g: Graph, array: Expr, *, val: float) -> Expr:
    type = type_of(array.ir)

    def add(index: Expr, new: Expr) -> list[Expr]:
        return [_appended(g, new, _item(g, array, index).full_like(val), type)]

    return repeat(_length(g, array), add, _empty(g, type))[0]


@rule(pd_op.ArrayLengthOp)
def array_length(g: Graph, array: Expr) -> Expr:
    return g.one_element(_length(g, array))


rule(pd_op.ArrayReadOp)(lambda g, array, i: _item(g, array, i if isinstance(i, Expr) else int(i)))


@rule(pd_op.ArrayWriteOp)
def array_write(g: Graph, array: Expr, x: Expr, i: Size, *, op: pd_op.ArrayWriteOp) -> Expr:
    type, position = type_of(op.out), g.wrap(op.i)
    while inner := g.producer(position, "Unsqueeze", "Reshape", "Squeeze", "Cast"):
        position = inner[0]
    if (measured := g.producer(position, "SequenceLength")) and measured[0].ir is array.ir:
        return _appended(g, array, x, type)
    # Copies of x fill the array up to the position, since a sequence has no gaps.
    missing = g.tensor(i) + 1 - _length(g, array)
    (array,) = repeat(missing, lambda _, grown: [_appended(g, grown, x, type)], array)
    return g.SequenceInsert(g.SequenceErase(array, g.tensor(i)), x, g.tensor(i))


@rule(pd_op.ArrayPopOp)
def array_pop(g: Graph, array: Expr, *, index: int) -> tuple[Expr, Expr]:
    return g.SequenceErase(array, g.tensor(index)), _item(g, array, index)


@rule(pd_op.SliceArrayOp)
def slice_array(g: Graph, array: Expr, starts: IntList, ends: IntList) -> Expr:
    type, (start,), (end,) = type_of(array.ir), items_of(starts), items_of(ends)
    length = _length(g, array)
    is_last = g.tensor(start).equal(-1) & g.tensor(end).equal(0)  # Paddle's spelling of [-1]
    positions = g.iota(length)[start : is_last.where(length, g.tensor(end))]

    def add(index: Expr, new: Expr) -> list[Expr]:
        return [_appended(g, new, _item(g, array, positions[index]), type)]

    return repeat(positions.size(0), add, _empty(g, type))[0]


@rule(pd_op.SliceArrayDenseOp)
def slice_array_dense(g: Graph, array: Expr, starts: IntList) -> Expr:
    return _item(g, array, g.tensor(items_of(starts)[0]).maximum(-_length(g, array)))


@rule(pd_op.ArrayToTensorOp)
def array_to_tensor(
    g: Graph, array: Expr, *, op: pd_op.ArrayToTensorOp, wanted: tuple[bool, ...]
) -> tuple[Expr, Expr | None]:
    axis = axis_of(op.axis, tensor_of(op.out).rank)
    joined = g.ConcatFromSequence(array, axis=axis, new_axis=int(op.use_stack))
    if not wanted[1]:
        return joined, None

    def add(index: Expr, sizes: Expr) -> list[Expr]:
        item = _item(g, array, index)
        size = item.size(op.axis) if -item.rank <= op.axis < item.rank else 1
        return [g.concat([sizes, g.ints([size])], 0)]

    return joined, repeat(_length(g, array), add, g.ints([]))[0]
