import json

import pytest
from support import ROOT

from xpir.tools import profiling, run

DIGITS = str(ROOT / "examples/digits")
LOOP = """
%zero = pd_op.full(shape = [1], value = 0.0)
%three = pd_op.full(shape = [1], value = 3.0)
%go = pd_op.less_than(%zero, %three)
%count = pd_op.while(%go, %zero) body {
^bb0(%i: tensor<1xf32>):
  %next = pd_op.increment(%i)
  %again = pd_op.less_than(%next, %three)
  pd_op.yield(%again, %next)
}
pd_op.fetch(%count, name = "count", col = 0)
"""


def rows(text):
    """The calls in each row of the table."""
    lines = text.partition("op and kernel key\n")[2].splitlines()
    return {label: float(calls) for _, _, calls, label in (n.split(maxsplit=3) for n in lines)}


def test_the_table_counts_one_run_and_leaves_the_stats_alone(capsys):
    arguments = [DIGITS, "--kernels", "numpy", "-p", "auto-cast", "--op-stats"]
    assert run.main(arguments) == 0
    plain = capsys.readouterr().out
    assert run.main([*arguments, "--profile"]) == 0
    profiled = capsys.readouterr().out
    assert profiled.startswith(plain)
    calls = rows(profiled)
    assert calls["conv2d <cpu, NCHW, f16>"] == 2
    assert calls.pop("total") == sum(calls.values())


def test_fused_ops_share_a_row(capsys):
    assert run.main([DIGITS, "--kernels", "compiled", "--profile"]) == 0
    assert any(label.startswith("conv2d+") for label in rows(capsys.readouterr().out))


def test_a_loop_holds_its_steps_in_the_trace(tmp_path):
    (model := tmp_path / "loop.mlir").write_text(LOOP)
    trace = tmp_path / "trace.json"
    for _ in range(2):  # a trace may replace a trace
        assert run.main([str(model), "--kernels", "numpy", "--trace", str(trace)]) == 0
    events = json.loads(trace.read_text())["traceEvents"]
    loops, steps = ([e for e in events if e["name"] == name] for name in ("while", "increment"))
    assert (len(loops), len(steps)) == (profiling.RUNS, 3 * profiling.RUNS)
    end = loops[0]["ts"] + loops[0]["dur"]
    assert all(loops[0]["ts"] <= step["ts"] <= end for step in steps[:3])
    assert steps[0]["args"]["key"] == "<cpu, any, f32>"
    assert "loop.mlir" in steps[0]["args"]["origin"]


@pytest.mark.parametrize(("limit", "status"), [("2", 1), ("3", 0)])
def test_max_iterations(limit, status, tmp_path):
    (model := tmp_path / "loop.mlir").write_text(LOOP)
    assert run.main([str(model), "--max-iterations", limit]) == status
