import json
import os
import runpy
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from support import ROOT

import xpir
from xpir.precision import search
from xpir.tools import opt, run, tune

SAMPLES = [f"sample{index}.npz" for index in range(8)]
TUNE = ["model.json", "--inputs", *SAMPLES]
RUN = ["model.json", "--inputs", "sample0.npz"]
DEPLOYED = ["-p", "convert-to-mixed-precision"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "broken_model.py"))
    return tmp_path


def test_tuning_writes_a_model_and_a_recipe_that_agree(folder, capsys):
    assert tune.main([*TUNE, "-o", "tuned.json", "--recipe", "r.json", "--json", "d.json"]) == 0
    assert capsys.readouterr().out.startswith("Within the budget of 0.01")
    assert json.loads((folder / "d.json").read_text())["first_fault"] == "scale#0"
    assert opt.main(["model.json", "-p", "auto-cast{recipe=r.json}", "-o", "again.json"]) == 0
    assert (folder / "again.json").read_text() == (folder / "tuned.json").read_text()


def test_diagnosis_takes_any_pipeline(capsys):
    assert tune.main([*TUNE, "--diagnose", *DEPLOYED]) == 0
    assert "'scale#0' (pd_op.scale in /normalize/" in capsys.readouterr().out
    assert tune.main([*TUNE, "--diagnose", "-p", "auto-cast{level=O1},lower-to-kernel"]) == 0
    assert "No single op goes wrong" in capsys.readouterr().out


def test_a_budget_that_nothing_meets_fails_but_gives_the_best_found(folder, capsys):
    assert tune.main([*TUNE[:3], "--budget", "1e-9", "-o", "best.mlir"]) == tune.OVER_BUDGET
    assert "Nothing meets the budget" in capsys.readouterr().out
    assert "f16" in (folder / "best.mlir").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.json"], "there are no samples"),
        ([*TUNE, "missing.npz"], "cannot read missing.npz"),
        ([*TUNE, "--budget", "-1"], "above 0"),
        ([*TUNE, "-o", "tuned.tflite"], "cannot tell what to write"),
        ([*TUNE, "-o", "model.mlir"], "model.pdiparams would replace an input"),
        ([*TUNE, "--recipe", "model.json"], "must not replace model.json"),
        ([*TUNE, "-o", "a.json", "--json", "a.json"], "a name of its own"),
        ([*TUNE, "--report", "nowhere/r.html"], "a folder that exists"),
        ([*TUNE, "--diagnose", "-o", "a.json"], "does not tune"),
    ],
)
def test_bad_input_is_refused_before_any_search(arguments, message, capsys, monkeypatch):
    monkeypatch.delattr(search.Search, "__init__")
    assert tune.main(arguments) == 1
    assert message in capsys.readouterr().err


def test_an_interrupt_leaves_no_file(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(search.Search, "run", interrupt)
    before = set(folder.iterdir())
    assert tune.main([*TUNE, "-o", "tuned.json", "--report", "r.html"]) == 130
    assert set(folder.iterdir()) == before


def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert tune.main(TUNE[:3]) == 0
    assert "tuning:" in capsys.readouterr().err


def test_a_run_can_stop_at_the_first_non_finite_value(capsys):
    assert run.main([*RUN, "--stop-at-non-finite"]) == 0
    assert run.main([*RUN, "--stop-at-non-finite", *DEPLOYED]) == 1
    assert "'divide#0' (pd_op.divide in /normalize/" in capsys.readouterr().err


def test_fetched_values_are_compared_with_a_dump(capsys):
    fetch = ["--fetch", "gelu#0", "--fetch", "divide#0"]
    assert run.main([*RUN, *fetch, "--outputs", "dump.npz"]) == 0
    assert list(np.load("dump.npz")) == ["scores", "gelu#0", "divide#0"]
    assert run.main([*RUN, "--compare", "dump.npz", "-p", "auto-cast"]) == 0
    assert "all 3 values agree" in capsys.readouterr().out
    assert run.main([*RUN, "--compare", "dump.npz", *DEPLOYED]) == 1
    assert "differs from dump.npz is 'divide#0'" in capsys.readouterr().err
    assert run.main([*RUN, "--compare", "sample0.npz"]) == 1
    assert run.main([*RUN, "--fetch", "gelu#1"]) == 1
    assert "did you mean 'gelu#0'" in capsys.readouterr().err


def test_an_extracted_stretch_computes_the_same_values():
    fetch = ["--fetch", "multiply#0", "--fetch", "divide#0"]
    assert run.main([*RUN, *fetch, "--outputs", "dump.npz"]) == 0
    dump = np.load("dump.npz")
    part = xpir.load("model.json").apply("extract{inputs=multiply#0 outputs=divide#0}")
    assert not part.parameters
    (unit,) = xpir.Executor(part).run({"multiply#0": dump["multiply#0"]})
    np.testing.assert_array_equal(unit, dump["divide#0"])


def test_the_report_shows_names_as_text_in_a_browser(folder):
    name = "<img src=x><b>&amp;"
    model = folder / "model.json"
    model.write_text(model.read_text().replace("normalize", name))
    assert tune.main([*TUNE[:3], "--report", "report.html"]) == 0
    text = (folder / "report.html").read_text()
    assert name not in text
    assert not any(word in text for word in ("<script", "href=", "url(", "//"))

    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --dump-dom"
    flags += " --disable-component-update --disable-sync --disable-quic"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={folder / 'profile'}"]
    dom = subprocess.check_output([*command, (folder / "report.html").as_uri()], timeout=120)
    body = ElementTree.fromstring(dom[dom.index(b"<body") : dom.index(b"</html>")])
    sections = {section.get("id"): section for section in body.iter("section")}
    assert " ".join(sections).startswith("verdict alternatives samples trade errors ranges islands")
    assert name in "".join(sections["verdict"].itertext())
    assert name in "".join(sections["islands"].itertext())
    assert len(sections["errors"].findall(".//polyline")) == 2
    assert not body.findall(".//img")
