from xpir.dialects import pd_op
from xpir.lowering.legacy.lod import uses_lod
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.rules.tagging import padded_input
from xpir.lowering.legacy.translation import Translation, translates

_WARPCTC = maps(pd_op.WarpctcOp, labels_length="LabelLength", warpctcgrad="WarpCTCGrad")
_SLOTS = ("input", "label", "input_lengths", "label_lengths", "loss", "warprnntgrad")
maps(pd_op.WarprnntOp, **{slot: slot for slot in _SLOTS})
maps(pd_op.ViterbiDecodeOp, potentials="Input", transition_params="Transition", lengths="Length")


@translates("warpctc")
def warpctc(op: Translation) -> None:
    fields = {}
    if uses_lod(op.source):
        logits, logits_length = padded_input(op, "Logits")
        label, labels_length = padded_input(op, "Label")
        fields = {
            "logits": logits.permute(1, 0, 2).ir,
            "label": label.merge_axes(1, label.rank).ir,
            "logits_length": logits_length.ir,
            "labels_length": labels_length.ir,
        }
    _WARPCTC.translate(op, **fields)
