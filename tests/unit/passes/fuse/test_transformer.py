"""Each spelling is fused and keeps its results; each near miss is left alone."""

import math
from collections import Counter
from functools import partial

import numpy as np
import onnx
import pytest
from support import run_onnx

import xpir
from xpir.testing import verify_numerics

LOWEST = float(np.finfo(np.float32).min)
RNG = np.random.default_rng(0)


class Model:
    """A size that is given as text, such as "2", is dynamic."""

    def __init__(self, body, dtype="float32"):
        self.b, self.feeds, self.dtype = xpir.Builder(), {}, dtype
        outputs = body(self)
        for index, out in enumerate(outputs if isinstance(outputs, list) else [outputs]):
            self.b.output(f"y{index}", out)
        self.program = self.b.program()

    def given(self, array, shape=None):
        self.feeds[name := f"x{len(self.feeds)}"] = array
        return self.b.input(name, shape or array.shape, array.dtype.name)

    def x(self, *shape):
        array = RNG.normal(size=[int(size) for size in shape]).astype(self.dtype)
        return self.given(array, [-1 if isinstance(size, str) else size for size in shape])

    def w(self, *shape):
        array = RNG.uniform(0.5, 1.5, shape).astype(self.dtype)
        return self.b.parameter(f"w{RNG.integers(1 << 30)}", array)

    def fused(self, tolerance=1e-5):
        fused = verify_numerics(self.program, "fuse-transformer", self.feeds, tolerance=tolerance)
        return count(fused)


def count(program):
    return Counter(op.name.removeprefix("pd_op.") for op in program.module.walk())


def mean(x, axis=-1):
    return x.mean([axis], keepdim=True)


def layer_norm(x, axis=-1, epsilon=1e-5):
    u = mean(x, axis)
    return (x - u) / (mean((x - u) ** 2, axis) + epsilon).sqrt()


def rms_norm(x):
    return x * (mean(x**2) + 1e-6).rsqrt()


def llama_norm(m):
    x = m.x("2", 3, 8)
    inverse = (mean(x.astype("float32") ** 2) + 1e-6).rsqrt()
    return (inverse * x.astype("float32")).astype(x.dtype) * m.w(8)


def summed_norm(m):
    x = m.x(2, 8)
    centered = x - mean(x)
    variance = centered.square().sum([1], keepdim=True) / 8
    return centered * (variance + 1e-5).sqrt().reciprocal()


def counted_norm(m):
    x = m.x("2", 8)
    centered = x - mean(x)
    total = (centered**2).sum([1], keepdim=True)
    count = x.numel().astype("float32") / total.numel().astype("float32")
    return centered / (total / count + 1e-5).sqrt()


def windows(m):
    x = m.x("4", 2, 3, 4)
    scores = (x.matmul(x, transpose_y=True) / 2).reshape([-1, 2, 2, 3, 3]) + m.x(1, 2, 1, 3, 3)
    return scores.reshape([-1, 2, 3, 3]).softmax() @ x


def frozen_batch_norm(m, shape=(1, -1, 1, 1)):
    scale, bias, mean, variance = (m.w(4).reshape(list(shape)) for _ in range(4))
    factor = scale * (variance + 1e-5).rsqrt()
    return m.x("2", 4, 4, 4) * factor + (bias - mean * factor)


def of_x(formula, *shape):
    return lambda m: formula(m.x(*shape or ("2", 8)))


def heads(m, length="3", count=2, batch="2"):
    return m.x(batch, length, count, 4).permute(0, 2, 1, 3)


def attention(on_scores=lambda m, s: s * 0.5, on_shares=lambda p: p, axis=-1, **queries):
    def body(m):
        q, k, v = heads(m, **queries), heads(m, "5"), heads(m, "5")
        return on_shares(on_scores(m, q.matmul(k, transpose_y=True)).softmax(axis=axis)) @ v

    return body


def padding(m, filler):
    """The second sequence is all padding."""
    array = np.zeros((2, 1, 1, 5), np.float32)
    array[0, ..., 3:] = array[1] = filler
    return m.given(array, [-1, 1, 1, -1])


def visible(m):
    return m.given(np.tril(np.ones((3, 5), bool), -1))


