"""Importers load single families of decompositions, which only a fresh process shows."""

import subprocess
import sys

SCRIPT = """
import numpy as np
import xpir
import xpir.passes.decompose.sequence

b = xpir.Builder()
x, offsets = b.input("x", [2, 3]), b.input("offsets", [2], "int64")
b.output("out", x.gru(offsets, b.constant(np.ones((1, 3), "float32"))))
feeds = {"x": np.zeros((2, 3), "float32"), "offsets": [0, 2]}
print(xpir.Executor(b.program()).run(feeds)[0].tolist())
"""


def test_an_op_runs_whose_parts_are_decomposed_in_another_family():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout == "[[0.0], [0.0]]\n", done.stderr
