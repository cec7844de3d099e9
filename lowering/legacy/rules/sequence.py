"""The ops that read a LoD, which they are given as offsets, or that set one."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.op import PdOp
from xpir.errors import XpirError
from xpir.lowering.formulas.sequences import windows
from xpir.lowering.legacy.lod import LodLost
from xpir.lowering.legacy.mapping import Mapping, Spec, maps
from xpir.lowering.legacy.translation import RULES, Translation, translates
from xpir.passes.decompose.ragged import offsets_of


def _maps(op_class: type[PdOp], legacy_type: str = "", /, **stated: Spec) -> Mapping:
    """`maps`, for an op whose `offsets` are the LoD of its first operand."""
    mapping = maps(op_class, legacy_type, offsets=None, out_offsets=None, **stated)
    RULES[mapping.legacy_type] = lambda op: _translate(mapping, op)
    return mapping


def _translate(mapping: Mapping, op: Translation, **fields: Any) -> None:
    operands = [field.name for field in mapping.op_class.signature.operands]
    if "offsets" in operands and "offsets" not in fields:
        fields["offsets"] = op.offsets(mapping.slot(operands[0]) or "")
    new = mapping.translate(op, **fields)
    assert isinstance(new, pd_op.SequenceOp)
    for rows, offsets in new.sequences_out():
        op.names.lods.give(rows, offsets)


_maps(pd_op.SequenceReverseOp, out="Y")
_maps(pd_op.SequenceEnumerateOp)
_maps(pd_op.SequenceEraseOp)
_maps(pd_op.SequenceSliceOp, start="Offset")
_maps(pd_op.SequenceReshapeOp)
_maps(pd_op.SequencePadOp)
_maps(pd_op.GruOp)
_maps(pd_op.LstmOp, proj_weight=None, proj_activation=None, cell_clip=None, proj_clip=None)
_POOL = _maps(pd_op.SequencePoolOp)
_SOFTMAX = _maps(pd_op.SequenceSoftmaxOp)
_LSTMP = _maps(pd_op.LstmOp, "lstmp", hidden="Projection")
_CONV = _maps(pd_op.SequenceConvOp, context_length="contextLength", context_start="contextStart")
_ROW_CONV = _maps(pd_op.RowConvOp)
_CONCAT = _maps(pd_op.SequenceConcatOp)
_EXPAND = _maps(pd_op.SequenceExpandOp, ref_offsets=None)
_EXPAND_AS = _maps(pd_op.SequenceExpandAsOp, ref_offsets=None)
_UNPAD = _maps(pd_op.SequenceUnpadOp)
_CTC_ALIGN = _maps(pd_op.SequenceCtcAlignOp, "ctc_align", x="Input", out="Output")
_PADDED_CTC_ALIGN = maps(pd_op.CtcAlignOp)


@translates("sequence_pool")
def sequence_pool(op: Translation) -> None:
    """Of two levels it pools the inner one, and the result has the outer."""
    *outer, offsets = op.nested_offsets("X")
    pooled = _POOL.translate(op, offsets=offsets).results[0]
    if outer:
        op.names.lods.give(pooled, outer[0])


@translates("sequence_softmax")
def sequence_softmax(op: Translation) -> None:
    *outer, offsets = op.nested_offsets("X")
    op.names.lods.give(_SOFTMAX.translate(op, offsets=offsets).results[0], offsets, outer=outer)


@translates("lstmp")
def lstmp(op: Translation) -> None:
    """Paddle's kernel activates the projection as it does the cell, unless told not to at all."""
    is_activated = op.attribute("proj_activation", "tanh") != "identity"
    activation = op.attribute("cell_activation", "tanh") if is_activated else "identity"
    _translate(_LSTMP, op, proj_activation=activation)


@translates("sequence_conv")
def sequence_conv(op: Translation) -> None:
    if op.attribute("contextStride", 1) != 1:
        raise XpirError("its 'contextStride' must be 1, as in Paddle")
    border = op.optional_input("PaddingData")
    _translate(_CONV, op, padding_data=border if op.attribute("paddingTrainable", False) else None)


