"""What the ops mean that Paddle Inference's optimizer fuses, for both of Paddle's formats.

Each function takes the op's attributes, by their names in lower case, then its operands.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from xpir.dialects.core.expression import Expr
from xpir.dialects.core.shapes import channels_last
from xpir.errors import XpirError
from xpir.passes.decompose.common import per_channel, plus

Attributes: TypeAlias = Mapping[str, Any]


class Fusion(NamedTuple):
    inputs: str
    """The legacy op's slots, in the order of the JSON op's operands. `[]` marks a list."""
    outputs: str
    function: Callable[..., Any]


def _as_gate(x: Expr, slope: float, offset: float) -> Expr:
    return x.hardsigmoid(slope=slope, offset=offset)


def activated(x: Expr, name: str, alpha: float = 0, beta: float = 0) -> Expr:
    """`alpha` and `beta` are as oneDNN takes them. Before Paddle 2.5, some went without."""
    match name:
        case "" | "identity" | "none":
            return x
        case "abs" | "gelu" | "mish" | "sigmoid" | "sqrt" | "tanh":
            return x.ops.op(name, x)[0]
        case "gelu_erf" | "gelu_tanh":
            return x.gelu(approximate=name == "gelu_tanh")
        case "relu" | "leaky_relu":
            return x.leaky_relu(negative_slope=alpha) if alpha else x.relu()
        case "relu6":
            return x.clip(0.0, max(alpha, beta) or 6.0)
        case "clip":
            return x.clip(alpha, beta)
        case "hard_sigmoid":
            return _as_gate(x, alpha, beta)
        case "hard_swish":
            is_usual = not alpha or (abs(alpha - 1 / 6) < 1e-7 and beta == 0.5)
            return x.hardswish() if is_usual else x * _as_gate(x, alpha, beta)
        case "swish":
            return x.swish() if alpha == 1 else x * (x * alpha).sigmoid()
        case _:
            raise XpirError(f"it has the unknown activation '{name}'; use the original model")


def finished(a: Attributes, x: Expr, residual: Expr | None = None) -> Expr:
    """What oneDNN may do to any op's result, in its order."""
    if "int8" in (a.get("mkldnn_data_type"), a.get("onednn_data_type")):
        raise XpirError("it was quantized for oneDNN; use the original model")
    x = plus(x, residual)
    if name := a.get("fuse_activation"):
        x = activated(x, name, a.get("fuse_alpha", 0), a.get("fuse_beta", 0))
    elif a.get("fuse_relu") or a.get("fuse_with_relu"):
        x = x.relu()
    elif a.get("fuse_brelu"):
        x = x.clip(0.0, a.get("fuse_brelu_threshold", 6.0))
    if (scale := a.get("fused_output_scale", 1)) != 1:
        x = x * scale
    if order := a.get("fused_transpose_out"):
        x = x.permute(*order)
    if axes := a.get("fused_unsqueeze2_axes"):
        x = x.unsqueeze(axes)
    shape = a.get("fused_reshape_out") or a.get("fused_reshape2_shape")
    return x.reshape(shape) if shape else x


def _convolved(name: str, a: Attributes, x: Expr, filter: Expr, bias: Expr | None) -> Expr:
    fields = ["strides", "paddings", "padding_algorithm", "dilations", "groups"]
    settings: dict[str, Any] = {}
    if name == "conv2d_transpose":
        fields.append("output_padding")
        settings["output_size"] = a.get("output_size", ())
    layouts = ("NCDHW", "NDHWC") if name == "conv3d" else ("NCHW", "NHWC")
    is_last = channels_last(a.get("data_format", "NCHW"))
    settings |= {field: a[field] for field in fields if field in a}
    x = x.relu() if a.get("fuse_relu_before_depthwise_conv") else x
    out = x.ops.op(name, x, filter, data_format=layouts[is_last], **settings)[0]
    return plus(out, bias and per_channel(bias, out, -1 if is_last else 1))


