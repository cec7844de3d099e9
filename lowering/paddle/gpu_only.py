"""The transformer ops, which Paddle's CPU builds cannot run, or crash on."""

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import FLOATS, LOW_FLOATS, tensor_of
from xpir.dialects.pd_op.gradients.base import forward_class
from xpir.lowering.legalize import IllegalOp

GPU_ONLY = (
    *(pd_op.FlashOp, pd_op.MemoryEfficientAttentionOp, pd_op.TopPSamplingOp),
    *(pd_op.VariableLengthMemoryEfficientAttentionOp, pd_op.FusedRotaryPositionEmbeddingOp),
    *(pd_op.RmsNormOp, pd_op.FusedRmsNormExtOp, pd_op.QuantizingOp),
    *(pd_op.FusedBiasDropoutResidualLayerNormOp, pd_op.FusedDropoutAddOp),
    *(pd_op.FusedSoftmaxMaskOp, pd_op.FusedSoftmaxMaskUpperTriangleOp),
)


def reject_gpu_only(op: PdOp) -> None:
    """Raises `IllegalOp`, so that the op is decomposed. One in a low type is for a GPU anyway."""
    if not issubclass(forward_class(op), GPU_ONLY):
        return
    pairs = zip(op.operand_fields(), op.operands, strict=True)
    dtypes = (tensor_of(value).dtype for field, value in pairs if not field.stands_for_attribute)
    if next((dtype for dtype in dtypes if dtype in FLOATS), None) not in LOW_FLOATS:
        raise IllegalOp("Paddle cannot run it on a CPU")
