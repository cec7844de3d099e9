"""The ops of Paddle Inference's optimizer give what the ops that it fused gave."""

import json

import numpy as np
import pytest
from scipy.special import expit, softmax
from transformer_cases import batched, f, gelu, layer_norm

import xpir
from xpir.errors import XpirError
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy.importer import translate

IMAGE, FILTER, BIAS, SKIP = f(1, 2, 2, 3), f(4, 2, 1, 1), f(4), f(1, 4, 2, 3)
CONVOLVED = np.einsum("nchw,oc->nohw", IMAGE, FILTER[..., 0, 0]) + BIAS[:, None, None]
CONV = {"Input": IMAGE, "Filter": FILTER, "Bias": BIAS}
X, Y, W, SCALE, QKV = f(2, 3, 4), f(2, 3, 4), f(4, 4), f(4), f(4, 3, 4)


def run(type, inputs, **attributes):
    """The result of one legacy op. Each input is an array or a list of them."""
    feeds, slots = {}, {}
    for slot, given in inputs.items():
        arrays = given if isinstance(given, list) else [given]
        slots[slot] = [f"{slot}{index}" for index in range(len(arrays))]
        feeds.update(zip(slots[slot], arrays, strict=True))
    variables = {
        name: Variable(name, dtype=x.dtype.name, shape=x.shape, need_check_feed=True)
        for name, x in feeds.items()
    }
    ops = [
        LegacyOp(type, slots, {"Output" if "conv" in type else "Out": ["y"]}, attributes),
        LegacyOp("fetch", {"X": ["y"]}, {}, {"col": 0}),
    ]
    module = translate(LegacyProgram([LegacyBlock(variables | {"y": Variable("y")}, ops)]), {})
    return xpir.Executor(xpir.Program(module)).run(feeds)[0]


def check(expected, type, inputs, **attributes):
    np.testing.assert_allclose(run(type, inputs, **attributes), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "alpha", "beta", "function"),
    [
        ("", 0, 0, lambda x: x),
        ("leaky_relu", 0.1, 0, lambda x: np.maximum(x, x / 10)),
        ("relu6", 1, 0, lambda x: x.clip(0, 1)),
        ("relu6", 0, 1, lambda x: x.clip(0, 1)),
        ("clip", -1, 1, lambda x: x.clip(-1, 1)),
        ("gelu_erf", 0, 0, gelu),
        ("hard_sigmoid", 0.2, 0.4, lambda x: (x / 5 + 0.4).clip(0, 1)),
        ("hard_swish", 0, 0, lambda x: x * (x / 6 + 0.5).clip(0, 1)),
        ("hard_swish", 0.2, 0.4, lambda x: x * (x / 5 + 0.4).clip(0, 1)),
        ("swish", 2, 0, lambda x: x * expit(2 * x)),
    ],
)
@pytest.mark.parametrize("type", ["conv2d", "fused_conv2d"])
def test_convolution(type, name, alpha, beta, function):
    fusions = {"fuse_activation": name, "fuse_alpha": alpha, "fuse_beta": beta}
    check(function(CONVOLVED + SKIP), type, CONV | {"ResidualData": SKIP}, **fusions)


def test_other_convolutions():
    check(np.maximum(CONVOLVED + SKIP, 0), "conv2d_fusion", CONV | {"ResidualData": SKIP})
    last = {"Input": np.moveaxis(IMAGE, 1, 3), "Filter": np.moveaxis(FILTER, 1, 3), "Bias": BIAS}
    check(np.moveaxis(CONVOLVED, 1, 3).clip(0), "conv2d_fusion", last, data_format="NHWC")
    check(CONVOLVED, "conv2d_transpose", CONV | {"Filter": FILTER.swapaxes(0, 1)})


def test_matmul_moves_its_operands_and_its_result():
    x, y = (each.reshape(2, 3, 2, 2).swapaxes(1, 2) for each in (X, Y))
    product = np.tanh(x @ y.swapaxes(2, 3) / 2 + 1) * 3
    moves = {f"fused_reshape_{n}": [0, 0, 2, 2] for n in "XY"} | {"fused_reshape_Out": [0, 0, 6]}
    moves |= {f"fused_transpose_{n}": [0, 2, 1, 3] for n in ("X", "Y", "Out")}
    check(
        product.swapaxes(1, 2).reshape(2, 3, 6),
        "fused_matmul",
        {"X": X, "Y": Y, "ResidualData": np.ones((2, 1, 1, 3), "float32")},
        **moves | {"trans_y": True, "matmul_alpha": 0.5},
        **{"fuse_activation": "tanh", "fused_output_scale": 3},
    )


