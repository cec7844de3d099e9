"""Losses and metrics."""

from xpir.dialects.attributes import BOOL, I32
from xpir.dialects.base import PdOp, require
from xpir.dialects.fields import attribute, operand, optional, result
from xpir.dialects.rules import axis_of, same_dtype, same_shape, with_size
from xpir.dialects.types import FLOATS, INTEGERS, NUMBERS, Tensor


class CrossEntropyWithSoftmaxOp(PdOp):
    """The softmax along an axis, and its cross entropy with class indices or a distribution."""

    name = "pd_op.cross_entropy_with_softmax"
    legacy_names = ("softmax_with_cross_entropy",)
    low_kernels = frozenset({"float16"})
    input = operand(FLOATS)
    label = operand(NUMBERS)
    soft_label = attribute(BOOL, False)
    use_softmax = attribute(BOOL, True)
    numeric_stable_mode = attribute(BOOL, True)
    ignore_index = attribute(I32, -100)
    axis = attribute(I32, -1)
    softmax = result()
    loss = result()

    def infer(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        require(input.rank, "'input' must not be 0-d")
        loss = input.with_shape(with_size(input.shape, axis_of(self.axis, input.rank), 1))
        if self.soft_label:
            same_dtype(input, label)
            same_shape(input.shape, label.shape)
        else:
            require(label.dtype in INTEGERS, "'label' must hold integers unless 'soft_label'")
            same_shape(loss.shape, label.shape, rule="'label' must hold one class for each row")
        return input, loss


class SigmoidCrossEntropyWithLogitsOp(PdOp):
    """The binary cross entropy of `sigmoid(x)`; if `normalize`, over the count of labels used."""

    name = "pd_op.sigmoid_cross_entropy_with_logits"
    low_kernels = frozenset()
    x = operand(FLOATS)
    label = operand(FLOATS)
    pos_weight = optional(operand(FLOATS))
    normalize = attribute(BOOL, False)
    ignore_index = attribute(I32, -100)
    out = result()

    def infer(self, x: Tensor, label: Tensor, pos_weight: Tensor | None) -> Tensor:
        shape = same_shape(x.shape, label.shape, (pos_weight or x).shape)
        return Tensor(shape, same_dtype(x, label, pos_weight))
