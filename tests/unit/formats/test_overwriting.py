"""No output replaces a file that its command reads, or costs another model its weights."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import xpir
from xpir.tools import opt, run, tune

STORED = ROOT / "tests/stored"
HALVE = "-p compress-weights"
SHARD = "shard{plan=plan.json report=%s}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name in ("model.mlir", "model.pdiparams", "plan.json", "recipe.json"):
        shutil.copy(STORED / name, name)
    np.savez("x.npz", x=np.float32([[1, 0, 0], [0, 1, 1]]))
    Path("mine.py").write_text("")
    Path("soft.npz").symlink_to("x.npz")
    Path("hard.npz").hardlink_to("x.npz")
    Path("here").symlink_to(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(xpir.plugins, "loaded_files", [])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def command(tool, line):
    return tool.main(line.split() if isinstance(line, str) else line)


@pytest.fixture
def refused(capsys):
    def check(tool, line, message):
        before = contents()
        assert command(tool, line) == 1
        assert message in capsys.readouterr().err
        assert contents() == before

    return check


@pytest.mark.parametrize(
    ("tool", "line"),
    [
        (run, "model.mlir --inputs x.npz --outputs x.npz"),
        (run, "model.mlir --inputs soft.npz --outputs x.npz"),
        (run, "model.mlir --inputs x.npz --outputs hard.npz"),
        (run, "model.mlir --inputs x.npz --outputs here/x.npz"),
        (run, "model.mlir --inputs x.npz --trace x.npz"),
        (run, "model.mlir --compare x.npz --outputs x.npz"),
        (run, "model.mlir --load mine.py --outputs mine.py"),
        (run, "model.mlir -p auto-cast{recipe=recipe.json} --trace recipe.json"),
        (run, ["model.mlir", "-p", SHARD % "x.npz", "--inputs", "x.npz"]),
        (opt, ["model.mlir", "-p", SHARD % "plan.json"]),
        (opt, "model.mlir -p auto-cast{recipe=recipe.json} -o recipe.json"),
        (opt, "model.mlir -p propagate-sharding{plan=plan.json} -o plan.json"),
        (opt, "model.mlir --load mine.py --split-input-file -o mine.py"),
        (opt, ". -p cse --reduce model.mlir"),
        (opt, "model.mlir -p cse --inputs soft.npz --reduce x.mlir"),
        (tune, "model.mlir --inputs x.npz --json hard.npz"),
        (tune, "model.mlir --inputs x.npz --load mine.py --report mine.py"),
        (tune, "model.mlir --inputs x.npz -p auto-cast{recipe=recipe.json} --recipe recipe.json"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_an_output_that_is_an_input(tool, line, refused):
    refused(tool, line, "would replace an input")


def test_two_outputs_of_one_name(refused):
    refused(run, "model.mlir --outputs y --trace here/y", "two outputs")


def test_standard_input(refused, monkeypatch):
    with open(shutil.copy("model.mlir", "text")) as file:
        monkeypatch.setattr(sys, "stdin", file)
        refused(opt, "- --split-input-file -o text", "an input, standard input")


def test_the_weights_of_a_model_in_another_folder(refused):
    Path("view").mkdir()
    Path("model.mlir").rename("view/model.mlir")
    Path("view/model.pdiparams").symlink_to("../model.pdiparams")
    refused(opt, f"view {HALVE} -o model.json", "would replace an input")


def test_outputs_of_an_earlier_command_are_replaced():
    for _ in range(2):
        assert command(opt, ["model.mlir", "-p", SHARD % "cost.txt", "-o", "new.mlir"]) == 0
        assert command(run, "model.mlir --inputs x.npz --outputs y.npz --trace t.json") == 0
    assert json.loads(Path("t.json").read_text())["traceEvents"]
    assert command(run, "model.mlir --outputs x.npz") == 0
    assert list(np.load("x.npz")) == ["y"]


@pytest.mark.parametrize("suffix", [".mlir", ".pbtxt"])
@pytest.mark.parametrize("flags", ["", "--split-input-file"])
def test_text_without_weights_does_not_replace_a_model(refused, suffix, flags):
    program = xpir.load("model.mlir")
    program.save(f"good{suffix}")
    Path("printed.mlir").write_text(str(program), "utf-8")
    message = "must not replace" if flags and suffix == ".pbtxt" else "has weights"
    refused(opt, f"printed.mlir {flags} -o good{suffix}", message)


def test_text_whose_weights_are_away_keeps_its_manifest():
    Path("model.pdiparams").rename("away")
    assert command(opt, "model.mlir -p cse -o model.mlir") == 0
    Path("away").rename("model.pdiparams")
    assert xpir.load("model.mlir").parameters


@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
@pytest.mark.parametrize("target", ["model.pdiparams", "here/between"])
def test_a_model_whose_weights_are_a_link_to_the_target(refused, suffix, target):
    xpir.load("model.mlir").save(f"other{suffix}")
    Path("between").symlink_to("model.pdiparams")
    Path("other.pdiparams").unlink()
    Path("other.pdiparams").symlink_to(target)
    refused(opt, f"model.mlir {HALVE} -o model.mlir", f"the weights of other{suffix}")
    # The other way round only the link is replaced.
    before = Path("model.pdiparams").read_bytes()
    assert command(opt, f"other{suffix} {HALVE} -o other{suffix}") == 0
    assert Path("model.pdiparams").read_bytes() == before != Path("other.pdiparams").read_bytes()


def test_links_to_a_whole_model_follow_it(refused):
    Path("latest.mlir").symlink_to("model.mlir")
    shutil.copy("model.pdiparams", "latest.pdiparams")
    refused(opt, f"model.mlir {HALVE} -o model.mlir", "a link to it")
    Path("latest.pdiparams").unlink()
    Path("latest.pdiparams").symlink_to("model.pdiparams")
    assert command(opt, f"model.mlir {HALVE} -o model.mlir") == 0
    assert np.float16 in [array.dtype for array in xpir.load("latest.mlir").parameters.values()]


def test_a_manifest_in_utf_16_still_claims_its_weights():
    program = xpir.load("model.mlir").apply("compress-weights")
    Path("model.mlir").write_text(Path("model.mlir").read_text("utf-8"), "utf-16")
    with pytest.raises(xpir.XpirError, match=r"the weights of model\.mlir"):
        program.save("model.json")
