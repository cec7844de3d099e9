"""The gradients of Lp pooling, fractional pooling and unpooling."""

from xpir.dialects.pd_op import pool
from xpir.dialects.pd_op.gradients.base import gradient

LpPool2dGradOp = gradient(pool.LpPool2dOp, "x out out_grad")
FractionalMaxPool2dGradOp = gradient(pool.FractionalMaxPool2dOp, "x mask out_grad")
FractionalMaxPool3dGradOp = gradient(pool.FractionalMaxPool3dOp, "x mask out_grad")
UnpoolGradOp = gradient(pool.UnpoolOp, "x indices out out_grad output_size")
Unpool3dGradOp = gradient(pool.Unpool3dOp, "x indices out out_grad")
