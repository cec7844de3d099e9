"""Losses and decoders that go over every alignment of a padded sequence with its labels."""

from xpir.dialects.core.attributes import BOOL, F32, I32
from xpir.dialects.core.fields import attribute, operand, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import require_rank, same_dtype, same_shape
from xpir.dialects.core.types import DYNAMIC, FLOATS, INDICES, Shape, Tensor, is_static


def _batch(size: int, *lengths: Tensor) -> Shape:
    shapes = (each.shape for each in lengths)
    return same_shape((size,), *shapes, rule="each sequence must have a length")


class AlignmentLossOp(PdOp):
    """The second result is the gradient of the first, which Paddle computes along with it."""

    low_kernels = frozenset()
    blank = attribute(I32, 0)
    loss = result()

    def sequences(self, size: int, classes: int, label: Tensor, *lengths: Tensor) -> Shape:
        fits = self.blank >= 0 and (not is_static(classes) or self.blank < classes)
        require(fits, "'blank' must be one of the classes")
        require_rank(label, 2, name="label")
        same_shape((size,), label.shape[:1], rule="each sequence must have a row of labels")
        return _batch(size, *lengths)


class WarpctcOp(AlignmentLossOp):
    """The CTC loss of `logits`, which are [time, batch, class]. It is 0 if no alignment fits.

    `norm_by_times` divides the gradient, but not the loss, by the sequence's length.
    """

    name = "pd_op.warpctc"
    logits = operand(FLOATS)
    label = operand(INDICES)
    logits_length = operand(INDICES)
    labels_length = operand(INDICES)
    norm_by_times = attribute(BOOL, False)
    warpctcgrad = result()

    def infer(self, logits: Tensor, label: Tensor, *lengths: Tensor) -> tuple[Tensor, Tensor]:
        require_rank(logits, 3, name="logits")
        vectors = (each.with_shape(each.shape[:1]) for each in lengths)  # they may be columns
        batch = self.sequences(logits.shape[1], logits.shape[2], label, *vectors)
        return logits.with_shape((*batch, 1)), logits


class WarprnntOp(AlignmentLossOp):
    """The RNN-T loss of the log-probabilities `input`, which are [batch, time, labels + 1, class].

    Like Paddle's CPU kernel, and unlike its GPU kernel, it applies no softmax to them.
    `fastemit_lambda` adds that share to the gradient of emitting a label.
    """

    name = "pd_op.warprnnt"
    input = operand(FLOATS)
    label = operand(INDICES)
    input_lengths = operand(INDICES)
    label_lengths = operand(INDICES)
    fastemit_lambda = attribute(F32, 0.0)
    warprnntgrad = result()

    def infer(self, input: Tensor, label: Tensor, *lengths: Tensor) -> tuple[Tensor, Tensor]:
        require_rank(input, 4, name="input")
        batch = self.sequences(input.shape[0], input.shape[3], label, *lengths)
        rule = "'input' must have a position for each label, and one more"
        same_shape(input.shape[2:3], (label.shape[1] + 1,), rule=rule)
        return input.with_shape(batch), input


class ViterbiDecodeOp(PdOp):
    """The best score of each sequence, and its tags, padded with zeros to the longest length.

    With `include_bos_eos_tag`, the last row of `transition_params` scores the first tag, and the
    row before it the last tag.
    """

    name = "pd_op.viterbi_decode"
    low_kernels = frozenset()
    potentials = operand(FLOATS)
    transition_params = operand(FLOATS)
    lengths = operand(INDICES)
    include_bos_eos_tag = attribute(BOOL, True)
    scores = result()
    path = result()

    def infer(self, potentials: Tensor, transitions: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        require_rank(potentials, 3, name="potentials")
        rule = "'transition_params' must have a score for each pair of tags"
        same_shape(transitions.shape, potentials.shape[2:] * 2, rule=rule)
        batch = _batch(potentials.shape[0], lengths)
        return Tensor(batch, same_dtype(potentials, transitions)), Tensor(
            (*batch, DYNAMIC), "int64"
        )
