"""When kernels are compiled, where they are kept, and whose memory they write."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threaded_ranks import ThreadedRanks

import xpir
from xpir.dialects.analysis.queries import outputs
from xpir.distributed import launch as ranks
from xpir.interp.buffers import plan_buffers
from xpir.interp.native import launch, policy
from xpir.interp.native.codegen import cache, compiler, linker
from xpir.tools import profiling


@pytest.fixture(autouse=True)
def default_mode_and_a_cold_cache(monkeypatch, tmp_path):
    compiler.host()  # or the first test would leave a note of the processor in its cache
    monkeypatch.delenv("XPIR_KERNELS", raising=False)
    monkeypatch.setenv("XPIR_CACHE_DIR", str(tmp_path))


@pytest.fixture
def compiled_rows(monkeypatch):
    """The number of rows that each kernel met in the call that compiled or loaded it."""
    rows, build = [], launch.Launch

    def watched(op, operands, *others, **named):
        built = build(op, operands, *others, **named)
        rows.append(len(operands[0]))
        return built

    monkeypatch.setattr(launch, "Launch", watched)
    return rows


def layers(count=1, width=64):
    b = xpir.Builder()
    h = b.input("x", [-1, width])
    for _ in range(count):
        h = b.relu(b.linear(h, width))
    b.output("y", h)
    return b.program()


def batch(rows, width=64):
    return {"x": np.random.default_rng(rows).normal(size=(rows, width)).astype(np.float32)}


def test_a_program_is_compiled_once_on_the_fourth_run_whatever_it_is_fed(compiled_rows, tmp_path):
    reference, executor = (xpir.Executor(layers(), kernels=k, threads=1) for k in ("numpy", "auto"))
    for rows in (9, 2, 7, 5, 1, 0, 300, *range(10, 100)):
        np.testing.assert_allclose(executor.run(batch(rows)), reference.run(batch(rows)), atol=1e-5)
        assert executor.last_op_stats == reference.last_op_stats
    assert compiled_rows == [5]
    assert len(os.listdir(tmp_path)) == 2  # the kernel, and the note of the program


def test_tiny_programs_are_spared(compiled_rows):
    tiny = xpir.Executor(layers(width=4))
    for _ in range(20):
        tiny.run(batch(2, width=4))
    assert compiled_rows == []


def test_compiling_is_spread_over_runs_and_a_warm_cache_serves_the_first(
    compiled_rows, monkeypatch, tmp_path
):
    monkeypatch.setattr(policy, "_FUNCTIONS_PER_RUN", 2)
    b = xpir.Builder()
    h = b.input("x", [-1, 64])
    for width in (64, 48, 32, 16, 8):
        h = b.linear(h, width)
    b.output("y", h)
    cold = xpir.Executor(b.program(), threads=1)
    for rows in range(1, 8):
        want = cold.run(batch(rows))
    assert compiled_rows == [4, 4, 5, 5, 6]

    monkeypatch.delattr(compiler, "_object_code")
    assert np.array_equal(xpir.Executor(b.program(), threads=1).run(batch(7)), want)
    assert compiled_rows[5:] == [7] * 5
    for path in tmp_path.iterdir():  # a one-off run compiles nothing that has been evicted
        if path.stat().st_size > 32:
            path.unlink()
    np.testing.assert_allclose(xpir.Executor(b.program(), threads=1).run(batch(7)), want, atol=1e-5)
    assert len(compiled_rows) == 10


SHARDED = """builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<mp = 2>} {
  %x = pd_op.data(name = "x", shape = [-1, 64])
  %whole = pd_builtin.parameter(parameter_name = "w") : tensor<64x256xf32>
  %w = pd_dist.shard_tensor(%whole, placements = [S1])
  %y = pd_op.matmul(%x, %w)
  pd_op.fetch(%y, name = "y", col = 0)
}"""


def test_ranks_take_the_same_path_whatever_the_cache_holds(compiled_rows, monkeypatch):
    monkeypatch.setattr(ranks, "start", ThreadedRanks)
    program = xpir.parse(SHARDED, {"w": np.ones((64, 256), "float32")}).apply("shard")
    for _ in range(2):
        executor = xpir.Executor(program, threads=1)
        for rows in (2, 4, 6, 8, 10):
            executor.run(batch(rows))
    assert compiled_rows == [8] * 4


def test_the_profiler_waits_for_every_kernel(compiled_rows, monkeypatch):
    monkeypatch.setattr(policy, "_KERNELS_PER_RUN", 1)
    monkeypatch.setattr(profiling, "RUNS", 0)
    profiling.Profiler(layers(7), threads=1).profile(batch(3))
    assert len(compiled_rows) == 7


def test_small_training_stays_on_numpy_unless_asked(compiled_rows):
    b = xpir.Builder()
    b.output("loss", b.mean(b.linear(b.input("x", [-1, 64]), 64), []))
    program = b.program().apply("append-backward,append-optimizer{kind=sgd lr=0.1}")
    executor = xpir.Executor(program)
    want = [executor.run(batch(9)) for _ in range(6)]
    assert compiled_rows == []
    executor = xpir.Executor(program, kernels="compiled")
    np.testing.assert_allclose([executor.run(batch(9)) for _ in range(6)], want, atol=1e-5)
    assert compiled_rows


def test_large_training_is_compiled_from_its_first_step_and_resumes_to_the_bit(compiled_rows):
    b = xpir.Builder()
    h = b.gelu(b.linear(b.input("x", [-1, 64]), 2048))
    b.output("loss", b.mean(b.square(b.linear(h, 64)), []))
    program = b.program().apply("append-backward,append-optimizer{kind=adam lr=0.01}")
    executor, sizes = xpir.Executor(program), [9, 1, 5, 12, 9, 3]
    executor.run(batch(sizes[0]))
    assert compiled_rows
    resumed = xpir.Executor(xpir.Program(program.module, dict(executor.parameters)))
    for rows in sizes[1:]:
        assert executor.run(batch(rows)) == resumed.run(batch(rows))
    assert all(np.array_equal(w, resumed.parameters[n]) for n, w in executor.parameters.items())


def test_an_unknown_mode_is_refused(monkeypatch):
    with pytest.raises(xpir.XpirError, match="kernels must be one of auto, numpy, compiled"):
        xpir.Executor(layers(), kernels="fast")
    monkeypatch.setenv("XPIR_KERNELS", "fast")
    with pytest.raises(xpir.XpirError, match="XPIR_KERNELS must be one of"):
        xpir.Executor(layers())


def test_operands_that_do_not_fit_get_the_same_error_or_result():
    b = xpir.Builder()
    b.output("y", b.relu(b.input("x", [-1, -1]) @ b.input("w", [-1, -1]) + b.input("z", [-1, -1])))
    executor = xpir.Executor(b.program(), kernels="compiled")

    def run(*shapes):
        return executor.run({n: np.ones(s, "float32") for n, s in zip("xwz", shapes, strict=True)})[
            0
        ]

    with pytest.raises(xpir.XpirError, match=r"pd_op\.matmul"):
        run((2, 3), (4, 5), (2, 5))
    with pytest.raises(xpir.XpirError, match=r"pd_op\.add"):
        run((2, 3), (3, 5), (2, 4))
    assert run((1, 3), (3, 5), (6, 5)).tolist() == [[4] * 5] * 6
    assert run((0, 3), (3, 5), (1, 5)).shape == (0, 5)


def test_a_chain_takes_turns_on_two_buffers():
    module = layers(6).apply("lower-to-kernel,fuse-kernels").module
    buffers = plan_buffers(module.body.block, [value for _, value in outputs(module)])
    assert (len(buffers), len(set(buffers.values()))) == (5, 2)


def test_a_view_keeps_its_buffer_and_an_output_has_its_own():
    b = xpir.Builder()
    first = b.linear(b.input("x", [-1, 64]), 64)
    view, h = b.transpose(first, perm=(1, 0)), first
    for _ in range(3):
        h = b.linear(h, 64)
    b.output("late", view @ h)
    b.output("view", b.reshape(b.linear(h, 64), (-1,)))
    b.output("last", b.linear(b.linear(h, 64), 64))
    reference, compiled = (xpir.Executor(b.program(), kernels=k) for k in ("numpy", "compiled"))
    for rows in (5, 40, 5):
        for want, got in zip(reference.run(batch(rows)), compiled.run(batch(rows)), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4)


def test_the_number_of_threads_changes_no_bit():
    def run(threads):
        executor = xpir.Executor(layers(4), kernels="compiled", threads=threads)
        return [executor.run(batch(300))[0] for _ in range(10)]

    want = run(1)
    assert np.array_equal(run(3), want)


def test_the_cache_ignores_damage_and_survives_rivals(tmp_path, monkeypatch):
    code = bytes(range(256)) * 1000

    def write_and_read(_):
        cache.write("key", code)
        return cache.read("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) == {code}
    assert os.listdir(tmp_path) == ["key"]
    stored = (tmp_path / "key").read_bytes()
    for damaged in (b"", stored[:-1], stored[:99] + b"?" + stored[100:]):
        (tmp_path / "key").write_bytes(damaged)
        assert cache.read("key") is None
    (tmp_path / "other").write_bytes(stored)
    assert cache.read("other") is None
    monkeypatch.setenv("XPIR_CACHE_DIR", str(tmp_path / "other" / "not a folder"))
    assert write_and_read(0) is None


PRELUDE = """
import sys, numpy as np, pytest, xpir
b = xpir.Builder()
b.output("y", b.relu(b.input("x", [100, 100]) + 1))
def run(times, **options):
    executor = xpir.Executor(b.program(), **options)
    for _ in range(times):
        assert executor.run({"x": np.ones((100, 100), "float32")})[0].sum() == 20000
