"""Follows the LoD of legacy tensors while a program is imported, as values that hold offsets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_op
from xpir.dialects.core.attributes import I32, STR
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import COMPLEX, DType, Tensor, tensor_of, type_of
from xpir.dialects.pd_op.io import INNER_SUFFIX, LOD_LEVEL, LOD_OF, OFFSETS_SUFFIX
from xpir.formats.program_desc import LegacyOp

if TYPE_CHECKING:
    from xpir.dialects.analysis.sizes import SymbolicSizes
    from xpir.lowering.legacy.translation import Translation

_PREFIXES = ("sequence_", "lod_", "fusion_seq", "beam_search")
_LOD_OPS = frozenset(
    """array_to_lod_tensor attention_lstm bipartite_match deformable_psroi_pooling detection_map
    fused_embedding_fc_lstm fused_embedding_seq_pool fusion_gru fusion_lstm generate_mask_labels
    generate_proposal_labels gru im2sequence locality_aware_nms lstm lstmp match_matrix_tensor
    max_sequence_len merge_lod_tensor mine_hard_examples reorder_lod_tensor_by_rank
    retinanet_detection_output retinanet_target_assign row_conv rpn_target_assign shrink_rnn_memory
    split_lod_tensor target_assign var_conv_2d""".split()  # noqa: SIM905
)
_DENSE_OPS = ("sequence_mask", "lod_array_length")
_LENGTH_SLOTS = {
    "chunk_eval": "SeqLength",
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
    """argsort assign batch_norm cast clip concat cos_sim cross_entropy cross_entropy2 dropout fc
    hash iou_similarity layer_norm lookup_table lookup_table_v2 mul one_hot one_hot_v2 prelu scale
    softmax softmax_with_cross_entropy sum top_k top_k_v2""".split()  # noqa: SIM905
)
"""With the elementwise ops, those whose main output has a row for each row of that input."""
_RESHAPES = ("reshape", "reshape2")
"""They pass a LoD on whenever they keep the rows. For other ops, the file declares if they do."""
_MAIN_OUTPUTS = ("Out", "Y", "Indices", "Loss", "Softmax")
RESET_TYPES = ("float32", "float64", "int32", "int64")
"""Those for which Paddle has `lod_reset`."""


def uses_lod(op: LegacyOp) -> bool:
    """Whether the op reads the boundaries of sequences from a LoD, or sets them."""
    if op.type in _LENGTH_SLOTS:
        return not op.inputs.get(_LENGTH_SLOTS[op.type])
    return op.type in _LOD_OPS or (op.type.startswith(_PREFIXES) and op.type not in _DENSE_OPS)


def offsets_name(name: str, level: int) -> str:
    return name + (OFFSETS_SUFFIX, INNER_SUFFIX)[level]


def ones_like_rows(rows: Expr, dtype: DType) -> Expr:
    """A column with the LoD of `rows`."""
    return rows.full_like(1, dtype=dtype).merge_axes(1, rows.rank)[:, :1]


def with_lod_of(rows: Expr, x: Expr) -> Expr:
    """A product has the LoD of its first factor."""
    if x.dtype in COMPLEX:
        return x
    dtype = x.dtype if x.dtype in RESET_TYPES else "float32"
    column = ones_like_rows(rows, dtype).reshape([-1, *[1] * (x.rank - 1)])
    return (column * x.astype(dtype)).astype(x.dtype)


class LodLost(Exception):
    """An op needs a LoD that has too many levels, or that came through a loop or an unknown op."""


@dataclass(frozen=True, eq=False)
class _Doubt:
    """An op that only may have kept a LoD."""

    operand: SSAValue
    emitted: Sequence[Operation]
    result: SSAValue
    earlier: _Doubt | None


@dataclass(frozen=True)
class _Lod:
    offsets: SSAValue
    levels: int = 1
    """0 is for an input that declares none. Paddle lets it be fed sequences all the same."""
    is_certain: bool = True
    """If not, it came through an op that only may have kept it, such as `gather`."""
    doubt: _Doubt | None = None
    """The last such op."""
    outer: SSAValue | None = None
    """Of two levels, the offsets that group the sequences."""


class Lods:
    """The LoD of each value that has one. `levels` are always those that the file declares."""

    def __init__(self, follows_arrays: bool = False) -> None:
        self.follows_arrays = follows_arrays
        """Whether a tensor that is written to an array keeps its LoD."""
        self._lods: dict[SSAValue, _Lod] = {}
        self._inputs: dict[pd_op.DataOp, list[pd_op.DataOp]] = {}
        self._made: set[SSAValue] = set()
        """The offsets that ops gave their outputs."""
        self._offered: list[Operation] = []
        """The ops that make offsets which nothing may turn out to need."""
        self._sizes: SymbolicSizes | None = None
        self._unsized: list[Operation] = []

    def __contains__(self, value: SSAValue | None) -> bool:
        return value is not None and value in self._lods and self._lods[value].levels > 0

    def add_input(self, emit: Emitter, rows: pd_op.DataOp, levels: int) -> None:
        names = [offsets_name(rows.input_name, level) for level in range(2 if levels == 2 else 1)]
        ops = [emit.op(pd_op.DataOp, input_name=name, shape=[-1], dtype="int64") for name in names]
        for op in ops:
            suggest_name(op.out, op.input_name)
        self._inputs[rows] = ops
        self._lods[rows.out] = _Lod(ops[-1].out, levels, outer=ops[0].out if levels == 2 else None)

    def give(
        self,
        value: SSAValue,
        offsets: SSAValue,
        makers: Sequence[Operation] = (),
        outer: Sequence[SSAValue] = (),
    ) -> None:
        """The ops in `makers` are removed in the end, if nothing needs them."""
        self._lods[value] = _Lod(offsets, 1 + len(outer), outer=next(iter(outer), None))
        self._made.add(offsets)
        self._offered += makers

    def levels_of(self, value: SSAValue) -> list[SSAValue]:
        """The offsets of each level that the value is known to have, outermost first."""
        return self.nested(value) if value in self else []

    def nested(self, value: SSAValue) -> list[SSAValue]:
        """The same, for an op that Paddle cannot run without a LoD."""
        if (lod := self._lods.get(value)) and lod.outer:
            return [lod.outer, lod.offsets]
        return [self.needed(value)]

    def needed(self, value: SSAValue) -> SSAValue:
        """The offsets, for an op that takes one level."""
        if (lod := self._lods.get(value)) is None or lod.levels > 1:
            raise LodLost
        return lod.offsets

    def optional(self, value: SSAValue, levels: int) -> SSAValue | None:
        """The offsets, for an op that does something else to a tensor that has no LoD."""
        is_certain = value in self and self._lods[value].is_certain
        return self.needed(value) if levels or is_certain else None

    def pass_on(self, op: Translation) -> None:
        """Gives the outputs of an ordinary op the LoD that Paddle would."""
        source = op.source
        self._unsized += op.emitted
        main = next((op.given[slot] for slot in _MAIN_SLOTS if op.given.get(slot)), None)
        if uses_lod(source) or not main or (lod := self._lods.get(main[0])) is None:
            return
        for slot, names in source.outputs.items():
            for name, value in ((name, op.bound[name]) for name in names if name in op.bound):
                if not isinstance(type_of(value), Tensor):
                    continue
                if _joins_rows(source, value):
                    self._join(main, value)
                elif (slot in _MAIN_OUTPUTS and _is_row_wise(source, value)) or (
                    (op.names.lod_level(name) or source.type in _RESHAPES)
                    and self._have_equal_rows(main[0], value)
                ):
                    self._lods.setdefault(value, lod)
                elif lod.levels:
                    doubt = _Doubt(main[0], op.emitted, value, lod.doubt)
                    self._lods.setdefault(value, replace(lod, is_certain=False, doubt=doubt))

    def _have_equal_rows(self, *values: SSAValue) -> bool:
        # It is imported here, since few files need it.
        from xpir.dialects.analysis.sizes import SymbolicSizes

        if not all(tensor_of(each).rank for each in values):
            return False
        self._sizes = self._sizes or SymbolicSizes(nonempty_inputs=True)
        for op in self._unsized:
            if op.parent:
                self._sizes.visit(op)
        self._unsized.clear()
        return len({self._sizes.shape(each)[0] for each in values}) == 1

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

    def mark_output(self, fetch: pd_op.FetchOp) -> None:
        """Marks the output with its LoD, so that a `.pdmodel` gives that to its caller again."""
        lod = self._lods.get(fetch.x)
        if not lod or not (lod.levels == 1 or lod.outer):
            return
        maker = lod.offsets.owner
        is_needed = lod.offsets.uses or lod.offsets in self._made or (lod.outer and lod.outer.uses)
        # Where it is in doubt, Paddle's own ops decide, as they did in the original.
        value, users, doubt = fetch.x, [fetch], lod.doubt
        while doubt:
            self._share(doubt.result, value, users)
            value, users, doubt = doubt.operand, doubt.emitted, doubt.earlier
        if not self._lods[value].is_certain:
            return
        if is_needed or not isinstance(maker, pd_op.DataOp):
            self._mark(value, users)
        elif lod.is_certain:
            fetch.attributes[LOD_OF] = STR.encode(maker.input_name.rpartition(".")[0])
        else:
            fed = next(rows for rows, levels in self._inputs.items() if maker in levels)
            self._share(fed.out, value, users)

    def _share(self, source: SSAValue, rows: SSAValue, users: Sequence[Operation]) -> None:
        """The ops between the two pass a LoD on, but the ones that they are written as may not."""
        if source is not rows and self._have_equal_rows(source, rows):
            for use in [use for use in rows.uses if use.operation in users]:
                ops = Ops(Emitter.before(use.operation))
                use.operation.operands[use.index] = with_lod_of(*map(ops.wrap, (source, rows))).ir

    def _mark(self, rows: SSAValue, users: Sequence[Operation]) -> None:
        lod = self._lods[rows]
        # Where `sequence_ctc_align` leaves nothing, its one row is in no sequence.
        if isinstance(lod.offsets.owner, pd_op.SequenceCtcAlignOp):
            return
        made = rows.owner.sequences_out() if isinstance(rows.owner, pd_op.SequenceOp) else ()
        if (rows, lod.offsets) in made and not lod.outer:
            return
        for use in [use for use in rows.uses if use.operation in users]:
            emit = Emitter.before(use.operation)
            use.operation.operands[use.index] = emit(pd_op.LodResetOp, rows, lod.offsets, lod.outer)

    def drop_unneeded(self) -> None:
        for op in reversed(self._offered):
            if is_pure(op) and not any(result.uses for result in op.results):
                Rewriter.erase_op(op)
        for rows, levels in self._inputs.items():
            if any(offsets.out.uses for offsets in levels):
                rows.attributes[LOD_LEVEL] = I32.encode(len(levels))
                continue
            for offsets in levels:
                Rewriter.erase_op(offsets)


def _joins_rows(source: LegacyOp, out: SSAValue) -> bool:
    if source.type != "concat" or not isinstance(out.owner, pd_op.ConcatOp):
        return False
    return source.attributes.get("axis", 0) in (0, -tensor_of(out).rank)


def _is_row_wise(source: LegacyOp, out: SSAValue) -> bool:
    is_elementwise = source.type.startswith("elementwise_") or isinstance(out.owner, pd_op.UnaryOp)
    return is_elementwise or source.type in _ROW_WISE
