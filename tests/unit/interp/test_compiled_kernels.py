"""The compiled kernels against the numpy ones, on seeded programs and on lesser processors."""

import ctypes
import mmap
import sys
from dataclasses import replace

import numpy as np
import pytest

import xpir
from xpir.dialects.analysis import fusible
from xpir.dialects.core.types import numpy_dtype
from xpir.interp import buffers
from xpir.interp.native import compiler, formulas, heads, launch, selection
from xpir.interp.rounding import rounded

SSE2 = frozenset({"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2"})
AVX2 = SSE2 | {"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "f16c", "fma", "xsave"}
LOW = ["float16", "bfloat16"]


@pytest.fixture(params=[None, AVX2, SSE2], ids=["host", "avx2", "sse2"])
def processor(request, monkeypatch):
    if features := request.param:
        host = compiler.host()
        if not features <= host.features:
            pytest.skip("this processor cannot run that code")
        monkeypatch.setattr(
            compiler, "host", lambda: replace(host, cpu="x86-64", features=features)
        )


def fenced(shape, at_end):
    """A float32 array with an unreadable page right after it, or right before it."""
    size, page = 4 * int(np.prod(shape)), mmap.PAGESIZE
    inside = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for start in (0, page + inside):
        fence = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(page), 0) == 0
    memory[page : page + inside] = 0xFF  # NaN, wherever a kernel fails to write
    return np.ndarray(shape, np.float32, memory, page + (inside - size) * at_end)


class Case:
    """A drawn program."""

    def __init__(self, seed, dtype):
        self.rng, self.b, self.feeds, self.dtype = (
            np.random.default_rng(seed),
            xpir.Builder(),
            {},
            dtype,
        )

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low, high):
        return tuple(self.rng.integers(low, high + 1, count).tolist())

    def tensor(self, *shape, dtype=None, positive=False):
        """An input with its axes in any order in memory, or a weight."""
        dtype, name = dtype or self.dtype, f"t{self.rng.integers(1 << 30)}"
        # Sums of products of these are exact, so that both paths round the same number.
        values = self.rng.integers(1 if positive else -8, 9, shape) / 8
        if self.pick(True, False) and self.feeds:
            return self.b.parameter(name, values.astype(numpy_dtype(dtype)))
        order = self.rng.permutation(len(shape))
        self.feeds[name] = values.transpose(order).astype(numpy_dtype(dtype), order="C")
        self.feeds[name] = self.feeds[name].transpose(np.argsort(order))
        return self.b.input(name, shape, dtype)

    def channels(self):
        return self.pick(1, 3, 8, 12, 16, 24, 37, 64, 70)

    def image(self, channels):
        layout, sizes = self.pick("NCHW", "NHWC"), self.sizes(1, 9, 12) + self.sizes(1, 9, 40)
        shape = (channels, *sizes) if layout == "NCHW" else (*sizes, channels)
        return self.tensor(self.pick(1, 2), *shape), layout

    def window(self):
        return {
            "strides": self.sizes(2, 1, 3),
            "paddings": self.sizes(4, 0, 3),
            "dilations": self.sizes(2, 1, 2),
            "padding_algorithm": self.pick("EXPLICIT", "EXPLICIT", "SAME", "VALID"),
        }

    def conv(self):
        x, layout = self.image(depth := self.pick(1, 3, 10))
        filter = self.tensor(self.channels(), depth, *self.sizes(2, 1, 3))
        return self.b.conv2d(x, filter, data_format=layout, **self.window())

    def depthwise(self):
        x, layout = self.image(groups := self.channels())
        filter = self.tensor(groups, 1, *self.sizes(2, 1, 5))
        return self.b.depthwise_conv2d(
            x, filter, groups=groups, data_format=layout, **self.window()
        )

    def transposed(self):
        (x, layout), size = self.image(5), self.sizes(2, 1, 3)
        filter = self.tensor(5, self.channels(), *size)
        return self.b.conv2d_transpose(x, filter, (), strides=size, data_format=layout)

    def pool(self):
        x, layout = self.image(self.channels())
        flags = {name: self.pick(True, False) for name in ("ceil_mode", "exclusive")}
        return self.b.pool2d(
            x,
            self.sizes(2, 3, 4),
            strides=self.sizes(2, 1, 2),
            paddings=self.sizes(2, 0, 1),
            pooling_type=self.pick("max", "avg"),
            global_pooling=self.pick(True, False, False),
            data_format=layout,
            **flags,
        )

    def matmul(self):
        rows, depth, columns = self.pick(1, 5, 49, 150), self.pick(1, 7, 33), self.channels()
        flip_x, flip_y = self.pick(True, False), self.pick(True, False)
        x = self.tensor(*self.pick((), (3,), (2, 1)), *(rows, depth)[:: -1 if flip_x else 1])
        y = self.tensor(*self.pick((), (), (3,)), *(depth, columns)[:: -1 if flip_y else 1])
        return self.b.matmul(x, y, transpose_x=flip_x, transpose_y=flip_y)

    def linear(self):
        x, columns = self.tensor(2, 5, 9), self.channels()
        return self.b.linear_v2(x, self.tensor(9, columns), self.tensor(columns))

    def softmax(self):
        x = self.tensor(2, self.channels(), 3, self.channels())
        return self.b.softmax(x, axis=self.pick(-1, 3))

    def layer_norm(self):
        x, axis = self.tensor(2, 3, self.channels() + 1), self.pick(1, 2)
        scale, bias = (self.tensor(int(np.prod(x.shape[axis:]))) for _ in range(2))
        return self.b.layer_norm(x, scale, bias, begin_norm_axis=axis)

    def elementwise(self):
        return self.b.abs(self.tensor(*self.sizes(self.pick(1, 2, 3), 1, 9), self.channels()))

    def epilogue(self, x):
        for _ in range(self.pick(0, 1, 3)):
            other = self.tensor(*(self.pick(1, size) for size in x.shape))
            x = self.pick(self.b.add, self.b.subtract, self.b.multiply, self.b.maximum)(x, other)
        if len(x.shape) == 4 and self.pick(True, False):
            norm = [self.tensor(x.shape[1], dtype="float32", positive=True) for _ in range(4)]
            x = self.b.hardswish(self.b.batch_norm(x, *norm, is_test=True))
        return x


