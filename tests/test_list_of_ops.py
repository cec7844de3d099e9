"""docs/ops.md accounts for every op in the tables of Paddle's signatures."""

import importlib
from fnmatch import fnmatchcase

import pytest
from support import ROOT


@pytest.fixture
def list_ops(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    return importlib.import_module("list_ops")


def test_each_op_is_read_or_of_a_named_kind(list_ops):
    unnamed = sorted(name for name in list_ops.left_out() if list_ops.kind_of(name) is None)
    assert not unnamed, "support these, or add them to docs/left_out_ops.py"


def test_each_pattern_names_an_op_that_stays_out(list_ops):
    names = list_ops.left_out()
    patterns = [pattern for kind in list_ops.KINDS for pattern in kind.patterns.split()]
    stale = [p for p in patterns if not any(fnmatchcase(name, p) for name in names)]
    assert not stale, "remove these from docs/left_out_ops.py"