def _conv(name: str, a: Attributes, x: Expr, filter: Expr, bias: Any, residual: Any = None) -> Expr:
    return finished(a, _convolved(name, a, x, filter, bias), residual)


def _conv_transpose(a: Attributes, x: Expr, filter: Expr, bias: Any, size: Any = None) -> Expr:
    return _conv("conv2d_transpose", {**a, "output_size": size} if size else a, x, filter, bias)


def _conv_for_cudnn(a: Attributes, x: Expr, filter: Expr, bias: Any, residual: Any) -> Any:
    """Unlike `conv2d`, it takes the filter with its channels last too, if the images are."""
    is_last = channels_last(a.get("data_format", "NCHW"))
    out = _convolved("conv2d", a, x, filter.moveaxis(3, 1) if is_last else filter, bias)
    out, name = plus(out, residual), a.get("activation", "relu")
    out = activated(out, name, {"leaky_relu": a.get("fuse_alpha", 0), "swish": 1}.get(name, 0))
    sections = a.get("split_channels")
    return out, out.split(sections, 1) if sections else None


def _matmul(a: Attributes, x: Expr, y: Expr, residual: Expr | None) -> Expr:
    def prepared(operand: Expr, name: str) -> Expr:
        if shape := a.get(f"fused_reshape_{name}"):
            operand = operand.reshape(shape)
        return operand.permute(*a.get(f"fused_transpose_{name}") or range(operand.rank))

    flags = {f"transpose_{n}": a.get(f"trans_{n}", a.get(f"transpose_{n}", False)) for n in "xy"}
    out = prepared(x, "x").matmul(prepared(y, "y"), **flags)
    alpha = a.get("matmul_alpha", a.get("alpha", 1))
    return finished(a, out if alpha == 1 else out * alpha, residual)


def _linear(a: Attributes, x: Expr, w: Expr, bias: Expr | None) -> Expr:
    rows = a.get("in_num_col_dims", a.get("x_num_col_dims", 1))
    out = x.fc(w, bias, in_num_col_dims=rows, padding_weights=a.get("padding_weights", False))
    return activated(out, a.get("activation_type", ""))


def _fc(a: Attributes, x: Expr, w: Expr, bias: Expr | None, residual: Expr | None = None) -> Expr:
    return finished(a, _linear(a, x, w, bias), residual)


def _gemm(a: Attributes, x: Expr, y: Expr, bias: Expr) -> tuple[Expr, Expr]:
    """cuBLAS has only the approximate GELU. The second result is for the gradient."""
    flags = {f"transpose_{name}": a.get(f"trans_{name}", False) for name in "xy"}
    linear, name = x.matmul(y, **flags) + bias, a.get("activation", "none")
    return activated(linear, "gelu_tanh" if name == "gelu" else name), linear


def _gemm_grad(a: Attributes, x: Expr, y: Expr, linear: Any, g: Expr) -> tuple[Expr, ...]:
    """An activation whose name ends in `_grad` is that of the layer before, which made `x`."""

    def activation_grad(g: Expr) -> Expr:
        return linear.gelu_grad(g, approximate=True) if "gelu" in name else linear.relu_grad(g)

    name = a.get("activation_grad", "none")
    g = activation_grad(g) if name in ("gelu", "relu") else g
    flags = {f"transpose_{each}": a.get(f"trans_{each}", False) for each in "xy"}
    x_grad, y_grad = x.ops.op("matmul_grad", x, y, g, **flags)
    x_grad = activation_grad(x_grad) if name.endswith("_grad") else x_grad
    return x_grad, y_grad, g.sum(list(range(g.rank - 1)))


