"""What an exported file looks like, and what is refused."""

import collections
import sys

import numpy as np
import onnx
import pytest
from support import run_onnx

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.formats import onnx_files
from xpir.lowering.onnx.element_types import RUNTIME_TYPES, data_variable
from xpir.lowering.onnx.graph import OPSETS, RULES
from xpir.testing import NumericsError, verify_onnx
from xpir.tools import opt

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def same_draws_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def normal(*shape):
    return RNG.standard_normal(shape).astype("float32")


def build(body, **shapes):
    b = xpir.Builder()
    results = body(b, *(b.input(name, shape) for name, shape in shapes.items()))
    for index, value in enumerate(results if isinstance(results, list) else [results]):
        b.output(f"y{index}", value)
    return b.program()


def network(b, x):
    with b.name_scope("stem"):
        y = b.conv2d(x, b.parameter("stem.w", [8, 3, 3, 3]), paddings=[1, 1])
        statistics = [b.parameter(f"s{k}", 1 + normal(8) ** 2) for k in range(4)]
        y = b.batch_norm(y, *statistics, is_test=True).relu()
    y = y.reshape([y.size(0), 8, y.size(2) * y.size(3)]).transpose(perm=[0, 2, 1])
    return [b.linear(y, 4, "head").softmax(), y.mean([1])]


NETWORK = build(network, image=[-1, 3, -1, -1])
IMAGES = {"image": normal(2, 3, 6, 5)}


def exported(program, folder, **options):
    program.save(folder / "model.onnx", **options)
    return onnx.load(folder / "model.onnx").graph


def op_types(graph):
    return collections.Counter(node.op_type for node in graph.node)


def agrees(program, feeds, folder, opset=None, tolerance=1e-5):
    expected = xpir.Executor(program).run(feeds)
    for got, want in zip(run_onnx(program, feeds, folder, opset), expected, strict=True):
        assert got.dtype == want.dtype
        got, want = got.astype("float64"), want.astype("float64")
        np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)


def test_the_file_is_clean_and_keeps_its_names(tmp_path):
    graph = exported(NETWORK, tmp_path)
    assert [node.op_type for node in graph.node] == [
        *("Conv", "Relu", "Reshape", "Transpose", "MatMul", "Add", "Softmax", "ReduceMean")
    ]
    assert [node.name for node in graph.node[:2]] == ["/stem/Conv", "/stem/Relu"]
    assert {"head.w_0", "head.b_0"} <= {tensor.name for tensor in graph.initializer}
    shapes = {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.output)
    }
    assert shapes == {
        "image": ["image.dim0", 3, "image.dim2", "image.dim3"],
        "y0": ["image.dim0", "y0.dim1", 4],
        "y1": ["image.dim0", 8],
    }
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_the_same_program_gives_the_same_bytes(tmp_path):
    NETWORK.save(tmp_path / "a.onnx")
    NETWORK.save(tmp_path / "network.mlir")
    xpir.load(tmp_path / "network.mlir").save(tmp_path / "b.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize("opset", OPSETS)
def test_every_opset_runs(opset, tmp_path):
    agrees(NETWORK, IMAGES, tmp_path, opset)


def test_large_weights_go_to_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_files, "MAX_INLINE_BYTES", 1000)
    program = build(lambda b, x: b.linear(b.linear(x, 300), 100), x=[-1, 7])
    agrees(program, {"x": normal(2, 7)}, tmp_path)
    assert (tmp_path / "model.onnx").stat().st_size < 2000
    assert (tmp_path / "model.onnx.data").stat().st_size > 4 * 300 * 100


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_low_precision_survives(dtype, level, tmp_path):
    program = NETWORK.apply(f"auto-cast{{level={level} dtype={dtype}}}")
    agrees(program, IMAGES, tmp_path, tolerance=0.03)
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "model.onnx")).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    (conv,) = [node for node in graph.node if node.op_type == "Conv"]
    code = DTYPES[dtype].onnx_code
    # ONNX Runtime has no bfloat16 convolution, so casts round its result.
    assert types[conv.output[0]] == (code if dtype == "float16" else onnx.TensorProto.FLOAT)
    assert code in types.values()


def test_the_table_of_kernels_is_onnx_runtimes():
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

    kernels = collections.defaultdict(set)
    for each in get_all_opkernel_def():
        if each.provider == "CPUExecutionProvider" and each.op_name in RUNTIME_TYPES:
            for opset in OPSETS:
                if each.version_range[0] <= opset <= each.version_range[1]:
                    types = each.type_constraints.get(data_variable(each.op_name, 23), ())
                    kernels[each.op_name, opset].update(types)
    spelled = {"float32": "float", "float64": "double"}
    assert len(kernels) > 500
    for (op_type, opset), types in kernels.items():
        ours = {f"tensor({spelled.get(each, each)})" for each in RUNTIME_TYPES[op_type]}
        assert ours <= types or not onnx.defs.has(op_type, opset), (op_type, opset)


