"""Softmax, norms and reductions over the last axes, as loop nests."""

from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import Ints, Shape, is_static, tensor_of
from xpir.interp.native.codegen.sizes import given, product
from xpir.interp.native.heads.selection import (
    Argument,
    Contiguous,
    Head,
    Site,
    expect,
    result_sizes,
)
from xpir.interp.native.nests.rows import Normalise, Reduce

_LONGEST_SUM = 1 << 14
"""numpy adds in pairs, which loses fewer digits along a longer row."""


def _normalising(
    op: PdOp, axis: int, kind: str, epsilon: float = 0, affine: Sequence[SSAValue | None] = ()
) -> Head:
    shape = tensor_of(op.results[0]).shape
    order = tuple(range(len(shape)))
    sizes = result_sizes(op, order, axes := len(order) - axis)
    row = [size if is_static(size) else -1 for size in shape[axis:]]
    finish = [
        (formula, Argument((value,), lambda array: array.reshape(row)))
        for formula, value in zip((pd_op.MultiplyOp, pd_op.AddOp), affine, strict=False)
        if value is not None
    ]

    fit = Contiguous(order, lambda shape: (shape, (), 8))
    nest = partial(Normalise, rows=product(sizes[:axis]), kind=kind, epsilon=epsilon)
    return Head(nest, sizes, order, fit, op.operands[:1], channel_axes=axes, finish=finish)


def softmax(op: pd_op.SoftmaxOp | pd_op.LogSoftmaxOp, site: Site) -> Head:
    shape = tensor_of(op.x).shape
    axis = axis_of(op.axis, len(shape))
    expect(all(is_static(size) and size == 1 for size in shape[axis + 1 :]))
    return _normalising(op, axis, "softmax" if type(op) is pd_op.SoftmaxOp else "log_softmax")


def layer_norm(op: pd_op.LayerNormOp, site: Site) -> Head:
    axis = axis_of(op.begin_norm_axis, tensor_of(op.x).rank)
    return _normalising(op, axis, "layer", op.epsilon, (op.scale, op.bias))


def rms_norm(
    op: pd_op.RmsNormOp | pd_op.FusedRmsNormExtOp | pd_op.FusedRmsNormQuantOp, site: Site
) -> Head:
    rank = tensor_of(op.x).rank
    if isinstance(op, pd_op.FusedRmsNormQuantOp):
        axis, affine = axis_of(op.begin_norm_axis, rank), (op.norm_weight, op.norm_bias)
    else:
        axes = len(op.normalized_shape) if isinstance(op, pd_op.RmsNormOp) else 1
        axis, affine = rank - axes, (op.scale,)
    expect(is_static(*tensor_of(op.x).shape[axis:]))  # or the op's rules on them go unchecked
    return _normalising(op, axis, "rms", op.epsilon, affine)


def reduction(op: pd_op.SumOp | pd_op.MeanOp | pd_op.MaxOp, site: Site) -> Head:
    """Over the last axis."""
    order, x_order = (tuple(range(tensor_of(value).rank)) for value in (op.out, op.x))
    sizes = result_sizes(op, order)
    kept = (1,) if op.keepdim else ()

    def measure(shape: Shape) -> tuple[Shape, Ints, int]:
        expect((length := shape[-1]) <= _LONGEST_SUM)
        return (*shape[:-1], *kept), (length,), length

    length, kind = next(given(len(sizes))), op.name.removeprefix("pd_op.")
    nest = partial(Reduce, rows=product(sizes[:-1]), length=length, kind=kind)
    return Head(nest, sizes, order, Contiguous(x_order, measure), [op.x])