def _two_functors(a: Attributes, x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """The list names the outer function first. The second result is that of the inner one."""

    def apply(name: str, value: Expr) -> Expr:
        if name.startswith("elementwise_"):
            binary = _ARITHMETIC[name.removeprefix("elementwise_")]
            return _elementwise(binary, {"axis": a.get("axis", -1)}, x, value)
        if name == "scale":
            return value * a.get("scale", 0)
        return activated(value, "gelu_tanh" if name == "gelu" else name)

    outer, inner = a["functor_list"]
    intermediate = apply(inner, y)
    return apply(outer, intermediate), intermediate


def _elementwise(name: str, a: Attributes, x: Expr, y: Expr) -> Expr:
    if any(a.get(scale, 1) != 1 for scale in ("scale_x", "scale_y", "scale_out")):
        raise XpirError("it was quantized for oneDNN; use the original model")
    axis, rank = a.get("axis", -1), max(x.rank, y.rank)
    # The operand of lower rank lines up with the other's axes from `axis` on.
    aligned = (each[(..., *[None] * (rank - each.rank - axis))] for each in (x, y))
    return finished(a, x.ops.op(name, *(aligned if axis >= 0 else (x, y)))[0])


def _transpose(a: Attributes, x: Expr) -> Expr:
    if (
        a.get("scale", 1) != 1
        or a.get("shift")
        or a.get("output_data_type", "") not in ("", "fp32")
    ):
        raise XpirError("it was quantized for oneDNN; use the original model")
    if axes := a.get("fused_squeeze2_axes"):
        x = x.squeeze(axes)
    return finished(a, x.permute(*a["axis"]))


def _softplus(a: Attributes, x: Expr) -> Expr:
    return finished(a, x.softplus(beta=a.get("beta", 1), threshold=a.get("threshold", 20)))


def _self_attention(a: Attributes, qkv: Expr, mask: Expr | None = None) -> Expr:
    """On [batch, length, 3, heads, size]."""
    q, k, v = (qkv[:, :, index].moveaxis(1, 2) for index in range(3))
    scores = plus(q.matmul(k, transpose_y=True) * a.get("alpha", 1), mask)
    return (scores.softmax() @ v).moveaxis(1, 2)


def _multihead_matmul(a: Attributes, x: Expr, w: Expr, bias: Expr, mask: Expr | None) -> Expr:
    heads, qkv = a.get("head_number", 1), x @ w.merge_axes(1, w.rank) + bias.ravel()
    by_head = qkv.unflatten(2, [3, heads, qkv.size(2) // (3 * heads)])
    return _self_attention(a, by_head, mask).merge_axes(2, 4)


def _layer_norm(a: Attributes, x: Expr, scale: Any, bias: Any, axis: int) -> list[Expr]:
    epsilon = a.get("epsilon", 1e-5)
    return x.ops.op("layer_norm", x, scale, bias, epsilon=epsilon, begin_norm_axis=axis)


def _skip_layernorm(a: Attributes, x: Expr, y: Expr, scale: Expr, bias: Expr) -> Expr:
    return _layer_norm(a, x + y, scale, bias, x.rank - 1)[0]


def _embedding_layernorm(a: Attributes, ids: Any, tables: Any, bias: Expr, scale: Expr) -> Expr:
    pairs = zip(ids, tables, strict=True)
    rows = (each.merge_axes(1, each.rank).embedding(table) for each, table in pairs)
    return _layer_norm(a, reduce(Expr.__add__, rows), scale, bias, 2)[0]


def _fc_layernorm(a: Attributes, x: Expr, w: Expr, y: Expr, bias: Any, *affine: Any) -> Any:
    summed = _linear(a, x, w, bias) + y
    out, mean, variance = _layer_norm(a, summed, *affine, axis=a.get("begin_norm_axis", 1))
    return out, mean.ravel(), variance.ravel()


def _repeated_fc_relu(a: Attributes, x: Expr, weights: Any, biases: Any) -> Any:
    layers = [x]
    for w, bias in zip(weights, biases, strict=True):
        layers.append(layers[-1].fc(w, bias).relu())
    return layers[1:-1], layers[-1]


def _squared_mat_sub(a: Attributes, x: Expr, y: Expr) -> Any:
    squares = x.square(), y.square(), (x @ y).square()
    return *squares, (squares[2] - squares[0] @ squares[1]) * a.get("scalar", 1)


def _transpose_flatten_concat(a: Attributes, xs: list[Expr]) -> Expr:
    axis, moved = a["flatten_axis"], (x.permute(*a["trans_axis"]) for x in xs)
    matrices = [x.merge_axes(axis, x.rank).merge_axes(0, axis) for x in moved]
    return xs[0].ops.concat(matrices, a["concat_axis"])


_CONV, _PAIR = "Input Filter Bias ResidualData", "X Y"
_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}

FUSED_OPS = {
    "fused_conv2d": Fusion(_CONV, "Output", partial(_conv, "conv2d")),
    "fused_conv3d": Fusion(_CONV, "Output", partial(_conv, "conv3d")),
    "conv2d_transpose_bias": Fusion("Input Filter Bias", "Output", _conv_transpose),
    "conv2d_fusion": Fusion(_CONV, "Output Outputs[]", _conv_for_cudnn),
    "fused_conv2d_add_act": Fusion(_CONV, "Output Outputs[]", _conv_for_cudnn),
    "fused_matmul": Fusion("X Y ResidualData", "Out", _matmul),
    "gemm_epilogue": Fusion("Input W Bias", "Out", _linear),
    "fused_gemm_epilogue": Fusion("X Y Bias", "Out ReserveSpace", _gemm),
    "fused_gemm_epilogue_grad": Fusion("X Y ReserveSpace DOut", "DX DY DBias", _gemm_grad),
    "fused_elemwise_activation": Fusion(_PAIR, "Out IntermediateOut", _two_functors),
    "fused_elemwise_add_activation": Fusion(_PAIR, "Out IntermediateOut", _two_functors),
    "fused_transpose": Fusion("X", "Out", _transpose),
    "fused_softplus": Fusion("X", "Out", _softplus),
    "self_dp_attention": Fusion("X", "Out", _self_attention),
    "multihead_matmul": Fusion("Input W Bias BiasQK", "Out", _multihead_matmul),
    "skip_layernorm": Fusion("X Y Scale Bias", "Out", _skip_layernorm),
    "fused_embedding_eltwise_layernorm": Fusion(
        "Ids[] Embs[] Bias Scale", "Out", _embedding_layernorm
    ),
    "fused_fc_elementwise_layernorm": Fusion(
        "X W Y Bias0 Scale Bias1", "Out Mean Variance", _fc_layernorm
    ),
    "fusion_repeated_fc_relu": Fusion("X W[] Bias[]", "ReluOut[] Out", _repeated_fc_relu),
    "fusion_squared_mat_sub": Fusion(_PAIR, "SquaredX SquaredY SquaredXY Out", _squared_mat_sub),
    "fusion_transpose_flatten_concat": Fusion("X[]", "Out", _transpose_flatten_concat),
} | {
    f"fused_elementwise_{short}": Fusion(_PAIR, "Out", partial(_elementwise, name))
    for short, name in _ARITHMETIC.items()
}
"""The ops that only an optimizer makes."""

FUSIBLE_OPS = {
    "conv2d": FUSED_OPS["fused_conv2d"],
    "depthwise_conv2d": FUSED_OPS["fused_conv2d"],
    "conv3d": FUSED_OPS["fused_conv3d"],
    "conv2d_transpose": FUSED_OPS["conv2d_transpose_bias"],
    "matmul": FUSED_OPS["fused_matmul"],
    "matmul_v2": FUSED_OPS["fused_matmul"],
    "transpose2": FUSED_OPS["fused_transpose"],
    "fc": Fusion("Input W Bias ResidualData", "Out", _fc),
}
"""The plain ops that it gives further operands, or work to do before the op's own."""


def unfuse(fusion: Fusion, attributes: Attributes, operands: list[Any]) -> tuple[Any, ...]:
    results = fusion.function({k.lower(): value for k, value in attributes.items()}, *operands)
    return tuple(results) if isinstance(results, tuple) else (results,)
