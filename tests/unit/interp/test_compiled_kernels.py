"""The compiled kernels against the numpy ones, on seeded programs and on lesser processors."""

import ctypes
import mmap
import os
import re
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import xpir
from xpir.dialects.analysis import fusible
from xpir.dialects.core.types import numpy_dtype
from xpir.dialects.pd_op.recurrent import GATES
from xpir.interp import buffers, layout
from xpir.interp.kernels import conv, recurrent
from xpir.interp.native import hot, launch, routines
from xpir.interp.native.codegen import compiler
from xpir.interp.native.codegen.builder import Target
from xpir.interp.native.heads import convolutions, registry, selection
from xpir.interp.native.nests import concatenation, formulas, tile
from xpir.interp.rounding import rounded
from xpir.lowering import fusion

SSE2 = frozenset({"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2"})
AVX2 = SSE2 | {"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "f16c", "fma", "xsave"}
LOW = ["float16", "bfloat16"]
SEEDS = int(os.environ.get("XPIR_TEST_SEEDS", 2))
"""Programs of each kind for each processor. Raise it for a longer search."""


class Wide(Target):
    """LLVM splits its vectors into those that the processor has."""

    lanes, registers = 16, 32


@pytest.fixture(params=[None, AVX2, SSE2], ids=["host", "other", "sse2"])
def processor(request, monkeypatch):
    if features := request.param:
        host = compiler.host()
        if not features <= host.features:
            pytest.skip("this processor cannot run that code")
        target = replace(host, cpu="x86-64", features=features)
        if features is AVX2 and host.lanes == 8:  # the host covers AVX2, so try AVX-512's tiles
            target = Wide(target.triple, target.cpu, features)
        monkeypatch.setattr(compiler, "host", lambda: target)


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


class Free(int):
    """A size that a program declares as dynamic."""


class Case:
    """A drawn program. Its free sizes come from `stream`, and change nothing but its feeds."""

    def __init__(self, seed, dtype, stream=None):
        self.rng, self.b, self.feeds = np.random.default_rng(seed), xpir.Builder(), {}
        self.seed, self.dtype, self.stream = seed, dtype, stream
        self.data = np.random.default_rng([*seed, stream or 0])

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low, high):
        return tuple(self.rng.integers(low, high + 1, count).tolist())

    def free(self, size):
        """`size` in a program of fixed shapes, or else one that the program leaves open."""
        if self.stream is None:
            return size
        choices = {1: [1], 2: [0, 1, 2, 3], 3: [1, 2, 3], 7: [10, 13]}  # every window fits the last
        return Free(self.data.choice(choices.get(self.stream, [1, 2, 5, 8, 17, 33, 41])))

    def tensor(self, *shape, dtype=None, positive=False):
        """An input with its axes in any order in memory, or a weight."""
        dtype, name = dtype or self.dtype, f"t{self.rng.integers(1 << 30)}"
        declared = [-1 if isinstance(size, Free) else size for size in shape]
        is_weight = self.pick(True, False) and self.feeds and -1 not in declared
        # Sums of products of these are exact, so that both paths round the same number.
        values = (self.rng if is_weight else self.data).integers(
            1 if positive else -8, 9, shape
        ) / 8
        if is_weight:
            return self.b.parameter(name, values.astype(numpy_dtype(dtype)))
        order = self.data.permutation(len(shape))
        self.feeds[name] = values.transpose(order).astype(numpy_dtype(dtype), order="C")
        self.feeds[name] = self.feeds[name].transpose(np.argsort(order))
        return self.b.input(name, declared, dtype)

    def channels(self):
        return self.pick(1, 3, 8, 12, 16, 24, 37, 64, 70)

    def image(self, channels):
        layout, sizes = self.pick("NCHW", "NHWC"), self.sizes(1, 9, 12) + self.sizes(1, 9, 40)
        sizes = tuple(map(self.free, sizes))
        shape = (channels, *sizes) if layout == "NCHW" else (*sizes, channels)
        return self.tensor(self.free(self.pick(1, 2)), *shape), layout

    def window(self):
        return {
            "strides": self.sizes(2, 1, 3),
            "paddings": self.sizes(4, 0, 3),
            "dilations": self.sizes(2, 1, 2),
            "padding_algorithm": self.pick("EXPLICIT", "EXPLICIT", "SAME", "VALID"),
        }

    def conv(self):
        x, layout = self.image(depth := self.pick(1, 3, 10, 16, 19))
        filter = self.tensor(self.channels(), depth, *self.sizes(2, 1, 3))
        return self.b.conv2d(x, filter, data_format=layout, **self.window())

    def winograd(self):
        x, layout = self.image(depth := self.pick(16, 19, 40))
        values = self.rng.integers(-8, 9, (self.pick(16, 24, 37, 70), depth, 3, 3)) / 8
        filter = self.b.parameter("filter", values.astype(numpy_dtype(self.dtype)))
        return self.b.conv2d(x, filter, paddings=self.sizes(4, 0, 3), data_format=layout)

    def unpacked(self):
        depth, size = self.pick((80, (3, 3)), (592, (1, 1)), (48, (2, 5)), (16, (4, 4)))
        x, layout = self.image(depth)
        values = self.rng.integers(-8, 9, (self.pick(16, 48), depth, *size)) / 8
        filter = self.b.parameter("filter", values.astype(numpy_dtype(self.dtype)))
        return self.b.conv2d(x, filter, data_format=layout, **self.window())

    def pointwise(self):
        x, layout = self.image(depth := self.channels())
        return self.b.conv2d(x, self.tensor(self.channels(), depth, 1, 1), data_format=layout)

    def grouped(self):
        groups, depth = self.pick(2, 3), self.pick(1, 2, 8, 17)
        x, layout = self.image(groups * depth)
        filter = self.tensor(groups * self.pick(2, 8, 20), depth, *self.sizes(2, 1, 3))
        return self.b.conv2d(x, filter, groups=groups, data_format=layout, **self.window())

    def depthwise(self):
        x, layout = self.image(groups := self.pick(self.channels(), self.channels(), 128))
        filter = self.tensor(groups, 1, *self.sizes(2, 1, 5))
        return self.b.depthwise_conv2d(
            x, filter, groups=groups, data_format=layout, **self.window()
        )

    def transposed(self):
        (x, layout), size = self.image(5), self.sizes(2, 1, 3)
        filter = self.tensor(5, self.channels(), *size)
        return self.b.conv2d_transpose(x, filter, (), strides=size, data_format=layout)

    def transposed_to_a_mask(self):
        (x, layout), size = self.image(5), self.pick((2, 2), (2, 1), (3, 1), (2, 3))
        filter = self.tensor(5, self.pick(1, 1, 2), *size)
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

    def resize(self):
        x, layout = self.image(self.channels())
        resize = self.pick(self.b.nearest_interp, self.b.bilinear_interp, self.b.bicubic_interp)
        size = self.pick({"scale": (2.0, 3.0)}, {"scale": (1.5, 2.25)}, {"out_h": 7, "out_w": 11})
        return resize(x, data_format=layout, align_corners=self.pick(True, False), **size)

    def matmul(self):
        rows, depth, columns = self.pick(1, 5, 49, 150), self.pick(1, 7, 33), self.channels()
        rows, three = self.free(rows), self.free(3)
        depth, columns = (self.pick(size, self.free(size)) for size in (depth, columns))
        flip_x, flip_y = self.pick(True, False), self.pick(True, False)
        x = self.tensor(*self.pick((), (three,), (2, 1)), *(rows, depth)[:: -1 if flip_x else 1])
        y = self.tensor(*self.pick((), (), (three,)), *(depth, columns)[:: -1 if flip_y else 1])
        return self.b.matmul(x, y, transpose_x=flip_x, transpose_y=flip_y)

    def linear(self):
        x, columns = self.tensor(self.free(2), self.free(5), 9), self.channels()
        return self.b.linear_v2(x, self.tensor(9, columns), self.tensor(columns))

    def softmax(self):
        x = self.tensor(2, self.channels(), self.free(3), self.free(self.channels()))
        return self.b.softmax(x, axis=self.pick(-1, 3))

    def attention(self):
        b, heads, depth = self.b, self.free(2), self.pick(1, 7, 16, self.free(5))
        rows, keys = (self.free(self.pick(1, 5, 17, 50)) for _ in range(2))
        flips = [self.pick(True, False) for _ in range(3)]
        shapes = [(rows, depth), (depth, keys), (keys, self.pick(self.channels(), self.free(9)))]
        q, k, v = (
            self.tensor(3, self.pick(heads, heads, 1), *shape[:: -1 if flip else 1])
            for shape, flip in zip(shapes, flips, strict=True)
        )
        scores = b.matmul(q, k, transpose_x=flips[0], transpose_y=flips[1])
        for _ in range(self.pick(0, 1, 2)):
            mask = self.tensor(*(self.pick(1, size) for size in (3, 1, rows, keys)))
            scores = self.pick(b.add, b.multiply)(b.scale(scores, 0.25), mask)
        weights = b.cast(b.softmax(b.cast(scores, dtype="float32"), axis=-1), dtype=self.dtype)
        return b.matmul(weights, v, transpose_y=flips[2])

    def layer_norm(self):
        x, axis = self.tensor(self.free(2), 3, self.channels() + 1), self.pick(1, 2)
        scale, bias = (self.tensor(int(np.prod(x.shape[axis:]))) for _ in range(2))
        return self.b.layer_norm(x, scale, bias, begin_norm_axis=axis)

    def log_softmax(self):
        return self.b.log_softmax(self.tensor(self.free(3), self.free(self.channels())), axis=-1)

    def rms_norm(self):
        x, axis = self.tensor(self.free(2), 3, self.channels()), self.pick(1, 2)
        scale, bias = (self.tensor(int(np.prod(x.shape[axis:]))) for _ in range(2))
        return self.pick(
            lambda: self.b.op("rms_norm", x, scale, normalized_shape=x.shape[axis:]),
            lambda: self.b.op("fused_rms_norm_ext", x, self.tensor(x.shape[2])),
            lambda: self.b.op(
                "fused_rms_norm_quant", x, None, None, scale, bias, begin_norm_axis=axis
            ),
        )()[0]

    def reduction(self):
        shape = (*self.sizes(self.pick(1, 2), 1, 20), self.channels())
        x = self.tensor(*(self.pick(size, self.free(size)) for size in shape))
        reduce = self.pick(self.b.sum, self.b.mean, self.b.max)
        return reduce(x, [self.pick(-1, len(shape) - 1)], keepdim=self.pick(True, False))

    def elementwise(self):
        shape = (*self.sizes(self.pick(1, 2, 3), 1, 9), self.channels())
        return self.b.abs(self.tensor(*(self.pick(size, self.free(size)) for size in shape)))

    def output(self, kind):
        x = getattr(self, kind)()
        self.b.output("y", self.epilogue(x, self.actual_shape(x, kind)))
        return self.b.program()

    def actual_shape(self, x, kind):
        """With free sizes; as 1 where these feeds are an error."""
        if self.stream is None:
            return x.shape
        twin = Case(self.seed, self.dtype, self.stream)
        twin.b.output("y", getattr(twin, kind)())
        try:
            shape = xpir.Executor(twin.b.program(), kernels="numpy").run(twin.feeds)[0].shape
        except xpir.XpirError:
            shape = (1,) * len(x.shape)
        return [size if size >= 0 else Free(n) for size, n in zip(x.shape, shape, strict=True)]

    def epilogue(self, x, shape):
        for _ in range(self.pick(0, 1, 3)):
            other = self.tensor(*(self.pick(1, size) for size in shape))
            x = self.pick(self.b.add, self.b.subtract, self.b.multiply, self.b.maximum)(x, other)
        if len(x.shape) == 4 and x.shape[1] > 0 and self.pick(True, False):
            norm = [self.tensor(x.shape[1], dtype="float32", positive=True) for _ in range(4)]
            x = self.b.hardswish(self.b.batch_norm(x, *norm, is_test=True))
        return x