def merged_heads(m, softmax_by_head=False):
    q, k, v = m.x(4, 3, 4), m.x(4, 5, 4), m.x(4, 5, 4)
    scores = (q * 0.5).bmm(k.permute(0, 2, 1)).reshape([2, 2, 3, 5]) + m.x(2, 1, 3, 5)
    if softmax_by_head:
        return scores.softmax().reshape([4, 3, 5]).bmm(v)
    return scores.reshape([4, 3, 5]).softmax().bmm(v)


def grouped(repeat):
    def body(m):
        q, k, v = m.x(2, 4, 3, 4), repeat(m.x(2, 2, 5, 4)), repeat(m.x(2, 2, 5, 4))
        return (q.matmul(k, transpose_y=True) / 2).softmax() @ v

    return body


def shares_are_returned(m):
    shares = heads(m).matmul(heads(m), transpose_y=True).softmax()
    return [shares @ heads(m), shares]


def halves(x):
    return x.ops.concat([-x[..., 2:], x[..., :2]], -1)


def chunks(x):
    first, second = x.split_with_num(-1, num=2)
    return x.ops.concat([-second, first], 3)


def neighbours(x):
    return x.ops.stack([-x[..., 1::2], x[..., ::2]], axis=-1).merge_axes(x.rank - 1, x.rank + 1)


def rotary(turn, shape, table):
    def body(m):
        x = m.x(*shape)
        return x * m.x(*table) + turn(x) * m.x(*table)

    return body


def rotary_by_pairs(as_halves):
    def body(m):
        x, sin, cos = m.x("2", 2, "3", 4), m.w(9, 2), m.w(9, 2)
        length = x.size(2)
        sin, cos = sin[:length], cos[:length]
        a, b = (x[..., :2], x[..., 2:]) if as_halves else (x[..., ::2], x[..., 1::2])
        parts = [a * cos - b * sin, b * cos + a * sin]
        return m.b.concat(parts, -1) if as_halves else m.b.stack(parts, axis=4).merge_axes(3, 5)

    return body


def filled_like(m, scores):
    filler = scores.full_like(LOWEST) + scores.full_like(0)
    return visible(m).where(scores / 2, filler)


def paddle_where(condition, x, y):
    """As `paddle.where` broadcasts."""
    zeros = x.full_like(0) + y.full_like(0) + condition.full_like(0).astype(x.dtype)
    return (condition.astype(x.dtype) + zeros).astype("bool").where(x + zeros, y + zeros)


def hidden_by(filler, *masks):
    """The first query sees no key, and the scores are large enough to show through -1e9."""

    def on_scores(m, scores):
        filled = paddle_where(visible(m), scores * 32, m.b.number(filler, "float32"))
        return sum((padding(m, each) for each in masks), filled)

    return attention(on_scores, length=3)


def zeroed_shares(m, zeroed=None):
    hidden = visible(m)
    scores = heads(m, 3).matmul(heads(m, 5), transpose_y=True).masked_fill(hidden, LOWEST)
    return scores.softmax().masked_fill(hidden if zeroed is None else zeroed, 0) @ heads(m, 5)


def by_einsum(m, second="bhij,jbhd->ibhd"):
    q, k, v = (m.x(3, "2", 3, 4) for _ in range(3))
    scores = m.b.einsum([q, k], equation="ibhd,jbhd->bhij") / 2 + m.x(3, 3)
    return m.b.einsum([scores.softmax(), v], equation=second)


def of_rank(*batch):
    def body(m):
        q, k, v = m.x(*batch, 3, 4), m.x(*batch, 5, 4), m.x(*batch, 5, 4)
        return (
            q.matmul(k, transpose_y=True) / 2 + m.x(*batch[:1], *[1] * len(batch), 5)
        ).softmax() @ v

    return body


def features_first(m):
    q, k, v = (m.x("2", 2, 4, length) for length in (3, 5, 5))
    return v @ (q.permute(0, 1, 3, 2) @ k / 2).softmax().permute(0, 1, 3, 2)


def keys_first(m):
    scores = heads(m, 5).matmul(heads(m), transpose_y=True) / 2 + m.x(5, 1)
    return scores.softmax(axis=2).matmul(heads(m, 5), transpose_x=True)


def rows_and_columns(m):
    """The keys of an image get a bias for their row and one for their column."""
    q, k, v = (m.x(2, 6, 4) for _ in range(3))
    scores = (q / 2).matmul(k, transpose_y=True).reshape([2, 6, 2, 3])
    return (scores + m.x(2, 6, 2, 1) + m.x(2, 6, 1, 3)).reshape([2, 6, 6]).softmax() @ v


