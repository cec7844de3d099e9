from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(pd_op.CrossEntropyWithSoftmaxOp, input="Logits")
maps(pd_op.SigmoidCrossEntropyWithLogitsOp, pos_weight="pos_weight")