def fence(feeds, at_end):
    """The same arrays in the same layouts, fenced."""
    feeds = dict(feeds)
    for name, array in feeds.items():
        if sys.platform == "linux" and array.dtype == np.float32 and array.size:
            order = np.argsort(array.strides, kind="stable")[::-1]
            feeds[name] = fenced(array.transpose(order).shape, at_end).transpose(np.argsort(order))
            feeds[name][...] = array
    return feeds


def fence_allocations(monkeypatch, at_end):
    """Buffers get exactly the size that each call asks for."""
    if sys.platform == "linux":
        monkeypatch.setattr(buffers.Buffer, "empty", lambda _, shape: fenced(shape, at_end))
        for module in (launch, tile, selection):
            monkeypatch.setattr(module, "aligned_empty", lambda shape: fenced(shape, at_end))
        pad = layout.padded
        monkeypatch.setattr(convolutions, "padded", lambda *all: fence({0: pad(*all)}, at_end)[0])


def run_compiled(executor, feeds, monkeypatch):
    """Its outputs, with no help from numpy's kernels."""

    def refuse():
        pytest.fail("a fused kernel ran on numpy")

    kernels = [s.call for s in executor._plan._main.steps if isinstance(s.call, hot.HotKernel)]
    assert kernels
    with monkeypatch.context() as patch:
        for kernel in kernels:
            patch.setattr(kernel, "_reference", refuse)
        return executor.run(feeds)


