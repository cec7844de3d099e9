"""The forms of gradient ops whose kernels in Paddle miss finite differences, or fail.

Each is illegal, so `legalize` writes it as its decomposition.
"""

from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import COMPLEX, compatible_shapes, is_static, tensor_of
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle.workarounds import broadcasts


def _has_oversized_values(op: Any) -> bool:
    return not compatible_shapes(tensor_of(op.values).shape, tensor_of(op.indices).shape)


def _subtracts_a_higher_rank(op: Any) -> bool:
    x: SSAValue | None = op.grad_x_grad
    return x is None or tensor_of(x).rank < tensor_of(op.y).rank


def _is_batched(op: Any) -> bool:
    return tensor_of(op.x_grad).rank > 2


def _is_complex(op: Any) -> bool:
    return tensor_of(op.x).dtype in COMPLEX


_WRONG_WHEN: dict[type[PdOp], Callable[[Any], object]] = {
    # The kernel assumes that soft labels sum to 1.
    pd_op.CrossEntropyWithSoftmaxGradOp: lambda op: op.soft_label and op.use_softmax,
    pd_op.DeformableConvGradOp: lambda op: op.groups > 1,
    pd_op.GroupNormGradOp: lambda op: channels_last(op.data_format) and op.scale is None,
    # Of the values for a repeated index, only the last counts.
    pd_op.IndexPutGradOp: lambda op: not op.accumulate and op.value_grad.uses,
    pd_op.MaskedFillGradOp: lambda op: op.value_grad.uses,
    pd_op.PutAlongAxisGradOp: _has_oversized_values,
    # The kernel is wrong past the threshold.
    pd_op.SoftReluGradOp: lambda op: True,
    pd_op.SubtractDoubleGradOp: _subtracts_a_higher_rank,
    pd_op.WhereGradOp: broadcasts,
    # The kernels are right for the first matrix alone.
    **dict.fromkeys((pd_op.EigGradOp, pd_op.EighGradOp, pd_op.EigvalshGradOp), _is_batched),
    **dict.fromkeys((pd_op.MatrixPowerGradOp, pd_op.SlogdetGradOp), _is_complex),
    # The kernel reads both triangles of the factor.
    pd_op.CholeskySolveGradOp: lambda op: op.y_grad.uses,
    pd_op.LuSolveGradOp: lambda op: op.trans != "N",
    pd_op.TriangularSolveGradOp: lambda op: op.unitriangular and not op.upper,
    # The kernel sums the weight where it should sum its product with the gradient.
    pd_op.SpectralNormGradOp: lambda op: True,
    # Of the boxes in one cell, only the last counts.
    pd_op.YoloLossGradOp: lambda op: True,
}


def reject_wrong_gradient(op: PdOp, emit: Emitter) -> None:
    if (is_wrong := _WRONG_WHEN.get(type(op))) and is_wrong(op):
        raise IllegalOp("Paddle computes this form of the gradient wrongly")


def reject_gather_gradient(op: PdOp, emit: Emitter) -> None:
    """Before 3.1, the CPU kernel gives the first row's gradient to every row in front of `axis`."""
    gather: Any = op
    axis = constant_value(gather.axis)
    if axis and is_static(*axis) and axis[0] % tensor_of(gather.x).rank:
        raise IllegalOp("Paddle computes this form of the gradient wrongly")
