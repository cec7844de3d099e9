"""Ops on variable-length sequences, which are stored end to end as the rows of one tensor.

Paddle keeps their boundaries with the tensor, as its LoD. Here they are an operand: the offsets
[0, 3, 4, 8] make three sequences of eight rows.
"""

from xdsl.ir import SSAValue

from xpir.dialects.core.attributes import BOOL, F32, I32, I32S, STR
from xpir.dialects.core.fields import attribute, operand, optional, result, vector_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import require_rank, same_dtype, same_shape
from xpir.dialects.core.types import DYNAMIC, FLOATS, INDICES, NUMBERS, Tensor

OFFSETS = frozenset({"int64"})
ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")
"""In the order of `gru_unit`'s codes."""

_NEW_OFFSETS = Tensor((DYNAMIC,), "int64")


def _count(rows: Tensor, offsets: Tensor) -> int:
    """The number of sequences."""
    require(rows.rank, "sequences are made of rows, which a 0-d tensor lacks")
    require(offsets.rank == 1 and offsets.shape != (0,), "offsets must be [sequences + 1]")
    return offsets.shape[0] - 1


def _with_rows(x: Tensor, count: int) -> Tensor:
    return x.with_shape((count, *x.shape[1:]))


def _require_column(x: Tensor) -> None:
    same_shape(x.shape, (DYNAMIC, 1), rule="'x' must be [rows, 1]")


class SequenceOp(PdOp):
    """`offsets` divides the first operand, and the results too unless there are `out_offsets`."""

    low_kernels = frozenset()

    def sequences_out(self) -> list[tuple[SSAValue, SSAValue]]:
        """The results that hold sequences, each with its offsets."""
        if offsets := getattr(self, "out_offsets", None):
            return [(self.results[0], offsets)]
        if isinstance(self, SequencePoolOp | SequencePadOp):
            return []
        return [(rows, self.operands[1]) for rows in self.results]


class LodResetOp(SequenceOp):
    """`x`, whose rows `offsets` must fit. In a `.pdmodel` it gives them that LoD.

    `outer_offsets` is a second level, which groups the sequences.
    """

    name = "pd_op.lod_reset"
    auto_casts = False
    x = operand()
    offsets = operand(INDICES)
    outer_offsets = optional(operand(OFFSETS))
    out = result()

    def infer(self, x: Tensor, offsets: Tensor, outer_offsets: Tensor | None) -> Tensor:
        _count(x, offsets)
        return x


class SequencePoolOp(SequenceOp):
    """One row for each sequence, or `pad_value` for an empty one. SQRT is SUM / sqrt(length).

    `max_index` is the first row that holds each maximum, or -1.
    """

    name = "pd_op.sequence_pool"
    x = operand(FLOATS)
    offsets = operand(OFFSETS)
    pooltype = attribute(STR, "AVERAGE", choices=("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"))
    pad_value = attribute(F32, 0.0)
    out = result()
    max_index = result()

    def infer(self, x: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        out = _with_rows(x, _count(x, offsets))
        return out, out.with_dtype("int32")


class SequenceSoftmaxOp(SequenceOp):
    """The softmax of each sequence of single numbers."""

    name = "pd_op.sequence_softmax"
    x = operand(FLOATS)
    offsets = operand(OFFSETS)
    out = result()

    def infer(self, x: Tensor, offsets: Tensor) -> Tensor:
        _count(x, offsets)
        same_shape(x.shape[1:], (1,) * (x.rank - 1), rule="a row must hold one number")
        return x


class SequenceReverseOp(SequenceOp):
    """Each sequence, back to front."""

    name = "pd_op.sequence_reverse"
    x = operand(NUMBERS)
    offsets = operand(OFFSETS)
    out = result()

    def infer(self, x: Tensor, offsets: Tensor) -> Tensor:
        _count(x, offsets)
        return x


class SequenceConvOp(SequenceOp):
    """`filter` times the `context_length` rows that begin `context_start` after each row.

    Around a sequence lie zeros, or the rows of `padding_data`: first those before it.
    """

    name = "pd_op.sequence_conv"
    x = operand(FLOATS)
    offsets = operand(OFFSETS)
    filter = operand(FLOATS)
    padding_data = optional(operand(FLOATS))
    context_length = attribute(I32)
    context_start = attribute(I32, 0)
    out = result()

    def infer(
        self, x: Tensor, offsets: Tensor, filter: Tensor, padding_data: Tensor | None
    ) -> Tensor:
        _count(x, offsets)
        require_rank(x, 2)
        require(self.context_length > 0, "'context_length' must be positive")
        rows, width = x.shape
        rule = "'filter' must be [context_length * width, filters]"
        _, filters = same_shape(filter.shape, (self.context_length * width, DYNAMIC), rule=rule)
        if padding_data:
            shape = (sum(self.borders), width)
            same_shape(padding_data.shape, shape, rule="'padding_data' must fill both borders")
        return Tensor((rows, filters), same_dtype(x, filter, padding_data))

    @property
    def borders(self) -> tuple[int, int]:
        """How many rows the context reaches before a sequence, and after it."""
        return max(-self.context_start, 0), max(self.context_start + self.context_length - 1, 0)


class RowConvOp(SequenceOp):
    """Each row plus those that follow it in its sequence, weighted by the rows of `filter`."""

    name = "pd_op.row_conv"
    x = operand(FLOATS)
    offsets = operand(OFFSETS)
    filter = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor, offsets: Tensor, filter: Tensor) -> Tensor:
        _count(x, offsets)
        require_rank(x, 2)
        same_shape(filter.shape, (DYNAMIC, x.shape[1]), rule="'filter' must be [context, width]")
        return x.with_dtype(same_dtype(x, filter))


