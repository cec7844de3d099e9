"""Executors under threads, Ctrl-C, changed weights and memory limits."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threaded_ranks import ThreadedRanks
from threadpoolctl import threadpool_info, threadpool_limits

import xpir
from xpir.distributed import launch as ranks
from xpir.interp import blas, buffers
from xpir.interp.native import launch
from xpir.interp.native.codegen import cache, compiler

KERNELS = ["numpy", "auto", "compiled"]
PRODUCT = """builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<mp = 2>} {
  %x = pd_op.data(name = "x", shape = [-1, 64])
  %whole = pd_builtin.parameter(parameter_name = "w") : tensor<64x64xf32>
  %w = pd_dist.shard_tensor(%whole, placements = [S1])
  %h = pd_op.matmul(%x, %w)
  %y = pd_op.relu(%h)
  pd_op.fetch(%y, name = "y", col = 0)
}"""
ONES = {"x": np.ones((2, 64), "float32")}


def layers(count=2, width=64):
    b = xpir.Builder()
    h = b.input("x", [-1, width])
    for _ in range(count):
        h = b.relu(b.linear(b.reshape(h, (-1, width)), width))
    b.output("y", h)
    return b.program()


def training():
    b = xpir.Builder()
    noise = b.uniform([1, 64], 0.0, 1.0, dtype="float32")
    b.output("loss", b.mean(b.square(b.linear(b.input("x", [-1, 64]) + noise, 4)), []))
    return b.program().apply("append-backward,append-optimizer{kind=adam lr=0.1}")


def batch(seed, rows=8):
    return {"x": np.random.default_rng(seed).normal(size=(rows, 64)).astype("float32")}


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[n], second[n]) for n in first)


@pytest.fixture
def in_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield lambda work, items: list(pool.map(work, items))
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("kernels", KERNELS)
def test_threads_get_their_own_answers(kernels, in_threads):
    feeds = [batch(seed, 8 + seed % 2) for seed in range(80)]
    reference, shared = (xpir.Executor(layers(), kernels=k) for k in ("numpy", kernels))
    for got, each in zip(in_threads(shared.run, feeds), feeds, strict=True):
        np.testing.assert_allclose(got, reference.run(each), atol=1e-5)
    assert shared.op_stats == reference.op_stats


COUNTER = """
%n = pd_builtin.parameter(parameter_name = "n") : tensor<1xf32>
%next = pd_op.increment(%n)
pd_builtin.set_parameter(%next, parameter_name = "n")
pd_op.fetch(%n, name = "y", col = 0)"""


@pytest.mark.parametrize("make", [lambda program: xpir.Executor(program).run, xpir.Function])
def test_threads_lose_no_update(make, in_threads):
    run = make(xpir.parse(COUNTER, {"n": np.zeros(1, "float32")}))
    assert sorted(in_threads(lambda _: run()[0].item(), range(200))) == list(range(200))


def test_threads_get_their_own_gradients(in_threads):
    def gradient(function, seed):
        (y,), backward = function.vjp(batch(seed))
        return backward(y)["x"]

    alone, shared = (xpir.Function(layers(), wrt=["x"]) for _ in range(2))
    got = in_threads(lambda seed: gradient(shared, seed), range(30))
    np.testing.assert_allclose(got, [gradient(alone, seed) for seed in range(30)], atol=1e-4)


def test_runs_that_overlap_restore_the_limit_of_blas():
    entered, released = threading.Event(), threading.Event()

    def second():
        blas.with_blas_threads(1, lambda: (entered.set(), released.wait()))

    thread = threading.Thread(target=second)
    with threadpool_limits(2):
        before = threadpool_info()
        blas.with_blas_threads(1, lambda: (thread.start(), entered.wait()))
        released.set()
        thread.join()
        assert threadpool_info() == before


def interrupt(action, after):
    """Raises KeyboardInterrupt after that many of xpir's lines. Returns the lines that ran."""
    lines = []

    def trace(frame, event, _):
        if event == "line":
            lines.append((frame.f_code.co_name, frame.f_lineno))
            if len(lines) - 1 == after:
                raise KeyboardInterrupt
        return trace if frame.f_globals.get("__name__", "").startswith("xpir.") else None

    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return lines


def points(lines, count):
    return np.unique(np.linspace(0, len(lines) - 1, count, dtype=int)).tolist()


