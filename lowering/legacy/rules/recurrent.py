from xpir.dialects import pd_op
from xpir.dialects.core.expression import Ops
from xpir.lowering.formulas.recurrent import cudnn_lstm
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.GruUnitOp)
RNN = maps(pd_op.RnnOp, x="Input", dropout_state_in=None, dropout_state_out="DropoutState")


@translates("rnn")
def rnn(op: Translation) -> None:
    """The dropout state is cuDNN's scratch space; binding it would make it a weight to update."""
    RNN.translate(op)
    for name in op.source.outputs.get("DropoutState", ()):
        del op.bound[name]


@translates("cudnn_lstm")
def legacy_cudnn_lstm(op: Translation) -> None:
    """Paddle 1 gives it scratch space as `Cache`, and has other names for the last states."""
    ops = Ops(op)
    op.unread.discard("Cache")
    x, h0, c0 = (ops.wrap(op.input(slot)) for slot in ("Input", "InitH", "InitC"))
    flat, lengths = (v and ops.wrap(v) for v in map(op.optional_input, ("W", "SequenceLength")))
    weights = [*map(ops.wrap, op.inputs("WeightList"))]
    names = ("hidden_size", "num_layers", "is_bidirec", "dropout_prob", "is_test", "seed")
    settings = {name: op.attribute(name) for name in names if name in op.source.attributes}
    out, h, c, *_ = cudnn_lstm(x, h0, c0, flat, weights, lengths, **settings)
    for slot, result in {"Out": out, "LastH": h, "last_h": h, "LastC": c, "last_c": c}.items():
        op.bind(result.ir, slot)


@translates("lstm_unit")
def lstm_unit(op: Translation) -> None:
    gates = op.elements(op(pd_op.SplitWithNumOp, op.input("X"), 1, num=4))
    write, forget, output, candidate = gates
    forget = op(pd_op.ScaleOp, forget, 1.0, bias=op.attribute("forget_bias", 0.0))
    kept = op(pd_op.MultiplyOp, op(pd_op.SigmoidOp, forget), op.input("C_prev"))
    added = op(pd_op.MultiplyOp, op(pd_op.SigmoidOp, write), op(pd_op.TanhOp, candidate))
    op.bind(memory := op(pd_op.AddOp, kept, added), "C")
    op.bind(op(pd_op.MultiplyOp, op(pd_op.SigmoidOp, output), op(pd_op.TanhOp, memory)), "H")