def both_paths(program, feeds, monkeypatch, threads=1):
    """The outputs of numpy's kernels, then of compiled ones."""
    want = xpir.Executor(program, kernels="numpy").run(feeds)
    executor = xpir.Executor(program, kernels="compiled", threads=threads)
    got = run_compiled(executor, feeds, monkeypatch)
    return [[array.astype(np.float32) for array in arrays] for arrays in (want, got)]


def assert_agree(got, want, kind, dtype, seed):
    got, want = got.astype(np.float32), want.astype(np.float32)
    exact = dtype in LOW and not re.search("softmax|norm|attention", kind)
    tolerance = 0 if exact else {"float32": 2e-6, "float16": 2e-3, "bfloat16": 2e-2}[dtype]
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, 0, tolerance * scale, err_msg=str(seed))


KINDS = [
    "conv",
    "pointwise",
    "grouped",
    "depthwise",
    "transposed",
    "pool",
    "resize",
    "matmul",
    "linear",
    "softmax",
    "layer_norm",
    "elementwise",
    "winograd",
    "attention",
    "log_softmax",
    "rms_norm",
    "reduction",
    "unpacked",
    "transposed_to_a_mask",
]


@pytest.fixture(autouse=True)
def no_room_to_pack(request, monkeypatch):
    if "unpacked" in request.node.name:
        monkeypatch.setattr(fusion, "_MOST_PACKED", 0)
        monkeypatch.setattr(conv, "_LARGE_FILTER", 0)
        monkeypatch.delattr(convolutions, "packed_product")