def test_ctrl_c_in_the_run_that_compiles_spoils_no_later_run(monkeypatch):
    read = cache.read
    monkeypatch.setattr(cache, "read", lambda key: read(key) or None)  # no program is remembered
    program = layers()
    want = xpir.Executor(program, kernels="numpy").run(batch(1))

    def attempt(after):
        executor = xpir.Executor(program, kernels="auto", threads=1)
        for _ in range(3):
            executor.run(batch(0))
        lines = interrupt(lambda: executor.run(batch(0)), after)
        np.testing.assert_allclose(executor.run(batch(1)), want, atol=1e-5)
        assert executor.last_op_stats["pd_op.relu"] == {"float32": 2}
        return lines

    attempt(None)  # the first one also imports
    lines = attempt(None)
    changing_state = {line for line in lines if line[0] in ("around", "replay", "close")}
    for after in [*points(lines, 20), *map(lines.index, changing_state)]:
        attempt(after)


def test_ctrl_c_while_sizes_change_spoils_no_later_run():
    program = layers(1)
    want = xpir.Executor(program, kernels="numpy").run(batch(1))
    executor = xpir.Executor(program, kernels="compiled", threads=1)
    executor.run(batch(1))
    lines = interrupt(lambda: executor.run(batch(0, 9)), None)
    for after in range(len(lines)):
        executor.run(batch(1))
        interrupt(lambda after=after: executor.run(batch(0, 10 + after)), after)
        np.testing.assert_allclose(executor.run(batch(1)), want, atol=1e-5)


def test_ctrl_c_leaves_a_training_step_done_or_not_done():
    program = training()
    reference, states = xpir.Executor(program), []
    for _ in range(200):
        states.append(reference.parameters)
        reference.run(batch(0))
    executor, steps = xpir.Executor(program), 1
    lines = interrupt(lambda: executor.run(batch(0)), None)
    for after in [*points(lines, 40), *range(len(lines) - 150, len(lines))]:
        interrupt(lambda: executor.run(batch(0)), after)
        steps += not same(executor.parameters, states[steps])
        assert same(executor.parameters, states[steps])
    assert 1 < steps < 190


@pytest.fixture(params=[*KERNELS, "sharded", "float16"])
def prepare(request, monkeypatch):
    monkeypatch.setattr(ranks, "start", ThreadedRanks)
    passes = {"sharded": "shard", "float16": "auto-cast"}.get(request.param, "")
    kernels = "auto" if passes else request.param
    return lambda w: xpir.Executor(xpir.parse(PRODUCT, {"w": w}).apply(passes), kernels=kernels)


def test_an_edit_of_the_users_array_is_always_followed(prepare):
    w = np.ones((64, 64), "float32")
    executor = prepare(w)
    for column in (3, 40, 3):
        for _ in range(5):
            assert np.array_equal(executor.run(ONES)[0][0], w.sum(0))
        w[5, column] += 1
        assert np.array_equal(executor.parameters["w"], w)


def test_an_assignment_is_always_followed(prepare):
    w = np.ones((64, 64), "float32")
    executor = prepare(w)
    first = executor.parameters
    for value in (2, 3):
        executor.parameters["w"] = new = np.full_like(w, value)
        w += 10  # it is no longer the weight
        assert [executor.run(ONES)[0].mean() for _ in range(5)] == [64 * value] * 5
    new += 1
    assert executor.run(ONES)[0].mean() == 64 * 4
    with pytest.raises(ValueError, match="read-only"):
        executor.parameters["w"] *= 2
    assert first["w"] is not executor.parameters["w"]


def test_parameters_are_a_snapshot_that_checks_assignments():
    executor = xpir.Executor(xpir.parse(COUNTER, {"n": (start := np.zeros(1, "float32"))}))
    before = executor.parameters
    start += 5
    assert (executor.run(), before["n"], executor.parameters["n"]) == ([0], 0, 1)
    executor.parameters.update(n=[7])
    for other in (copy.copy(before), before | {}, pickle.loads(pickle.dumps(before))):
        other["n"] = start
    assert executor.run() == [7]
    with pytest.raises(ValueError, match="read-only"):
        executor.parameters["n"][0] = 1
    for name, value, message in [
        ("m", start, "no parameter 'm'"),
        ("n", np.zeros(1), "the parameter 'n' is float64"),
        ("n", np.zeros(2, "float32"), r"the parameter 'n' has the shape \[2\]"),
    ]:
        with pytest.raises(xpir.XpirError, match=message):
            executor.parameters[name] = value


def test_weights_that_passes_make_cannot_be_edited():
    program = xpir.parse(PRODUCT, {"w": np.ones((64, 64), "float32")}).apply("auto-cast{level=O2}")
    with pytest.raises(ValueError, match="WRITEABLE"):
        program.parameters["w"].setflags(write=True)


