"""The ops on floats through which no gradient flows."""

from xpir.dialects import pd_op
from xpir.passes.gradients.engine import not_differentiable

not_differentiable("it reads only the shape of its operand", pd_op.FullLikeOp)
not_differentiable("it is constant between its steps", pd_op.SignOp, pd_op.FloorDivideOp)
