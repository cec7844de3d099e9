"""Follows docs/writing-passes.md: saves each listing, and runs each command."""

import os
import re
import subprocess
import sysconfig
import tomllib

import pytest
from support import ROOT

from xpir.passes import all_passes

PAGE = (ROOT / "docs/writing-passes.md").read_text("utf-8")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    for language, text in BLOCKS:
        if language not in ("console", "toml"):
            (tmp_path / text.split()[1]).write_text(text)
    paths = {"PATH": sysconfig.get_path("scripts"), "PYTHONPATH": str(tmp_path)}
    env = os.environ | {
        name: os.pathsep.join(filter(None, [path, os.environ.get(name)]))
        for name, path in paths.items()
    }
    return lambda command: subprocess.run(
        command,
        shell=True,
        cwd=tmp_path,
        env=env | {"PYTHONUNBUFFERED": "1"},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def test_each_command_prints_what_the_page_shows(shell):
    sessions = "".join(text for language, text in BLOCKS if language == "console")
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert len(steps) == PAGE.count("\n$ ")
    for command, shown in steps:
        done = shell(command)
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"$ {command}\n{done.stdout}"
        assert done.returncode == (": error: " in shown), command


def test_the_rule_with_several_roots_is_short():
    (listing,) = (text for _, text in BLOCKS if text.startswith("# merge_qkv.py"))
    assert len(listing.splitlines()) <= 25


def test_the_page_of_passes_lists_each_one():
    page = (ROOT / "docs/passes.md").read_text("utf-8").partition("\n## ")[0]
    built_in = {name for name, each in all_passes().items() if each.__module__.startswith("xpir.")}
    assert set(re.findall(r"^\| `([\w-]+)", page, re.MULTILINE)) == built_in


def test_an_installed_package_needs_no_flag(shell, tmp_path):
    (settings,) = (tomllib.loads(text) for language, text in BLOCKS if language == "toml")
    ((group, entries),) = settings["project"]["entry-points"].items()
    entries |= {"ops": "my_ops", "broken": "no_such_module"}
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {module}" for name, module in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    for command in ("xpir-opt", "xpir-run", "xpir-tune"):
        printed = shell(f"{command} --help").stdout
        assert re.search(r"fold-norm +Folds a batch norm", printed)
        assert re.search(r"my.soft_cap +Bounds x", printed)
        assert "warning: cannot load the plug-in no_such_module" in printed
    assert "my.soft_cap(%x" in shell("xdsl-opt capped.mlir -p xpir-fold-norm").stdout
