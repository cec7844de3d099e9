"""The docs' examples run, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import xpir
from xpir.formats import registry

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """A folder with the files that the examples speak of."""
    b = xpir.Builder()
    with b.name_scope("Encoder"), b.name_scope("Layer_0"):
        hidden = b.softmax(b.linear(b.input("x", [-1, 4]), 4))
    with b.name_scope("Head"):
        b.output("loss", b.mean(b.square(b.linear(hidden, 2)), []))
    feeds = {"x": np.random.default_rng(0).random((3, 4), "float32")}
    for folder in ("model", "samples"):
        (tmp_path / folder).mkdir()
    for name in ("model.json", "model.pdmodel", "model/model.pdmodel"):
        b.program().save(tmp_path / name)
    for name in ("x.npz", "samples/0.npz"):
        np.savez(tmp_path / name, **feeds)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return {"xpir": xpir, "program": b.program(), "batches": [feeds], "samples": [feeds]}


def pages_with(language):
    """The tutorial has a test of its own; two pages' Python is quoted from xpir's source."""
    quoting = ("architecture.md", "gradients.md") if language == "python" else ()
    pages = [page for page in PAGES if page.name not in ("writing-passes.md", *quoting)]
    return [pytest.param(page, id=page.name) for page in pages if blocks(page, language)]


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, workplace):
    with xpir.collect_op_stats() as stats:
        exec("\n".join(blocks(page, "python")), workplace)
    assert stats, "the example ran no program"


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands(page, workplace):
    if page.name == "precision.md":  # it writes a model of that name itself
        Path("model.pdmodel").unlink()
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    script = "\n".join(line for line in lines if "pip install" not in line)  # CI runs those
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_syntax_example():
    assert "tensor<?x8x15x15xf32>" in str(xpir.parse(blocks("docs/architecture.md", "mlir")[0]))


def test_the_op_example_is_quoted_from_the_source():
    for block in blocks("docs/architecture.md", "python")[:2]:
        path, code = block.removeprefix("# ").split("\n", 1)
        assert code in (ROOT / path).read_text("utf-8")


def test_the_format_example(workplace, monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", list(registry.FORMATS))
    exec(blocks("docs/architecture.md", "python")[2], {})
    workplace["program"].save("net.core")
    text = Path("net.core").read_text()
    assert "pd_op.matmul" in text and "pd_op.square" not in text


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
