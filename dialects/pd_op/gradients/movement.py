"""The gradients of ops that move, pick and repeat elements."""

from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import Tensor
from xpir.dialects.pd_op import creation, indexing, manipulation, padding, repetition, scatter
from xpir.dialects.pd_op.gradients.base import GradOp, as_forward_result, gradient


def _untransposed(op: GradOp, out_grad: Tensor) -> Tensor:
    op.as_forward().infer(out_grad)
    perm = axes_of(op.attribute_values()["perm"], out_grad.rank)
    return out_grad.with_shape(out_grad.shape[perm.index(axis)] for axis in range(len(perm)))


def _stacked(op: GradOp, out_grad: list[Tensor]) -> Tensor:
    axis = op.properties["axis"]
    return manipulation.StackOp.adaptor((), {"axis": axis}).infer(out_grad)


ReshapeGradOp = gradient(manipulation.ReshapeOp, "x out_grad")
FlattenGradOp = gradient(manipulation.FlattenOp, "x out_grad", without=["start_axis", "stop_axis"])
SqueezeGradOp = gradient(manipulation.SqueezeOp, "x out_grad axis")
UnsqueezeGradOp = gradient(manipulation.UnsqueezeOp, "x out_grad axis")
TransposeGradOp = gradient(manipulation.TransposeOp, "out_grad", infer=_untransposed)
ConcatGradOp = gradient(manipulation.ConcatOp, "x out_grad axis")
StackGradOp = gradient(manipulation.StackOp, "x out_grad")
UnstackGradOp = gradient(manipulation.UnstackOp, "out_grad[]", without=["num"], infer=_stacked)

SliceGradOp = gradient(indexing.SliceOp, "input out_grad starts ends", "input_grad")
EmbeddingGradOp = gradient(
    indexing.EmbeddingOp, "x weight out_grad", "weight_grad", without=["sparse"]
)
StridedSliceGradOp = gradient(indexing.StridedSliceOp, "x out_grad starts ends strides")
CropGradOp = gradient(indexing.CropOp, "x out_grad offsets")
DiagonalGradOp = gradient(indexing.DiagonalOp, "x out_grad")
GatherGradOp = gradient(indexing.GatherOp, "x index out_grad axis")
GatherNdGradOp = gradient(indexing.GatherNdOp, "x index out_grad")
IndexSelectGradOp = gradient(indexing.IndexSelectOp, "x index out_grad")
IndexSampleGradOp = gradient(indexing.IndexSampleOp, "x index out_grad")
TakeAlongAxisGradOp = gradient(indexing.TakeAlongAxisOp, "arr indices out_grad", "arr_grad")
MaskedSelectGradOp = gradient(indexing.MaskedSelectOp, "x mask out_grad")
MultiplexGradOp = gradient(indexing.MultiplexOp, "inputs index out_grad", "inputs_grad")

TrilGradOp = gradient(creation.TrilOp, "out_grad")
TriuGradOp = gradient(creation.TriuOp, "out_grad")
DiagGradOp = gradient(creation.DiagOp, "x out_grad", without=["padding_value"])
MeshgridGradOp = gradient(creation.MeshgridOp, "inputs out_grad[]", "inputs_grad")

PadGradOp = gradient(padding.PadOp, "x out_grad pad_value")
Pad3dGradOp = gradient(padding.Pad3dOp, "x out_grad paddings")

ExpandGradOp = gradient(repetition.ExpandOp, "x out_grad shape")
ExpandAsGradOp = gradient(repetition.ExpandAsOp, "x out_grad")
BroadcastTensorsGradOp = gradient(repetition.BroadcastTensorsOp, "input out_grad[]", "input_grad")
TileGradOp = gradient(repetition.TileOp, "x out_grad repeat_times")
RollGradOp = gradient(repetition.RollOp, "x out_grad shifts")
RepeatInterleaveGradOp = gradient(repetition.RepeatInterleaveOp, "x out_grad")
RepeatInterleaveWithTensorIndexGradOp = gradient(
    repetition.RepeatInterleaveWithTensorIndexOp, "x repeats out_grad"
)

ScatterGradOp = gradient(scatter.ScatterOp, "index updates out_grad", "x_grad updates_grad")
ScatterNdAddGradOp = gradient(
    scatter.ScatterNdAddOp, "index updates out_grad", "x_grad updates_grad"
)
IndexAddGradOp = gradient(scatter.IndexAddOp, "index add_value out_grad", "x_grad add_value_grad")
IndexPutGradOp = gradient(scatter.IndexPutOp, "x indices value out_grad", "x_grad value_grad")
MaskedFillGradOp = gradient(scatter.MaskedFillOp, "x mask value out_grad", "x_grad value_grad")
PutAlongAxisGradOp = gradient(
    scatter.PutAlongAxisOp, "arr indices values out out_grad", "arr_grad values_grad"
)
SetValueGradOp = gradient(
    scatter.SetValueOp,
    "out_grad",
    without=["axes", "decrease_axes", "none_axes", "shape", "values"],
)
"""Paddle 3.3 gives it no bounds, so it cannot clear the part that was set; xpir never emits it."""
SetValueWithTensorGradOp = gradient(
    scatter.SetValueWithTensorOp, "values out_grad starts ends steps", "x_grad values_grad"
)

ReshapeDoubleGradOp = gradient(ReshapeGradOp, "grad_out grad_x_grad", "grad_out_grad")
PadDoubleGradOp = gradient(
    PadGradOp, "grad_x_grad pad_value", "grad_out_grad", infer=as_forward_result
)
Pad3dDoubleGradOp = gradient(
    Pad3dGradOp, "grad_x_grad paddings", "grad_out_grad", infer=as_forward_result
)