class SequenceEnumerateOp(SequenceOp):
    """The `win_size` ids that begin at each one, with `pad_value` past its sequence's end."""

    name = "pd_op.sequence_enumerate"
    x = operand(INDICES)
    offsets = operand(OFFSETS)
    win_size = attribute(I32)
    pad_value = attribute(I32, 0)
    out = result()

    def infer(self, x: Tensor, offsets: Tensor) -> Tensor:
        _count(x, offsets)
        _require_column(x)
        require(self.win_size > 0, "'win_size' must be positive")
        return x.with_shape((x.shape[0], self.win_size))


class SequenceFilterOp(SequenceOp):
    """Drops some of the ids in each sequence."""

    x = operand(INDICES)
    offsets = operand(OFFSETS)
    out = result()
    out_offsets = result()

    def infer(self, x: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        _count(x, offsets)
        _require_column(x)
        return x.with_shape((DYNAMIC, 1)), offsets


class SequenceEraseOp(SequenceFilterOp):
    """The sequences without the ids in `tokens`."""

    name = "pd_op.sequence_erase"
    tokens = attribute(I32S, ())


class SequenceCtcAlignOp(SequenceFilterOp):
    """The sequences without repeats and then blanks. If no id is left at all, `out` is [[-1]]."""

    name = "pd_op.sequence_ctc_align"
    blank = attribute(I32, 0)
    merge_repeated = attribute(BOOL, True)


class SequenceExpandOp(SequenceOp):
    """Each sequence, as many times as its counterpart in `ref_offsets` has rows."""

    name = "pd_op.sequence_expand"
    x = operand(NUMBERS)
    offsets = operand(OFFSETS)
    ref_offsets = operand(OFFSETS)
    out = result()
    out_offsets = result()

    def infer(self, x: Tensor, offsets: Tensor, ref_offsets: Tensor) -> tuple[Tensor, Tensor]:
        _count(x, offsets)
        same_shape(offsets.shape, ref_offsets.shape, rule="both must have as many sequences")
        return _with_rows(x, DYNAMIC), _NEW_OFFSETS


class SequenceExpandAsOp(SequenceOp):
    """Each row, as many times as its counterpart in `ref_offsets` has rows."""

    name = "pd_op.sequence_expand_as"
    x = operand(NUMBERS)
    ref_offsets = operand(OFFSETS)
    out = result()

    def infer(self, x: Tensor, ref_offsets: Tensor) -> Tensor:
        count = _count(x, ref_offsets)
        same_shape(x.shape[:1], (count,), rule="'x' must have a row for each sequence")
        return _with_rows(x, DYNAMIC)


class SequenceConcatOp(SequenceOp):
    """Joins the first sequences of all the tensors, then their second ones, and so on."""

    name = "pd_op.sequence_concat"
    x = vector_operand(NUMBERS)
    offsets = vector_operand(OFFSETS)
    out = result()
    out_offsets = result()

    def infer(self, x: list[Tensor], offsets: list[Tensor]) -> tuple[Tensor, Tensor]:
        require(x and len(x) == len(offsets), "each tensor must have its offsets")
        counts = [(_count(*pair),) for pair in zip(x, offsets, strict=True)]
        (count,) = same_shape(*counts, rule="all must have as many sequences")
        row = same_shape(*(part.shape[1:] for part in x), rule="all rows must have one shape")
        rows = sum(part.shape[0] for part in x)
        return Tensor((rows, *row), same_dtype(*x)), Tensor((count + 1,), "int64")


class SequenceSliceOp(SequenceOp):
    """From each sequence, the `length` rows that begin at its row `start`."""

    name = "pd_op.sequence_slice"
    x = operand(NUMBERS)
    offsets = operand(OFFSETS)
    start = operand(OFFSETS)
    length = operand(OFFSETS)
    out = result()
    out_offsets = result()

    def infer(
        self, x: Tensor, offsets: Tensor, start: Tensor, length: Tensor
    ) -> tuple[Tensor, Tensor]:
        rule = "'start' and 'length' must be [sequences, 1]"
        same_shape((_count(x, offsets), 1), start.shape, length.shape, rule=rule)
        return _with_rows(x, DYNAMIC), offsets


class SequenceReshapeOp(SequenceOp):
    """The elements of each sequence, in rows of `new_dim`."""

    name = "pd_op.sequence_reshape"
    x = operand(NUMBERS)
    offsets = operand(OFFSETS)
    new_dim = attribute(I32)
    out = result()
    out_offsets = result()

    def infer(self, x: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        _count(x, offsets)
        require_rank(x, 2)
        require(self.new_dim > 0, "'new_dim' must be positive")
        return x.with_shape((x.shape[0] * x.shape[1] // self.new_dim, self.new_dim)), offsets


class SequencePadOp(SequenceOp):
    """The sequences as [count, `padded_length`, ...], and their lengths. -1 fits the longest."""

    name = "pd_op.sequence_pad"
    x = operand(NUMBERS)
    offsets = operand(OFFSETS)
    pad_value = operand(NUMBERS)
    padded_length = attribute(I32, -1)
    out = result()
    length = result()

    def infer(self, x: Tensor, offsets: Tensor, pad_value: Tensor) -> tuple[Tensor, Tensor]:
        count = _count(x, offsets)
        if pad_value.shape not in ((), (1,)):
            same_shape(pad_value.shape, x.shape[1:], rule="'pad_value' must be a number or a row")
        steps = DYNAMIC if self.padded_length < 0 else self.padded_length
        out = Tensor((count, steps, *x.shape[1:]), same_dtype(x, pad_value))
        return out, Tensor((count,), "int64")


class SequenceUnpadOp(SequenceOp):
    """The first `length` steps of each item of `x`, as sequences. A step of one number is a row."""

    name = "pd_op.sequence_unpad"
    x = operand(NUMBERS)
    length = operand(OFFSETS)
    out = result()
    out_offsets = result()

    def infer(self, x: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        require(x.rank > 1, "'x' must be [sequences, steps, ...]")
        (count,) = same_shape(x.shape[:1], length.shape, rule="'length' must be [sequences]")
        return x.with_shape((DYNAMIC, *(x.shape[2:] or (1,)))), Tensor((count + 1,), "int64")


class SequenceRecurrenceOp(SequenceOp):
    """Runs a cell along each sequence of `input`, which is already projected to the gates."""

    input = operand(FLOATS)
    offsets = operand(OFFSETS)
    weight = operand(FLOATS)
    is_reverse = attribute(BOOL, False)
    gate_activation = attribute(STR, "sigmoid", choices=ACTIVATIONS)
    hidden = result()

    def states(self, input: Tensor, offsets: Tensor, size: int, initial: Tensor | None) -> Tensor:
        """The type of a state at every row."""
        shape = (_count(input, offsets), size)
        if initial:
            same_shape(initial.shape, shape, rule="an initial state must be [sequences, size]")
        return input.with_shape((input.shape[0], size))


class GruOp(SequenceRecurrenceOp):
    """The states that `gru_unit` goes through."""

    name = "pd_op.gru"
    bias = optional(operand(FLOATS))
    h0 = optional(operand(FLOATS))
    activation = attribute(STR, "tanh", choices=ACTIVATIONS)
    origin_mode = attribute(BOOL, False)

    def infer(
        self, input: Tensor, offsets: Tensor, weight: Tensor, bias: Tensor | None, h0: Tensor | None
    ) -> Tensor:
        same_dtype(input, weight, bias, h0)
        require_rank(weight, 2, name="weight")
        size = weight.shape[0]
        widths = [each.shape[1:] for each in (input, weight, bias) if each]
        same_shape((3 * size,), *widths, rule="'input', 'weight' and 'bias' must be 3 * size wide")
        return self.states(input, offsets, size, h0)


class LstmOp(SequenceRecurrenceOp):
    """An LSTM whose columns are the candidate, then the input, forget and output gates.

    With `use_peepholes`, `bias` goes on with the cell's weights in the three gates. With
    `proj_weight`, the hidden state is projected and then activated. A clip of 0 is none.
    """

    name = "pd_op.lstm"
    legacy_names = ("lstm", "lstmp")
    bias = operand(FLOATS)
    h0 = optional(operand(FLOATS))
    c0 = optional(operand(FLOATS))
    proj_weight = optional(operand(FLOATS))
    use_peepholes = attribute(BOOL, True)
    cell_activation = attribute(STR, "tanh", choices=ACTIVATIONS)
    candidate_activation = attribute(STR, "tanh", choices=ACTIVATIONS)
    proj_activation = attribute(STR, "identity", choices=ACTIVATIONS)
    cell_clip = attribute(F32, 0.0)
    proj_clip = attribute(F32, 0.0)
    cell = result()

    def infer(
        self,
        input: Tensor,
        offsets: Tensor,
        weight: Tensor,
        bias: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        proj_weight: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        same_dtype(input, weight, bias, h0, c0, proj_weight)
        require_rank(weight, 2, name="weight")
        hidden, size = weight.shape[0], weight.shape[1] // 4
        rule = "'input' and 'weight' must be 4 * size wide"
        same_shape((4 * size,), input.shape[1:], weight.shape[1:], rule=rule)
        parts = 7 if self.use_peepholes else 4
        same_shape(bias.shape, (1, parts * size), rule=f"'bias' must be [1, {parts} * size]")
        rule = "'weight' must have a row for each element of the hidden state"
        same_shape(proj_weight.shape if proj_weight else (size, size), (size, hidden), rule=rule)
        return self.states(input, offsets, hidden, h0), self.states(input, offsets, size, c0)
