"""Simulated quantisation hands its gradient straight through."""

from xpir.dialects.pd_op import quantize
from xpir.dialects.pd_op.gradients.base import gradient

FakeQuantizeDequantizeAbsMaxGradOp = gradient(quantize.FakeQuantizeDequantizeAbsMaxOp, "out_grad")
FakeChannelWiseQuantizeDequantizeAbsMaxGradOp = gradient(
    quantize.FakeChannelWiseQuantizeDequantizeAbsMaxOp, "out_grad"
)
FakeQuantizeDequantizeMovingAverageAbsMaxGradOp = gradient(
    quantize.FakeQuantizeDequantizeMovingAverageAbsMaxOp, "out_grad"
)
