"""Writes around the ops that Paddle computed differently before 3.3."""

from contextlib import suppress
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.attributes import F32
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp, UnknownRank
from xpir.dialects.core.shapes import channels_last, split_image, with_size
from xpir.dialects.core.traits import is_removable
from xpir.dialects.core.types import (
    FLOATS,
    Tensor,
    compatible_shapes,
    is_static,
    tensor_of,
    type_of,
)
from xpir.dialects.pd_op.interpolate import scaled_size, scales_of
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle.workarounds import number_like
from xpir.passes.decompose.rewriting import Rewrite


def nothing(op: PdOp, emit: Emitter) -> SSAValue | None:
    """Few of these kernels can make an empty tensor."""
    if len(op.results) != 1 or not (op.operands and op.has_kernel and is_removable(op)):
        return None
    type = type_of(op.results[0])
    if isinstance(type, Tensor) and 0 in type.shape and is_static(*type.shape):
        with suppress(UnknownRank):  # the type is then only what some file stated
            op.infer_types()
            return emit(pd_op.FullOp, shape=type.shape, value=0, dtype=type.dtype)
    return None


def concat(op: pd_op.ConcatOp, emit: Emitter) -> SSAValue | None:
    """The kernel crashes on an empty part."""
    parts = builtin.combined_values(op.x) or ()
    filled = [part for part in parts if 0 not in tensor_of(part).shape]
    if 0 < len(filled) < len(parts) and 0 not in tensor_of(op.out).shape:
        return emit(pd_op.ConcatOp, filled, op.axis)
    return None


def _part_under_indices(
    op: pd_op.PutAlongAxisOp | pd_op.TakeAlongAxisOp, emit: Emitter
) -> pd_op.SliceOp | None:
    """The kernels step through `arr` by the sizes of `indices`, so a wider `arr` is cut to them."""
    shapes = [tensor_of(value).shape for value in (op.arr, op.indices)]
    if not shapes[0] or compatible_shapes(*(with_size(s, op.axis, 0) for s in shapes)):
        return None
    axes = [axis for axis in range(len(shapes[0])) if axis != op.axis]
    ends = [emit.size(op.indices, axis) for axis in axes]
    return emit.op(pd_op.SliceOp, op.arr, [0] * len(axes), ends, axes=axes)


def take_along_axis(op: pd_op.TakeAlongAxisOp, emit: Emitter) -> SSAValue | None:
    part = _part_under_indices(op, emit)
    return part and emit(type(op), part.out, op.indices, axis=op.axis)


def put_along_axis(op: pd_op.PutAlongAxisOp, emit: Emitter) -> SSAValue | None:
    """The kernel also reads `values` as if it had the shape of `indices`."""
    shape, values = tensor_of(op.indices).shape, op.values
    if not (is_static(*shape) and shape == tensor_of(values).shape):
        ends = emit(pd_op.ShapeOp, op.indices)
        values = emit(pd_op.SliceOp, values, [0] * len(shape), ends, axes=range(len(shape)))
    part = _part_under_indices(op, emit)
    if part is None and values is op.values:
        return None
    put = emit(type(op), part.out if part else op.arr, op.indices, values, **op.attribute_values())
    if part is None:
        return put
    bounds = part.starts, part.ends, [1] * len(part.axes)
    return emit(pd_op.SetValueWithTensorOp, op.arr, put, *bounds, axes=part.axes)


def already_whole(op: pd_op.UnaryOp, emit: Emitter) -> SSAValue | None:
    return None if tensor_of(op.x).dtype in FLOATS else op.x


