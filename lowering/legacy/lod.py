"""Follows the LoD of legacy tensors while a program is imported, as values that hold offsets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_op
from xpir.dialects.core.attributes import I32
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import tensor_of
from xpir.dialects.pd_op.io import LOD_LEVEL, OFFSETS_SUFFIX
from xpir.formats.program_desc import LegacyOp

_PREFIXES = ("sequence_", "lod_", "fusion_seq", "beam_search")
_LOD_OPS = frozenset(
    """array_to_lod_tensor attention_lstm fused_embedding_fc_lstm fused_embedding_seq_pool
    fusion_gru fusion_lstm gru im2sequence lstm lstmp max_sequence_len merge_lod_tensor
    reorder_lod_tensor_by_rank row_conv shrink_rnn_memory split_lod_tensor""".split()  # noqa: SIM905
)
_DENSE_OPS = ("sequence_mask", "lod_array_length")
_LENGTH_SLOTS = {
    "crf_decoding": "Length",
    "ctc_align": "InputLength",
    "edit_distance": "HypsLength",
    "linear_chain_crf": "Length",
    "warpctc": "LogitsLength",
}
"""These take a padded batch if they are given its lengths."""

_MAIN_SLOTS = ("Ids", "ROIs", "X", "Input", "Logits", "TargetBox")
"""An ordinary op's outputs share the LoD of the first of these that it has."""
_ROW_WISE = frozenset(
    """assign batch_norm cast clip concat cos_sim cross_entropy cross_entropy2 dropout fc layer_norm
    lookup_table lookup_table_v2 mul one_hot one_hot_v2 prelu scale softmax
    softmax_with_cross_entropy sum top_k top_k_v2""".split()  # noqa: SIM905
)
"""With the elementwise ops, those whose main output has a row for each row of that input."""
_MAIN_OUTPUTS = ("Out", "Y", "Indices", "Loss", "Softmax")


def uses_lod(op: LegacyOp) -> bool:
    """Whether the op reads the boundaries of sequences from a LoD, or sets them."""
    if op.type in _LENGTH_SLOTS:
        return not op.inputs.get(_LENGTH_SLOTS[op.type])
    return op.type in _LOD_OPS or (op.type.startswith(_PREFIXES) and op.type not in _DENSE_OPS)


class LodLost(Exception):
    """An op needs a LoD that has two levels, or that came through a loop or an unknown op."""


@dataclass(frozen=True)
class _Lod:
    offsets: SSAValue
    levels: int = 1
    """0 is for an input that declares none. Paddle lets it be fed sequences all the same."""
    is_certain: bool = True
    """If not, it came through an op that only may have kept the rows, such as `reshape`."""


class Lods:
    """The LoD of each value that has one. `levels` are always those that the file declares."""

    def __init__(self) -> None:
        self._lods: dict[SSAValue, _Lod] = {}
        self._inputs: dict[pd_op.DataOp, pd_op.DataOp] = {}
        self._made: set[SSAValue] = set()
        """The offsets that ops gave their outputs."""
        self._offered: list[Operation] = []
        """The ops that make offsets which nothing may turn out to need."""

    def __contains__(self, value: SSAValue | None) -> bool:
        return value is not None and value in self._lods and self._lods[value].levels > 0

    def add_input(self, emit: Emitter, rows: pd_op.DataOp, levels: int) -> None:
        name = rows.input_name + OFFSETS_SUFFIX
        self._inputs[rows] = op = emit.op(pd_op.DataOp, input_name=name, shape=[-1], dtype="int64")
        suggest_name(op.out, name)
        self._lods[rows.out] = _Lod(op.out, levels)

    def give(self, value: SSAValue, offsets: SSAValue, makers: Sequence[Operation] = ()) -> None:
        """The ops in `makers` are removed in the end, if nothing needs them."""
        self._lods[value] = _Lod(offsets)
        self._made.add(offsets)
        self._offered += makers

    def needed(self, value: SSAValue) -> SSAValue:
        """The offsets, for an op that Paddle cannot run without a LoD."""
        if (lod := self._lods.get(value)) is None or lod.levels > 1:
            raise LodLost
        return lod.offsets

    def optional(self, value: SSAValue, levels: int) -> SSAValue | None:
        """The offsets, for an op that does something else to a tensor that has no LoD."""
        is_certain = value in self and self._lods[value].is_certain
        return self.needed(value) if levels or is_certain else None

    def pass_on(
        self,
        source: LegacyOp,
        given: Mapping[str, Sequence[SSAValue]],
        bound: Mapping[str, SSAValue],
    ) -> None:
        """Gives the outputs of an ordinary op the LoD that Paddle would."""
        main = next((given[slot] for slot in _MAIN_SLOTS if given.get(slot)), None)
        if not main or (lod := self._lods.get(main[0])) is None:
            return
        for slot, names in source.outputs.items():
            for value in filter(None, map(bound.get, names)):
                if _joins_rows(source, value):
                    self._join(main, value)
                elif slot in _MAIN_OUTPUTS and _is_row_wise(source, value):
                    self._lods.setdefault(value, lod)
                elif lod.levels:
                    self._lods.setdefault(value, replace(lod, is_certain=False))

    def _join(self, parts: Sequence[SSAValue], whole: SSAValue) -> None:
        """`concat` along the rows keeps the sequences of its parts, if each of them has some."""
        if not all(part in self for part in parts):
            return
        last = whole.owner
        assert isinstance(last, Operation)
        ops, lods = Ops(Emitter.after(last)), [self._lods[part] for part in parts]
        offsets = ops.wrap(lods[0].offsets)
        for lod in lods[1:]:
            offsets = ops.concat([offsets, ops.wrap(lod.offsets)[1:] + offsets[-1]], 0)
        levels, is_certain = max(lod.levels for lod in lods), all(lod.is_certain for lod in lods)
        self._lods[whole] = _Lod(offsets.ir, levels, is_certain)
        while last := last.next_op:
            self._offered.append(last)

    def as_output(self, emit: Emitter, value: SSAValue) -> SSAValue:
        """The value, marked with its LoD so that a `.pdmodel` gives that to its caller again."""
        lod = self._lods.get(value)
        if not lod or not lod.is_certain or lod.levels != 1:
            return value
        maker = lod.offsets.owner
        # Where `sequence_ctc_align` leaves nothing, its one row is in no sequence.
        if isinstance(value.owner, pd_op.SequenceOp) or isinstance(maker, pd_op.SequenceCtcAlignOp):
            return value
        if not (lod.offsets.uses or lod.offsets in self._made):
            return value
        return emit(pd_op.LodResetOp, value, lod.offsets)

    def drop_unneeded(self) -> None:
        for op in reversed(self._offered):
            if is_pure(op) and not any(result.uses for result in op.results):
                Rewriter.erase_op(op)
        for rows, offsets in self._inputs.items():
            if offsets.out.uses:
                rows.attributes[LOD_LEVEL] = I32.encode(1)
            else:
                Rewriter.erase_op(offsets)


def _joins_rows(source: LegacyOp, out: SSAValue) -> bool:
    if source.type != "concat" or not isinstance(out.owner, pd_op.ConcatOp):
        return False
    return source.attributes.get("axis", 0) in (0, -tensor_of(out).rank)


def _is_row_wise(source: LegacyOp, out: SSAValue) -> bool:
    is_elementwise = source.type.startswith("elementwise_") or isinstance(out.owner, pd_op.UnaryOp)
    return is_elementwise or source.type in _ROW_WISE