def test_elementwise_and_movement():
    for type in ("elementwise_sub", "fused_elementwise_sub"):
        inputs = {"X": SKIP, "Y": BIAS}
        check(abs(SKIP - BIAS[:, None, None]), type, inputs, axis=1, fuse_activation="abs")
    moves = {"fused_squeeze2_axes": [0], "axis": [2, 0, 1], "fused_unsqueeze2_axes": [1]}
    check(SKIP[0].transpose(2, 0, 1)[:, None], "fused_transpose", {"X": SKIP}, **moves)
    check(np.tanh(np.logaddexp(X, 0)), "fused_softplus", {"X": X}, fuse_activation="tanh")
    joined = np.hstack([each.swapaxes(1, 2).reshape(2, 12) for each in (X, Y)])
    axes = {"trans_axis": [0, 2, 1], "flatten_axis": 1, "concat_axis": 1}
    check(joined, "fusion_transpose_flatten_concat", {"X": [X, Y]}, **axes)


def test_two_functors():
    type, inputs = "fused_elemwise_activation", {"X": X, "Y": Y}
    check(np.maximum(X + Y, 0), type, inputs, functor_list=["relu", "elementwise_add"])
    check(X * Y * 3, type, inputs, functor_list=["elementwise_mul", "scale"], scale=3)


def test_linear_layers():
    inputs, settings = {"X": X, "Y": W, "Bias": BIAS}, {"trans_y": True, "activation": "relu"}
    check(np.maximum(X @ W.T + BIAS, 0), "fused_gemm_epilogue", inputs, **settings)
    linear = {"Input": X, "W": W, "Bias": BIAS}
    check(gelu(X @ W + BIAS), "fc", linear, in_num_col_dims=2, fuse_activation="gelu_erf")
    check(((W @ W) ** 2 - W**2 @ W**2) / 2, "fusion_squared_mat_sub", {"X": W, "Y": W}, scalar=0.5)
    inputs = {"X": X, "W": W, "Y": Y, "Bias0": BIAS, "Scale": SCALE}
    normal = layer_norm(X @ W + BIAS + Y) * SCALE
    check(normal, "fused_fc_elementwise_layernorm", inputs, x_num_col_dims=2, begin_norm_axis=2)


def test_encoder_layers():
    affine, ids = {"Scale": SCALE, "Bias": BIAS}, np.array([[[1], [3]]])
    check(layer_norm(X + Y) * SCALE + BIAS, "skip_layernorm", {"X": X, "Y": Y} | affine)
    normal = layer_norm(W[ids[..., 0]] + W.T[ids[..., 0] - 1]) * SCALE + BIAS
    inputs = {"Ids": [ids, ids - 1], "Embs": [W, W.T]} | affine
    check(normal, "fused_embedding_eltwise_layernorm", inputs)
    qkv, mask = (np.tensordot(X, QKV, 1) + X[0]).reshape(2, 3, 3, 2, 2), f(1, 1, 3, 3)
    attended = batched(*np.moveaxis(qkv, 2, 0), bias=mask[0], scale=0.25).reshape(X.shape)
    inputs = {"Input": X, "W": QKV, "Bias": X[0], "BiasQK": mask}
    check(attended, "multihead_matmul", inputs, head_number=2, alpha=0.25)


def test_int8_kernels_are_refused():
    with pytest.raises(XpirError, match="quantized for oneDNN"):
        run("fused_conv2d", CONV, mkldnn_data_type="int8")


def test_the_onednn_dialect_of_json(tmp_path):
    b, path = xpir.Builder(), tmp_path / "m.json"
    b.output("y", (b.input("x", X.shape) + b.input("z", Y.shape)).softmax())
    b.program().save(path)
    activation = json.dumps({"AT": {"#": "0.a_str", "D": "tanh"}, "N": "fuse_activation"})
    text = path.read_text().replace('"1.softmax"', '"onednn_op.softmax"')
    fused = f'"onednn_op.fused_elementwise_add","A":[{activation}'
    path.write_text(text.replace('"1.add","A":[', fused))
    (out,) = xpir.Executor(xpir.load(path)).run({"x": X, "z": Y})
    np.testing.assert_allclose(out, softmax(np.tanh(X + Y), -1), atol=1e-6)


def test_json_that_was_quantized_for_onednn_keeps_its_ops(tmp_path):
    b, path = xpir.Builder(), tmp_path / "m.json"
    b.output("y", b.input("x", X.shape).tanh().softmax())
    b.program().save(path)
    text = path.read_text().replace('"1.softmax"', '"onednn_op.softmax"')
    path.write_text(text.replace('"1.tanh"', '"onednn_op.quantize"'))
    xpir.load(path).save(tmp_path / "again.json")
    assert '"onednn_op.softmax"' in (tmp_path / "again.json").read_text()
