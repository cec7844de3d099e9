"""Real processes under mpiexec."""

import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import xpir

SCRIPTS = Path(sysconfig.get_path("scripts"))
TEXT = """builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 3>} {
  %all_ids = pd_op.data(name = "ids", shape = [5], dtype = i64)
  %ids = pd_dist.shard_tensor(%all_ids, placements = [S0])
  %table = pd_builtin.parameter(parameter_name = "table") : tensor<2x4xf32>
  %rows = pd_op.embedding(%ids, %table)
  %columns = pd_dist.reshard(%rows, placements = [S1])
  %gram = pd_op.matmul(%columns, %columns, transpose_y = true)
  %scattered = pd_dist.reshard(%gram, placements = [S0])
  %whole = pd_op.softmax(%scattered, axis = 0)
  %square = pd_op.matmul(%rows, %rows, transpose_x = true)
  %next = pd_op.matmul(%table, %square)
  %bounded = pd_op.sin(%next)
  pd_builtin.set_parameter(%bounded, parameter_name = "table")
  %gathered = pd_dist.reshard(%whole, placements = [R])
  pd_op.fetch(%gathered, name = "y", col = 0)
}"""
GOOD, BAD = {"ids": np.int64([0, 1, 1, 0, 1])}, {"ids": np.int64([0, 1, 1, 0, 9])}


def program():
    return xpir.parse(TEXT, {"table": np.arange(8, dtype="float32").reshape(2, 4) / 8})


def is_running(process_id):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True
    )
    return state.stdout.strip()[:1] not in ("", "Z")


def test_state_outputs_and_stats_come_back_whole_and_the_ranks_end():
    local = xpir.Executor(program())
    with xpir.Executor(program().apply("shard")) as sharded:
        for _ in range(2):
            np.testing.assert_allclose(sharded.run(GOOD), local.run(GOOD), rtol=1e-4)
        np.testing.assert_allclose(
            sharded.parameters["table"], local.parameters["table"], atol=1e-5
        )
        with pytest.raises(xpir.XpirError, match="no input 'id'"):
            sharded.run({"id": GOOD["ids"]})
        ranks = list(sharded._runner.ranks.process_ids)
        assert sum(map(is_running, ranks)) == 3
    assert sharded.op_stats["pd_op.matmul"] == local.op_stats["pd_op.matmul"]
    kinds = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")
    assert all(sharded.op_stats[f"pd_dist.{kind}"]["float32"] for kind in kinds)
    assert not any(map(is_running, ranks))


@pytest.mark.parametrize("fault", ["raises", "dies"])
def test_a_rank_that_fails_ends_them_all(fault):
    executor = xpir.Executor(program().apply("shard"))
    ranks = list(executor._runner.ranks.process_ids)
    if fault == "dies":
        os.kill(ranks[1], signal.SIGKILL)
    message = r"rank 2: pd_op\.embedding" if fault == "raises" else "a rank died"
    with pytest.raises(xpir.XpirError, match=message):
        executor.run(BAD if fault == "raises" else GOOD)
    assert not any(map(is_running, ranks))
    with pytest.raises(xpir.XpirError, match="have ended"):
        executor.run(GOOD)


