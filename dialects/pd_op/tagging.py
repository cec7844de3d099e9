"""Scoring and decoding the tags of a padded batch of sequences."""

from xpir.dialects.core.attributes import BOOL, I32
from xpir.dialects.core.fields import attribute, operand, optional, result
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import require_rank, same_dtype, same_shape
from xpir.dialects.core.types import FLOATS, INDICES, Shape, Tensor

_INT64 = frozenset({"int64"})


def _require_lengths(batch: Tensor, length: Tensor) -> None:
    shape = (batch.shape[0], 1) if length.rank == 2 else batch.shape[:1]
    same_shape(length.shape, shape, rule="the lengths must be [batch] or [batch, 1]")


class CrfOp(PdOp):
    """A linear-chain CRF on `emission`, which is [batch, steps, tags].

    The rows of `transition` score the first tag, the last tag, and then the step from each tag.
    """

    low_kernels = frozenset()
    emission = operand(FLOATS)
    transition = operand(FLOATS)

    def steps(
        self, emission: Tensor, transition: Tensor, label: Tensor | None, length: Tensor
    ) -> Shape:
        same_dtype(emission, transition)
        require_rank(emission, 3, name="emission")
        steps, tags = emission.shape[:2], emission.shape[2]
        same_shape(transition.shape, (tags + 2, tags), rule="'transition' must be [tags + 2, tags]")
        if label:
            shape = (*steps, 1) if label.rank == 3 else steps
            same_shape(label.shape, shape, rule="'label' must have a tag for each step")
        _require_lengths(emission, length)
        return steps


class CrfDecodingOp(CrfOp):
    """The best tags, or with `label` a 1 where that is the best. Past a sequence's end it is 0."""

    name = "pd_op.crf_decoding"
    label = optional(operand(_INT64))
    length = operand(_INT64)
    viterbi_path = result()

    def infer(
        self, emission: Tensor, transition: Tensor, label: Tensor | None, length: Tensor
    ) -> Tensor:
        return Tensor(self.steps(emission, transition, label, length), "int64")


class LinearChainCrfOp(CrfOp):
    """The negative log-likelihood of each sequence of `label`, or 0 for an empty one."""

    name = "pd_op.linear_chain_crf"
    label = operand(_INT64)
    length = operand(_INT64)
    log_likelihood = result()

    def infer(self, emission: Tensor, transition: Tensor, label: Tensor, length: Tensor) -> Tensor:
        return emission.with_shape((self.steps(emission, transition, label, length)[0], 1))


class CtcAlignOp(PdOp):
    """Each row of ids without repeats and then blanks, filled up with `padding_value`."""

    name = "pd_op.ctc_align"
    input = operand(INDICES)
    input_length = operand(INDICES)
    blank = attribute(I32, 0)
    merge_repeated = attribute(BOOL, True)
    padding_value = attribute(I32, 0)
    output = result()
    output_length = result()

    def infer(self, input: Tensor, input_length: Tensor) -> tuple[Tensor, Tensor]:
        require_rank(input, 2, name="input")
        _require_lengths(input, input_length)
        return input, Tensor((input.shape[0], 1), same_dtype(input, input_length))


class EditDistanceOp(PdOp):
    """The batch size, and the Levenshtein distances: if `normalized`, per id of the reference."""

    name = "pd_op.edit_distance"
    hyps = operand(_INT64)
    refs = operand(_INT64)
    hypslength = operand(_INT64)
    refslength = operand(_INT64)
    normalized = attribute(BOOL, False)
    sequencenum = result()
    out = result()

    def infer(
        self, hyps: Tensor, refs: Tensor, hypslength: Tensor, refslength: Tensor
    ) -> tuple[Tensor, Tensor]:
        require_rank(hyps, 2, name="hyps")
        require_rank(refs, 2, name="refs")
        (batch,) = same_shape(hyps.shape[:1], refs.shape[:1], rule="both must have one batch size")
        _require_lengths(hyps, hypslength)
        _require_lengths(refs, refslength)
        return Tensor((1,), "int64"), Tensor((batch, 1), "float32")