def computed_sizes(m):
    x = m.x("4", "4", 4)[:, 1:]
    scores = x.bmm(x.permute(0, 2, 1)) / 2 + m.x("4", 1, "3")
    rows = [scores.size(1), scores.size(2)]
    shares = (scores.reshape([-1, 2, *rows]) + m.x("2", 1, "3", "3")).softmax()
    return shares.reshape([-1, shares.size(2), shares.size(3)]).bmm(x)


def rotary_of_reshaped_pairs(m):
    pairs, table = m.x(3, "2", 2, 4).reshape([3, -1, 2, 2, 2]), m.x(3, 1, 1, 2, 2)
    a, b, cos, sin = (each[..., index] for each in (pairs, table) for index in (0, 1))
    return m.b.stack([a * cos - b * sin, b * cos + a * sin], axis=-1).merge_axes(3, 5)


def rotary_of_a_computed_size(m):
    x = m.x("3", 8)
    x = x.reshape([x.size(0), 2, -1])
    half = x.size(2) // 2
    return x * m.w(1, 1, 4) + m.b.concat([-x[..., half:], x[..., :half]], -1) * m.w(1, 1, 4)


def weight_first(m):
    x = m.x("2", "8")
    centered = x - mean(x)
    return m.w(8) * centered / (mean(centered**2) + 1e-6).sqrt() + m.w(8)


def gelu_erf(x):
    return x * 0.5 * (1 + (x / math.sqrt(2)).erf())


def gelu_tanh(x, cubic=0.044715):
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + cubic * x**3)).tanh())


def gelu_fast(x):
    return x * (1 + (0.79788456 * x * (1 + 0.044715 * x * x)).tanh()) * 0.5


def silu(x):
    return x.sigmoid() * x


