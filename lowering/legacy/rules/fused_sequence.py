"""Takes apart the ops on sequences that Paddle Inference's optimizer makes."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.errors import XpirError
from xpir.lowering.formulas.layers import cvm
from xpir.lowering.legacy.translation import Translation, translates
from xpir.passes.decompose.common import plus
from xpir.passes.decompose.sequence import activated


def _tensor(op: Translation, slot: str) -> Expr:
    return Ops(op).wrap(op.input(slot))


@translates("fusion_lstm", "fusion_gru")
def fusion_recurrence(op: Translation) -> None:
    if op.attribute("mkldnn_data_type", "float32") == "int8":
        raise XpirError("it was quantized for oneDNN; use the original model")
    op_class = pd_op.LstmOp if op.source.type == "fusion_lstm" else pd_op.GruOp
    names = {field.name for field in op_class.signature.attributes} & op.source.attributes.keys()
    fields: dict[str, Any] = {name: op.attribute(name) for name in names}
    fields |= {s.lower(): op.optional_input(s) for s in ("Bias", "H0", "C0") if s in op.unread}
    projected, offsets = _tensor(op, "X") @ _tensor(op, "WeightX"), op.offsets("X")
    new = op.op(op_class, projected.ir, offsets, op.input("WeightH"), **fields)
    for slot, rows in zip(("Hidden", "Cell"), new.results, strict=False):
        op.bind(rows, slot)
        op.names.lods.give(rows, offsets)


@translates("fusion_seqconv_eltadd_relu")
def fusion_seqconv_eltadd_relu(op: Translation) -> None:
    out = _tensor(op, "X").sequence_conv(
        offsets := op.offsets("X"),
        _tensor(op, "Filter"),
        context_length=op.attribute("contextLength"),
        context_start=op.attribute("contextStart", 0),
    )
    op.bind(rows := (out + _tensor(op, "Bias")).relu().ir)
    op.names.lods.give(rows, offsets)


@translates("fusion_seqexpand_concat_fc")
def fusion_seqexpand_concat_fc(op: Translation) -> None:
    """The first input holds sequences, and each of the others a row for each sequence."""
    ops, bias = Ops(op), op.optional_input("FCBias")
    first, *others = map(ops.wrap, op.inputs("X"))
    offsets = op.names.lods.needed(first.ir)
    joined = ops.concat([first, *(x.sequence_expand_as(offsets) for x in others)], 1)
    out = plus(joined @ _tensor(op, "FCWeight"), bias and ops.wrap(bias))
    op.bind(rows := activated(out, op.attribute("fc_activation", "identity")).ir)
    op.names.lods.give(rows, offsets)


@translates("fusion_seqpool_concat", "fusion_seqpool_cvm_concat")
def fusion_seqpool_concat(op: Translation) -> None:
    ops, pooltype, lods = Ops(op), op.attribute("pooltype", "SUM"), op.names.lods
    pools = [ops.sequence_pool(x, lods.needed(x), pooltype=pooltype) for x in op.inputs("X")]
    if op.optional_input("CVM"):
        pools = [cvm(pool, pool) for pool in pools]
    op.bind(ops.concat(pools, op.attribute("axis", 1)).ir)
