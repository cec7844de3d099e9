"""These are only read. Paddle 2.6 runs them on a GPU alone, so their decompositions are written."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.lowering.legacy.mapping import Scalar, maps


def _lower_case(op_class: type[PdOp], **stated: Any) -> None:
    """Ops from Paddle 2.5 on have their fields' names as slots."""
    fields = (*op_class.signature.operands, *op_class.signature.results)
    maps(op_class, **{field.name: field.name for field in fields} | stated)


for op_class in (
    *(pd_op.FlashAttnOp, pd_op.FlashAttnUnpaddedOp, pd_op.VariableLengthMemoryEfficientAttentionOp),
    *(pd_op.FusedBiasResidualLayernormOp, pd_op.FusedBiasActOp),
    *(pd_op.FusedRotaryPositionEmbeddingOp, pd_op.FusedDropoutAddOp),
):
    _lower_case(op_class)
_lower_case(pd_op.FusedRmsNormQuantOp, inv_var=None)
_lower_case(pd_op.TopPSamplingOp, topp_seed=None, topk_scores=None, topk_ids=None)
_lower_case(
    pd_op.MemoryEfficientAttentionOp,
    max_seqlen_q=Scalar("max_seqlen_q", "MaxSeqlenQTensor", -1),
    max_seqlen_k=Scalar("max_seqlen_k", "MaxSeqlenKTensor", -1),
)
maps(pd_op.FusedBiasDropoutResidualLayerNormOp)
maps(pd_op.FusedSoftmaxMaskOp)
maps(pd_op.FusedSoftmaxMaskUpperTriangleOp)
