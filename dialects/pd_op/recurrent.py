"""Recurrent networks on padded batches."""

from xdsl.irdl import traits_def

from xpir.dialects.core.attributes import BOOL, F32, I32, STR
from xpir.dialects.core.fields import attribute, operand, optional, result, vector_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import require_rank, same_dtype, same_shape
from xpir.dialects.core.traits import Random
from xpir.dialects.core.types import DYNAMIC, FLOATS, INDICES, Tensor, Type, compatible_shapes

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


class RnnOp(PdOp):
    """Layers of LSTM, GRU or plain cells over `x`, which is [time, batch, features]."""

    name = "pd_op.rnn"
    traits = traits_def(Random())
    low_kernels = frozenset()
    x = operand(FLOATS)
    pre_state = vector_operand(FLOATS)
    weight_list = vector_operand(FLOATS)
    """The input and hidden weights of each layer and direction, then their biases likewise."""
    sequence_length = optional(operand(INDICES))
    dropout_state_in = optional(operand())
    dropout_prob = attribute(F32, 0.0)
    is_bidirec = attribute(BOOL, False)
    input_size = attribute(I32, 10)
    hidden_size = attribute(I32, 100)
    num_layers = attribute(I32, 1)
    mode = attribute(STR, "RNN_TANH", choices=tuple(GATES))
    seed = attribute(I32, 0)
    is_test = attribute(BOOL, False)
    out = result()
    dropout_state_out = result()
    state = result()
    reserve = result()

    def infer(
        self,
        x: Tensor,
        pre_state: list[Tensor],
        weight_list: list[Tensor],
        sequence_length: Tensor | None,
        dropout_state_in: Tensor | None,
    ) -> tuple[Type, ...]:
        require_rank(x, 3)
        same_dtype(x, *pre_state, *weight_list)
        require(0 <= self.dropout_prob <= 1, "'dropout_prob' must be from 0 to 1")
        require(self.num_layers > 0, "'num_layers' must be positive")
        steps, batch, features = x.shape
        hidden, directions = self.hidden_size, 1 + self.is_bidirec
        cells, rows = self.num_layers * directions, GATES[self.mode] * hidden
        require(len(pre_state) == 1 + (self.mode == "LSTM"), "an LSTM has two states, others one")
        state = same_shape(
            (cells, batch, hidden),
            *(tensor.shape for tensor in pre_state),
            rule="a state must be [layers * directions, batch, hidden_size]",
        )
        require(len(weight_list) in (2 * cells, 4 * cells), "a cell takes 2 weights and 2 biases")
        widths = [features] * directions + [hidden * directions] * (cells - directions)
        shapes = [(rows, n) for width in widths for n in (width, hidden)] + [(rows,)] * 2 * cells
        for index, (weight, shape) in enumerate(zip(weight_list, shapes, strict=False)):
            require(compatible_shapes(weight.shape, shape), f"weight {index} must be {list(shape)}")
        if sequence_length:
            require(
                compatible_shapes(sequence_length.shape, (batch,)),
                "'sequence_length' must be [batch]",
            )
        scratch = Tensor((DYNAMIC,), "uint8")
        out = x.with_shape((steps, state[1], hidden * directions))
        return out, scratch, [x.with_shape(state)] * len(pre_state), scratch

    @property
    def is_random(self) -> bool:
        return not self.is_test and self.dropout_prob > 0 and self.num_layers > 1


class GruUnitOp(PdOp):
    """One GRU step on a projected input. Activations 0 to 3: identity, sigmoid, tanh, relu."""

    name = "pd_op.gru_unit"
    low_kernels = frozenset()
    input = operand(FLOATS)
    hidden_prev = operand(FLOATS)
    weight = operand(FLOATS)
    bias = optional(operand(FLOATS))
    activation = attribute(I32, 2, choices=range(4))
    gate_activation = attribute(I32, 1, choices=range(4))
    origin_mode = attribute(BOOL, False)
    gate = result()
    reset_hidden_prev = result()
    hidden = result()

    def infer(
        self, input: Tensor, hidden_prev: Tensor, weight: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, ...]:
        same_dtype(input, hidden_prev, weight, bias)
        require_rank(hidden_prev, 2, name="hidden_prev")
        batch, size = hidden_prev.shape
        require(
            compatible_shapes(input.shape, (batch, 3 * size)), "'input' must be [batch, 3 * hidden]"
        )
        require(
            compatible_shapes(weight.shape, (size, 3 * size)),
            "'weight' must be [hidden, 3 * hidden]",
        )
        require(
            not bias or compatible_shapes(bias.shape, (1, 3 * size)),
            "'bias' must be [1, 3 * hidden]",
        )
        return input, hidden_prev, hidden_prev