FLASH, SCALED, ROTARY = (
    "flash_attn",
    "memory_efficient_attention",
    "fused_rotary_position_embedding",
)
FUSED = {
    "layer norm": (lambda m: m.w(8) * layer_norm(m.x("2", 3, 8)) + m.w(8), "layer_norm"),
    "layer norm by sums": (summed_norm, "layer_norm"),
    "layer norm of channels": (
        lambda m: m.w(4, 1, 1) * layer_norm(m.x("2", 4, 3, 4), 1) + m.w(4, 1, 1),
        "layer_norm",
    ),
    "layer norm by paddle.var": (counted_norm, "layer_norm"),
    "weight before the division": (weight_first, "layer_norm"),
    "rms norm of an input": (lambda m: rms_norm(m.x("2", "8")) * m.w(8), "rms_norm"),
    "rms norm": (llama_norm, "rms_norm"),
    "frozen batch norm": (frozen_batch_norm, "batch_norm"),
    "gelu": (of_x(gelu_erf), "gelu"),
    "gelu by tanh": (of_x(gelu_tanh), "gelu"),
    "fast gelu": (of_x(gelu_fast), "gelu"),
    "silu": (of_x(silu), "silu"),
    "swiglu": (lambda m: m.x(2, 8) * silu(m.x(2, 8)), "swiglu"),
    "attention": (attention(), FLASH),
    "no scale": (attention(lambda m, s: s), SCALED),
    "padding": (attention(lambda m, s: s / 2 + padding(m, -1e4)), FLASH),
    "lowest padding": (attention(lambda m, s: padding(m, LOWEST) + s / 2), FLASH),
    "two masks": (attention(lambda m, s: (s + m.x(2, 3, 5)) / 3 - m.x(3, 5)), SCALED),
    "where": (attention(lambda m, s: visible(m).where(s / 2, LOWEST), length=3), FLASH),
    "masked fill": (
        attention(lambda m, s: (s / 2).masked_fill(~visible(m), LOWEST), length=3),
        FLASH,
    ),
    "filled padding": (
        attention(lambda m, s: visible(m).where(s / 2 + padding(m, LOWEST), LOWEST), length=3),
        FLASH,
    ),
    "filled like": (attention(filled_like, length=3), FLASH),
    "causal": (attention(lambda m, s: s / 2 + s.full_like(-1e4).triu(diagonal=1)), FLASH),
    "dropout": (attention(on_shares=lambda p: p.dropout(p=0.25, is_test=True)), FLASH),
    "shared queries": (attention(batch=1), FLASH),
    "one sequence for now": (attention(batch="1"), FLASH),
    "one query, many masks": (attention(lambda m, s: s / 2 + m.x("3", 5), length=1), FLASH),
    "temperature for each head": (attention(lambda m, s: s / m.w(2, 1, 1) + m.x(5)), SCALED),
    "largest score subtracted": (
        attention(lambda m, s: (s / 64 - (s / 64).max([-1], keepdim=True)) * 32),
        FLASH,
    ),
    "filled with -1e4": (hidden_by(-1e4), SCALED),
    "filled with -1e9": (hidden_by(-1e9), SCALED),
    "filled as low as the padding": (hidden_by(-100, -100), SCALED),
    "filled with a small number": (hidden_by(-3), SCALED),
    "hidden shares are zeroed": (zeroed_shares, SCALED),
    "fused softmax": (
        lambda m: (
            heads(m).matmul(heads(m), transpose_y=True).fused_softmax_mask(m.x(2, 1, 3, 3))
            @ heads(m)
        ),
        SCALED,
    ),
    "triangular softmax": (
        lambda m: (
            heads(m).matmul(heads(m), transpose_y=True).fused_softmax_mask_upper_triangle()
            @ heads(m)
        ),
        SCALED,
    ),
    "einsum": (by_einsum, FLASH),
    "no batch": (of_rank(), FLASH),
    "two batch axes": (of_rank(2, 3, 2), FLASH),
    "features first": (features_first, FLASH),
    "keys first": (keys_first, FLASH),
    "rows and columns": (rows_and_columns, FLASH),
    "computed sizes": (computed_sizes, FLASH),
    "windows": (windows, FLASH),
    "merged heads": (merged_heads, FLASH),
    "softmax by head": (lambda m: merged_heads(m, True), FLASH),
    "tiled heads": (
        grouped(lambda x: x[:, :, None].tile([1, 1, 2, 1, 1]).reshape([2, 4, 5, 4])),
        FLASH,
    ),
    "interleaved heads": (grouped(lambda x: x.repeat_interleave(repeats=2, axis=1)), FLASH),
    "rotary": (rotary(halves, (2, 3, 2, 4), (1, 3, 1, 4)), ROTARY),
    "rotary, heads first": (rotary(chunks, (2, 2, 3, 4), (3, 4)), ROTARY),
    "rotary by sequence": (rotary(neighbours, (2, 2, 3, 4), (2, 1, 3, 4)), ROTARY),
    "rotary by halves": (rotary_by_pairs(True), ROTARY),
    "rotary by pairs": (rotary_by_pairs(False), ROTARY),
    "rotary of reshaped pairs": (rotary_of_reshaped_pairs, ROTARY),
    "rotary of a computed size": (rotary_of_a_computed_size, ROTARY),
    "rotary of one angle": (rotary(halves, (2, 3, 2, 4), (4,)), ROTARY),
    "rotary without a batch": (rotary(neighbours, (3, 2, 4), (3, 1, 4)), ROTARY),
}
LEFT = {
    "norm with a large epsilon": (of_x(lambda x: layer_norm(x, epsilon=0.1)), "sqrt"),
    "mean over another axis": (
        of_x(lambda x: (x - mean(x, 0)) / mean((x - mean(x, 0)) ** 2).sqrt()),
        "subtract",
    ),
    "norm of another tensor": (lambda m: m.x(2, 8) * mean(m.x(2, 8) ** 2).rsqrt(), "rsqrt"),
    "norm by the sum": (of_x(lambda x: x * (x**2).sum([1], keepdim=True).rsqrt()), "rsqrt"),
    "weight for each row": (lambda m: rms_norm(m.x(8, 8)) * m.w(8, 1), "multiply"),
    "norm that rounds": (
        of_x(lambda x: x * mean(x**2).rsqrt().astype("float16").astype("float32")),
        "rsqrt",
    ),
    "batch norm of columns": (lambda m: frozen_batch_norm(m, (1, 1, 1, -1)), "rsqrt"),
    "other cubic": (of_x(lambda x: gelu_tanh(x, 0.05)), "tanh"),
    "twice gelu": (of_x(lambda x: x * (1 + (x / math.sqrt(2)).erf())), "erf"),
    "broadcast gate": (lambda m: m.x(2, 8) * m.x(8).silu(), "silu"),
    "softmax over queries": (attention(axis=2), "softmax"),
    "factor for each key": (attention(lambda m, s: s * m.x(5)), "softmax"),
    "varying filler": (attention(lambda m, s: visible(m).where(s, m.x(5)), length=3), "softmax"),
    "other shares are zeroed": (lambda m: zeroed_shares(m, ~visible(m)), "softmax"),
    "softmax over heads": (attention(axis=1), "softmax"),
    "einsum over heads": (lambda m: by_einsum(m, "bhij,jbhd->ibjd"), "softmax"),
    "largest of each column": (attention(lambda m, s: s - s.max([2], keepdim=True)), "max"),
    "mask less scores": (attention(lambda m, s: m.x(3, 5) - s), "softmax"),
    "shares are returned": (shares_are_returned, "softmax"),
    "heads in turn": (
        grouped(lambda x: x[:, None].tile([1, 2, 1, 1, 1]).reshape([2, 4, 5, 4])),
        "tile",
    ),
    "halves not swapped": (
        rotary(lambda x: x.ops.concat([-x[..., :2], x[..., 2:]], -1), (2, 3, 2, 4), (3, 1, 4)),
        "concat",
    ),
    "angles for each head": (rotary(halves, (2, 3, 2, 4), (3, 2, 4)), "concat"),
}
ATTENTIONS = ("lowest padding", "two masks", "tiled heads", "one sequence for now", "einsum")
SPELLED_OUT = {"softmax", "sqrt", "rsqrt", "erf", "tanh", "sigmoid", "mean"}
SPELLED_OUT |= {"matmul", "bmm", "einsum"}


