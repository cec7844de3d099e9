"""Losses and metrics."""

import math

from xpir.dialects.core.attributes import BOOL, F32, I32, I64, STR
from xpir.dialects.core.fields import attribute, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axis_of, require_rank, same_dtype, same_shape, with_size
from xpir.dialects.core.types import FLOATS, INTEGERS, NUMBERS, Tensor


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


def _paired(input: Tensor, label: Tensor) -> Tensor:
    return Tensor(same_shape(input.shape, label.shape), same_dtype(input, label))


class BceLossOp(PdOp):
    """The binary cross entropy of probabilities."""

    name = "pd_op.bce_loss"
    low_kernels = frozenset({"float16"})
    input = operand(FLOATS)
    label = operand(FLOATS)
    out = result()

    def infer(self, input: Tensor, label: Tensor) -> Tensor:
        return _paired(input, label)


class LogLossOp(PdOp):
    """The binary cross entropy of probabilities, with `epsilon` added inside each logarithm."""

    name = "pd_op.log_loss"
    low_kernels = frozenset()
    input = operand(FLOATS)
    label = operand(FLOATS)
    epsilon = attribute(F32)
    out = result()

    def infer(self, input: Tensor, label: Tensor) -> Tensor:
        return _paired(input, label)


class HuberLossOp(PdOp):
    """A loss that is quadratic up to `delta` and linear beyond, and `label - input`."""

    name = "pd_op.huber_loss"
    input = operand(FLOATS)
    label = operand(FLOATS)
    delta = attribute(F32)
    out = result()
    residual = result()

    def infer(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return _paired(input, label), _paired(input, label)


class KldivLossOp(PdOp):
    """The Kullback-Leibler divergence of `label` from the log probabilities `x`."""

    name = "pd_op.kldiv_loss"
    low_kernels = frozenset()
    x = operand(FLOATS)
    label = operand(FLOATS)
    reduction = attribute(STR, "mean", choices=("none", "sum", "mean", "batchmean"))
    log_target = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, label: Tensor) -> Tensor:
        terms = _paired(x, label)
        return terms if self.reduction == "none" else terms.with_shape(())


class NllLossOp(PdOp):
    """The weighted negative log probability of each label, and the total weight."""

    name = "pd_op.nll_loss"
    low_kernels = frozenset()
    input = operand(FLOATS)
    label = operand(INTEGERS)
    weight = optional(operand(FLOATS))
    ignore_index = attribute(I64, -100)
    reduction = attribute(STR, "mean", choices=("none", "sum", "mean"))
    out = result()
    total_weight = result()

    def infer(self, input: Tensor, label: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        require(input.rank >= 2, "'input' must have a batch axis and a class axis")
        rows = (input.shape[0], *input.shape[2:])
        shape = same_shape(rows, label.shape, rule="'label' must hold one class for each row")
        if weight:
            same_shape(weight.shape, input.shape[1:2], rule="each class must have one weight")
        total = Tensor((), same_dtype(input, weight))
        return total.with_shape(shape) if self.reduction == "none" else total, total


class LabelSmoothOp(PdOp):
    """`(1 - epsilon) * label + epsilon * prior_dist`; the prior is uniform by default."""

    name = "pd_op.label_smooth"
    label = operand(FLOATS)
    prior_dist = optional(operand(FLOATS))
    epsilon = attribute(F32, 0.0)
    out = result()

    def infer(self, label: Tensor, prior_dist: Tensor | None) -> Tensor:
        require(label.rank, "'label' must not be 0-d")
        if prior_dist:
            count = (math.prod(prior_dist.shape),)
            same_shape(count, label.shape[-1:], rule="each class must have one prior")
        return label.with_dtype(same_dtype(label, prior_dist))


class AccuracyOp(PdOp):
    """The share of rows whose label is among their `indices`, their count, and that of all."""

    name = "pd_op.accuracy"
    x = operand(NUMBERS)
    indices = operand(INTEGERS)
    label = operand(INTEGERS)
    accuracy = result()
    correct = result()
    total = result()

    def infer(self, x: Tensor, indices: Tensor, label: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        require_rank(indices, 2, name="indices")
        same_shape(
            label.shape, (indices.shape[0], 1), rule="'label' must hold one class for each row"
        )
        return Tensor((), "float32"), Tensor((), "int32"), Tensor((), "int32")
