from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Ints, maps

maps(
    pd_op.SliceOp,
    starts=Ints("starts", "StartsTensor", "StartsTensorList"),
    ends=Ints("ends", "EndsTensor", "EndsTensorList"),
)
maps(pd_op.EmbeddingOp, x="Ids", weight="W", sparse="is_sparse")