def observed(b, x):
    scale, weight = b.constant([3.0]), b.parameter("w", normal(4, 3, 1, 1))
    x = b.fake_quantize_dequantize_moving_average_abs_max(x, scale, is_test=True)
    return b.conv2d(x, b.fake_channel_wise_quantize_dequantize_abs_max(weight))


def frozen(b, x):
    scale, levels = b.constant([3.0]), b.parameter("w", np.rint(40 * normal(4, 3, 1, 1)))
    y = b.conv2d(b.fake_quantize_range_abs_max(x, scale, is_test=True), levels)
    scales = [b.constant([0.5, 1.0, 2.0, 4.0]), scale]
    return b.fake_channel_wise_dequantize_max_abs(y, scales, quant_bits=[8, 8])


def linear(b, x):
    scale, levels = b.constant([3.0]), b.parameter("w", (40 * normal(4, 3, 1, 1)).astype("int8"))
    x = b.dequantize_linear(b.quantize_linear(x, scale, quant_axis=-1), scale, quant_axis=-1)
    return b.conv2d(x, b.dequantize_linear(levels, b.constant([0.5, 1.0, 2.0, 4.0])))


@pytest.mark.parametrize("body", [observed, frozen, linear])
def test_a_quantized_layer_reads_two_dequantized_operands(body, tmp_path):
    agrees(build(body, image=[-1, 3, 6, 5]), {"image": 2 * IMAGES["image"]}, tmp_path)
    graph = onnx.load(tmp_path / "model.onnx").graph
    makers = {node.output[0]: node for node in graph.node}
    conv = makers["y0"]
    assert [makers[name].op_type for name in conv.input] == ["DequantizeLinear"] * 2
    levels, weight = (makers[name].input[0] for name in conv.input)
    assert makers[levels].op_type == "QuantizeLinear"
    types = {each.name: each.data_type for each in graph.initializer}
    assert types[weight] in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)


def boxes_with(kind):
    corners = RNG.integers(0, 12, (2, 40, 2)).astype("float32")
    sides = RNG.integers(
        *{"plain": (2, 8), "tiny": (0, 2), "inside out": (-2, 6)}[kind], (2, 40, 2)
    )
    return np.concatenate([corners, corners + sides.astype("float32")], -1)


