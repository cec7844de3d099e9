"""Numpy kernels as calls that write straight into their results, with no Python around them.

A form takes the result and the kernel's arguments, and yields each call as a function and its
arguments. It yields none if the kernel itself has to run. The bits are always the kernel's.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, Ints
from xpir.interp.copying import copy
from xpir.interp.kernels.reduction import reduced_axes
from xpir.interp.kernels.scatter import assigned_part
from xpir.interp.registry import KERNELS

Calls: TypeAlias = Iterator[tuple[Any, ...]]
_Form: TypeAlias = Callable[..., Calls]

_FORMS: dict[type[PdOp], _Form] = {}


def direct_calls(op: PdOp, out: Array, arguments: list[Any]) -> list[tuple[Any, ...]]:
    form = _FORMS.get(type(op), _ufunc)
    return list(form(op, out, *arguments))


def _form(*ops: type[PdOp]) -> Callable[[_Form], _Form]:
    def register(form: _Form) -> _Form:
        _FORMS.update(dict.fromkeys(ops, form))
        return form

    return register


def _ufunc(op: PdOp, out: Array, *operands: Array) -> Calls:
    ufunc = KERNELS[op.name].ufunc
    if ufunc and ufunc.resolve_dtypes((*(x.dtype for x in operands), None))[-1] == out.dtype:
        yield ufunc, *operands, out


@_form(pd_op.ReshapeOp, pd_op.FlattenOp, pd_op.SqueezeOp, pd_op.UnsqueezeOp)
def _reshape(op: PdOp, out: Array, x: Array, *_: Any) -> Calls:
    if out.flags.c_contiguous:
        yield copy, out.reshape(x.shape), x


@_form(pd_op.CastOp, pd_op.ExpandOp)
def _broadcast(op: PdOp, out: Array, x: Array, *_: Any) -> Calls:
    if x.dtype.kind != "c":
        yield copy, out, x


@_form(pd_op.TileOp)
def _tile(op: PdOp, out: Array, x: Array, _: Ints) -> Calls:
    if out.flags.c_contiguous and out.ndim == x.ndim:
        pairs = [
            n for size, whole in zip(x.shape, out.shape, strict=True) for n in (whole // size, size)
        ]
        yield copy, out.reshape(pairs), x[(None, slice(None)) * x.ndim or ...]


@_form(pd_op.ConcatOp)
def _concat(op: PdOp, out: Array, parts: list[Array], axis: int) -> Calls:
    start, rows = 0, out.swapaxes(0, axis)
    for part in parts:
        if part.size:
            yield copy, rows[start : start + part.shape[axis]], part.swapaxes(0, axis)
        start += part.shape[axis]


@_form(pd_op.StackOp)
def _stack(op: pd_op.StackOp, out: Array, parts: list[Array]) -> Calls:
    for index, part in enumerate(parts):
        yield copy, np.moveaxis(out, op.axis, 0)[index, ...], part


@_form(pd_op.SetValueWithTensorOp)
def _set_value(
    op: pd_op.SetValueWithTensorOp, out: Array, x: Array, values: Array, *bounds: Ints
) -> Calls:
    starts, ends, steps = bounds
    part = assigned_part(out, starts, ends, steps, op)
    if part.size and np.may_share_memory(part, out):
        yield copy, out, x
        yield copy, part, values


@_form(pd_op.ScaleOp)
def _scale(op: pd_op.ScaleOp, out: Array, x: Array, scale: float) -> Calls:
    factor, shift = np.array(scale).astype(x.dtype), np.array(op.bias).astype(x.dtype)
    if x.dtype != out.dtype or not op.bias_after_scale:
        return
    if shift and factor == 1 and x.dtype.kind == "i":
        yield np.add, x, shift, out
        return
    yield np.multiply, x, factor, out
    if shift:
        yield np.add, out, shift, out


_REDUCTIONS = {
    pd_op.SumOp: np.add,
    pd_op.MeanOp: np.add,
    pd_op.MaxOp: np.maximum,
    pd_op.MinOp: np.minimum,
}


@_form(*_REDUCTIONS)
def _reduce(op: Any, out: Array, x: Array, axis: Ints) -> Calls:
    if x.dtype == out.dtype and x.dtype.kind == "f":
        axes = reduced_axes(x, axis)
        yield _REDUCTIONS[type(op)].reduce, x, axes, None, out, op.keepdim
        if isinstance(op, pd_op.MeanOp):
            count = math.prod(x.shape[axis] for axis in axes)
            yield np.divide, out, np.array(count, out.dtype), out