@pytest.mark.parametrize("name", FUSED)
def test_a_spelling_is_fused(name):
    body, op = FUSED[name]
    ops = Model(body).fused()
    assert ops[op] == 1
    assert not ops.keys() & (SPELLED_OUT | {"multiply", "tile", "repeat_interleave"})


@pytest.mark.parametrize("name", LEFT)
def test_a_near_miss_is_left(name):
    body, op = LEFT[name]
    assert Model(body).fused()[op] >= 1


def test_a_query_that_sees_no_key_gives_zeros_as_in_onnx():
    model = Model(attention(lambda m, s: visible(m).where(s, -math.inf), length=3))
    programs = model.program, model.program.apply("fuse-transformer")
    (before,), (after,) = (xpir.Executor(each).run(model.feeds) for each in programs)
    assert np.isnan(before[:, :, 0]).all()
    np.testing.assert_allclose(after, np.nan_to_num(before), atol=1e-6)


@pytest.mark.parametrize("name", ["where", "merged heads", "rotary", "rotary by pairs"])
def test_auto_cast_does_not_hide_a_formula(name):
    body, op = FUSED[name]
    model = Model(body)
    model.program = model.program.apply("auto-cast{level=O2}")
    assert model.fused(tolerance=5e-3)[op] == 1


def test_half_precision_with_float32_inside():
    def upcast(m):
        scores = (heads(m) * 0.5).matmul(heads(m), transpose_y=True)
        return scores.astype("float32").softmax().astype("float16") @ heads(m)

    for body, op in ((llama_norm, "rms_norm"), (upcast, FLASH)):
        ops = Model(body, "float16").fused(tolerance=2e-3)
        assert (ops[op], ops["cast"]) == (1, 0)


@pytest.mark.parametrize(
    "name",
    ["rms norm", "swiglu", "rotary", "two masks", "tiled heads", "filled with a small number"],
)
def test_gradients_are_kept(name):
    model = Model(FUSED[name][0])
    programs = model.program, model.program.apply("fuse-transformer")
    runs = [xpir.Function(program).vjp(model.feeds) for program in programs]
    (out,) = xpir.Executor(model.program).run(model.feeds)
    wanted, got = (backward(np.cos(out)) for _, backward in runs)
    assert got.keys() == wanted.keys() != set()
    for each in wanted:
        np.testing.assert_allclose(got[each], wanted[each], atol=1e-4)


def test_float64_keeps_its_digits():
    assert Model(of_x(layer_norm), "float64").fused(tolerance=0)["layer_norm"] == 0


def test_training_dropout_and_stopped_gradients_stay():
    dropped = Model(attention(on_shares=lambda p: p.dropout(p=0.25))).program
    assert count(dropped.apply("fuse-transformer"))["softmax"] == 1
    stopped = xpir.parse("""
        %x = pd_op.data(name = "x", shape = [2])
        %gate = pd_op.sigmoid(%x) {stop_gradient}
        %y = pd_op.multiply(%x, %gate)
        pd_op.fetch(%y, name = "y", col = 0)""")
    assert count(stopped.apply("fuse-transformer"))["sigmoid"] == 1


