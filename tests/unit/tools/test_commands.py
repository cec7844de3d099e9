import re
import shutil

import numpy as np
import pytest
from support import ROOT

from xpir.tools import opt, run

MODEL = """
%x = pd_op.data(name = "file", shape = [-1, 2, -1])
%low = pd_op.cast(%x, dtype = bf16)
pd_op.fetch(%low, name = "z/last", col = 0)
pd_op.fetch(%x, name = "file", col = 1)
pd_op.fetch(%x, name = "file", col = 2)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(MODEL)
    return tmp_path


def test_random_inputs_are_announced_seeded_and_sized(capsys):
    for name in ("a.npz", "b.npz"):
        assert run.main(["m.mlir", "--outputs", name, "--dynamic-size", "5", "--threads", "1"]) == 0
    assert "random ones (seed 0): file [1, 2, 5]" in capsys.readouterr().err
    a, b = dict(np.load("a.npz")), dict(np.load("b.npz"))
    assert list(a) == ["z/last", "file", "file'"]
    assert np.array_equal(a["file"], b["file"])
    assert a["z/last"].dtype == np.float32
    assert 0 < np.abs(a["z/last"] - a["file"]).max() <= 2**-9


def test_summary(capsys):
    assert opt.main([str(ROOT / "examples/digits"), "--summary", "-p", "auto-cast{level=O2}"]) == 0
    summary = " ".join(capsys.readouterr().out.split())
    assert "format PIR JSON, version 4" in summary
    assert "inputs image tensor<?x1x8x8xf32>" in summary
    assert "pd_op.conv2d 2" in summary
    assert "float16" in summary.partition("parameters")[2]
    assert summary.endswith("unsupported none")


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        (opt, "n.mlir", "n.mlir does not exist (did you mean 'm.mlir'?)"),
        (opt, "empty", "holds no Paddle program"),
        (opt, "picture.png", "not a Paddle program"),
        (opt, "settings.json", "not a program that Paddle saved"),
        (opt, "cut.json", "cut short"),
        (opt, "digits/model.pdiparams", "holds weights"),
        (opt, "m.mlir -o out.tflite", "cannot tell what to write"),
        (opt, "m.mlir -o nowhere/out.mlir", "cannot write nowhere/out.mlir"),
        (opt, "m.mlir -p lower-to-kernel -o out.json", "before lowering"),
        (opt, "m.mlir -p lower-to-kernel,auto-cast", "before lower-to-kernel"),
        (opt, "m.mlir --load broken.py", "broken.py:2: NameError"),
        (opt, "m.mlir --split-input-file -o m.mlir", "would replace an input"),
        (run, "digits/model.json --outputs y.npz", "put model.pdiparams beside"),
        (run, "m.mlir --inputs picture.png --outputs y.npz", "pictures need a model"),
        (run, "m.mlir --inputs none.npz", "cannot read none.npz"),
        (run, "m.mlir --shape x=1x2x3", "names no input"),
        (run, "m.mlir --shape 1x3x3", "takes [?, 2, ?]"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(folder, capsys, command, arguments, message):
    shutil.copytree(ROOT / "examples/digits", "digits")
    if command is run:
        (folder / "digits/model.pdiparams").unlink()
    (folder / "empty").mkdir()
    (folder / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (folder / "settings.json").write_text('{"lr": 0.1}')
    (folder / "cut.json").write_bytes((folder / "digits/model.json").read_bytes()[:999])
    (folder / "broken.py").write_text("\nundefined\n")
    before = {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}
    assert command.main(arguments.split()) == 1
    errors = [line for line in capsys.readouterr().err.splitlines() if "random ones" not in line]
    assert len(errors) == 1
    assert message in errors[0]
    written = {path for path in folder.rglob("*.*") if path.is_file() and path.suffix != ".pyc"}
    assert {path: path.read_bytes() for path in written} == before


@pytest.mark.parametrize("victim", ["__model__", "params", "digits/model.json"])
@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        (run, "m.mlir --outputs {}"),
        (run, "m.mlir --trace {}"),
        (opt, "m.mlir --split-input-file -o {}"),
        (opt, "m.mlir -p shard{{plan=plan.json,report={}}}"),
    ],
)
def test_other_outputs_replace_no_model(folder, capsys, command, arguments, victim):
    shutil.copytree(ROOT / "examples/digits", "digits")
    assert opt.main(["digits", "-o", "legacy.pdmodel"]) == 0
    (folder / "legacy.pdmodel").rename("__model__")
    (folder / "legacy.pdiparams").rename("params")
    (folder / "plan.json").write_text('{"mesh": {"dp": 2}}')
    before = (folder / victim).read_bytes()
    assert command.main(arguments.format(victim).split()) == 1
    assert f"must not replace {victim}" in capsys.readouterr().err
    assert (folder / victim).read_bytes() == before


def test_passes_take_the_names_that_are_listed(folder, capsys):
    digits = str(ROOT / "examples/digits")
    assert run.main([digits, "--list-values"]) == 0
    assert "conv2d#1: " in capsys.readouterr().out
    assert run.main([digits, "-p", 'auto-cast{block_values="conv2d#1"}', "--op-stats"]) == 0
    assert re.search(r"pd_op.conv2d +1 +0 +1 ", capsys.readouterr().out)
    plan = '{"mesh": {"mp": 2}, "tensors": {"conv2d#1": [null, "mp", null, null]}}'
    (folder / "plan.json").write_text(plan)
    assert opt.main([digits, "-p", "shard{plan=plan.json}"]) == 0
    assert "pd_dist.local_shard" in capsys.readouterr().out