@pytest.mark.parametrize("kind", KINDS)
def test_drawn_programs_agree_and_stay_in_bounds(kind, processor, monkeypatch, request):
    monkeypatch.setattr(launch, "WORTH_SHARING", 0)
    first = 100 * request.node.callspec.indices["processor"]
    for seed in range(first, first + 3):
        if seed == first + 2:
            monkeypatch.setattr(launch, "Launch", partial(launch.Launch, general=True))
        case = Case([seed, KINDS.index(kind)], dtype := ["float32", *LOW][seed % 3])
        program = case.output(kind)
        fence_allocations(monkeypatch, seed % 2)
        [want], [got] = both_paths(program, fence(case.feeds, seed % 2), monkeypatch, 1 + seed % 2)
        assert_agree(got, want, kind, dtype, seed)


@pytest.mark.parametrize("kind", KINDS)
def test_one_compilation_serves_changing_sizes(kind, processor, monkeypatch, request):
    """Among them are 1, 0, and sizes below the vector width and the window."""
    monkeypatch.setattr(launch, "WORTH_SHARING", 0)
    first = 100 * request.node.callspec.indices["processor"]
    for seed in range(first, first + SEEDS):
        dtype, drawn = ["float32", *LOW][seed % 3], [seed, KINDS.index(kind)]
        program = Case(drawn, dtype, stream=1).output(kind)
        reference = xpir.Executor(program, kernels="numpy")
        executor = xpir.Executor(program, kernels="compiled", threads=1 + seed % 2)
        executor._plan._main.shortcut = None  # a replay has two functions, and no fences
        loaded = set()
        for stream in (4, 1, 2, 3, 5, 5, 6, 7):
            (case := Case(drawn, dtype, stream)).output(kind)
            fence_allocations(monkeypatch, stream % 2)
            feeds = fence(case.feeds, stream % 2)
            try:
                [want] = reference.run(feeds)
            except xpir.XpirError as error:
                with pytest.raises(xpir.XpirError, match=re.escape(str(error))):
                    executor.run(feeds)
                continue
            is_empty = not all(array.size for array in feeds.values())
            [got] = executor.run(feeds) if is_empty else run_compiled(executor, feeds, monkeypatch)
            assert_agree(got, want, kind, dtype, (seed, stream))
            loaded.add(len(executor._runner._jit.library._addresses))
        assert len(loaded) == 1


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (2, 1, 3)])
def test_numpy_reads_a_large_filter_in_place_to_the_same_sums(size, groups, monkeypatch):
    rng, rank = np.random.default_rng(0), len(size)
    x = np.float32(rng.integers(-8, 9, (2, 4, 37, *[20] * (rank - 1))))
    filter = np.float32(rng.integers(-8, 9, (6, 4 // groups, *size)))
    window = {"strides": (1,) * rank, "paddings": (1,) * rank, "dilations": (2,) * rank}
    window |= {"padding_algorithm": "EXPLICIT", "data_format": "NCHW", "groups": groups}
    want = conv.conv(x, filter, **window)
    monkeypatch.setattr(conv, "_LARGE_FILTER", 0)
    monkeypatch.delattr(conv, "_as_matrices")
    np.testing.assert_array_equal(conv.conv(x, filter, **window), want, strict=True)


@pytest.mark.parametrize("threads", [1, 2])
def test_concatenation_at_changing_sizes(threads, processor, monkeypatch):
    monkeypatch.setattr(hot, "_WORTH_JOINING", 0)
    monkeypatch.setattr(routines, "WORTH_SHARING", 0)
    monkeypatch.setattr(concatenation, "aligned_empty", lambda shape: fenced(shape, True))
    rng, b = np.random.default_rng(0), xpir.Builder()
    b.output("y", b.concat([b.input(name, [-1] * 4) for name in "abc"], -3))
    executor, join = xpir.Executor(b.program(), kernels="compiled", threads=threads), np.concatenate

    def parts(order, batch, *channels):
        shapes = [np.array([batch, n, 3, 2])[order] for n in channels]
        arrays = [np.float32(rng.normal(size=s)).transpose(np.argsort(order)) for s in shapes]
        return fence(dict(zip("abc", arrays, strict=True)), at_end=batch % 2)

    last, first = [0, 2, 3, 1], [0, 1, 2, 3]
    for feeds in (parts(last, 2, 24, 17, 64), parts(last, 1, 16, 16, 99), parts(first, 3, 3, 5, 4)):
        with monkeypatch.context() as patch:
            patch.delattr(np, "concatenate")
            [got] = executor.run(feeds)
        np.testing.assert_array_equal(got, join(list(feeds.values()), 1), strict=True)
    mixed = parts(last, 2, 24, 17, 64) | {"b": parts(first, 2, 24, 17, 64)["b"]}
    for feeds in (mixed, parts(last, 2, 24, 3, 16), parts(last, 2, 24, 0, 16)):
        np.testing.assert_array_equal(executor.run(feeds)[0], join(list(feeds.values()), 1))
    with pytest.raises(xpir.XpirError, match="concat"):
        executor.run(parts(last, 2, 24, 17, 64) | {"c": parts(last, 3, 24, 17, 64)["c"]})


def test_light_kernels_share_their_code_across_channels():
    def functions(widths):
        b = xpir.Builder()
        feeds = {f"x{n}": np.ones((2, n, 3, 5), "float32") for n in widths}
        for n in widths:
            x = b.input(f"x{n}", [-1, n, -1, -1])
            mean = b.pool2d(x, [1, 1], pooling_type="avg", adaptive=True)
            filter = b.parameter(f"w{n}", np.ones((n, n, 1, 1), "float32"))
            b.output(f"y{n}", b.relu(b.conv2d(mean, filter)))
        executor = xpir.Executor(b.program(), kernels="compiled", threads=1)
        assert [set(y.ravel()) for y in executor.run(feeds)] == [{n} for n in widths]
        return executor._runner._jit.library.function_count

    assert functions([16, 48, 64, 288]) == functions([16]) == 2


@pytest.mark.parametrize("mode", ["LSTM", "GRU", "RNN_TANH", "RNN_RELU"])
def test_recurrent_layers_at_changing_sizes(mode, processor, monkeypatch):
    rng, b = np.random.default_rng(0), xpir.Builder()
    size = {"LSTM": 19, "GRU": 32, "RNN_TANH": 3, "RNN_RELU": 9}[mode]
    rows, names = GATES[mode] * size, ["h", "c"][: 1 + (mode == "LSTM")]
    shapes = [(rows, n) for width in (5, 5, 2 * size, 2 * size) for n in (width, size)]
    shapes += [(rows,)] * (0 if mode == "RNN_RELU" else 8)
    weights = [
        b.parameter(f"w{n}", np.float32(rng.normal(0, 0.3, s))) for n, s in enumerate(shapes)
    ]
    x, states = b.input("x", [-1, -1, 5]), [b.input(name, [4, -1, size]) for name in names]
    settings = {"mode": mode, "hidden_size": size, "num_layers": 2, "is_bidirec": True}
    for number, lengths in enumerate([None, b.input("lengths", [-1], "int32")]):
        out, _, finals, _ = b.op("rnn", x, states, weights, lengths, **settings)
        b.output(f"y{number}", out)
        b.output(f"state{number}", b.concat(finals, 0))
    reference, executor = (xpir.Executor(b.program(), kernels=k) for k in ("numpy", "compiled"))
    for steps, batch in [(6, 4), (1, 1), (0, 2), (3, 0), (2, 100)]:
        feeds = {name: np.float32(rng.normal(size=(4, batch, size))) for name in names}
        feeds["x"] = np.float32(rng.normal(size=(steps, batch, 5)))
        feeds["lengths"] = rng.integers(0, steps + 1, batch, np.int32)
        with monkeypatch.context() as patch:
            if steps * batch:
                patch.delattr(recurrent.Layers, "run_steps")
            results = executor.run(feeds)
        for got, want in zip(results, reference.run(feeds), strict=True):
            np.testing.assert_allclose(got, want, 1e-5, 1e-5, strict=True)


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
        "log",
        "tanh",
        "sigmoid",
        "silu",
        "swish",
        "gelu",
        "relu",
        "relu6",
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
        *(
            b.op(name, x, scale, quant_axis=-1, qmax=255, round_type=t)[0]
            for name in ("quantize_linear", "dequantize_linear")
            for t in (0, 1)
        ),
        b.dropout(x * 2, None, 0.5, is_test=True, mode="upscale_in_train"),
        b.hardswish(x * 0.125),  # numpy overflows on the way to a result above 5.7e37
        b.gelu(x, approximate=True),
        *(b.op("gelu_grad", x, b.clip(y, -1.0, 1.0), approximate=a)[0] for a in (True, False)),
        *(b.pow(x, y=power) for power in (2.0, 3.0)),
        b.swiglu(x, b.clip(y, -1.0, 1.0)),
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
        near_zero = 2e-6 if re.search("gelu|hardswish", str(results[number].ir.owner)) else 1e-37
        np.testing.assert_allclose(got, want, 1e-6, near_zero, err_msg=str(number))


def test_the_pass_fuses_just_what_can_be_compiled():
    assert (set(fusible.HEADS), set(fusible.ELEMENTWISE)) == (
        set(registry.HEADS),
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


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 1e30])
def test_a_wild_pixel_reaches_only_the_windows_of_a_3x3_convolution_that_hold_it(value):
    b = xpir.Builder()
    filter = b.parameter("w", np.ones((16, 16, 3, 3), "float32"))
    b.output("y", b.conv2d(b.input("x", [1, 16, -1, -1]), filter, paddings=(1, 1)))
    reference, compiled = (xpir.Executor(b.program(), kernels=k) for k in ("numpy", "compiled"))
    for wild in (1, value, 1):
        x = np.ones((1, 16, 9, 9), "float32")
        x[0, 3, 4, 5] = wild
        np.testing.assert_allclose(compiled.run({"x": x}), reference.run({"x": x}), rtol=1e-6)


def test_attention_is_one_kernel_however_long(monkeypatch):
    b = xpir.Builder()
    q, k, v = (b.input(name, [2, -1, 8]) for name in "qkv")
    b.output("y", b.softmax(b.matmul(q, k, transpose_y=True) + b.input("m", [-1]), axis=-1) @ v)
    rng = np.random.default_rng(0)
    feeds = {name: rng.normal(size=(2, 900, 8)).astype("float32") for name in "qkv"}
    feeds["m"] = np.where(np.arange(900) % 3, 0, -np.inf).astype("float32")
    [want], [got] = both_paths(b.program(), feeds, monkeypatch, threads=2)
    np.testing.assert_allclose(got, want, atol=2e-5)
    assert str(b.program().apply("lower-to-kernel,fuse-kernels")).count("pd_kernel.fused") == 1
