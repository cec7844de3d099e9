from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import maps

maps(pd_op.WarpctcOp, labels_length="LabelLength", warpctcgrad="WarpCTCGrad")
_SLOTS = ("input", "label", "input_lengths", "label_lengths", "loss", "warprnntgrad")
maps(pd_op.WarprnntOp, **{slot: slot for slot in _SLOTS})
maps(pd_op.ViterbiDecodeOp, potentials="Input", transition_params="Transition", lengths="Length")
