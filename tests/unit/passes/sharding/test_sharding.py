"""Sharded equals local, for random meshes and placements."""

import itertools
import json
import zlib
from collections import Counter

import numpy as np
import pytest
from threaded_ranks import ThreadedRanks

import xpir
from xpir.dialects import pd_dist, pd_op
from xpir.dialects.core.fields import REQUIRED
from xpir.dialects.core.op import OPS
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS
from xpir.distributed import launch
from xpir.passes.sharding import notation, rules

MESHES = [{"a": 2}, {"a": 3}, {"a": 4}, {"a": 2, "b": 2}, {"a": 3, "b": 2}]
pytestmark = pytest.mark.filterwarnings("ignore:no sharding rule")


@pytest.fixture(autouse=True)
def ranks_are_threads(monkeypatch):
    monkeypatch.setattr(launch, "start", ThreadedRanks)


def assert_same(program, feeds, sharding="shard", steps=1, tolerance=1e-4):
    sharded = program.apply(sharding)
    ours, reference = xpir.Executor(sharded), xpir.Executor(program)
    for _ in range(steps):
        pairs = list(zip(ours.run(feeds), reference.run(feeds), strict=True))
    weights = ours.parameters
    for got, want in pairs + [(weights[n], array) for n, array in reference.parameters.items()]:
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got.astype(float), want.astype(float), tolerance, tolerance)
    return sharded


def collectives(program):
    return Counter(op.name for op in program.module.ops if isinstance(op, pd_dist.CollectiveOp))


class Draw:
    """Makes inputs with random values, placements and dynamic sizes."""

    def __init__(self, seed):
        self.rng, self.b, self.feeds = np.random.default_rng(seed), xpir.Builder(), {}
        self.mesh = MESHES[self.rng.integers(len(MESHES))]
        self.dynamic = self.rng.random() < 0.3

    def __call__(self, *shape, dtype="float32", below=3):
        floats = self.rng.uniform(0.1, 0.9, shape)
        array = floats if dtype == "float32" else self.rng.integers(0, below, shape) + (below == 3)
        self.feeds[name := f"x{len(self.feeds)}"] = (
            array > 1 if dtype == "bool" else array
        ).astype(dtype)
        declared = [
            -1 if self.dynamic and axis == 0 < size - 1 else size for axis, size in enumerate(shape)
        ]
        axes = self.rng.permutation([*self.mesh, *[None] * (len(shape) - 1)])[: len(shape)]
        return self.b.shard_tensor(
            self.b.input(name, declared, dtype), self.mesh, [*axes, None][: len(shape)]
        )