def round_to_even(op: pd_op.RoundOp, emit: Emitter) -> SSAValue:
    """Older Paddles round a tie away from zero."""
    if tensor_of(op.x).dtype not in FLOATS:
        if op.decimals < 0:
            raise IllegalOp("it rounds only floats")
        return op.x
    power = number_like(emit, op.x, 10.0 ** abs(op.decimals))
    there, back = pd_op.MultiplyOp, pd_op.DivideOp
    if op.decimals < 0:
        there, back = back, there
    x = emit(there, op.x, power) if op.decimals else op.x
    nearest = partial(emit, pd_op.RoundOp)
    away = nearest(x)
    error = emit(pd_op.AbsOp, emit(pd_op.SubtractOp, away, x))
    even = emit(pd_op.ScaleOp, nearest(emit(pd_op.ScaleOp, x, 0.5)), 2.0)
    whole = emit(pd_op.WhereOp, emit(pd_op.EqualOp, error, number_like(emit, x, 0.5)), even, away)
    return emit(back, whole, power) if op.decimals else whole


def interpolate(op: pd_op.InterpolateOp, emit: Emitter) -> SSAValue | None:
    """The op holds its scale as a float32, so it is given the sizes of the exact one."""
    image, resized = (split_image(tensor_of(v).shape, op.data_format)[2] for v in (op.x, op.output))
    centred = isinstance(op, pd_op.LinearInterpOp | pd_op.TrilinearInterpOp) and not (
        op.align_mode or op.align_corners
    )
    if centred and any(new == 1 != old for old, new in zip(image, resized, strict=True)):
        raise IllegalOp("it resizes to one pixel by taking the first, not the middle one")
    scales = scales_of(None, op.scale, len(image))
    if (
        op.out_size
        or op.size_tensor
        or op.scale_tensor
        or all(
            F32.coerce(scale) == scale
            or (
                is_static(size) and scaled_size(size, scale) == scaled_size(size, F32.coerce(scale))
            )
            for size, scale in zip(image, scales, strict=False)
        )
    ):
        return None
    sizes: list[SSAValue] = []
    for axis, scale in enumerate(scales[: len(image)], 1 if channels_last(op.data_format) else 2):
        dtype = "float32" if F32.coerce(scale) == scale else "float64"
        size = emit(pd_op.SliceOp, emit(pd_op.ShapeOp, op.x), [axis], [axis + 1], axes=[0])
        sizes.append(emit(pd_op.MultiplyOp, emit.cast(size, dtype), emit.scalar(scale, dtype)))
    out_size = emit(pd_op.ConcatOp, [emit.cast(size, "int32") for size in sizes], 0)
    return emit(type(op), op.x, out_size, **op.attribute_values())


def grid_sample(op: pd_op.GridSampleOp, emit: Emitter) -> None:
    if op.mode == "nearest" and tensor_of(op.x).rank == 5:
        raise IllegalOp("it does not round to the nearest cell of a volume")


def conv_transpose_gradient(op: Any, emit: Emitter) -> list[SSAValue] | None:
    """The kernel works out `SAME` padding as if the channels came first."""
    if not (channels_last(op.data_format) and op.padding_algorithm == "SAME"):
        return None
    x, out_grad = (emit(pd_op.TransposeOp, v, perm=[0, 3, 1, 2]) for v in (op.x, op.out_grad))
    attributes = op.attribute_values() | {"data_format": "NCHW"}
    x_grad, filter_grad = emit.op(
        type(op), x, op.filter, out_grad, op.output_size, **attributes
    ).results
    return [emit(pd_op.TransposeOp, x_grad, perm=[0, 2, 3, 1]), filter_grad]


def matrix_rank(op: pd_op.RankOp, emit: Emitter) -> None:
    raise IllegalOp("it counts in int32")


BEFORE_3_3: dict[type[PdOp], Rewrite] = {
    **dict.fromkeys((pd_op.FloorOp, pd_op.CeilOp), already_whole),
    pd_op.ConcatOp: concat,
    pd_op.Conv2dTransposeGradOp: conv_transpose_gradient,
    pd_op.GridSampleOp: grid_sample,
    pd_op.InterpolateOp: interpolate,
    pd_op.RankOp: matrix_rank,
    pd_op.PutAlongAxisOp: put_along_axis,
    pd_op.RoundOp: round_to_even,
    pd_op.TakeAlongAxisOp: take_along_axis,
}
