"""A small case or more for each differentiable op, and a way to differentiate it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

import xpir
from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import OPS, is_random
from xpir.dialects.core.types import COMPLEX, VecType, tensor_of
from xpir.passes.autodiff.append_backward import AppendBackwardPass

STEP = 1e-6


@dataclass(frozen=True)
class F:
    """A float64 input to differentiate by, drawn from a range."""

    shape: tuple
    low: float = -1.5
    high: float = 1.5


@dataclass(frozen=True)
class Z:
    """A complex128 value, whose two parts are such inputs."""

    part: F


def z(*shape):
    return Z(F(shape))


def f(*shape):
    return F(shape)


def positive(*shape):
    return F(shape, 0.4, 2.0)


def fraction(*shape):
    return F(shape, 0.1, 0.9)


def i(*values):
    return np.array(values, np.int64)


@dataclass(frozen=True)
class Case:
    name: str
    operands: tuple
    attributes: dict
    results: tuple

    @property
    def is_complex(self):
        return any(isinstance(given, Z) for given in self.operands)

    def on_complex_numbers(self):
        """The same case with complex inputs, if the op takes them."""

        def widened(given):
            if isinstance(given, list):
                return list(map(widened, given))
            return Z(given) if isinstance(given, F) else given

        operands = tuple(map(widened, self.operands))
        pairs = zip(
            OPS[f"pd_op.{self.name}"].signature.operands, self.operands, operands, strict=False
        )
        changed = [field for field, old, new in pairs if repr(old) != repr(new)]
        fits = changed and all(set(field.dtypes) >= COMPLEX for field in changed)
        return replace(self, operands=operands) if fits else None

    def build(self, rng, dynamic=False, dtype="float64"):
        """The program `loss = sum(sin(result + noise))`, its feeds, and the names to vary."""
        module, feeds, varied = ModuleOp([]), {}, []
        emit = Emitter.at_end(module.body.block)

        def fed(given):
            if isinstance(given, list) and given and isinstance(given[0], F | Z | np.ndarray):
                return [fed(item) for item in given]
            if isinstance(given, Z):
                return emit(pd_op.ComplexOp, fed(given.part), fed(given.part))
            if not isinstance(given, F | np.ndarray):
                return given
            name = f"x{len(feeds)}"
            if isinstance(given, F):
                varied.append(name)
                given = np.asarray(rng.uniform(given.low, given.high, given.shape))
            feeds[name] = given = given.astype(dtype) if given.dtype.kind == "f" else given
            shape = [-1, *given.shape[1:]] if dynamic and given.ndim else given.shape
            return emit(pd_op.DataOp, input_name=name, shape=shape, dtype=given.dtype.name)

        op = emit.op(OPS[f"pd_op.{self.name}"], *map(fed, self.operands), **self.attributes)
        values = []
        for result in (op.results[index] for index in self.results):
            values += emit.elements(result) if isinstance(result.type, VecType) else [result]
        emit(pd_op.FetchOp, scramble(emit, values), output_name="loss", col=0)
        return xpir.Program(module), feeds, varied


def scramble(emit, values):
    """A scalar in which each element has a weight of its own."""
    terms = []
    for value in values:
        if tensor_of(value).dtype in COMPLEX:
            value = emit(pd_op.AsRealOp, value)
        value = emit.cast(value, "float64")
        ones = emit(pd_op.FullLikeOp, value, 1.0)
        places = emit(pd_op.CumsumOp, ones, 0, flatten=True)
        flat = emit(pd_op.ReshapeOp, value, [-1])
        terms.append(emit(pd_op.SumOp, emit(pd_op.SinOp, emit(pd_op.AddOp, flat, places)), []))
    return emit(pd_op.AddNOp, terms)


def check(program, feeds, varied, rng, loss=""):
    """Compares the slope along a random direction in each input. Returns the derived program."""
    derived = program.apply(AppendBackwardPass(wrt=tuple(varied), loss=loss))
    column = [name for name, _ in outputs(program.module)].index(loss or "loss")
    gradients = xpir.Executor(derived).run(feeds)[-len(varied) :]
    reused = None if any(map(is_random, program.module.walk())) else xpir.Executor(program)

    def value(moved):
        """A new executor draws the same random numbers again."""
        return (reused or xpir.Executor(program)).run(feeds | moved)[column]

    for name, gradient in zip(varied, gradients, strict=True):
        assert (gradient.shape, gradient.dtype) == (feeds[name].shape, feeds[name].dtype)
        direction = rng.normal(size=gradient.shape)
        ahead, behind = (
            value({name: np.asarray(feeds[name] + step * direction)}) for step in (STEP, -STEP)
        )
        slope = (ahead - behind).sum() / (2 * STEP)
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6), name
    return derived


CASES = []


def case(names, *operands, results=(0,), **attributes):
    CASES.extend(Case(name, operands, attributes, results) for name in names.split())


X, IMAGE, VOLUME = f(3, 4), f(2, 4, 5, 6), f(1, 2, 3, 4, 4)
MASK = np.array([True, False, True, True])

for shape in ((3, 4), ()):
    case("exp expm1 square sin cos atan sinh cosh asinh erf abs assign increment", f(*shape))
    case("floor ceil trunc round relu sigmoid tanh silu swish logsigmoid softsign", f(*shape))
    case("tanh_shrink leaky_relu gelu elu celu selu softplus mish stanh hardtanh", f(*shape))
    case("softshrink hardshrink thresholded_relu softmax log_softmax mean_all", f(*shape))
    case("relu6 hardswish hardsigmoid", F(shape, -7, 7))
    case("sqrt rsqrt reciprocal log log2 log10 log1p lgamma digamma", positive(*shape))
    case("tan asin acos atanh erfinv logit", fraction(*shape))
    case("sum mean max min prod", f(*shape), [])
case("acosh", F((3,), 1.2, 3))
case("gelu", X, approximate=True)
case("elu celu", X, alpha=0.7)
case("softplus", X, beta=2.0, threshold=1.5)
case("soft_relu", X, threshold=1.0)
case("softmax log_softmax", IMAGE, axis=1)
case("softmax", f(40, 32))
case("pow", positive(3), y=2.5)
case("pow", X, y=0)
case("pow", X, y=1)
case("scale", X, 2.5, bias=1.0, bias_after_scale=False)
case("clip", X, -0.5, 0.75)
case("cast", X, dtype="float64")
case("prelu", IMAGE, f(1), mode="all")
case("prelu", IMAGE, f(4), mode="channel")
case("prelu", IMAGE, f(6), mode="channel", data_format="NHWC")
case("prelu", IMAGE, f(1, 4, 5, 6), mode="element")
case("maxout", IMAGE, groups=2, axis=1)
case("swiglu", X, X)
case("swiglu", X)
case("dropout", X, None, 0.25, fix_seed=True, seed=3, mode="upscale_in_train")
case("dropout", X, None, 0.25, is_test=True, mode="downgrade_in_infer")

for x, y in (((3, 4), (3, 4)), ((2, 1, 4), (3, 1)), ((), (3,)), ((8, 16, 9), (16, 1))):
    case("add subtract multiply maximum minimum fmax fmin copysign heaviside", f(*x), f(*y))
    case("divide elementwise_pow remainder", positive(*x), positive(*y))
case("atan2", X, X)
case("where", MASK, X, f(3, 1))
case("lerp", X, f(4), np.array([0.2, 0.4, 0.7, 0.9]))

case("matmul", f(4), f(4))
case("matmul", f(4), f(2, 4, 3))
case("matmul", f(2, 3, 4), f(3), transpose_x=True)
case("matmul", f(2, 3, 4), f(4, 5))
case("matmul", f(2, 4, 3), f(5, 4), transpose_x=True, transpose_y=True)
case("matmul", f(2, 1, 3, 4), f(3, 5, 4), transpose_y=True)
case("matmul", f(4, 3), f(2, 4, 5), transpose_x=True)
case("bmm", f(2, 3, 4), f(2, 4, 2))
case("einsum", [X, f(4, 2)], equation="ij,jk->ki")
case("einsum", [f(2, 3, 4), f(4, 5)], equation="...j,jk")
case("einsum", [f(3, 3, 2), f(1, 4), f(4)], equation="iik,ij,j->j")
case("dot", X, X)
case("cross", X, X)
case("mv", X, f(4))
case("addmm", f(1, 2), X, f(4, 2), alpha=0.5, beta=2.0)
case("baddbmm", f(2, 3, 1), f(2, 3, 4), f(2, 4, 2), alpha=0.5, beta=2.0)
case("linear_v2", f(2, 3, 4), f(5, 4), f(5), transpose_weight=True)
case("fc", f(2, 3, 2), f(6, 4), f(1, 4), activation_type="relu")
case("bilinear", X, f(3, 2), f(5, 4, 2), f(1, 5))
case("kron", X, f(2, 1, 2))
case("trace", f(3, 2, 4), offset=1, axis1=2, axis2=0)
case("inverse det", f(2, 2, 2))

for reduce_over in ({"axis": [1]}, {"axis": [0, -1], "keepdim": True}):
    case("sum mean max min prod amax amin logsumexp var std", f(2, 3, 4), **reduce_over)
case("p_norm", X, porder=2.0, axis=1)
case("p_norm", X, porder=3.0, asvector=True)
case("norm", X, axis=0, epsilon=1e-3)
case("squared_l2_norm", X)
case("add_n", [X, X, X])
case("cumsum", X, 1, exclusive=True, reverse=True)
case("cumsum", X, -1, flatten=True)
case("cumprod", X, dim=1)
case("cumprod", X, dim=0, exclusive=True, reverse=True)
case("frobenius_norm", f(2, 3, 4), [0, 2], keep_dim=False, reduce_all=False)
case("dist", X, f(4), p=3.0)
case("clip_by_norm", X, max_norm=1.0)
case("logcumsumexp", X, axis=1, reverse=True)
case("kthvalue", X, k=2, axis=0)
case("mode cummax cummin", X, axis=1)
case("argsort", X, axis=0)
case("topk", X, 2, axis=1)

LABELS, SOFT = i([2], [0], [3]), np.full((3, 4), 0.3)
case("cross_entropy_with_softmax", X, LABELS, ignore_index=0, results=(1,))
case("cross_entropy_with_softmax", X, i([2, 0, 1, 1]), axis=0, results=(0, 1))
case("cross_entropy_with_softmax", X, SOFT, soft_label=True, results=(1,))
case("cross_entropy_with_softmax", fraction(3, 4), LABELS, use_softmax=False, results=(1,))
case("sigmoid_cross_entropy_with_logits", X, SOFT, SOFT * 5, normalize=True)
case("bce_loss", fraction(3, 4), SOFT)
case("log_loss", fraction(3, 1), SOFT[:, :1], epsilon=1e-3)
case("huber_loss", X, X, delta=0.8)
case("kldiv_loss", X, SOFT, reduction="batchmean")
case("kldiv_loss", X, SOFT, reduction="none", log_target=True)
case("nll_loss", X, i(2, 0, 3), np.linspace(1, 2, 4), ignore_index=0)
case("nll_loss", f(2, 3, 1, 2), i([[2, 0]], [[1, 1]]), reduction="none")
case("label_smooth", X, epsilon=0.1)

case("reshape", X, [2, -1])
case("flatten", IMAGE, start_axis=1, stop_axis=2)
case("squeeze", f(3, 1), [1])
case("unsqueeze", X, [0, 2])
case("transpose", f(2, 3, 4), perm=[1, -1, 0])
case("concat", [X, f(3, 2)], -1)
case("stack", [X, X], axis=1)
case("split", X, [1, -1], 1)
case("split_with_num", X, 1, num=2)
case("unbind", X, axis=1)
case("unstack", X, axis=1, num=4)
case("slice", IMAGE, [1, -1], [3, 0], axes=[1, 2], decrease_axis=[2])
case("slice", f(4), [1], [2], axes=[0], decrease_axis=[0])
case("strided_slice", X, [3], [0], [-2], axes=[1])
case("crop", X, [2, 2], [1, 1])
case("diagonal tril triu", X)
case("diag", f(3), offset=1)
case("diag", X, offset=-1)
case("diag_embed", X, offset=1, dim1=2, dim2=0)
case("embedding", i([1, 2], [1, 0]), X, padding_idx=2)
case("gather", X, i(3, 0, 3, -1), 1)
case("gather", X, np.array(1), 0)
case("index_select", X, i(2, 2, 0), axis=0)
case("gather_nd", f(2, 3, 2), i([1, 2], [1, 2], [0, 0]))
case("index_sample", X, i([0, 0], [3, 1], [2, 2]))
case("take_along_axis", X, i([0, 0], [3, 1], [2, 2]), axis=1)
case("masked_select", X, MASK)
case("multiplex", [X, X], i([1], [0], [1]))
case("meshgrid", [f(2), f(3)])
case("pad", X, 0.5, paddings=[1, 0, 2, 1])
for mode in ("constant", "reflect", "replicate", "circular"):
    case("pad3d", VOLUME, [2, 1, 0, 1, 1, 0], mode=mode, pad_value=0.5)
case("expand", f(3, 1), [2, -1, 4])
case("expand_as", f(3, 1), np.zeros((2, 3, 4)))
case("broadcast_tensors", [f(3, 1), f(4)])
case("tile", X, [2, 1, 2])
case("tile", X, [3])
case("roll", X, [1, -2], axis=[0, 1])
case("flip", X, axis=[1])
case("reverse", X, [0])
case("repeat_interleave", X, repeats=2, axis=1)
case("repeat_interleave_with_tensor_index", X, i(2, 0, 1), axis=0)

case("scatter", X, i(2, 0), f(2, 4))
case("scatter", X, i(2, 2), f(2, 4), overwrite=False)
case("scatter_nd_add", X, i([1, 2], [1, 2], [0, 0]), f(3))
case("index_add", X, i(1, 1), f(3, 2), axis=1)
for accumulate in (False, True):
    case("index_put", X, [i(0, 2, 0), i(1, 1, 1)], f(3), accumulate=accumulate)
case("masked_fill", X, MASK, f())
for reduce in ("assign", "add", "mul", "mean", "amax", "amin"):
    for own in (False, True):
        case(
            "put_along_axis", X, i([1, 1], [0, 3]), f(3, 2), axis=1, reduce=reduce, include_self=own
        )
case("set_value", X, [0], [4], [2], axes=[1], shape=[1], values=[2.0])
case("set_value_with_tensor", X, f(3, 1), [0], [4], [2], axes=[1])
case("set_value_with_tensor", X, f(4), [1], [2], [1], axes=[0], decrease_axes=[0])

case("conv2d", IMAGE, f(3, 4, 3, 2), paddings=[1, 0, 2, 1])
case("conv2d", IMAGE, f(12, 4, 1, 1), paddings=[1, 1])
case("conv2d", IMAGE, f(6, 2, 2, 2), strides=[2, 3], dilations=[2, 1], groups=2)
case("conv2d", IMAGE, f(4, 3, 3, 3), padding_algorithm="SAME", data_format="NHWC", groups=2)
case("depthwise_conv2d", IMAGE, f(4, 1, 3, 3), groups=4, paddings=[1, 1])
case("depthwise_conv2d", IMAGE, f(4, 1, 3, 3), groups=4, strides=[2, 2])
case("depthwise_conv2d", IMAGE, f(8, 1, 2, 2), groups=4, dilations=[2, 2])
VOLUMETRIC = {"strides": [1, 2, 1], "paddings": [1, 0, 1], "dilations": [1, 1, 1]}
case("conv3d conv3d_transpose", VOLUME, f(2, 2, 2, 2, 3), **VOLUMETRIC)
case("conv2d_transpose", IMAGE, f(4, 3, 3, 2), [], strides=[2, 2], paddings=[1, 0], groups=2)
case("conv2d_transpose", IMAGE, f(4, 2, 2, 2), [], strides=[3, 2], output_padding=[2, 1])
case("conv2d_transpose", IMAGE, f(6, 2, 3, 3), [], padding_algorithm="SAME", data_format="NHWC")
case("depthwise_conv2d_transpose", IMAGE, f(4, 1, 2, 2), [11, 12], strides=[2, 2], groups=4)
case(
    "deformable_conv",
    IMAGE,
    f(2, 16, 4, 5),
    f(4, 2, 2, 2),
    f(2, 8, 4, 5),
    deformable_groups=2,
    groups=2,
)
case("deformable_conv", f(1, 2, 4, 4), f(1, 8, 3, 3), f(3, 2, 2, 2), im2col_step=1)
COLUMNS = {"kernel_sizes": [2, 2], "strides": [1, 2], "paddings": [1, 0, 1, 0], "dilations": [1, 1]}
case("unfold", IMAGE, **COLUMNS)
case("fold", f(2, 8, 8), output_sizes=[3, 4], **COLUMNS)

for kind in ("max", "avg"):
    case("pool2d", IMAGE, [2, 2], strides=[2, 2], pooling_type=kind)
    case(
        "pool2d", IMAGE, [3, 3], strides=[2, 2], paddings=[1, 1], ceil_mode=True, pooling_type=kind
    )
    case("pool2d", IMAGE, [3, 4], adaptive=True, pooling_type=kind)
    case("pool2d", IMAGE, [1, 1], global_pooling=True, data_format="NHWC", pooling_type=kind)
    case(
        "pool3d",
        VOLUME,
        kernel_size=[2, 2, 2],
        strides=[1, 2, 1],
        paddings=[0, 0, 1],
        pooling_type=kind,
    )
case("pool2d", IMAGE, [3, 2], paddings=[1, 1], exclusive=False, pooling_type="avg")
case("max_pool2d_with_index", IMAGE, kernel_size=[3, 2], strides=[1, 2], paddings=[1, 0])
case(
    "max_pool3d_with_index",
    VOLUME,
    kernel_size=[2, 2, 3],
    adaptive=True,
    strides=[1, 1, 1],
    paddings=[0, 0, 0],
)

RUNNING = np.linspace(-1, 1, 4), np.linspace(0.5, 2, 4)
case("batch_norm sync_batch_norm", IMAGE, *RUNNING, f(4), f(4))
case("batch_norm", f(3, 2, 4), *RUNNING, data_format="NHWC")
case("batch_norm", X, *RUNNING, f(4), f(4), is_test=True)
case("layer_norm", IMAGE, f(30), f(30), begin_norm_axis=2)
case("layer_norm", X)
case("group_norm", IMAGE, f(4), f(4), groups=2)
case("group_norm", IMAGE, None, f(6), groups=3, data_format="NHWC")
case("instance_norm", IMAGE, f(4), f(4))
case("affine_channel", IMAGE, f(4), f(4), data_layout="NCHW")
case("lrn", IMAGE, n=3, alpha=0.1)

case("nearest_interp bilinear_interp bicubic_interp", IMAGE, out_h=7, out_w=4)
case("bilinear_interp", IMAGE, scale=[2.0, 1.5], align_corners=True, data_format="NHWC")
case("linear_interp", f(2, 2, 4), out_w=7, data_format="NCW")
case("trilinear_interp", VOLUME, out_d=2, out_h=5, out_w=4, data_format="NCDHW")
case("pixel_shuffle", IMAGE, upscale_factor=2)
case("pixel_unshuffle", f(1, 2, 4, 3), downscale_factor=2, data_format="NHWC")
case("channel_shuffle", f(1, 6, 2, 2), groups=2)
case("shuffle_channel", f(1, 6, 2, 2), group=2)
case("temporal_shift", IMAGE, seg_num=2)
for padding in ("zeros", "border", "reflection"):
    case(
        "grid_sample", IMAGE, f(2, 3, 3, 2), padding_mode=padding, align_corners=padding == "border"
    )
case("grid_sample", VOLUME, f(1, 2, 2, 2, 3), mode="nearest")
case("affine_grid", f(2, 2, 3), [2, 1, 3, 4], align_corners=False)
BOXES = np.array([[0.5, 1, 4, 3.5], [1, 0, 5, 4], [2, 2, 3, 4]]), np.array([2, 1], np.int32)
case("roi_align roi_pool", IMAGE, *BOXES, pooled_height=2, pooled_width=3)
case("psroi_pool", IMAGE, *BOXES, pooled_height=2, pooled_width=1, output_channels=2)


def recurrent(mode, gates, layers, directions, *lengths, **attributes):
    cells, states = layers * directions, 1 + (mode == "LSTM")
    widths = [2] * directions + [3 * directions] * (cells - directions)
    weights = [f(3 * gates, n) for width in widths for n in (width, 3)] + [f(3 * gates)] * 2 * cells
    sizes = {"input_size": 2, "hidden_size": 3, "num_layers": layers, "is_bidirec": directions == 2}
    operands = f(4, 2, 2), [f(cells, 2, 3)] * states, weights, *lengths
    case("rnn", *operands, mode=mode, results=(0, 2), **sizes, **attributes)


recurrent("LSTM", 4, 2, 2, i(4, 2))
recurrent("GRU", 3, 2, 1)
recurrent("GRU", 3, 3, 2, dropout_prob=0.25)
recurrent("RNN_TANH", 1, 1, 2)
recurrent("RNN_RELU", 1, 1, 1, i(1, 3))
for origin in (False, True):
    case("gru_unit", f(2, 9), f(2, 3), f(3, 9), f(1, 9), origin_mode=origin, results=(2,))

TOKENS, NORM = f(2, 3, 4), (f(4), f(4))
for first in (False, True):
    case(
        "fused_feedforward",
        *(TOKENS, None, None, f(4, 5), f(5), f(5, 4), f(4), *NORM, *NORM),
        **{"pre_layer_norm": first, "act_method": "gelu"},
        **{"dropout1_fix_seed": True, "dropout2_fix_seed": True},
    )
    case(
        "fused_attention",
        *(TOKENS, *NORM, f(3, 2, 2, 4), f(3, 2, 2), None, f(2, 1, 3, 3), f(4, 4), f(4), *NORM),
        **{"pre_layer_norm": first, "attn_dropout_fix_seed": True, "dropout_fix_seed": True},
        results=(-1,),
    )
case("fused_bn_add_activation", f(2, 2, 3, 4), f(2, 2, 3, 4), *NORM, *RUNNING)

case("real imag as_real", z(3, 2))
case("angle conj", X)
case("as_complex", f(3, 2))
case("complex", X, f(4))
for normalization, is_forward in (
    ("backward", True),
    ("forward", False),
    ("ortho", True),
    ("backward", False),
):
    options = {"axes": [2, 1], "normalization": normalization, "is_forward": is_forward}
    case("fft_c2c", z(2, 3, 4), **options)
    case("fft_r2c", f(2, 5, 4), onesided=True, **options)
    case("fft_r2c", f(2, 4, 3), onesided=False, **options)
    case("fft_c2r", z(2, 3, 4), **options)
    case("fft_c2r", z(2, 3, 4), last_dim_size=5, **options)
for axis in (0, -1):
    case("frame", f(8, 7), frame_length=3, hop_length=2, axis=axis)
    case("overlap_add", f(3, 4, 5), hop_length=2, axis=axis)
LEVELS = np.random.default_rng(0).integers(-128, 128, (16, 64), np.int8)
case(
    "weight_only_linear", f(2, 64), LEVELS, None, np.linspace(0.001, 0.002, 16), weight_dtype="int8"
)


def around(matrix):
    """An input that stays near these numbers, and so keeps their structure."""
    return F(np.shape(matrix), np.asarray(matrix) - 0.2, np.asarray(matrix) + 0.2)


REGULAR = around([[[1, 4, 0], [3, -1, 1], [0.5, 1, -3]], [[3, 1, 0.5], [1, 4, -1], [0.5, -1, 5]]])
for matrix in (f(2, 4, 3), f(2, 3)):
    case("qr", matrix, results=(0, 1))
    case("svd", matrix, results=(1,))
    case("svdvals lu", matrix)
case("qr", f(4, 3), mode="r", results=(1,))
case("lu_unpack", f(2, 3, 2), i([2, 3], [1, 2]), results=(1, 2))
case("eig eigvals slogdet", REGULAR)
case("slogdet_v2", REGULAR, results=(0, 1))
for sides in (f(3), f(2, 3), f(2, 3, 2), f(4, 1, 3, 2)):
    case("solve", REGULAR, sides)
for upper in (False, True):
    case("triangular_solve", REGULAR, f(3, 2), upper=upper, transpose=upper, unitriangular=upper)
    case("cholesky_solve", f(3, 2), REGULAR, upper=upper)
for trans in "NTC":
    case("lu_solve", f(2, 3, 2), REGULAR, i([2, 3, 3], [1, 2, 3]), trans=trans)
for n in (-3, 0, 2):
    case("matrix_power", fraction(2, 3, 3) if n >= 0 else REGULAR, n=n)
case("multi_dot", [f(2), f(2, 5), f(5, 3), f(3, 4)])

case("i0 i0e i1 i1e", X)
case("gammaln polygamma", F((3, 4), 1, 4))
case("gammaincc", np.array([0.5, 2, 7]), positive(2, 3))
case("nextafter", X, np.array(9.0))
case("median nanmedian", f(3, 4, 2), axis=[1], keepdim=False)
case("median nanmedian", f(3, 4, 2), axis=[2, 0], mode="min")
case("reduce_as", f(2, 3, 4), np.zeros((3, 1)))
case("renorm", f(3, 4, 2), p=3.0, axis=1, max_norm=1.6)
case("spectral_norm", positive(2, 3, 2), np.ones(3), np.ones(4), dim=1, power_iters=12)
case("rrelu", X)

EDGES = i(0, 1, 2, 0), i(1, 1, 0, 2)
for how in ("SUM", "MEAN", "MIN", "MAX"):
    case("segment_pool", f(4, 2), i(0, 0, 2, 2), pooltype=how)
    case("send_u_recv", X, *EDGES, [4], reduce_op=how)
    case("send_ue_recv", X, f(4, 1), *EDGES, [0], reduce_op=how, message_op="MUL")
case("send_uv", X, f(3), *EDGES, message_op="MUL")

case(
    "lp_pool2d",
    positive(1, 2, 5, 4),
    kernel_size=[2, 3],
    strides=[2, 2],
    norm_type=3,
    ceil_mode=True,
)
case("fractional_max_pool2d", IMAGE, output_size=[2, 4], random_u=0.3)
case("fractional_max_pool3d", VOLUME, output_size=[2, 2, 3], kernel_size=[2, 2, 2], random_u=0.7)
case("unpool", f(1, 2, 1, 2), i([[[0, 6]], [[5, 3]]]), [2, 4], ksize=[2, 2], strides=[2, 2])
case("unpool3d", f(1, 1, 1, 1, 2), i([[[[4, 11]]]]), ksize=[2, 2, 2])
case("warpctc", f(4, 2, 3), i([1, 1], [2, 0]), i(4, 3), i(2, 1))
case("warprnnt", f(2, 3, 3, 3), i([1, 1], [2, 0]), i(3, 2), i(2, 1))
TRUTH = np.array([[[0.3, 0.6, 0.3, 0.4], [0.7, 0.2, 0.9, 0.5], [0, 0, 0, 0]]]), i([1, 0, 0])
case("yolo_loss", f(1, 14, 2, 2), *TRUTH, anchors=[20, 25, 50, 30], anchor_mask=[0, 1], class_num=2)
LOD, REF = i(0, 3, 3, 5), i(0, 2, 3, 4)
for pooltype in ("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"):
    case("sequence_pool", f(5, 2), LOD, pooltype=pooltype)
case("lod_reset", f(5, 2), LOD)
case("sequence_softmax", f(5, 1), LOD)
case("sequence_reverse", f(5, 2), LOD)
case("sequence_conv", f(5, 2), LOD, f(6, 3), f(2, 2), context_length=3, context_start=-1)
case("row_conv", f(5, 2), LOD, f(2, 2))
case("sequence_expand", f(5, 2), LOD, REF)
case("sequence_expand_as", f(3, 2), LOD)
case("sequence_concat", [f(5, 2), f(4, 2)], [LOD, REF])
case("sequence_slice", f(5, 2), LOD, i([1], [0], [0]), i([2], [0], [1]))
case("sequence_reshape", f(5, 2), LOD, new_dim=1)
case("sequence_pad", f(5, 2), LOD, f(2))
case("sequence_unpad", f(2, 3, 2), i(3, 1))
case("gru", f(5, 6), LOD, f(2, 6), f(1, 6), f(3, 2), is_reverse=True)
case("lstm", f(5, 8), LOD, f(3, 8), f(1, 14), f(3, 3), f(3, 2), f(2, 3), results=(0, 1))
case("linear_chain_crf", f(2, 3, 2), f(4, 2), i([0, 1, 1], [1, 0, 0]), i(3, 2))

QKV, ENDS = (f(2, 2, 2, 2), f(2, 3, 1, 2), f(2, 3, 1, 2)), (i(0, 1, 3), i(0, 2, 3))
case("flash_attn", *QKV, causal=True)
case("flash_attn", *QKV, i(5, 1), f(2, 1, 2, 3), dropout=0.3)
case("flash_attn", *QKV, dropout=0.3, is_test=True)
case("flash_attn_qkvpacked", f(2, 2, 3, 1, 2), dropout=0.3)
case("flash_attn_unpadded", *[f(3, 1, 2)] * 3, *ENDS, None, None, 2, 2, scale=0.5, causal=True)
case("flash_attn_varlen_qkvpacked", f(4, 3, 1, 2), *ENDS, None, None, 2, 2, scale=0.5)
case("flashmask_attention", *QKV, np.tile(i([1], [2], [2]), (2, 1, 1, 1)), causal=True)
case("memory_efficient_attention", *QKV, f(2, 2, 2, 3), *[None] * 4, 2, 3, causal=True)
case("rms_norm", f(2, 4), f(4), normalized_shape=[4])
case("fused_rms_norm_ext", f(2, 4), f(4))
case("fused_rms_norm_quant", f(2, 4), None, None, f(4), f(4))
case("fused_rms_norm_quant", f(2, 4), f(4), f(2, 4), f(4), results=(0, 1))
case("fused_bias_dropout_residual_layer_norm", f(2, 4), f(2, 4), f(4), f(4), f(4))
case("fused_dropout_add", f(2, 4), f(2, 4))
case("fused_rotary_position_embedding", f(2, 3, 2, 4), f(2, 3, 1, 4), results=(0, 1))
case("fused_rotary_position_embedding", f(2, 3, 2, 4), None, None, f(3, 4), f(3, 4))
case("fused_softmax_mask", f(2, 2, 3, 3), np.zeros((2, 1, 3, 3)))
case("fused_softmax_mask_upper_triangle", f(2, 2, 3, 3))

CASES += filter(None, [each.on_complex_numbers() for each in CASES])