@pytest.mark.parametrize(
    ("launcher", "flags", "feeds", "error"),
    [
        ([], ["--ranks", "3"], GOOD, None),
        ([], ["--ranks", "2"], GOOD, "has 3 ranks, not 2"),
        (["-n", "3"], ["--ranks", "3"], GOOD, None),
        (["-n", "2"], [], GOOD, "mpiexec started 2"),
        (["-n", "3"], [], BAD, "rank 2: pd_op.embedding"),
    ],
)
def test_the_command_alone_and_under_mpiexec(tmp_path, launcher, flags, feeds, error):
    program().apply("shard").save(tmp_path / "m.mlir")
    np.savez(tmp_path / "x.npz", **feeds)
    command = [
        sys.executable,
        SCRIPTS / "xpir-run",
        "m.mlir",
        "--inputs",
        "x.npz",
        "--outputs",
        "y.npz",
    ]
    done = subprocess.run(
        [*([SCRIPTS / "mpiexec", *launcher] if launcher else []), *command, *flags],
        cwd=tmp_path,
        env=os.environ | {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    if error:
        assert done.returncode != 0
        assert [error in line for line in done.stderr.splitlines()] == [True], done.stderr
        assert not (tmp_path / "y.npz").exists()
    else:
        assert (done.returncode, done.stdout.count("y: float32")) == (0, 1), done.stderr
        np.testing.assert_allclose(
            np.load(tmp_path / "y.npz")["y"], xpir.Executor(program()).run(GOOD)[0], rtol=1e-4
        )


ENDLESS = """builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 2>} {
  %true = pd_op.full(shape = [1], value = 1, dtype = i1)
  %x = pd_op.full(shape = [1], value = 0)
  %y = pd_op.while(%true, %x) body {
  ^bb0(%carried: tensor<1xf32>):
    pd_op.yield(%true, %carried)
  }
  pd_op.fetch(%y, name = "y", col = 0)
}"""


def test_the_ranks_loops_are_bounded():
    sharded = xpir.parse(ENDLESS).apply("shard")
    with pytest.raises(xpir.XpirError, match="has not ended after 7 iterations"):
        xpir.Executor(sharded, max_iterations=7).run()


OWN_OP = """
from xpir.extension import PdOp, kernel, operand, result

class TripleOp(PdOp):
    name = "my.triple"
    x = operand()
    out = result()

    def infer(self, x):
        return x

kernel(TripleOp)(lambda x: 3 * x)
"""


def test_the_ranks_load_a_users_op(tmp_path):
    (tmp_path / "own.py").write_text(OWN_OP)
    (tmp_path / "m.mlir").write_text("""
        builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 2>} {
          %whole = pd_builtin.constant(values = [1, 2, 3], shape = [3])
          %x = pd_dist.shard_tensor(%whole, placements = [S0])
          %y = my.triple(%x)
          pd_op.fetch(%y, name = "y", col = 0)
        }""")
    command = [SCRIPTS / "xpir-run", "m.mlir", "--load", "own.py", "-p", "shard"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == "y: float32[3] = [3, 6, 9]\n", done.stderr


def test_threads_ctrl_c_and_a_stopped_rank_with_a_long_tmpdir(tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 40)).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    b = xpir.Builder()
    x = b.shard_tensor(b.input("x", [-1]), {"dp": 2}, ["dp"])
    b.output("y", b.sum(x * b.parameter("w", np.float32([1])), []))
    executor = xpir.Executor(b.program().apply("shard"), timeout=2)
    ranks = executor._runner.ranks.process_ids

    def total(value, size=4):
        return executor.run({"x": np.full(size, value, "float32")})[0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(40))) == list(range(0, 160, 4))

    executor.parameters["w"] = [2]
    os.kill(ranks[1], signal.SIGSTOP)
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    with pytest.raises(KeyboardInterrupt):
        total(1)
    signal.signal(signal.SIGUSR1, previous)
    os.kill(ranks[1], signal.SIGCONT)
    assert total(5) == 40

    os.kill(ranks[1], signal.SIGSTOP)
    with pytest.raises(xpir.XpirError, match="rank 1 did not finish in 2 s"):
        total(1, size=1 << 20)  # more than the socket holds
    assert not any(map(is_running, ranks))


HANGS = """
import time
from xpir.dialects import pd_op
from xpir.extension import kernel

kernel(pd_op.AbsOp)(lambda x: time.sleep(99 * (x.item() == -2)) or x)
"""
TWO_RANKS = """builtin.module attributes {pd_dist.mesh = #pd_dist.mesh<dp = 2>} {
  %whole = pd_op.data(name = "x", shape = [2])
  %x = pd_dist.shard_tensor(%whole, placements = [S0])
  %y = pd_op.abs(%x)
  %all = pd_dist.reshard(%y, placements = [R])
  pd_op.fetch(%all, name = "y", col = 0)
}"""


def xpir_run(folder, launcher, *flags, **environment):
    (folder / "m.mlir").write_text(TWO_RANKS)
    np.savez(folder / "x.npz", x=np.float32([-1, -2]))
    command = [sys.executable, SCRIPTS / "xpir-run", "m.mlir", "--inputs", "x.npz", *flags]
    return subprocess.run(
        [*([SCRIPTS / "mpiexec", *launcher] if launcher else []), *command, "--outputs", "y.npz"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )


@pytest.mark.parametrize("launcher", [[], ["-n", "2"]])
def test_the_time_limit_names_the_rank_that_hangs_and_not_the_one_that_waits(tmp_path, launcher):
    (tmp_path / "hang.py").write_text(HANGS)
    done = xpir_run(tmp_path, launcher, "--load", "hang.py", "-p", "shard", "--timeout", "1")
    assert done.returncode != 0
    assert ["rank 1 did not finish in 1 s" in line for line in done.stderr.splitlines()] == [True]


@pytest.mark.parametrize(("launcher", "copies"), [([], 1), (["-n", "2"], 2)])
def test_an_unsharded_program_runs_alone_whatever_its_rank(tmp_path, launcher, copies):
    done = xpir_run(tmp_path, launcher, **({} if launcher else {"PMIX_RANK": "3"}))
    assert (done.returncode, done.stdout.count("y: float32")) == (0, copies), done.stderr
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [1, 2]
