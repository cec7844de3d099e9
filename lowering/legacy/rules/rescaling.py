from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(pd_op.RenormOp)
maps(pd_op.SpectralNormOp)