def test_projections_are_merged_and_their_weights_stay_shared():
    def body(m):
        weights, bias = [m.w(8, width) for width in (8, 4, 4)], m.w(4)
        layers = [[x @ w for w in weights] for x in (m.x("2", 8), m.x(3, 8))]
        return [y for q, k, v in layers for y in (q.exp().log(), k, v + bias)]

    model = Model(body)
    ops = model.fused()
    assert (ops["matmul"], ops["pd_builtin.parameter"]) == (2, 2)
    assert count(model.program.apply("fuse-transformer{projections=false}"))["matmul"] == 6


def test_gate_and_up_feed_one_swiglu():
    def body(m):
        x = m.x("2", 8)
        return (x @ m.w(8, 6)) * silu(x @ m.w(8, 6))

    ops = Model(body).fused()
    assert (ops["matmul"], ops["swiglu"], ops["split"]) == (1, 1, 0)


def test_one_op_turns_queries_and_keys():
    def body(m):
        sin, cos = m.x(3, 1, 4), m.x(3, 1, 4)
        return [x * cos + halves(x) * sin for x in (m.x(2, 3, 4, 4), m.x(2, 3, 2, 4))]

    assert Model(body).fused()[ROTARY] == 1


@pytest.mark.parametrize(
    ("name", "operator", "since"),
    [
        ("layer norm", "LayerNormalization", 17),
        ("gelu by tanh", "Gelu", 20),
        ("rms norm", "RMSNormalization", 23),
        *((name, "Attention", 23) for name in ATTENTIONS),
    ],
)
def test_an_export_has_the_operators_of_its_opset(name, operator, since, tmp_path):
    model = Model(FUSED[name][0])
    (wanted,) = xpir.Executor(model.program).run(model.feeds)
    for opset in (since - 1, since):
        (got,) = run_onnx(model.program, model.feeds, tmp_path, opset)
        np.testing.assert_allclose(got, wanted, atol=1e-5)
        nodes = onnx.load(tmp_path / "model.onnx").graph.node
        assert (operator in {node.op_type for node in nodes}) == (opset == since)


def drawn_attention(m, rng):
    """Sizes are small and often equal or 1, so that a wrong axis or broadcast would still run."""
    batch = [int(size) for size in rng.choice([1, 2], rng.integers(4))]
    queries, keys, size = (int(each) for each in rng.choice([1, 2, 2, 3], 3))

    def tensor(*shape):
        return m.x(*(str(n) if n > 1 and rng.random() < 0.3 else n for n in shape))

    def broadcast(shape):
        sizes = [n if rng.random() < 0.7 else 1 for n in shape]
        return tensor(*sizes[rng.integers(len(sizes)) if rng.random() < 0.3 else 0 :])

    def factor(rows):
        return tensor(*(n if rng.random() < 0.9 else 1 for n in batch), rows, size)

    shape = [*batch, queries, keys]
    scores = tensor(*batch, queries, size).matmul(factor(keys), transpose_y=True)
    steps = [
        lambda s: s * float(rng.choice([0.5, 0.25, -0.5])),
        lambda s: s / broadcast(shape).exp(),
        lambda s: s - broadcast(shape),
        lambda s: (broadcast(shape) > 0).where(s, float(rng.choice([-2, -1e4, LOWEST]))),
        lambda s: (s.reshape([-1, keys]) + tensor(keys)).reshape(shape),
        lambda s: (s.reshape([-1, queries]) + tensor(queries)).reshape(shape),
    ]
    for index in rng.integers(len(steps), size=rng.integers(4)):
        scores = steps[index](scores)
    is_turned = rng.random() < 0.3
    shares = scores.softmax(axis=-2 if is_turned != (rng.random() < 0.1) else -1)
    if is_turned:
        return shares.matmul(factor(queries), transpose_x=True)
    return shares @ factor(keys)


def test_drawn_attentions_keep_their_results():
    rngs = map(np.random.default_rng, range(40))
    counts = [Model(partial(drawn_attention, rng=rng)).fused(tolerance=1e-3) for rng in rngs]
    assert sum(not ops["softmax"] for ops in counts) > 10
