"""Simulated quantisation hands its gradient straight through; quantised weights get none."""

from xpir.dialects.pd_op import quantize
from xpir.dialects.pd_op.gradients.base import gradient

FakeQuantizeDequantizeAbsMaxGradOp = gradient(quantize.FakeQuantizeDequantizeAbsMaxOp, "out_grad")
FakeChannelWiseQuantizeDequantizeAbsMaxGradOp = gradient(
    quantize.FakeChannelWiseQuantizeDequantizeAbsMaxOp, "out_grad"
)
FakeQuantizeDequantizeMovingAverageAbsMaxGradOp = gradient(
    quantize.FakeQuantizeDequantizeMovingAverageAbsMaxOp, "out_grad"
)
WeightOnlyLinearGradOp = gradient(
    quantize.WeightOnlyLinearOp, "x weight bias weight_scale out_grad"
)
