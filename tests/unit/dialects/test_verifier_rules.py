"""Each rule that rejects an op has a lit case that breaks it."""

import ast
import inspect
import traceback
from pathlib import Path

from support import ROOT

from xpir.dialects.core.types import InvalidOp
from xpir.tools import opt

DIALECTS = ROOT / "dialects"
NOT_THE_VERIFIERS = {DIALECTS / "core" / "arguments.py", DIALECTS / "core" / "discardable.py"}
"""These check a constructor's arguments, and the marks that only a pass reads."""


def rules():
    """Each call of `require` or `InvalidOp`, as its file and its node."""
    for path in sorted(set(DIALECTS.rglob("*.py")) - NOT_THE_VERIFIERS):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("require", "InvalidOp"):
                yield path, node


def test_every_rule_fires_in_a_lit_case(monkeypatch):
    fired = set()

    def record(error, *arguments):
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            fired.add((frame.f_code.co_filename, line))
        Exception.__init__(error, *arguments)

    monkeypatch.setattr(InvalidOp, "__init__", record)
    for path in sorted((ROOT / "tests" / "lit" / "dialects").rglob("*invalid.mlir")):
        assert opt.main([str(path), "--split-input-file", "--verify-diagnostics"]) == 0, path
    fired = {(Path(name).resolve(), line) for name, line in fired}
    missing = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path, node in rules()
        if fired.isdisjoint((path, line) for line in range(node.lineno, node.end_lineno + 1))
    ]
    assert not missing, f"no *invalid.mlir in tests/lit/dialects breaks {' '.join(missing)}"
