"""Ops that a Paddle lacks or computes differently, spelled with ones that it has."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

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
from xpir.formats.refusal import Inexpressible, Refusals
from xpir.passes.core.base import Pattern, Replacement, Rewriter

Expansion: TypeAlias = Callable[[Any, Emitter], SSAValue | None]
"""Returns what stands for the op's result, or `None` if the op may stay as it is."""


@dataclass
class Expanding(Pattern[PdOp]):
    expansions: Mapping[type[PdOp], Callable[[Any, Emitter], Replacement]]
    refusals: Refusals

    def rewrite(self, op: PdOp, emit: Rewriter) -> Replacement:
        with self.refusals.watching(op):
            return expand(op, emit) if (expand := self.expansions.get(type(op))) else None
        return None


def number_like(emit: Emitter, value: SSAValue, number: float) -> SSAValue:
    """A 0-d tensor of the value's element type."""
    return emit(pd_op.FullOp, shape=[], value=number, dtype=tensor_of(value).dtype)


def nothing(op: PdOp, emit: Emitter) -> SSAValue | None:
    """Few kernels could make an empty tensor."""
    if len(op.results) != 1 or not (op.operands and op.has_kernel and is_removable(op)):
        return None
    type = type_of(op.results[0])
    if isinstance(type, Tensor) and 0 in type.shape and is_static(*type.shape):
        with suppress(UnknownRank):  # the type is then only what some file stated
            op.infer_types()
            return emit(pd_op.FullOp, shape=type.shape, value=0, dtype=type.dtype)
    return None


def concat(op: pd_op.ConcatOp, emit: Emitter) -> SSAValue | None:
    """They crash on an empty part."""
    parts = builtin.combined_values(op.x) or ()
    filled = [part for part in parts if 0 not in tensor_of(part).shape]
    if 0 < len(filled) < len(parts) and 0 not in tensor_of(op.out).shape:
        return emit(pd_op.ConcatOp, filled, op.axis)
    return None


def _fits_across_axis(op: pd_op.PutAlongAxisOp | pd_op.TakeAlongAxisOp) -> bool:
    """They step through `arr` by the sizes of `indices`."""
    shapes = [tensor_of(value).shape for value in (op.arr, op.indices)]
    return not shapes[0] or compatible_shapes(*(with_size(s, op.axis, 0) for s in shapes))


def take_along_axis(op: pd_op.TakeAlongAxisOp, emit: Emitter) -> SSAValue | None:
    rank = tensor_of(op.arr).rank
    if _fits_across_axis(op):
        return None
    axes = [axis for axis in range(rank) if axis != op.axis]
    ends = [emit.size(op.indices, axis) for axis in axes]
    part = emit(pd_op.SliceOp, op.arr, [0] * len(axes), ends, axes=axes)
    return emit(type(op), part, op.indices, axis=op.axis)


def put_along_axis(op: pd_op.PutAlongAxisOp, emit: Emitter) -> SSAValue | None:
    """They read `values` as if it had the shape of `indices`."""
    shape, values = tensor_of(op.indices).shape, op.values
    axes = range(len(shape))
    if not _fits_across_axis(op):
        raise Inexpressible("its 'indices' must have the sizes of 'arr', except along 'axis'")
    if is_static(*shape) and shape == tensor_of(values).shape:
        return None
    values = emit(
        pd_op.SliceOp, values, [0] * len(axes), emit(pd_op.ShapeOp, op.indices), axes=axes
    )
    return emit(pd_op.PutAlongAxisOp, op.arr, op.indices, values, **op.attribute_values())


def broadcast_where(emit: Emitter, *parts: SSAValue) -> SSAValue:
    """Paddle's `where` does not broadcast."""
    ones = [emit(pd_op.FullLikeOp, value, 1, dtype="bool") for value in parts]
    common = reduce(partial(emit, pd_op.LogicalAndOp), ones)
    shape = [emit.size(common, axis) for axis in range(tensor_of(common).rank)]
    return emit(pd_op.WhereOp, *(emit(pd_op.ExpandOp, part, shape) for part in parts))


def masked_fill(op: pd_op.MaskedFillOp, emit: Emitter) -> SSAValue:
    return broadcast_where(emit, op.mask, op.value, op.x)


def linear(op: pd_op.LinearV2Op, emit: Emitter) -> SSAValue:
    product = emit(pd_op.MatmulOp, op.input, op.weight, transpose_y=op.transpose_weight)
    return emit(pd_op.AddOp, product, op.bias)


