"""Back-propagation through time. The forward op keeps no gates, so they are computed again."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.activation import sigmoid
from xpir.interp.kernels.recurrent import CELLS
from xpir.interp.registry import kernel

State: TypeAlias = Sequence[Array]
CellGrad: TypeAlias = Callable[[Array, Array, State, State, State], tuple[Array, Array, list[Any]]]
"""From a cell's operands, its new state and that state's gradient: the operands' gradients."""


def _lstm(from_input: Array, from_hidden: Array, old: State, new: State, g: State) -> Any:
    let_in, keep, candidate, let_out = np.split(from_input + from_hidden, 4, 1)
    let_in, keep, let_out = map(sigmoid, (let_in, keep, let_out))
    candidate, shown = np.tanh(candidate), np.tanh(new[1])
    memory = g[1] + g[0] * let_out * (1 - shown * shown)
    gates = np.concatenate(
        [
            memory * candidate * let_in * (1 - let_in),
            memory * old[1] * keep * (1 - keep),
            memory * let_in * (1 - candidate * candidate),
            g[0] * shown * let_out * (1 - let_out),
        ],
        1,
    )
    return gates, gates, [0, memory * keep]


def _gru(from_input: Array, from_hidden: Array, old: State, new: State, g: State) -> Any:
    given, remembered = np.split(from_input, 3, 1), np.split(from_hidden, 3, 1)
    reset, keep = sigmoid(given[0] + remembered[0]), sigmoid(given[1] + remembered[1])
    candidate = np.tanh(given[2] + reset * remembered[2])
    inner = g[0] * (1 - keep) * (1 - candidate * candidate)
    gates = (
        inner * remembered[2] * reset * (1 - reset),
        g[0] * (old[0] - candidate) * keep * (1 - keep),
    )
    return (
        np.concatenate([*gates, inner], 1),
        np.concatenate([*gates, inner * reset], 1),
        [g[0] * keep],
    )


def _plain(slope: Callable[[Array], Array]) -> CellGrad:
    return lambda _, __, old, new, g: (inner := g[0] * slope(new[0]), inner, [0])


_CELL_GRADS: dict[str, CellGrad] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": _plain(lambda out: 1 - out * out),
    "RNN_RELU": _plain(lambda out: out > 0),
}


class _Scan:
    """One direction of one layer, run forward. `valid` is [time, batch, 1]."""

    def __init__(
        self, mode: str, x: Array, state: State, weights: State, valid: Array, backwards: bool
    ) -> None:
        self.cell_grad, self.x, self.weights, self.valid = _CELL_GRADS[mode], x, weights, valid
        input_bias, hidden_bias = weights[2:] or (0, 0)
        projected = x @ weights[0].T + input_bias
        self.out = np.empty((len(x), *state[0].shape), x.dtype)
        self.steps: list[tuple[int, Array, Array, State, State]] = []
        for step in reversed(range(len(x))) if backwards else range(len(x)):
            from_hidden = state[0] @ weights[1].T + hidden_bias
            new = CELLS[mode](projected[step], from_hidden, state)
            self.steps.append((step, projected[step], from_hidden, state, new))
            self.out[step] = new[0] * valid[step]
            state = [np.where(valid[step], *pair) for pair in zip(new, state, strict=True)]

    def backward(self, out_grad: Array, g: State) -> tuple[Array, State, list[Array]]:
        """The gradients of the input, the first state and the weights."""
        by_input, by_hidden = np.empty((2, *self.x.shape[:2], len(self.weights[0])), self.x.dtype)
        hidden = np.empty_like(self.out)
        for step, from_input, from_hidden, old, new in reversed(self.steps):
            valid, hidden[step] = self.valid[step], old[0]
            arriving = [each * valid for each in (g[0] + out_grad[step], *g[1:])]
            by_input[step], by_hidden[step], direct = self.cell_grad(
                from_input, from_hidden, old, new, arriving
            )
            direct[0] = direct[0] + by_hidden[step] @ self.weights[1]
            g = [np.where(valid, *pair) for pair in zip(direct, g, strict=True)]
        over = (0, 1), (0, 1)
        weights = [np.tensordot(by_input, self.x, over), np.tensordot(by_hidden, hidden, over)]
        return (
            by_input @ self.weights[0],
            g,
            [*weights, by_input.sum((0, 1)), by_hidden.sum((0, 1))],
        )


@kernel(pd_op.RnnGradOp, fresh=True)
def rnn_grad(
    x: Array,
    pre_state: list[Array],
    weight_list: list[Array],
    sequence_length: Array | None,
    out: Array,
    dropout_state: Array,
    reserve: Array,
    g: Array,
    state_grad: list[Array],
    *,
    op: Any,
) -> tuple[Array, list[Array], list[Array]]:
    directions, layers = 1 + op.is_bidirec, op.num_layers
    lengths = np.full(x.shape[1], len(x)) if sequence_length is None else sequence_length
    valid = np.arange(len(x))[:, None, None] < lengths.reshape(-1, 1)
    factors = np.ones(layers - 1, x.dtype)
    if op.as_forward().is_random:
        factors = reserve.reshape(layers - 1, *out.shape).astype(x.dtype) / (
            1 - op.dropout_prob or 1
        )

    def own(cell: int) -> list[int]:
        """A cell's places in `weight_list`."""
        return [
            at + k
            for at in range(2 * cell, len(weight_list), 2 * layers * directions)
            for k in (0, 1)
        ]

    scans: list[_Scan] = []
    for cell in range(layers * directions):
        layer, backwards = divmod(cell, directions)
        if layer and not backwards:
            x = np.concatenate([scan.out for scan in scans[-directions:]], 2) * factors[layer - 1]
        state, weights = [s[cell] for s in pre_state], [weight_list[at] for at in own(cell)]
        scans.append(_Scan(op.mode, x, state, weights, valid, bool(backwards)))

    states_grad, weights_grad = [np.empty_like(s) for s in pre_state], list(weight_list)
    for layer in reversed(range(layers)):
        by_direction: list[Array] = []
        for cell, part in enumerate(np.split(g, directions, 2), layer * directions):
            x_grad, first, weights = scans[cell].backward(part, [s[cell] for s in state_grad])
            by_direction.append(x_grad)
            for whole, each in zip(states_grad, first, strict=True):
                whole[cell] = each
            for at, each in zip(own(cell), weights, strict=False):
                weights_grad[at] = each
        g = np.sum(by_direction, 0) * (factors[layer - 1] if layer else 1)
    return g, states_grad, weights_grad