def both_paths(program, feeds, monkeypatch, threads=1):
    """The outputs of numpy's kernels, then of compiled ones with no help from numpy's."""
    want = xpir.Executor(program, kernels="numpy").run(feeds)
    refused, build = [], launch.Launch

    def watched(*arguments):
        refused.append(arguments[0])
        built = build(*arguments)
        refused.pop()
        used.append(built)
        return built

    used = []
    with monkeypatch.context() as patch:
        patch.setattr(launch, "Launch", watched)
        got = xpir.Executor(program, kernels="compiled", threads=threads).run(feeds)
    assert used and not refused
    return [[array.astype(np.float32) for array in arrays] for arrays in (want, got)]


KINDS = [
    "conv",
    "depthwise",
    "transposed",
    "pool",
    "matmul",
    "linear",
    "softmax",
    "layer_norm",
    "elementwise",
]


@pytest.mark.parametrize("kind", KINDS)
def test_drawn_programs_agree_and_stay_in_bounds(kind, processor, monkeypatch, request):
    monkeypatch.setattr(launch, "_WORTH_SHARING", 0)
    first = 100 * request.node.callspec.indices["processor"]
    for seed in range(first, first + 6):
        case = Case([seed, KINDS.index(kind)], dtype := ["float32", *LOW][seed % 3])
        case.b.output("y", case.epilogue(getattr(case, kind)()))
        if sys.platform == "linux":
            for module in (buffers, heads, launch, selection):
                monkeypatch.setattr(module, "aligned_empty", lambda s, n=seed: fenced(s, n % 2))
            for name, array in case.feeds.items():
                if array.dtype == np.float32:
                    order = np.argsort(array.strides, kind="stable")[::-1]
                    copy = fenced(array.transpose(order).shape, seed % 2)
                    case.feeds[name] = copy.transpose(np.argsort(order))
                    case.feeds[name][...] = array
        [want], [got] = both_paths(case.b.program(), case.feeds, monkeypatch, 1 + seed % 2)
        exact = dtype in LOW and kind not in ("softmax", "layer_norm")
        tolerance = 0 if exact else {"float32": 2e-6, "float16": 2e-3, "bfloat16": 2e-2}[dtype]
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, 0, tolerance * np.abs(want).max(), err_msg=str(seed))