def conv(rank, groups=1, transposed=False):
    def arguments(t):
        filter = (4, 6 // groups) if transposed else (6, 4 // groups)
        if groups > 1:
            filter = (4, 1)
        operands = [t(5, 4, *[5] * rank), t(*filter, *[2] * rank), *[()] * transposed]
        return operands, {"groups": groups}

    return arguments


def resize(rank):
    return lambda t: ([t(3, 4, *[3] * rank)], {"scale": [2.0] * rank})


def batch_norm(**fields):
    return lambda t: ([t(5, 3, 2, 4), t(3), t(3), t(3), t(3)], fields)


def lists(t, count):
    return [[t(5, 4), t(3)] for _ in range(count)]


def adam(t):
    return [
        t(5, 4),
        t(5, 4),
        t(1),
        t(5, 4),
        t(5, 4),
        None,
        t(1),
        t(1),
        t(5, 4),
        None,
        0.9,
        0.99,
        1e-8,
    ], {"multi_precision": True}


def merged_adam(t):
    param, grad, first, second, master = lists(t, 5)
    rate, power1, power2 = ([t(1), t(1)] for _ in range(3))
    return [param, grad, rate, first, second, None, power1, power2, master, 0.9, 0.99, 1e-8], {
        "multi_precision": True
    }


CASES = [
    ("cast", lambda t: ([t(5, 4)], {"dtype": "float64"})),
    ("scale", lambda t: ([t(5, 4), 3.0], {"bias": 1.0})),
    ("clip", lambda t: ([t(5, 4), 0.3, 0.6], {})),
    ("increment", lambda t: ([t(1)], {})),
    ("full_like", lambda t: ([t(5, 4), 2.0], {})),
    ("dropout", lambda t: ([t(5, 4), None, 0.5], {"is_test": False, "mode": "upscale_in_train"})),
    ("add_n", lambda t: ([[t(5, 4), t(5, 4), t(5, 4)]], {})),
    ("where", lambda t: ([t(5, 4, dtype="bool"), t(5, 4), t(5, 4)], {})),
    *((name, lambda t: ([t(5, 3, 4), t(5, 3, 4)], {})) for name in ("add", "atan2")),
    ("shape", lambda t: ([t(5, 4)], {})),
    ("shape64", lambda t: ([t(5, 4)], {})),
    ("matmul", lambda t: ([t(3, 5, 4), t(4, 6)], {})),
    ("matmul", lambda t: ([t(3, 1, 4, 5), t(2, 6, 4)], {"transpose_x": True, "transpose_y": True})),
    ("matmul", lambda t: ([t(4), t(3, 4, 5)], {})),
    ("bmm", lambda t: ([t(3, 5, 4), t(3, 4, 6)], {})),
    *(
        (name, lambda t: ([t(5, 3, 4), [0, -1]], {}))
        for name in ("sum", "mean", "max", "min", "prod")
    ),
    ("mean", lambda t: ([t(5, 3, 4), [1]], {"keepdim": True})),
    ("mean_all", lambda t: ([t(5, 4)], {})),
    ("reshape", lambda t: ([t(5, 4, 6), (0, 2, 2, 6)], {})),
    ("reshape", lambda t: ([t(4, 6, 2), (-1, 12)], {})),
    ("reshape", lambda t: ([t(4, 6), (-1, 4)], {})),
    ("flatten", lambda t: ([t(5, 4, 3)], {"stop_axis": 2})),
    ("squeeze", lambda t: ([t(5, 1, 4), [1]], {})),
    ("unsqueeze", lambda t: ([t(5, 4), [0, 2]], {})),
    ("transpose", lambda t: ([t(5, 3, 4)], {"perm": (2, 0, 1)})),
    ("concat", lambda t: ([[t(5, 3, 2), t(5, 4, 2)], 1], {})),
    ("stack", lambda t: ([[t(5, 4), t(5, 4)]], {"axis": 1})),
    ("split", lambda t: ([t(5, 4, 3), [1, -1], 1], {})),
    ("split_with_num", lambda t: ([t(5, 4), -1], {"num": 2})),
    ("slice", lambda t: ([t(5, 4, 3), [1], [2]], {"axes": [1], "decrease_axis": [1]})),
    *((name, lambda t: ([t(5, 4, 3)], {"axis": 1})) for name in ("softmax", "log_softmax")),
    ("cross_entropy_with_softmax", lambda t: ([t(5, 6), t(5, 1, dtype="int64", below=6)], {})),
    ("embedding", lambda t: ([t(5, 4, dtype="int64", below=7), t(7, 4)], {"padding_idx": 5})),
    ("conv2d", conv(2)),
    ("conv3d", conv(3)),
    ("depthwise_conv2d", conv(2, groups=4)),
    ("conv2d_transpose", conv(2, transposed=True)),
    ("depthwise_conv2d_transpose", conv(2, groups=4, transposed=True)),
    ("pool2d", lambda t: ([t(3, 4, 5, 5), (2, 2)], {"pooling_type": "max"})),
    ("pool3d", lambda t: ([t(3, 4, 3, 3, 3)], {"kernel_size": (2, 2, 2), "pooling_type": "avg"})),
    *((f"{name}_interp", resize(2)) for name in ("nearest", "bilinear", "bicubic")),
    ("linear_interp", resize(1)),
    ("trilinear_interp", resize(3)),
    ("batch_norm", batch_norm()),
    ("batch_norm", batch_norm(is_test=True)),
    ("sync_batch_norm", batch_norm()),
    ("layer_norm", lambda t: ([t(2, 3, 10, 10), t(300), t(300)], {})),
    ("layer_norm", lambda t: ([t(2, 3, 10, 10), t(100), t(100)], {"begin_norm_axis": 2})),
    ("group_norm", lambda t: ([t(5, 4, 3), t(4), t(4)], {"groups": 2})),
    ("sgd_", lambda t: ([t(5, 4), t(1), t(5, 4)], {})),
    ("momentum_", lambda t: ([t(5, 4), t(5, 4), t(5, 4), t(1)], {"mu": 0.9})),
    ("adadelta_", lambda t: ([t(5, 4), t(5, 4), t(5, 4), t(5, 4), t(1)], {})),
    ("adam_", adam),
    ("adamw_", adam),
    ("merged_adam_", merged_adam),
    ("check_finite_and_unscale_", lambda t: ([*lists(t, 1), t(1)], {})),
    (
        "update_loss_scaling_",
        lambda t: (
            [
                *lists(t, 1),
                t(1, dtype="bool"),
                t(1),
                t(1, dtype="int32"),
                t(1, dtype="int32"),
                False,
            ],
            {
                "incr_every_n_steps": 2,
                "decr_every_n_nan_or_inf": 1,
                "incr_ratio": 2,
                "decr_ratio": 0.5,
            },
        ),
    ),
]


def elementwise_cases():
    """The remaining elementwise ops. A new op with another rule fails here."""
    for name, op in OPS.items():
        short = name.removeprefix("pd_op.")
        if (rule := notation.rule_for(op)) and short != name and short not in dict(CASES):
            assert rule in (rules.pointwise, rules.broadcasting), f"{name} needs a case"
            assert all(field.default is not REQUIRED for field in op.signature.attributes), name
            dtype = "float32" if "float32" in op.x.dtypes else "int32"
            shapes = [(5, 1, 4), (3, 4)][: len(op.signature.operands)]
            yield short, lambda t, d=dtype, shapes=shapes: ([t(*s, dtype=d) for s in shapes], {})


@pytest.mark.parametrize(
    ("name", "arguments", "draws"),
    [(*case, 8) for case in CASES] + [(*case, 2) for case in elementwise_cases()],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_op_and_its_gradient(name, arguments, draws):
    for draw in range(draws):
        t = Draw([zlib.crc32(name.encode()), draw])
        operands, fields = arguments(t)
        results = t.b.op(name, *operands, **fields)
        results = [
            v for result in results for v in (result if isinstance(result, list) else [result])
        ]
        results = [value for value in results if "tensor" in repr(value)]
        first, passes = results[1 if name.startswith("cross") else 0], ""
        if OPS[f"pd_op.{name}"] in GRADIENT_OPS:
            t.b.output("loss", t.b.sum(t.b.sin(first * 2.0), []))
            floats = [key for key, array in t.feeds.items() if array.dtype == np.float32]
            wrt = [floats[0], *floats[3:]] if "batch_norm" in name else floats
            passes = f"append-backward{{wrt={','.join(wrt)}}}"
        for index, value in enumerate(results):
            t.b.output(f"y{index}", value)
        assert_same(t.b.program().apply(passes), t.feeds)


@pytest.mark.parametrize("mesh", ["a = 3", "a = 2, b = 3"])
def test_every_pair_of_placements(mesh):
    placements = [
        ", ".join(p) for p in itertools.product(["R", "P", "S0", "S1"], repeat=mesh.count("="))
    ]
    for source in placements:
        moves = [
            f"%y{n} = pd_dist.reshard(%c{n}, placements = [{target}])\n"
            f'pd_op.fetch(%y{n}, name = "{n}", col = {n})'
            for n, target in enumerate(placements)
        ]
        copies = [
            f"%r{n} = pd_op.relu(%x)\n%c{n} = pd_dist.shard_tensor(%r{n}, placements = [{source}])"
            for n in range(len(placements))
        ]
        body = "\n".join(['%x = pd_op.data(name = "x", shape = [7, 2])', *copies, *moves])
        text = f"builtin.module attributes {{pd_dist.mesh = #pd_dist.mesh<{mesh}>}} {{\n{body}\n}}"
        assert_same(
            xpir.parse(text), {"x": np.arange(14, dtype="float32").reshape(7, 2)}, tolerance=0
        )


def transformer_layer(b, x, width=16, heads=4):
    def split_heads(name):
        return b.transpose(
            b.reshape(b.linear(x, width, name), (0, 0, heads, -1)), perm=(0, 2, 1, 3)
        )

    def normalise(value, name):
        return b.layer_norm(value, b.parameter(name, (width,), "ones"), begin_norm_axis=2)

    query, key, value = map(split_heads, "qkv")
    attention = b.softmax(b.matmul(query, key, transpose_y=True) * 0.5)
    mixed = b.reshape(b.transpose(attention @ value, perm=(0, 2, 1, 3)), (0, 0, width))
    x = normalise(x + b.linear(mixed, width, "o"), "norm1")
    return normalise(x + b.linear(b.gelu(b.linear(x, 4 * width, "up")), width, "down"), "norm2")


MEGATRON = {f"{name}.w_0": [None, "mp"] for name in ("q", "k", "v", "up")} | {
    f"{name}.w_0": ["mp", None] for name in ("o", "down")
}
TOKENS = {"x": np.random.default_rng(0).normal(size=(3, 5, 16)).astype("float32")}


def transformer(recompute=False):
    b = xpir.Builder()
    x = b.input("x", [3, 5, 16])
    with b.recompute() if recompute else b.name_scope("layer"):
        y = transformer_layer(b, x)
    with b.auto_cast(enable=False):
        b.output("loss", b.mean(b.sin(y), []))
    return b.program()


def with_plan(folder, mesh, tensors, options=""):
    (folder / "plan.json").write_text(json.dumps({"mesh": mesh, "tensors": tensors}))
    return f'shard{{plan="{folder / "plan.json"}" {options}}}'


def test_megatron_needs_two_all_reduces_each_way(tmp_path):
    program, sharding = transformer(), with_plan(tmp_path, {"mp": 4}, MEGATRON)
    assert collectives(assert_same(program, TOKENS, sharding)) == {"pd_dist.all_reduce": 2}
    wrt = ",".join(["x", *program.parameters])
    both = assert_same(program.apply(f"append-backward{{wrt={wrt}}}"), TOKENS, sharding)
    assert collectives(both) == {"pd_dist.all_reduce": 4}


def test_data_parallel_gradients_travel_together(tmp_path):
    program = transformer().apply("append-backward,append-optimizer{kind=sgd lr=0.1}")
    sharded = assert_same(
        program, TOKENS, with_plan(tmp_path, {"dp": 2}, {"x": ["dp", None, None]}), 2
    )
    assert set(collectives(sharded)) == {"pd_dist.all_reduce"}
    assert collectives(sharded).total() <= 2  # the loss, and all the gradients


@pytest.mark.parametrize(
    "passes",
    [
        "auto-cast{level=O2}",
        "append-backward,append-optimizer{kind=momentum lr=0.01},recompute",
        "append-backward,append-optimizer{kind=sgd lr=0.01},amp{level=O1 loss_scale=8}",
        "append-backward,append-optimizer{kind=momentum lr=0.01},"
        "amp{level=O2 master_grad=true loss_scale=8}",
    ],
)
def test_it_composes_with_the_other_passes(tmp_path, passes):
    sharding = with_plan(tmp_path, {"dp": 2, "mp": 2}, MEGATRON | {"x": ["dp", None, None]})
    sharded = assert_same(transformer(recompute=True).apply(passes), TOKENS, sharding, 2, 1e-2)
    disabled = [op for op in sharded.module.ops if op.name in ("pd_op.sin", "pd_op.sin_grad")]
    assert {op.kernel_dtype() for op in disabled} == {"float32"}


def test_all_ranks_skip_a_step_that_overflowed_on_one():
    b = xpir.Builder()
    x = b.shard_tensor(b.input("x", [4]), {"mp": 2}, ["mp"])
    b.output("loss", b.sum(x * b.parameter("w", (4,), "ones"), []))
    passes = (
        "append-backward,append-optimizer{kind=adam lr=0.1},amp{level=O2 loss_scale=1024},shard"
    )
    executor = xpir.Executor(b.program().apply(passes))
    executor.run({"x": [1, 1, 1, 1e36]})
    assert executor.parameters["w"].tolist() == [1, 1, 1, 1]
    executor.run({"x": [1, 1, 1, 1]})
    assert (executor.parameters["w"] < 1).all()


def test_shard_op_annotates_operands_and_results():
    b, mesh = xpir.Builder(), {"mp": 2}
    matmul = b.shard_op(b.matmul, mesh, [[None, "mp"], ["mp", None]], [["mp", None]])
    b.output("y", matmul(b.input("x", [5, 16]), b.parameter("w", (16, 2))))
    assert collectives(assert_same(b.program(), {"x": TOKENS["x"][0]})) == {
        "pd_dist.reduce_scatter": 1
    }


def test_an_op_without_a_rule_runs_replicated_with_a_remark():
    b = xpir.Builder()
    b.output(
        "y", b.cumsum(b.shard_tensor(b.input("x", [3, 5, 16]), {"dp": 2}, ["dp", None, None]), 0)
    )
    with pytest.warns(xpir.XpirWarning, match=r"no sharding rule covers pd_op\.cumsum \(at "):
        assert collectives(assert_same(b.program(), TOKENS)) == {"pd_dist.all_gather": 1}


def test_a_dynamic_size_that_broadcasts_is_an_error():
    b = xpir.Builder()
    b.output("sum", b.shard_tensor(b.input("x", [-1]), {"dp": 2}, ["dp"]) + b.input("y", [-1]))
    with pytest.raises(xpir.XpirError, match="dynamic size is broadcast"):
        xpir.Executor(b.program().apply("shard")).run({"x": [1, 2], "y": [3]})


def test_a_region_sees_whole_tensors():
    text = """builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 2>} {
      %whole = pd_op.data(name = "x", shape = [3, 5, 16])
      %x = pd_dist.shard_tensor(%whole, placements = [S0])
      %yes = pd_op.full(shape = [], value = 1, dtype = i1)
      %y = pd_op.if(%yes) then {
        %t = pd_op.softmax(%x, axis = 0)
        pd_op.yield(%t)
      } otherwise {
        pd_op.yield(%x)
      }
      pd_op.fetch(%y, name = "y", col = 0)
    }"""
    sharded = assert_same(xpir.parse(text), TOKENS)
    assert any(isinstance(op, pd_op.IfOp) for op in sharded.module.ops)


@pytest.mark.parametrize(
    ("mesh", "tensors", "message"),
    [
        ({"dp": 2}, {"q.w0": [None, "dp"]}, r"no value 'q.w0' \(did you mean 'q.w_0'"),
        ({"dp": 2}, {"q.w_0": [None, "mp"]}, "no mesh axis 'mp'"),
        ({"dp": 2}, {"q.w_0": ["dp"]}, "needs 2 entries"),
        ({"dp": 2}, {"q.w_0": ["dp", "dp"]}, "only one of its dimensions"),
        ({"dp": 0}, {}, "positive sizes"),
        ([2], {}, "a plan must look like"),
    ],
)
def test_bad_plans(tmp_path, mesh, tensors, message):
    with pytest.raises(xpir.XpirError, match=message):
        transformer().apply(with_plan(tmp_path, mesh, tensors))


def test_other_passes_must_come_first(tmp_path):
    with pytest.raises(xpir.XpirError, match="put shard after it"):
        transformer().apply(with_plan(tmp_path, {"mp": 2}, MEGATRON), "auto-cast")
