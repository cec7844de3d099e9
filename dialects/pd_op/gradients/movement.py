"""The gradients of ops that move, pick and repeat elements."""

from xpir.dialects.pd_op import indexing, manipulation
from xpir.dialects.pd_op.gradients.base import GradOp, gradient
from xpir.dialects.rules import axes_of
from xpir.dialects.types import Tensor


def _untransposed(op: GradOp, out_grad: Tensor) -> Tensor:
    op.as_forward().infer(out_grad)
    perm = axes_of(op.attribute_values()["perm"], out_grad.rank)
    return out_grad.with_shape(out_grad.shape[perm.index(axis)] for axis in range(len(perm)))


ReshapeGradOp = gradient(manipulation.ReshapeOp, "x out_grad")
FlattenGradOp = gradient(manipulation.FlattenOp, "x out_grad", without=["start_axis", "stop_axis"])
SqueezeGradOp = gradient(manipulation.SqueezeOp, "x out_grad axis")
UnsqueezeGradOp = gradient(manipulation.UnsqueezeOp, "x out_grad axis")
TransposeGradOp = gradient(manipulation.TransposeOp, "out_grad", infer=_untransposed)
ConcatGradOp = gradient(manipulation.ConcatOp, "x out_grad axis")
StackGradOp = gradient(manipulation.StackOp, "x out_grad")

SliceGradOp = gradient(indexing.SliceOp, "input out_grad starts ends", "input_grad")
EmbeddingGradOp = gradient(
    indexing.EmbeddingOp, "x weight out_grad", "weight_grad", without=["sparse"]
)