def test_every_formula_on_ordinary_and_special_values(processor, monkeypatch):
    rng, b = np.random.default_rng(0), xpir.Builder()
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 1e-20, 88.7, 89, -87, -103, 3e38, -3e38]
    values = np.float32([*special, *rng.normal(0, 4, 500), *rng.normal(0, 0.01, 100)])
    feeds = {"x": values[None], "y": rng.permutation(values)[None]}
    x, y = (b.input(name, array.shape) for name, array in feeds.items())
    positive, scale = b.constant(np.abs(values[::-1]) + 1), b.constant([3.0])
    unary = [
        "abs",
        "square",
        "sqrt",
        "rsqrt",
        "exp",
        "tanh",
        "sigmoid",
        "silu",
        "swish",
        "gelu",
        "relu",
        "relu6",
        "hardswish",
    ]
    quantize = (
        "fake_quantize_moving_average_abs_max fake_quantize_dequantize_moving_average_abs_max"
    )
    results = [
        *(b.op(name, x)[0] for name in unary),
        *(
            b.op(name, x, y)[0]
            for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
        ),
        *(
            b.op(n, x, scale, is_test=True, round_type=t)[0]
            for n in quantize.split()
            for t in (0, 1)
        ),
        *(b.scale(x, 3.0, bias=2.0, bias_after_scale=after) for after in (True, False)),
        b.gelu(x, approximate=True),
        b.clip(x, -1.0, 2.0),
        b.cast(x, dtype="float16"),
        b.leaky_relu(x, negative_slope=0.1),
        b.hardsigmoid(x, slope=0.2, offset=0.5),
        b.prelu(x, scale, mode="all"),
        b.batch_norm(x, positive, positive, is_test=True),
    ]
    for number, result in enumerate(results):
        b.output(f"y{number}", result)
    program = b.program()
    assert {type(op) for op in program.module.ops} >= set(formulas.FORMULAS)
    for number, (want, got) in enumerate(
        zip(*both_paths(program, feeds, monkeypatch), strict=True)
    ):
        near_zero = 1e-6 if "gelu" in str(results[number].ir.owner) else 1e-37
        np.testing.assert_allclose(got, want, 1e-6, near_zero, err_msg=str(number))


def test_the_pass_fuses_just_what_can_be_compiled():
    assert (set(fusible.HEADS), set(fusible.ELEMENTWISE)) == (
        set(heads.HEADS),
        set(formulas.FORMULAS),
    )


def assert_same_bits(got, want):
    assert np.array_equal(np.isnan(got), np.isnan(want))
    number = ~np.isnan(want)
    assert np.array_equal(got[number].view(np.int32), want[number].view(np.int32))


@pytest.mark.parametrize("dtype", LOW)
def test_rounding_of_every_value_every_tie_and_their_neighbours(dtype, processor, monkeypatch):
    with np.errstate(all="ignore"):
        values = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(dtype)).astype(np.float32)
        ties = (values[:-1].astype(np.float64) / 2 + values[1:] / np.float64(2)).astype(np.float32)
        ties = np.append(ties, np.float32([65520, -65520, 3.3961775e38]))
        around = [np.nextafter(ties, np.float32(limit)) for limit in (np.inf, -np.inf)]
        patterns = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16, np.uint32)
        nans = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF])
        x = np.concatenate([values, ties, *around, patterns.view("f4"), nans.view("f4")])
        want = x.astype(numpy_dtype(dtype)).astype(np.float32)
    b = xpir.Builder()
    low = b.cast(b.input("x", x.shape), dtype=dtype)
    b.output("rounded", b.cast(low, dtype="float32"))
    b.output(
        "squared", b.cast(b.square(b.cast(b.input("y", x.shape), dtype=dtype)), dtype="float32")
    )
    _, (got, squared) = both_paths(b.program(), {"x": x, "y": x}, monkeypatch)
    assert_same_bits(got, want)
    with np.errstate(all="ignore"):
        assert_same_bits(squared, rounded(want * want, dtype))
