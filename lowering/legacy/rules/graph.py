from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, maps
from xpir.lowering.legacy.translation import Translation, translates

_EDGES = {"src_index": "Src_index", "dst_index": "Dst_index", "dst_count": "Dst_count"}
_OUT_SIZE = Ints("out_size", tensor="Out_size", default=(0,))

maps(pd_op.SegmentPoolOp)
_SEND_U_RECV = maps(pd_op.SendURecvOp, out_size=_OUT_SIZE, **_EDGES)
maps(pd_op.SendUeRecvOp, out_size=_OUT_SIZE, **_EDGES)
maps(pd_op.SendUvOp, x="x", y="y", src_index="src_index", dst_index="dst_index", out="out")
maps(
    pd_op.ReindexGraphOp,
    hashtable_value="HashTable_Value",
    hashtable_index="HashTable_Index",
    reindex_src="Reindex_Src",
    reindex_dst="Reindex_Dst",
    out_nodes="Out_Nodes",
)


@translates("graph_send_recv")
def send_u_recv(op: Translation) -> None:
    """Up to Paddle 2.3, `reduce_op` was called `pool_type`."""
    _SEND_U_RECV.translate(
        op, reduce_op=op.attribute("reduce_op", op.attribute("pool_type", "SUM"))
    )
