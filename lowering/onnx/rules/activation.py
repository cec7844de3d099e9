"""The activations that ONNX has with the same meaning. The others are decomposed."""

from collections.abc import Callable
from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import FLOATS, to_paddle_shape
from xpir.dialects.pd_op.activation import slope_shape
from xpir.lowering.onnx.graph import Graph, rule

_SOFTPLUS_IS_LINEAR = 20
"""From here on `log(1 + exp(x))` is `x` in float32, so that a threshold changes nothing."""


def activation(
    op_type: str, op_class: type[PdOp], attributes: Callable[[Any], dict[str, Any] | None]
) -> None:
    """`attributes` gives the operator's, or `None` where the op means something else."""

    @rule(op_class)
    def export(g: Graph, x: Expr, *, op: PdOp) -> Expr | None:
        settings = attributes(op)
        if settings is None or x.dtype not in FLOATS or not g.has(op_type, x.dtype):
            return None
        return g.node(op_type, x, **settings)


activation("LeakyRelu", pd_op.LeakyReluOp, lambda op: {"alpha": op.negative_slope})
activation("Elu", pd_op.EluOp, lambda op: {"alpha": op.alpha})
activation("Celu", pd_op.CeluOp, lambda op: {"alpha": op.alpha} if op.alpha > 0 else None)
activation("Selu", pd_op.SeluOp, lambda op: {"alpha": op.alpha, "gamma": op.scale})
activation("HardSigmoid", pd_op.HardsigmoidOp, lambda op: {"alpha": op.slope, "beta": op.offset})
activation("HardSwish", pd_op.HardswishOp, lambda op: {})
activation("Softsign", pd_op.SoftsignOp, lambda op: {})
activation("Gelu", pd_op.GeluOp, lambda op: {"approximate": "tanh" if op.approximate else "none"})
activation("Mish", pd_op.MishOp, lambda op: {} if op.threshold >= _SOFTPLUS_IS_LINEAR else None)
activation(
    "Softplus",
    pd_op.SoftplusOp,
    lambda op: {} if op.beta == 1 and op.threshold >= _SOFTPLUS_IS_LINEAR else None,
)
activation(
    "ThresholdedRelu",
    pd_op.ThresholdedReluOp,
    lambda op: None if op.value else {"alpha": op.threshold},
)
rule(pd_op.ReluOp)(lambda g, x: g.Relu(x))
rule(pd_op.Relu6Op)(lambda g, x: x.clip(0, 6))
rule(pd_op.HardtanhOp)(lambda g, x, *, t_min, t_max: x.clip(t_min, t_max))


@rule(pd_op.PreluOp)
def prelu(g: Graph, x: Expr, alpha: Expr, *, mode: str, data_format: str) -> Expr | None:
    shape = to_paddle_shape(slope_shape(x.type.shape, mode, data_format))
    if shape.count(-1) > 1 or alpha.dtype != x.dtype or not g.has("PRelu", x.dtype):
        return None
    return g.PRelu(x, alpha.reshape(shape))


@rule(pd_op.SoftmaxOp)
def softmax(g: Graph, x: Expr, *, axis: int) -> Expr:
    return g.Softmax(x, axis=axis_of(axis, x.rank)) if x.rank else x[None].softmax()[0]


@rule(pd_op.LogSoftmaxOp)
def log_softmax(g: Graph, x: Expr, *, axis: int) -> Expr | None:
    return g.LogSoftmax(x, axis=axis_of(axis, x.rank)) if x.rank else None
