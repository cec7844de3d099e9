from xpir.dialects.core.op import OPS
from xpir.dialects.pd_op.gradients.base import GradOp
from xpir.lowering.legacy.export import never_written
from xpir.lowering.paddle.gpu_only import GPU_ONLY

for op_class in list(OPS.values()):
    if issubclass(op_class.forward if issubclass(op_class, GradOp) else op_class, GPU_ONLY):
        never_written(op_class, reason="Paddle 2.6 cannot run it on a CPU")