@translates("row_conv")
def row_conv(op: Translation) -> None:
    """It also takes a batch of sequences of one length."""
    ops = Ops(op)
    if (x := ops.wrap(op.input())).rank != 3:
        _translate(_ROW_CONV, op)
        return
    offsets = ops.iota(x.size(0) + 1) * x.size(1)
    out = x.merge_axes(0, 2).row_conv(offsets, ops.wrap(op.input("Filter")))
    op.bind(out.reshape_to(x.sizes()).ir)


@translates("sequence_concat")
def sequence_concat(op: Translation) -> None:
    if op.attribute("axis", 0) or op.attribute("level", 0):  # Paddle before 1.0 had these
        raise LodLost
    _translate(_CONCAT, op, offsets=[op.names.lods.needed(part) for part in op.inputs("X")])


@translates("sequence_expand_as")
def sequence_expand_as(op: Translation) -> None:
    _translate(_EXPAND_AS, op, ref_offsets=op.offsets("Y"))


@translates("sequence_expand")
def sequence_expand(op: Translation) -> None:
    """Without a LoD each row is repeated, and the result has no LoD either."""
    levels = op.nested_offsets("Y")
    if (level := op.attribute("ref_level", -1)) >= len(levels):
        raise LodLost
    if offsets := op.optional_offsets("X"):
        _translate(_EXPAND, op, offsets=offsets, ref_offsets=levels[level])
    else:
        _EXPAND_AS.translate(op, ref_offsets=levels[level])


@translates("sequence_unpad")
def sequence_unpad(op: Translation) -> None:
    """Paddle 1.5 has lengths of the shape [sequences, 1]."""
    _translate(_UNPAD, op, length=Ops(op).wrap(op.input("Length")).ravel().ir)


@translates("ctc_align")
def ctc_align(op: Translation) -> None:
    if op.source.inputs.get("InputLength"):
        _PADDED_CTC_ALIGN.translate(op)
    else:
        _translate(_CTC_ALIGN, op)


def bind_sequences(op: Translation, rows: SSAValue, offsets: Callable[[], Expr], slot: str) -> None:
    """Binds an output, with offsets that stay in the program only if some op needs them."""
    before = len(op.emitted)
    op.names.lods.give(rows, offsets().ir, op.emitted[before:])
    op.bind(rows, slot)


@translates("lod_reset")
def lod_reset(op: Translation) -> None:
    """The new LoD is that of Y, or else the values of Y, or else an attribute."""
    ops, x, y = Ops(op), op.input(), op.optional_input("Y")
    if y is None:
        levels = [ops.literal(op.attribute("target_lod"), "int64").ir]
    elif ops.wrap(y).dtype != "int32":
        levels = op.nested_offsets("Y")
    else:
        levels = [op.optional_offsets("Y") or ops.wrap(y).ravel().astype("int64").ir]
    if op.attribute("append", False) and op.optional_offsets("X"):
        raise LodLost
    op.bind(out := op(pd_op.LodResetOp, x, levels[-1]))
    op.names.lods.give(out, levels[-1], outer=levels[:-1])


@translates("sequence_scatter")
def sequence_scatter(op: Translation) -> None:
    """Each sequence of updates is added to one row of X, at the columns in Ids."""
    ops = Ops(op)
    x, ids, updates = (ops.wrap(op.input(slot)) for slot in ("X", "Ids", "Updates"))
    rows = ops.iota(x.size(0))[:, None].sequence_expand_as(ops.wrap(op.offsets("Ids")))
    places = ops.concat([rows, ids.reshape([-1, 1]).astype("int64")], 1)
    op.bind(x.scatter_nd_add(places, updates.ravel()).ir)


@translates("im2sequence")
def im2sequence(op: Translation) -> None:
    """The windows of each image, as a sequence. Y holds the images' sizes before padding."""
    ops, real_sizes = Ops(op), op.optional_input("Y")
    rows, counts = windows(
        ops.wrap(op.input()),
        real_sizes and ops.wrap(real_sizes),
        op.attribute("kernels"),
        op.attribute("strides", (1, 1)),
        op.attribute("paddings", (0,) * 4),
        op.attribute("out_stride", (1, 1)),
    )
    bind_sequences(op, rows.ir, lambda: offsets_of(counts()), "Out")
