"""The normalizations that ONNX has, where their statistics are not wanted."""

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axis_of, channels_last
from xpir.dialects.core.types import DType, widened
from xpir.lowering.onnx.graph import Graph, rule
from xpir.lowering.onnx.rules.windows import on_channels_first


def _common_dtype(*tensors: Expr | None) -> DType:
    """ONNX Runtime has no kernel for a low-precision tensor with float32 weights."""
    first, *others = {each.dtype for each in tensors if each is not None}
    return widened(tensors[0].dtype if tensors[0] is not None else first) if others else first


def _or_filled(g: Graph, weight: Expr | None, shape: list[Size], fill: int, dtype: DType) -> Expr:
    return g.filled(shape, fill, dtype) if weight is None else weight.reshape(shape).astype(dtype)


@rule(pd_op.BatchNormOp, pd_op.SyncBatchNormOp)
def batch_norm(
    g: Graph,
    x: Expr,
    mean: Expr,
    variance: Expr,
    scale: Expr | None,
    bias: Expr | None,
    *,
    op: pd_op.BatchNormOp,
) -> tuple[Expr, ...] | None:
    if op.uses_batch_statistics:
        return None
    dtype, shape = _common_dtype(x, mean, variance, scale, bias), [mean.size(*range(mean.rank))]
    pairs = ((scale, 1), (bias, 0), (mean, 0), (variance, 1))
    weights = [_or_filled(g, weight, shape, fill, dtype) for weight, fill in pairs]

    def normalise(image: Expr) -> Expr:
        return g.BatchNormalization(image, *weights, epsilon=op.epsilon, result=image.type)

    return on_channels_first(x.astype(dtype), op.data_format, normalise), mean, variance


@rule(pd_op.LayerNormOp)
def layer_norm(
    g: Graph,
    x: Expr,
    scale: Expr | None,
    bias: Expr | None,
    *,
    epsilon: float,
    begin_norm_axis: int,
) -> Expr | None:
    if not g.has("LayerNormalization"):
        return None
    x, axis = x.astype(_common_dtype(x, scale, bias)), axis_of(begin_norm_axis, x.rank)
    shape = x.sizes()[axis:]
    weights = _or_filled(g, scale, shape, 1, x.dtype), _or_filled(g, bias, shape, 0, x.dtype)
    return g.LayerNormalization(x, *weights, axis=axis, epsilon=epsilon, result=x.type)


@rule(pd_op.InstanceNormOp)
def instance_norm(
    g: Graph, x: Expr, scale: Expr | None, bias: Expr | None, *, epsilon: float
) -> Expr | None:
    if x.rank < 3 or not g.has("InstanceNormalization", x.dtype):
        return None
    x, shape = x.astype(_common_dtype(x, scale, bias)), [x.size(1)]
    weights = _or_filled(g, scale, shape, 1, x.dtype), _or_filled(g, bias, shape, 0, x.dtype)
    return g.InstanceNormalization(x, *weights, epsilon=epsilon, result=x.type)


@rule(pd_op.GroupNormOp)
def group_norm(
    g: Graph, x: Expr, scale: Expr | None, bias: Expr | None, *, op: pd_op.GroupNormOp
) -> Expr | None:
    """An instance norm of the groups: the spelling that engines recognise, in every opset."""
    if channels_last(op.data_format) or not g.has("InstanceNormalization", x.dtype):
        return None
    x, per_channel = x.astype(widened(x.dtype)), [-1] + [1] * (x.rank - 2)
    out = x.reshape([0, op.groups, -1]).instance_norm(epsilon=op.epsilon).reshape(x.shape64())
    if scale is not None:
        out = out * scale.astype(x.dtype).reshape(per_channel)
    return out if bias is None else out + bias.astype(x.dtype).reshape(per_channel)


@rule(pd_op.LrnOp)
def lrn(g: Graph, x: Expr, *, op: pd_op.LrnOp) -> Expr | None:
    """ONNX divides `alpha` by the size of the window, and Paddle does not."""
    if x.rank != 4 or op.n % 2 == 0 or min(op.alpha, op.beta) <= 0 or not g.has("LRN", x.dtype):
        return None
    settings = {"size": op.n, "alpha": op.alpha * op.n, "beta": op.beta, "bias": op.k}
    return on_channels_first(x, op.data_format, lambda y: g.LRN(y, **settings, result=y.type))
