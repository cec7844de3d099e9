"""The ops that take either a padded batch with its lengths, or sequences. Those are padded."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.lowering.legacy.lod import uses_lod
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

_DECODING = maps(pd_op.CrfDecodingOp)
_LIKELIHOOD = maps(pd_op.LinearChainCrfOp)
_DISTANCE = maps(
    pd_op.EditDistanceOp,
    hypslength="HypsLength",
    refslength="RefsLength",
    sequencenum="SequenceNum",
)


def padded_input(op: Translation, slot: str, like: str = "") -> list[Expr]:
    """The sequences of an input as a batch, and their lengths. Those of `like` may stand in."""
    ops = Ops(op)
    rows, offsets = ops.wrap(op.input(slot)), ops.wrap(op.offsets(like or slot))
    return ops.op(pd_op.SequencePadOp, rows, offsets, ops.filled([1], 0, rows.dtype))


@translates("crf_decoding")
def crf_decoding(op: Translation) -> None:
    if not uses_lod(op.source):
        _DECODING.translate(op)
        return
    ops = Ops(op)
    emission, length = padded_input(op, "Emission")
    label = padded_input(op, "Label", like="Emission")[0] if op.optional_input("Label") else None
    path = emission.crf_decoding(ops.wrap(op.input("Transition")), label, length)
    op.bind(rows := path.sequence_unpad(length).ir, "ViterbiPath")
    op.names.lods.give(rows, op.offsets("Emission"))


@translates("linear_chain_crf")
def linear_chain_crf(op: Translation) -> None:
    if not uses_lod(op.source):
        _LIKELIHOOD.translate(op)
        return
    (emission, length), (label, _) = padded_input(op, "Emission"), padded_input(op, "Label")
    _LIKELIHOOD.translate(op, emission=emission.ir, label=label.ir, length=length.ir)


@translates("edit_distance")
def edit_distance(op: Translation) -> None:
    fields = {}
    for slot in ("Hyps", "Refs") if uses_lod(op.source) else ():
        ids, length = padded_input(op, slot)
        fields |= {slot.lower(): ids.merge_axes(1, ids.rank).ir, f"{slot.lower()}length": length.ir}
    _DISTANCE.translate(op, **fields)