@pytest.mark.parametrize("kind", ["plain", "tiny", "inside out"])
@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize("eta", [1.0, 0.9])
def test_nms_keeps_paddles_boxes_of_any_kind(kind, normalized, eta, tmp_path):
    limits = {"score_threshold": 0.3, "nms_top_k": 25, "keep_top_k": 30, "nms_eta": eta}
    fields = limits | {"normalized": normalized, "nms_threshold": 0.7 if eta < 1 else 0.2}
    program = build(
        lambda b, boxes, scores: b.op("multiclass_nms3", boxes, scores, **fields),
        boxes=[-1, -1, 4],
        scores=[-1, 3, -1],
    )
    scores = RNG.integers(0, 20, (2, 3, 40)).astype("float32") / 20
    agrees(program, {"boxes": boxes_with(kind), "scores": scores}, tmp_path)
    agrees(program, {"boxes": boxes_with(kind), "scores": scores * 0}, tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_pooling_and_resizing_hold_at_any_size(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def body(b, x):
        size, kind = rng.integers(1, 4, 2).tolist(), pick("max", "avg")
        window = {
            "strides": rng.integers(1, 4, 2).tolist(),
            "paddings": [int(rng.integers(n)) for n in size for _ in range(2)],
            "padding_algorithm": pick("EXPLICIT", "EXPLICIT", "SAME"),
        }
        resize = pick(b.nearest_interp, b.bilinear_interp, b.bicubic_interp)
        target = pick({"scale": [pick(0.7, 1.5, 2.0, 3.0)] * 2}, {"out_h": 14, "out_w": pick(1, 9)})
        return [
            b.pool2d(x, size, pooling_type=kind, exclusive=pick(True, False), **window),
            b.pool2d(x, [3, 3], strides=[2, 2], pooling_type=kind, ceil_mode=True),
            b.pool2d(x, size, pooling_type=kind, adaptive=True),
            b.conv2d(x, b.parameter("w", [2, 2, *size]), **window),
            resize(x, align_corners=pick(True, False), align_mode=pick(0, 1), **target),
        ]

    program = build(body, x=[1, 2, -1, -1])
    for height, width in rng.integers(3, 13, (2, 2)):
        agrees(program, {"x": normal(1, 2, height, width)}, tmp_path, tolerance=1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
@pytest.mark.parametrize("opset", [17, 18])
def test_integer_ops_keep_every_bit(dtype, opset, tmp_path):
    b, limits = xpir.Builder(), np.iinfo(dtype)
    x, y, count = (b.input(name, [-1], dtype) for name in ("x", "y", "count"))
    results = [x.bitwise_and(y), x.bitwise_or(y), x.bitwise_xor(y), x.bitwise_not()]
    results += [x.bitwise_left_shift(count), x.bitwise_right_shift(count)]
    results += [x.bitwise_right_shift(count, is_arithmetic=False)]
    results += [x.maximum(y), x.minimum(y), x.sign(), x.clip(-5, 100)]
    results += [x // (count + 1), x % (count + 1)]
    for index, value in enumerate(results):
        b.output(f"y{index}", value)
    feeds = {name: RNG.integers(limits.min, limits.max, 300, dtype) for name in "xy"}
    feeds["x"] >>= RNG.integers(0, limits.bits, 300, dtype)
    feeds["y"] >>= RNG.integers(0, limits.bits, 300, dtype)
    feeds["count"] = RNG.integers(0, limits.bits + 2, 300, dtype)
    expected = xpir.Executor(b.program()).run(feeds)
    for got, want in zip(run_onnx(b.program(), feeds, tmp_path, opset), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("opset", [17, 23])
def test_draws_have_their_distribution(opset, tmp_path):
    def body(b):
        shape = [20000]
        return [b.uniform(shape, 2.0, 4.0), b.uniform(shape, 2.0, 4.0), b.gaussian(shape, std=3.0)]

    first, second, gaussian = run_onnx(build(body), {}, tmp_path, opset)
    assert first.min() >= 2 and first.max() <= 4 and abs(np.corrcoef(first, second)[0, 1]) < 0.05
    np.testing.assert_allclose(
        [first.mean(), gaussian.mean(), gaussian.std()], [3, 0, 3], atol=0.15
    )


def test_a_feature_map_that_paddle_squeezes_at_one_size_keeps_its_axes(tmp_path):
    def body(b, x):
        return b.conv2d(x, b.parameter("w", [2, 3, 3, 3])).squeeze([2, 3])

    with pytest.warns(xpir.XpirWarning, match="an ONNX output has one rank"):
        agrees(program := build(body, image=[-1, 3, -1, -1]), IMAGES, tmp_path)
    fixed = program.apply('set-input-shapes{shapes="image=?x3x3x3"}')
    agrees(fixed, {"image": normal(2, 3, 3, 3)}, tmp_path)


def spectrum(b, x):
    return x.fft_r2c(axes=[1], is_forward=True, onesided=True)


TRAINING = build(lambda b, x: b.linear(x, 1).mean([]), x=[2, 8]).apply(
    "append-backward,append-optimizer{kind=sgd lr=1}"
)


@pytest.mark.parametrize(
    ("program", "opset", "message"),
    [
        (build(lambda b, x: spectrum(b, x).abs(), x=[2, 8]), 13, "fft_r2c .*needs opset 17"),
        (build(spectrum, x=[2, 8]), 17, "pd_op.fetch .*no complex tensors"),
        (build(lambda b, x: x.poisson(), x=[2]), 17, "pd_op.poisson .*no such op"),
        (build(lambda b, x: b.uniform(x.shape64(), 0, 1, seed=1), x=[-1]), 17, "Paddle's numbers"),
        (TRAINING, 17, "cannot update weights"),
        (NETWORK, 12, "opsets 13 to 23"),
    ],
)
def test_what_onnx_cannot_say_is_one_error_and_no_file(program, opset, message, tmp_path):
    with pytest.raises(xpir.XpirError, match=message):
        program.save(tmp_path / "model.onnx", opset=opset)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, onnx_files.__name__)
    monkeypatch.delattr("xpir.formats.onnx_files")
    with pytest.raises(xpir.XpirError, match=r"needs the package 'onnx'.*\[onnx\]"):
        NETWORK.save(tmp_path / "model.onnx")


def test_the_check_runs_at_two_sizes(tmp_path, capsys):
    NETWORK.save(model := tmp_path / "model.mlir")
    assert opt.main([str(model), "-o", str(tmp_path / "model.onnx"), "--verify-numerics"]) == 0
    said = capsys.readouterr().err
    assert "image [1, 3, 64, 64]" in said and "image [2, 3, 96, 96]" in said
    assert "ONNX Runtime agrees" in said and (tmp_path / "model.onnx").exists()


def test_the_check_names_the_first_op_that_differs(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(RULES, pd_op.ReluOp, lambda g, x: g.Abs(x))
    with pytest.raises(NumericsError, match=r"first op to differ is pd_op.relu \(in /stem/"):
        verify_onnx(NETWORK, [IMAGES])
    NETWORK.save(model := tmp_path / "model.mlir")
    assert opt.main([str(model), "-o", str(tmp_path / "model.onnx"), "--verify-numerics"]) == 1
    assert not (tmp_path / "model.onnx").exists()
