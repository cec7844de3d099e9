"""The gradients of the ops on segments and graphs."""

from xpir.dialects.pd_op import graph
from xpir.dialects.pd_op.gradients.base import gradient

SegmentPoolGradOp = gradient(graph.SegmentPoolOp, "x segment_ids out summed_ids? out_grad")
SendURecvGradOp = gradient(graph.SendURecvOp, "x src_index dst_index out? dst_count? out_grad")
SendUeRecvGradOp = gradient(
    graph.SendUeRecvOp, "x y src_index dst_index out? dst_count? out_grad", "x_grad y_grad"
)
SendUvGradOp = gradient(graph.SendUvOp, "x y src_index dst_index out_grad", "x_grad y_grad")
