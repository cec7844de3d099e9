from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.kernels.random import source
from xpir.interp.registry import kernel

State: TypeAlias = Sequence[Array]
Cell: TypeAlias = Callable[[Array, Array, State], State]
"""The next state, from the projected input, the projected hidden state and the last state."""


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


def lstm_cell(from_input: Array, from_hidden: Array, state: State) -> State:
    gates, size = from_input + from_hidden, state[0].shape[1]
    opened = _sigmoid(gates)
    candidate = np.tanh(gates[:, 2 * size : 3 * size])
    memory = opened[:, size : 2 * size] * state[1] + opened[:, :size] * candidate
    return opened[:, 3 * size :] * np.tanh(memory), memory


def gru_cell(from_input: Array, from_hidden: Array, state: State) -> State:
    size = state[0].shape[1]
    opened = _sigmoid(from_input[:, : 2 * size] + from_hidden[:, : 2 * size])
    candidate = np.tanh(from_input[:, 2 * size :] + opened[:, :size] * from_hidden[:, 2 * size :])
    return ((state[0] - candidate) * opened[:, size:] + candidate,)


def plain_cell(
    activation: Callable[[Array], Array], from_input: Array, from_hidden: Array, state: State
) -> State:
    return (activation(from_input + from_hidden),)


CELLS: dict[str, Cell] = {
    "LSTM": lstm_cell,
    "GRU": gru_cell,
    "RNN_TANH": partial(plain_cell, np.tanh),
    "RNN_RELU": partial(plain_cell, _relu),
}


class Layers:
    """The two inner loops of a layer. A subclass may run them as compiled code."""

    def project(self, x: Array, weight: Array, bias: Array | int) -> Array:
        """The inputs' share of the gates, for the rows of all steps at once."""
        return x @ weight.T + bias

    def run_steps(
        self,
        mode: str,
        projected: Array,
        state: State,
        weight: Array,
        bias: Array | int,
        valid: Array | None,
        backwards: bool,
    ) -> tuple[Array, State]:
        """Past a sequence's end the state stays and the output is 0."""
        cell, steps = CELLS[mode], len(projected)
        out = np.empty((steps, *state[0].shape), projected.dtype)
        for step in reversed(range(steps)) if backwards else range(steps):
            new = cell(projected[step], state[0] @ weight.T + bias, state)
            if valid is not None:
                new = [np.where(valid[step], *pair) for pair in zip(new, state, strict=True)]
            out[step], state = new[0], new
        return out if valid is None else np.where(valid, out, 0), state


def _scan(
    layers: Layers,
    mode: str,
    x: Array,
    state: State,
    weights: State,
    valid: Array | None,
    backwards: bool,
) -> tuple[Array, State]:
    """One direction of one layer."""
    input_weight, hidden_weight, *biases = weights
    input_bias, hidden_bias = biases or (0, 0)
    length, batch, features = x.shape
    projected = layers.project(x.reshape(length * batch, features), input_weight, input_bias)
    projected = projected.reshape(length, batch, len(input_weight))
    return layers.run_steps(mode, projected, state, hidden_weight, hidden_bias, valid, backwards)


@kernel(pd_op.RnnOp, fresh=True)
def rnn(
    x: Array,
    pre_state: list[Array],
    weight_list: list[Array],
    sequence_length: Array | None,
    dropout_state_in: Array | None,
    *,
    op: pd_op.RnnOp,
    rng: np.random.Generator,
    compiled: Layers | None = None,
) -> tuple[Array, Array, list[Array], Array]:
    """`reserve` holds the dropout masks between the layers, for the gradient."""
    directions, layers = 1 + op.is_bidirec, compiled or Layers()
    if any(s.shape != (op.num_layers * directions, x.shape[1], op.hidden_size) for s in pre_state):
        raise ValueError("the states do not fit the input")
    valid = None
    if sequence_length is not None:
        valid = np.arange(len(x))[:, None, None] < sequence_length.reshape(x.shape[1], 1)
    finals: list[State] = []
    masks: list[Array] = [np.empty(0, np.uint8)]
    biases = weight_list[2 * op.num_layers * directions :]
    for layer in range(op.num_layers):
        if layer and op.is_random:
            kept = source(op.seed, rng).random(x.shape, np.float32) >= op.dropout_prob
            masks.append(kept.ravel())
            x = np.where(kept, x / (1 - op.dropout_prob), 0)
        outputs: list[Array] = []
        for direction in range(directions):
            index = layer * directions + direction
            own = slice(2 * index, 2 * index + 2)
            state, weights = [s[index] for s in pre_state], weight_list[own] + biases[own]
            out, final = _scan(layers, op.mode, x, state, weights, valid, backwards=direction == 1)
            outputs.append(out)
            finals.append(final)
        x = np.concatenate(outputs, 2)
    states = [np.stack(parts) for parts in zip(*finals, strict=True)]
    return x, np.empty(0, np.uint8), states, np.concatenate(masks)
