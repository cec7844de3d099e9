"""The docs' examples run, and their links lead somewhere."""

import re

import pytest
from support import ROOT

import xpir

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/builder.md"])
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["probabilities"].sum(1) == pytest.approx(1, abs=0.01)


def test_the_syntax_example():
    assert "tensor<?x8x15x15xf32>" in str(xpir.parse(blocks("docs/architecture.md", "mlir")[0]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
