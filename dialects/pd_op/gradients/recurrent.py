"""The gradients of recurrent networks."""

from xpir.dialects.pd_op import recurrent
from xpir.dialects.pd_op.gradients.base import gradient

RnnGradOp = gradient(
    recurrent.RnnOp,
    "x pre_state weight_list sequence_length out dropout_state_out reserve out_grad state_grad[]",
    "x_grad pre_state_grad weight_list_grad",
)
GruUnitGradOp = gradient(
    recurrent.GruUnitOp,
    "input hidden_prev weight bias gate reset_hidden_prev hidden_grad",
    "input_grad hidden_prev_grad weight_grad bias_grad",
)
