"""Recurrent layers, a node for each."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.lowering.onnx.graph import Graph, rule

_CELLS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {"activations": ["Tanh"]}),
    "RNN_RELU": ("RNN", (0,), {"activations": ["Relu"]}),
}
"""The operator, Paddle's gates in the order of ONNX's, and the operator's attributes."""


@rule(pd_op.RnnOp)
def rnn(
    g: Graph,
    x: Expr,
    pre_state: list[Expr],
    weight_list: list[Expr],
    sequence_length: Expr | None,
    _: Expr | None,
    *,
    op: pd_op.RnnOp,
) -> tuple[Any, ...]:
    op_type, order, settings = _CELLS[op.mode]
    directions, hidden = 1 + op.is_bidirec, op.hidden_size
    if "activations" in settings:
        settings = {"activations": settings["activations"] * directions}
    settings = settings | {
        "hidden_size": hidden,
        "direction": "bidirectional" if op.is_bidirec else "forward",
    }
    lengths = None if sequence_length is None else sequence_length.astype("int32")

    def stacked(parts: list[Expr]) -> Expr:
        """One tensor for all directions, with its gates in ONNX's order."""
        both = g.concat([part[None] for part in parts], 0)
        return g.concat([both[:, gate * hidden : (gate + 1) * hidden] for gate in order], 1)

    finals: list[list[Expr]] = []
    for layer in range(op.num_layers):
        if layer and op.is_random:
            x = x.dropout(None, op.dropout_prob, mode="upscale_in_train")
        own = slice(2 * layer * directions, 2 * (layer + 1) * directions)
        matrices, biases = weight_list[own], weight_list[2 * op.num_layers * directions :][own]
        bias = g.concat([stacked(biases[::2]), stacked(biases[1::2])], 1) if biases else None
        states = [each[layer * directions : (layer + 1) * directions] for each in pre_state]
        steps, batch, _features = x.type.shape
        results = [x.type.with_shape((steps, directions, batch, hidden)), *(s.type for s in states)]
        inputs = stacked(matrices[::2]), stacked(matrices[1::2]), bias, lengths, *states
        out, *last = g.node(op_type, x, *inputs, **settings, results=results)
        if lengths is not None:  # ONNX Runtime ends an empty sequence in zeros
            last = [(lengths > 0)[:, None].where(*pair) for pair in zip(last, states, strict=True)]
        finals.append(last)
        if op.is_bidirec:
            x = out.transpose(perm=[0, 2, 1, 3]).reshape([0, 0, 2 * hidden])
        else:
            x = out.squeeze([1])
    scratch = g.full(shape=[0], value=0, dtype="uint8")
    return x, scratch, [g.concat(list(parts), 0) for parts in zip(*finals, strict=True)], scratch