"""


def in_a_new_process(script):
    subprocess.run([sys.executable, "-c", PRELUDE + script], check=True)


def test_llvm_is_loaded_late_and_a_second_process_does_without_it():
    in_a_new_process("run(3); assert 'llvmlite' not in sys.modules; run(4, threads=1)")
    in_a_new_process(
        "from xpir.interp.native.codegen import compiler, linker; del compiler._object_code\n"
        "run(1, threads=1, kernels='compiled')\n"
        "assert ('llvmlite.binding' in sys.modules) != linker.can_link(compiler.host().triple)"
    )


def test_llvm_loads_the_code_where_the_linker_cannot(monkeypatch):
    want = xpir.Executor(layers(2), kernels="numpy").run(batch(9))
    monkeypatch.setattr(linker, "can_link", lambda triple: False)
    monkeypatch.delattr(linker, "MappedCode")
    for _ in ("cold", "warm"):
        got = xpir.Executor(layers(2), kernels="compiled").run(batch(9))
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_programs_run_without_llvmlite():
    in_a_new_process(
        "sys.modules['llvmlite'] = None; run(6)\n"
        "pytest.raises(xpir.XpirError, run, 1, kernels='compiled').match('install llvmlite')"
    )


def test_random_numbers_carry_across_the_switch(compiled_rows):
    b = xpir.Builder()
    noise = b.uniform([9, 64], 0.0, 1.0, dtype="float32")
    b.output("y", b.relu(b.linear(b.input("x", [-1, 64]), 64) + noise))
    reference, switching = (xpir.Executor(b.program(), kernels=k) for k in ("numpy", "auto"))
    for _ in range(6):
        np.testing.assert_allclose(switching.run(batch(9)), reference.run(batch(9)), atol=1e-5)
    assert compiled_rows


def test_views_follow_new_values_shapes_and_layouts():
    b = xpir.Builder()
    x = b.input("x", [-1, 64])
    for number, part in enumerate(b.split_with_num(x, 1, num=2)):
        b.output(f"half{number}", part)
    b.output("rows", b.slice(x, [1], [3], axes=[0]))
    b.output("flat", b.reshape(x, (-1,)))
    executor = xpir.Executor(b.program(), kernels="compiled")
    five, other = batch(5)["x"], batch(10)["x"]
    layouts = [np.asfortranarray(five), other[::2]]
    for x in (five, five, -five, *layouts, other, *[five[:1]] * 3, five):
        want = [x[:, :32], x[:, 32:], x[1:3], x.ravel()]
        assert all(map(np.array_equal, executor.run({"x": x}), want))


def test_an_unused_op_does_not_widen_its_group():
    b = xpir.Builder()
    x = b.relu(b.input("x", [-1, 64]))
    b.add(x, b.input("z", [-1, 64]))
    b.output("y", b.abs(x))
    [y] = xpir.Executor(b.program(), kernels="compiled").run(batch(1) | {"z": batch(5)["x"]})
    assert np.array_equal(y, batch(1)["x"].clip(0))


def test_an_output_of_unforeseen_rank_passes_through_a_group():
    b = xpir.Builder()
    b.output("y", b.scale(b.squeeze(b.input("x", [-1, 2]), (0,)), 2.0))
    reference, compiled = (xpir.Executor(b.program(), kernels=k) for k in ("numpy", "compiled"))
    for feeds in (batch(1, width=2), batch(3, width=2)):
        assert np.array_equal(compiled.run(feeds), reference.run(feeds))
