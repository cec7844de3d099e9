"""Real processes under mpiexec."""

import os
import signal
import subprocess
import sys
import sysconfig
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
        ranks = list(sharded._ranks.process_ids)
        assert sum(map(is_running, ranks)) == 3
    assert sharded.op_stats["pd_op.matmul"] == local.op_stats["pd_op.matmul"]
    kinds = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")
    assert all(sharded.op_stats[f"pd_dist.{kind}"]["float32"] for kind in kinds)
    assert not any(map(is_running, ranks))


@pytest.mark.parametrize("fault", ["raises", "dies"])
def test_a_rank_that_fails_ends_them_all(fault):
    executor = xpir.Executor(program().apply("shard"))
    ranks = list(executor._ranks.process_ids)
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