def test_a_function_owns_its_weights():
    w = np.ones((64, 64), "float32")
    function = xpir.Function(xpir.parse(PRODUCT, {"w": w}))
    for step in range(1, 7):
        assert function(ONES)[0].mean() == 64 * step
        function.parameters["w"] += 1
    assert w.max() == 1
    function.parameters["W"] = w
    with pytest.raises(xpir.XpirError, match="no parameter 'W'"):
        function(ONES)


def test_a_print_keeps_count_when_kernels_are_compiled(capsys):
    text = PRODUCT.replace(
        "%y = pd_op.relu(%h)", '%y = pd_op.print(%h, first_n = 2, message = "!")'
    )
    executor = xpir.Executor(xpir.parse(text, {"w": np.ones((64, 64), "float32")}), kernels="auto")
    for _ in range(7):
        executor.run(ONES)
    assert capsys.readouterr().err.count("!") == 2


@pytest.fixture
def launches(monkeypatch):
    made, build = [], launch.Launch
    monkeypatch.setattr(
        launch, "Launch", lambda *all, **named: made.append(build(*all, **named)) or made[-1]
    )
    return made


def test_packed_weights_are_bounded_and_shared_between_shapes(launches):
    executor = xpir.Executor(layers(8, 1024), kernels="compiled", threads=1)
    for rows in (1, 2):
        executor.run({"x": np.ones((rows, 1024), "float32")})
    packed = {id(array): array.nbytes for each in launches for array in each._prepared}
    assert sum(packed.values()) >> 20 == 16  # of 32


@pytest.mark.parametrize(("kernels", "most"), [("compiled", 20), ("numpy", 4)])
def test_large_filters_are_not_held_twice(kernels, most):
    b = xpir.Builder()
    h = b.input("x", [1, 512, 4, 4])
    for layer in range(6):  # of 9 MiB each
        filter = b.parameter(f"w{layer}", np.full((512, 512, 3, 3), 2**-9, "float32"))
        h = b.relu(b.conv2d(h, filter, paddings=[1, 1]))
    b.output("y", h)
    executor = xpir.Executor(b.program(), kernels=kernels, threads=1)
    tracemalloc.start()
    [y] = executor.run({"x": np.ones((1, 512, 4, 4), "float32")})
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y.min() > 0 and held >> 20 < most


def test_numpy_takes_over_when_the_buffers_do_not_fit(monkeypatch):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(buffers.Buffer, "empty", refuse)
    executor = xpir.Executor(layers(), kernels="auto")
    want = xpir.Executor(layers(), kernels="numpy").run(batch(0))
    assert all(np.array_equal(executor.run(batch(0)), want) for _ in range(9))


UNDER_A_LIMIT = """
import re, resource, sys, numpy as np, pytest, xpir
b = xpir.Builder()
b.output("y", b.relu(b.input("x", [100, 100]) + 1))
executor, feeds = xpir.Executor(b.program(), kernels="auto"), {"x": np.ones((100, 100), "float32")}
size = int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_AS, (size + (200 << 20), -1))
for _ in range(6):
    assert executor.run(feeds)[0].sum() == 20000
np.ones(150 << 20, "uint8")
pytest.raises(xpir.XpirError, xpir.Executor, b.program(), kernels="compiled").match("memory limit")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_llvm_does_not_take_the_last_of_the_memory():
    subprocess.run([sys.executable, "-c", UNDER_A_LIMIT], check=True)


def test_compiled_code_is_freed(monkeypatch):
    libraries, build = weakref.WeakSet(), compiler.Library

    def watched(target):
        libraries.add(library := build(target))
        return library

    monkeypatch.setattr(compiler, "Library", watched)
    executor = xpir.Executor(layers(1), kernels="compiled", threads=1)
    executor.run(batch(0))
    (first,) = map(weakref.ref, libraries)
    executor.close()
    executor.run(batch(0))
    gc.collect()
    assert (first(), len(libraries)) == (None, 1)
    del executor
    gc.collect()
    assert not libraries


def test_the_cache_keeps_what_was_used_last_and_what_is_not_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XPIR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_BYTES", 5 * 4096)
    (tmp_path / "notes").write_bytes(bytes(50_000))
    keys = [f"k{number:040x}" for number in range(12)]
    for age, key in enumerate(keys):
        cache.write(key, b"code")
        os.utime(tmp_path / key, (age, age))
        assert cache.read(keys[0]) == b"code"
    assert sorted(os.listdir(tmp_path)) == [keys[0], *keys[-3:], "notes"]
