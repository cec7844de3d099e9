"""Prepares quantized layers for the rules, in the forms that engines have integer kernels for."""

import numpy as np
from xdsl.dialects.builtin import IntAttr, ModuleOp, UnitAttr

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import Tensor, tensor_of
from xpir.passes.core.base import Parameters
from xpir.passes.core.constants import Constants
from xpir.passes.quantize.layers import Linear
from xpir.passes.quantize.matching import has_quantized_input
from xpir.passes.quantize.saturation import saturates
from xpir.passes.quantize.zero_points import asymmetric_pair, converted

ZERO_POINT, WEIGHT_ONLY, SIGNED = "onnx.zero_point", "onnx.weight_only", "onnx.signed"
"""The discardable attributes by which the rules learn of it."""


def mark_quantizers(module: ModuleOp, parameters: Parameters) -> None:
    """Notes what shows only before any op is a node: zero points, and what reads each weight."""
    constants = Constants(module, parameters)
    for op in [op for op in module.walk() if isinstance(op, pd_op.DequantizeLinearOp)]:
        if _is_weight_only(op):
            op.attributes[WEIGHT_ONLY] = UnitAttr()
        elif _may_stay_signed(op, constants):
            op.attributes[SIGNED] = UnitAttr()
        if pair := asymmetric_pair(op, constants):
            zero_point = IntAttr(pair.zero_point)
            pair.quantize.attributes[ZERO_POINT] = op.attributes[ZERO_POINT] = zero_point
            pair.quantize.operands[0] = pair.x
            if pair.out is not op.y:
                pair.out.replace_all_uses_with(op.y)
            if isinstance(layer := op.y.get_user_of_unique_use(), pd_op.MatmulOp):
                _use_integer_bias(layer, pair.step, constants)


def _use_integer_bias(layer: pd_op.MatmulOp, input_step: float, constants: Constants) -> None:
    """ONNX Runtime makes a Gemm of a product of matrices and its bias, and only so a QGemm."""
    weight, add = layer.y.owner, layer.out.get_user_of_unique_use()
    if not isinstance(weight, pd_op.DequantizeLinearOp) or not isinstance(add, pd_op.AddOp):
        return
    bias, scale = constants.array(add.y), constants.array(weight.scale)
    is_plain = tensor_of(layer.out).rank == 2 and weight.quant_axis == 1 and not layer.transpose_y
    if not is_plain or bias is None or scale is None or bias.shape != scale.shape:
        return
    units = scale / weight.qmax * input_step
    levels = np.rint(bias / np.where(units > 1e-30, units, np.inf))
    if np.abs(levels).max() >= 2**31 or not np.allclose(levels * units, bias, rtol=1e-6, atol=0):
        return
    emit, stem = Emitter.before(add), getattr(add.y.owner, "parameter_name", "bias")
    stored, scales = (
        emit(
            builtin.ParameterOp,
            parameter_name=constants.add(f"{stem}.{array.dtype.name}", array),
            result_types=[Tensor(array.shape, array.dtype.name)],
        )
        for array in (levels.astype(np.int32), units * weight.qmax)
    )
    dequantized = converted(emit, pd_op.DequantizeLinearOp, stored, scales, None, weight.qmax, 0)
    add.operands[1] = dequantized


def _may_stay_signed(op: pd_op.DequantizeLinearOp, constants: Constants) -> bool:
    """Signed weights have the faster kernels, and TensorRT takes no others."""
    levels = constants.array(op.x)
    return levels is not None and all(
        isinstance(use.operation, Linear)
        and use.index == 1
        and not saturates(use.operation, levels)
        for use in op.y.uses
    )


def _is_weight_only(op: pd_op.DequantizeLinearOp) -> bool:
    """Such a matrix is written as a cast and a product, which engines fold as they load it.

    Given DequantizeLinear, ONNX Runtime would round the other operand too, and fail in a loop.
    """
    users = [use.operation for use in op.y.uses]
    return tensor_of(op.x).dtype == "int8" and all(
        isinstance(user, pd_op.MatmulOp) and not has_quantized_input(user) for user in users
    )
