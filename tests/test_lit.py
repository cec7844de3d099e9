"""Runs each file of tests/lit under lit, and checks that together they run every op."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import fork_server
import pytest

import xpir
from xpir.dialects import BUILT_IN_OPS
from xpir.interp.registry import KERNELS
from xpir.tools import run

LIT = Path(__file__).parent / "lit"
FILES = sorted(
    path
    for path in LIT.rglob("*")
    if path.suffix in (".mlir", ".pbtxt", ".test") and "inputs" not in path.relative_to(LIT).parts
)
CANNOT_RUN = {"pd_op.opaque", "onnx.node"}


@pytest.fixture(scope="module")
def lit(tmp_path_factory):
    """lit's command line."""
    command = [sys.executable, "-c", "from lit.main import main; main()", "-v", "-j1"]
    if sys.platform != "linux":  # elsewhere it is not safe to fork after importing numpy
        yield command
        return
    folder = tmp_path_factory.mktemp("commands")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, fork_server.__file__, folder], **pipes) as server:
        assert server.stdout.readline() == b"ready\n"
        yield [*command, f"--param=commands={folder}"]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(LIT).as_posix())
def test_lit(lit, path):
    result = subprocess.run([*lit, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def runs_of(path):
    """The flags of each RUN line that starts with `xpir-run %s`."""
    text = re.sub(r"\\\n.*RUN:", "", path.read_text("utf-8"))
    for flags in re.findall(r"RUN: xpir-run %s(.*?)(?: \||\s2?>| &&|$)", text, re.MULTILINE):
        if "%t" not in flags:
            yield [flag.replace("%S", str(path.parent)) for flag in shlex.split(flags)]


def ops_that_ran(path, flags):
    """An op with a kernel must have been executed; any other must be in the program."""
    with xpir.collect_op_stats() as stats:
        assert run.main([str(path), *flags]) == 0, path
    program = xpir.load(path)
    passes = flags[flags.index("-p") + 1] if "-p" in flags else ""
    present = {op.name for each in (program, program.apply(passes)) for op in each.module.walk()}
    return stats.keys() | (present - KERNELS.keys())


def test_every_op_runs_in_a_lit_case():
    ran = set()
    for path in FILES:
        for flags in runs_of(path):
            ran |= ops_that_ran(path, flags)
    missing = sorted(BUILT_IN_OPS - CANNOT_RUN - ran)
    assert not missing, f"no file with 'RUN: xpir-run %s' executes {', '.join(missing)}"