def variance(op: pd_op.SpreadOp, emit: Emitter) -> SSAValue:
    deviation = emit(pd_op.SubtractOp, op.x, emit(pd_op.MeanOp, op.x, op.axis, keepdim=True))
    total = partial(emit, pd_op.SumOp, axis=op.axis, keepdim=op.keepdim)
    count = emit.cast(total(emit(pd_op.FullLikeOp, op.x, 1, dtype="int64")), tensor_of(op.x).dtype)
    freedom = emit(pd_op.ReluOp, emit(pd_op.ScaleOp, count, 1.0, bias=-op.correction))
    return emit(pd_op.DivideOp, total(emit(pd_op.SquareOp, deviation)), freedom)


NEWER_OPS: dict[type[PdOp], Expansion] = {
    pd_op.MaskedFillOp: masked_fill,
    pd_op.LinearV2Op: linear,
    pd_op.VarOp: variance,
    pd_op.StdOp: lambda op, emit: emit(pd_op.SqrtOp, variance(op, emit)),
}


def on_floats(op: pd_op.FloatResultOp, emit: Emitter) -> SSAValue | None:
    """Paddle has an integer kernel for few of these."""
    if tensor_of(op.x).dtype in FLOATS:
        return None
    return emit(type(op), emit.cast(op.x, tensor_of(op.out).dtype), **op.attribute_values())


def already_whole(op: pd_op.UnaryOp, emit: Emitter) -> SSAValue | None:
    return None if tensor_of(op.x).dtype in FLOATS else op.x


def round_to_even(
    op: pd_op.RoundOp, emit: Emitter, nearest: Callable[[SSAValue], SSAValue] | None = None
) -> SSAValue:
    """Older Paddles round a tie away from zero."""
    if tensor_of(op.x).dtype not in FLOATS:
        if op.decimals < 0:
            raise Inexpressible("it rounds only floats")
        return op.x
    power = number_like(emit, op.x, 10.0 ** abs(op.decimals))
    there, back = (pd_op.MultiplyOp, pd_op.DivideOp)[:: -1 if op.decimals < 0 else 1]
    x = emit(there, op.x, power) if op.decimals else op.x
    nearest = nearest or partial(emit, pd_op.RoundOp)
    away = nearest(x)
    error = emit(pd_op.AbsOp, emit(pd_op.SubtractOp, away, x))
    even = emit(pd_op.ScaleOp, nearest(emit(pd_op.ScaleOp, x, 0.5)), 2.0)
    whole = emit(pd_op.WhereOp, emit(pd_op.EqualOp, error, number_like(emit, x, 0.5)), even, away)
    return emit(back, whole, power) if op.decimals else whole


def interpolate(op: pd_op.InterpolateOp, emit: Emitter) -> SSAValue | None:
    """They hold a scale as a float32, so they are given the sizes that the exact one yields."""
    image, resized = (split_image(tensor_of(v).shape, op.data_format)[2] for v in (op.x, op.output))
    centred = isinstance(op, pd_op.LinearInterpOp | pd_op.TrilinearInterpOp) and not (
        op.align_mode or op.align_corners
    )
    if centred and any(new == 1 != old for old, new in zip(image, resized, strict=True)):
        raise Inexpressible("it resizes to one pixel by taking the first, not the middle one")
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
        raise Inexpressible("it does not round to the nearest cell of a volume")


CHANGED_OPS: dict[type[PdOp], Expansion] = {
    **dict.fromkeys(pd_op.InterpolateOp.__subclasses__(), interpolate),
    **dict.fromkeys((pd_op.FloorOp, pd_op.CeilOp), already_whole),
    pd_op.ConcatOp: concat,
    pd_op.GridSampleOp: grid_sample,
    pd_op.PutAlongAxisOp: put_along_axis,
    pd_op.TakeAlongAxisOp: take_along_axis,
    pd_op.RoundOp: round_to_even,
}
"""For every Paddle before 3.3."""


def dequantized(op: pd_op.DequantizeLinearOp, emit: Emitter) -> SSAValue:
    y = emit.cast(op.x, tensor_of(op.y).dtype)
    if op.only_observer:
        return y
    shape = [-1 if axis == op.quant_axis else 1 for axis in range(tensor_of(y).rank)]
    y = emit(pd_op.MultiplyOp, y, emit(pd_op.ReshapeOp, op.scale, shape))
    return emit(pd_op.DivideOp, y, number_like(emit, y, op.qmax))


def unsynchronized(op: pd_op.SyncBatchNormOp, emit: Emitter) -> PdOp | None:
    """In inference it is a plain batch norm, which also runs on a CPU."""
    if op.uses_batch_statistics:
        return None
    return emit.op(pd_op.BatchNormOp, *op.arguments(), **op.attribute_values())
