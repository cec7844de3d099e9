import subprocess
import sys
from pathlib import Path

import pytest

LIT = Path(__file__).parent / "lit"
FILES = sorted(
    path
    for path in LIT.rglob("*")
    if path.suffix in (".mlir", ".pbtxt", ".test") and "inputs" not in path.relative_to(LIT).parts
)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(LIT).as_posix())
def test_lit(path):
    command = [sys.executable, "-c", "from lit.main import main; main()", "-v", "-j1", str(path)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
